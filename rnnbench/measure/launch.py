"""Makes a `Run` from options or from a stored run, and then the engine that measures it."""

import contextlib
import dataclasses
import math
import tempfile
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rnnbench import __version__
from rnnbench.base.errors import UsageError
from rnnbench.measure.contenders import (
    choose_baseline,
    choose_contenders,
    takes_all,
    wanted_variants,
)
from rnnbench.measure.engine import Engine
from rnnbench.measure.environment import host, probe
from rnnbench.measure.execution.clock import Clock
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.import_log import ImportLog
from rnnbench.measure.execution.pool import WorkerPool
from rnnbench.measure.harness import SHORTEST_DEFAULT_TIMEOUT_S, Harness
from rnnbench.measure.options import LimitOptions, MeasuringOptions
from rnnbench.measure.planning.cost import CostModel
from rnnbench.measure.stages import precision
from rnnbench.measure.tracker import ProgressCallback, RunTracker
from rnnbench.results import model, privacy, shards
from rnnbench.results.differences import environment_differences
from rnnbench.results.settings import roles
from rnnbench.results.store import PRIVATE, RunFolder
from rnnbench.workloads.base import CaseRequest, Workload
from rnnbench.workloads.profiling import Profilable
from rnnbench.workloads.registry import WORKLOADS

_TIMED_ALIKE = ("0.2.0", "0.3.0", "0.4.0")
"""The earlier versions that time a call as this one does, so that it can resume their runs."""


def new_run(
    workload: Workload, case_options: Any, measuring: MeasuringOptions, command: list[str]
) -> model.Run:
    """Makes a run with its contenders and cases, none of which is measured yet.

    `case_options` is an instance of the workload's options.
    """
    if measuring.latency_limit and not workload.measuring.takes_latency_limit:
        raise UsageError("--latency-limit is for networks: try it with run, tune or model")
    if measuring.under_load and not measuring.latency_limit:
        raise UsageError("--under-load needs a limit; try --latency-limit 20ms --under-load")
    tuning, measuring = _tuning(measuring) if measuring.tune else (None, measuring)
    measuring = dataclasses.replace(
        measuring, variants=workload.chosen_variants(case_options, measuring.variants)
    )
    frameworks = [each.framework for each in wanted_variants(workload, measuring.variants).values()]
    if takes_all(measuring.variants):
        frameworks = ["mxnet"]  # `all` takes whichever others it finds
    environment, installed = probe.describe(
        measuring.interpreters, [*frameworks, *workload.measuring.frameworks]
    )
    contenders, notes = choose_contenders(workload, measuring, environment, installed)
    variants = [each.variant for each in contenders]
    timeout_s = SHORTEST_DEFAULT_TIMEOUT_S if measuring.timeout is None else measuring.timeout
    ask = partial(probe.ask_mxnet, environment, users_timeout_s=timeout_s or math.inf)
    request = CaseRequest(ask, measuring.ctx, measuring.verify, variants)
    listed = workload.cases(case_options, request)
    cases, shard = listed.cases, None
    if any(case.is_mixed for case in cases):
        _check_mixed(measuring)
    if measuring.shard:
        cases, shard = shards.take_share(cases, *measuring.shard, partial(_weight, workload))
    run = model.Run(
        rnnbench_version=__version__,
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        command=command,
        label=measuring.label,
        commit=host.git_commit(),
        procedure=model.Procedure(
            workload=workload.name,
            baseline=choose_baseline(workload, measuring, contenders),
            ctx=listed.ctx or measuring.ctx or "cpu",
            hybridize=measuring.hybridize[0],
            seed=measuring.seed,
            verify=measuring.verify,
            profile=isinstance(workload, Profilable) and workload.profiled(case_options),
            precision=measuring.precision or None,
            warmup=measuring.warmup,
            runs=measuring.runs,
            max_error=measuring.max_error if any(each.approximate for each in contenders) else None,
        ),
        environment=environment,
        contenders=contenders,
        budget_s=measuring.budget,
        timeout_s=measuring.timeout,
        max_memory_mb=measuring.max_memory,
        shard=shard,
        gate=None
        if measuring.fail_slower is None
        else model.Gate(measuring.fail_slower, measuring.strict),
        tuning=tuning,
        latency_limit_s=measuring.latency_limit,
        under_load=measuring.under_load,
        estimate=measuring.estimate and not tuning,
        seeks_reasons=workload.measuring.gives_reasons
        and not tuning
        and not measuring.latency_limit,
        overview=listed.overview,
        delivery=listed.delivery,
        notes=listed.notes + notes,
        cases=[_unmeasured(case, contenders) for case in cases],
    )
    privacy.make_shareable(run)
    run.aim = _default_aim(run, measuring)
    if measuring.strict and not run.gate:
        raise UsageError("--strict needs a margin; try --fail-slower 5% --strict")
    if run.gate and all(role.first is None for role in roles(run)):
        raise UsageError(
            "--fail-slower compares settings, and this run has one; add --env, or a second "
            "--python, --threads, --instances or --hybridize"
        )
    return run


