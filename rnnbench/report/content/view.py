"""One or several runs, with their rows computed once for all outputs."""

import copy
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import count_text
from rnnbench.base.values import is_gpu
from rnnbench.findings.approximation import approximation
from rnnbench.findings.words.speedups import error_remark
from rnnbench.results import latency
from rnnbench.results.comparison import Comparison, compare_settings
from rnnbench.results.model import Case, Run
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.workloads.registry import WORKLOADS


class View:
    def __init__(self, runs: Mapping[str, Run]) -> None:
        self.runs = {name if len(runs) > 1 else "": run for name, run in runs.items()}
        workloads = sorted({run.procedure.workload for run in runs.values()})
        if len(workloads) > 1:
            raise UsageError(f"{' and '.join(workloads)} runs cannot share a report")
        self.workload = WORKLOADS[workloads[0]]
        self.by_run = {name: rows_by_case(run, name) for name, run in self.runs.items()}
        self.whole = self
        """The view that this one is a selection from, or else itself."""
        self.selection: list[tuple[str, str]] = []
        """The column and the text of each condition that the user chose these rows by."""
        self._case_columns: dict[str, dict[str, Any]] = {}
        self._gather()

    def _gather(self) -> None:
        """Rebuilds `cases` and `rows` from `by_run`, joining the runs' rows of each case."""
        by_id: dict[str, list[Row]] = {}
        for cases in self.by_run.values():
            for rows in cases:
                by_id.setdefault(rows[0].case.id, []).extend(rows)
        self.cases = list(by_id.values())
        self.rows = [row for rows in self.cases for row in rows]

    def keeping(self, rows: Iterable[Row]) -> "View":
        """Returns a view of some of the rows.

        Each keeps its figures, and a run that has none of them is left out.
        """
        part, kept = copy.copy(self), set(map(id, rows))
        part.by_run = {}
        for name, cases in self.by_run.items():
            its = ([row for row in each if id(row) in kept] for each in cases)
            if its_cases := list(filter(None, its)):
                part.by_run[name] = its_cases
        part.runs = {name: self.runs[name] for name in part.by_run}
        part._gather()
        # What to deploy was decided among all the rows of a network.
        part.networks = [x for x in self.networks if any(id(row) in kept for row in x[1])]
        return part

    def case_columns(self, case: Case) -> dict[str, Any]:
        """Returns the CSV's columns that the case decides, with its other traits and its shape."""
        if case.id not in self._case_columns:
            workload = self.workload
            columns = {**workload.traits(case), **workload.columns(case)}
            self._case_columns[case.id] = columns | {"shape": workload.shape(case)}
        return self._case_columns[case.id]

    @property
    def attempted(self) -> list[list[Row]]:
        """Returns all cases but those that the run did not get to."""
        return [rows for rows in self.cases if not all(map(is_unreached, rows))]

    @cached_property
    def gates(self) -> dict[str, Comparison]:
        """Returns the comparison of settings for each run that has a regression gate."""
        return {name: compare_settings(run) for name, run in self.runs.items() if run.gate}

    @cached_property
    def networks(self) -> list[tuple[str, list[Row], float]]:
        """Returns each network's name, ranked rows and limit, in runs with a latency limit."""
        return [
            (named(source, name), ranked, limit)
            for source, cases in self.by_run.items()
            if (limit := self.runs[source].latency_limit_s)
            for name, ranked in latency.by_network(chain(*cases), self.workload.network).items()
        ]

    @cached_property
    def recommended(self) -> list[Row]:
        found = (latency.recommended(ranked, limit) for _, ranked, limit in self.networks)
        return [row for row in found if row]

    def is_recommended(self, row: Row) -> bool:
        return any(row is each for each in self.recommended)

    @property
    def baselines(self) -> list[str]:
        return list(dict.fromkeys(run.procedure.baseline for run in self.runs.values()))

    @property
    def baseline_name(self) -> str:
        return self.baselines[0] if len(self.baselines) == 1 else "its run's baseline"

    def machines(self, briefly: bool = False) -> list[str]:
        """Describes each run's machine.

        With `briefly`, a description that all runs share is given once.
        """
        remarks = _host_differences(list(self.runs.values()))
        texts = dict(zip(self.runs, map(machine_text, self.runs.values(), remarks), strict=True))
        if briefly and len(set(texts.values())) == 1:
            return list(texts.values())[:1]
        return [named(name, text) for name, text in texts.items()]

    def commands(self) -> list[str]:
        return list(dict.fromkeys(shlex.join(run.command) for run in self.runs.values()))


def is_unreached(row: Row) -> bool:
    """Says whether the run ended before it started on the row's case."""
    return row.result.pending and not row.result.begun and not row.measurement.problem


def named(source: str, text: str) -> str:
    """Puts the run's name, if it has one, before the text."""
    return f"{source}: {text}" if source else text


def printable(text: str) -> str:
    """Puts users' text on one line, without the control characters that would steer a terminal."""
    if text.isprintable():
        return text
    joiners = "\u200c\u200d"  # invisible, but part of emoji and of some scripts' words
    return "".join(
        c if c.isprintable() or c in joiners else " " if c.isspace() else "?" for c in text
    )


def _host_differences(runs: Sequence[Run]) -> list[str]:
    """Says what tells each run's machine apart, since different CPUs may share a name."""
    hosts = [run.environment.host for run in runs]
    facts = [
        [host.cpu_generation for host in hosts],
        [count_text(host.physical_cores, "core") for host in hosts],
        [f"{host.memory_gb:.0f} GB" for host in hosts],
        [host.system.partition(" ")[0] for host in hosts],
    ]
    differing = [each for each in facts if len(set(each)) > 1]
    return ["; ".join(filter(None, (each[n] for each in differing))) for n in range(len(runs))]


def machine_text(run: Run, remark: str = "") -> str:
    environment, procedure = run.environment, run.procedure
    several = len(environment.interpreters) > 1
    loaded = [
        (f"{package} {framework.version}" + (f" ({name})" if several else ""), framework)
        for name, interpreter in environment.interpreters.items()
        for package, framework in interpreter.frameworks.items()
    ]
    gpus = [gpu for _, framework in loaded for gpu in framework.gpus]
    on_gpu = bool(gpus) and is_gpu(procedure.ctx)
    device = gpus[0] if on_gpu else environment.host.cpu
    contexts = procedure.ctx
    if on_gpu and not WORKLOADS[procedure.workload].measuring.needs_ctx:
        # Each case names its own contexts, and some use the CPU alone.
        device, contexts = f"{environment.host.cpu} and {device}", f"cpu and {contexts}"
    device += f" ({remark})" if remark else ""
    threads = ",".join(map(str, run.thread_counts))
    parts = [device, contexts, f"{threads} thread{'' if threads == '1' else 's'}"]
    if (instances := sorted({each.instances for each in run.contenders})) != [1]:
        parts.append(f"{','.join(map(str, instances))} instances")
    parts += [text for text, _ in loaded]
    hybridizing = {each.name for each in WORKLOADS[procedure.workload].variants if each.hybridizes}
    if any(each.plain_variant in hybridizing for each in run.contenders):
        parts.append("hybridize " + ",".join(dict.fromkeys(x.hybridize for x in run.contenders)))
    return ", ".join(parts + _gpu_settings(run))


def without_tensor_cores(run: Run) -> list[str]:
    """Names the variants that ran MXNet's float16 RNN operator, which uses no tensor cores."""
    variants = WORKLOADS[run.procedure.workload].variants
    in_mxnet = {each.name for each in variants if each.framework == "mxnet"}
    found = (
        contender.label
        for result in run.cases
        if result.case.spec.get("dtype") == "float16"
        for contender, measurement in zip(run.contenders, result.measurements, strict=True)
        if measurement.kernel == "cudnn" and contender.plain_variant in in_mxnet
    )
    return list(dict.fromkeys(found))


def _gpu_settings(run: Run) -> list[str]:
    measurements = [each for result in run.cases for each in result.measurements]
    words = {False: "off", True: "on"}
    tf32 = sorted({words[each.tf32] for each in measurements if each.tf32 is not None})
    found = [f"TF32 {' and '.join(tf32)}"] if tf32 else []
    if any(each.pointwise_fusion for each in measurements):
        found.append("pointwise fusion")
    if without_tensor_cores(run):
        found.append("no tensor cores in MXNet's float16 RNN operator")
    return found


def environment_facts(run: Run) -> dict[str, str]:
    host = run.environment.host
    cpu = f"{host.cpu} ({host.cpu_generation})" if host.cpu_generation else host.cpu
    facts = {
        "Measured": f"{run.created} by rnnbench {run.rnnbench_version}",
        "CPU": f"{cpu}, {host.physical_cores} cores ({host.usable_cores:g} usable), "
        f"{host.memory_gb:g} GB",
        "System": f"{host.system} {host.architecture}",
        "Context": f"{run.procedure.ctx}, threads {','.join(map(str, run.thread_counts))}",
    }
    facts |= {k: v for k, v in (("Label", run.label), ("Git commit", run.commit)) if v}
    for name, interpreter in run.environment.interpreters.items():
        for package, framework in interpreter.frameworks.items():
            suffix = f"@{name}" if len(run.environment.interpreters) > 1 else ""
            facts[package + suffix] = (
                f"{framework.version} on Python {interpreter.python}, NumPy {framework.numpy}; "
                + ", ".join(framework.gpus + framework.features)
            )
    return facts | run.environment.variables


def with_error(rows: Sequence[Row]) -> str:
    """Returns the remark on these rows' error that follows their speed, if approximate."""
    return error_remark(approximation(rows))