def _check_mixed(measuring: MeasuringOptions) -> None:
    """Raises UsageError for `tune` or `--latency-limit`, which cannot time mixed shapes."""
    if measuring.tune:
        raise UsageError(
            "tune does not take --mixed; compare settings with run, as in --mixed --threads 1,2"
        )
    if measuring.latency_limit:
        raise UsageError(
            "--latency-limit does not take --mixed; for the p99 of mixed calls, use --runs 200"
        )


def _default_aim(run: model.Run, measuring: MeasuringOptions) -> float | None:
    """Returns the precision that the run aims for without `--precision`, or None.

    Only a few cases that the user spelled out or logged get an aim, and only if no option sizes the
    run.
    """
    if measuring.precision is not None or measuring.runs or run.tuning or run.latency_limit_s:
        return None
    is_small = len(run.cases) <= precision.MOST_CASES_WITH_AIM and len(run.contenders) > 1
    is_own = all(x.case.named or x.case.is_mixed for x in run.cases)
    return precision.DEFAULT_AIM if is_small and is_own else None


def _tuning(measuring: MeasuringOptions) -> tuple[model.Tuning, MeasuringOptions]:
    """Returns the candidates for `tune` to try, and the options cut down to the default setting.

    The first threads, hybridize mode and instances are the default, which has no `--env`.
    """
    refused = {
        "a second --python": len(measuring.interpreters) > 1,
        "--fail-slower": measuring.fail_slower is not None,
        "--shard": measuring.shard,
        "--no-verify": not measuring.verify,
    }
    for option, is_given in refused.items():
        if is_given:
            raise UsageError(f"tune does not take {option}; try it with run")
    modes = list(measuring.hybridize) if len(measuring.hybridize) > 1 else []
    firsts = {name: getattr(measuring, name)[:1] for name in ("threads", "hybridize", "instances")}
    tuning = model.Tuning(
        list(measuring.threads), modes, list(measuring.env), list(measuring.instances)
    )
    return tuning, dataclasses.replace(measuring, **firsts, env=())


def _unmeasured(case: model.Case, contenders: list[model.Contender]) -> model.CaseResult:
    return model.CaseResult(case, [model.Measurement() for _ in contenders])


def _second_attempt(result: model.CaseResult) -> model.CaseResult:
    """Returns an unmeasured copy of the case's result, which keeps what tuning chose."""
    measurements = [model.Measurement(skipped=each.skipped) for each in result.measurements]
    return model.CaseResult(result.case, measurements, chosen=result.chosen)


def may_go_on(run: model.Run) -> bool:
    """Says whether resuming, perhaps under raised limits, could measure or save anything more."""
    problems = {each.problem for result in run.cases for each in result.measurements}
    if not run.is_complete or problems & {"timeout", "out-of-memory", "not-run"}:
        return True
    # The budget may have ended before every row got its p99.
    return bool(run.latency_limit_s)


def resumed_run(stored: model.Run, limits: LimitOptions) -> model.Run:
    """Returns the run under new limits, with a second try at each case that hit a raised one."""
    if not privacy.has_private_values(stored):
        if may_go_on(stored):
            raise UsageError(
                f"cannot resume: the run's paths and values are in {PRIVATE}, which its folder "
                "lacks; resume it where it was measured, or start a new run"
            )
        return stored
    WORKLOADS[stored.procedure.workload].before_resuming(stored)
    lifted: list[str] = []
    timeout_s = SHORTEST_DEFAULT_TIMEOUT_S if stored.timeout_s is None else stored.timeout_s
    if limits.timeout is not None and (limits.timeout or math.inf) > (timeout_s or math.inf):
        lifted += ["timeout"]
    if limits.max_memory is not None and limits.max_memory > (stored.max_memory_mb or 0):
        lifted += ["out-of-memory", "not-run"]
    cases = [
        replace(x, planned_passes=model.MIN_PASSES) if x.is_cut_short else x for x in stored.cases
    ]
    cases = [
        replace(result, retry=_second_attempt(result))
        if any(each.problem in lifted for each in result.latest.measurements)
        else result
        for result in cases
    ]
    new = {
        "budget_s": limits.budget,
        "timeout_s": limits.timeout,
        "max_memory_mb": limits.max_memory,
        "estimate": stored.estimate and limits.estimate,
    }
    return replace(stored, cases=cases, **{k: v for k, v in new.items() if v is not None})


def _weight(workload: Workload, case: model.Case) -> float:
    """Guesses a case's cost in milliseconds, by a fixed formula so all machines shard alike."""
    variants = [each for each in workload.variants if each.name in workload.default_variants]
    costs = [workload.guess(case, variant) for variant in variants]
    return round(
        1000 * sum(workload.measuring.sampling_s + cost.setup_s + 2 * cost.call_s for cost in costs)
    )


@contextlib.contextmanager
def engine_for(
    run: model.Run, folder: RunFolder, began: float, on_progress: ProgressCallback
) -> Iterator[Engine]:
    """Yields the engine that measures the run, and stops its workers afterwards.

    It loads the frameworks first, so that a wrong environment stops the run before it is stored.
    """
    workload, stored = WORKLOADS[run.procedure.workload], run.environment
    resumed = any(each.frameworks for each in stored.interpreters.values())
    here, clock = probe.describe_again(stored, run.private) if resumed else stored, Clock()
    variants = [*workload.variants, *workload.measuring.other_references]
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="rnnbench-"))
        config = WorkerConfig(
            run.procedure,
            here,
            run.contenders,
            variants,
            workload.measuring.reference,
            run.private,
            cache,
        )
        imports = ImportLog(run, Path(cache))
        timing = WorkerPool(config, clock, imports=imports)
        tracing = WorkerPool(config, clock, tracing=True, imports=imports)
        stack.enter_context(clock.watching())
        for pool in (timing, tracing):
            stack.callback(pool.stop)
        loading = clock()
        probe.load_frameworks(tracing, config)
        costs = CostModel(workload, config, clock() - loading)
        if workload.measuring.needs_ctx:
            probe.check_gpu(config)
        is_alike = stored.rnnbench in _TIMED_ALIKE
        begun_in = replace(stored, rnnbench=here.rnnbench) if is_alike else stored
        if differences := environment_differences(begun_in, here):
            raise UsageError(
                f"cannot resume: the run was measured elsewhere ({'; '.join(differences)}); "
                "start a new run"
            )
        timing.max_memory = tracing.max_memory = (run.max_memory_mb or math.inf) * 2**20
        harness = Harness(
            workload,
            config,
            folder,
            costs,
            timing,
            tracing,
            clock,
            run.timeout_s,
            probe.free_gpu_bytes(tracing, config),
        )
        yield Engine(RunTracker(run, harness, began, on_progress))
