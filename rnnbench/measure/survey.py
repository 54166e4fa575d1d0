"""Asks the interpreters what they have, and settles who takes part."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from rnnbench.errors import UsageError
from rnnbench.measure import advice, host
from rnnbench.measure.crew import Crew, Fault
from rnnbench.measure.lineup import Lineup
from rnnbench.measure.options import MAX_THREADS, RunOptions
from rnnbench.results.model import Contender, Environment, Framework, Interpreter, Settings
from rnnbench.worker.variants import VARIANTS, Variant
from rnnbench.workloads import values
from rnnbench.workloads.base import Workload

Installed = dict[str, list[str]]


def survey(paths: dict[str, str | None]) -> tuple[Environment, Installed]:
    """The environment, with no framework loaded yet, and the frameworks in each interpreter."""
    if os.name != "posix":
        raise UsageError("rnnbench measures on Linux and macOS; on Windows, run it under WSL 2")
    interpreters = {name: Interpreter(path, "") for name, path in paths.items()}
    environment = Environment(host.describe_host(), interpreters, host.steering_variables())
    installed = {}
    for name, interpreter in interpreters.items():
        answer = ask(environment, name, "survey", {})
        if isinstance(answer, Fault):
            raise UsageError(
                f"--python {interpreter.path or sys.executable} does not run as Python 3.8 or "
                f"newer ({answer.reason}); try --python ENV/bin/python"
            )
        interpreter.python, installed[name] = answer["python"], answer["installed"]
    return environment, installed


@contextlib.contextmanager
def _envoy(environment: Environment, interpreter: str) -> Iterator[tuple[Crew, Contender]]:
    """A crew of one, for questions; an RNN variant's worker is the quickest to load MXNet."""
    variant = VARIANTS["rnn"][0].name
    envoy = Contender(variant, variant, interpreter, 1)
    crew = Crew(Lineup(Settings("rnn", variant), environment, [envoy]))
    try:
        yield crew, envoy
    finally:
        crew.dismiss()


def ask(environment: Environment, interpreter: str, call: str, arguments: dict[str, Any]) -> Any:
    """One call on a worker that has loaded nothing. The answer may be a Fault."""
    with _envoy(environment, interpreter) as (crew, envoy):
        return (crew.start([envoy], load=False) or crew.call(call, {envoy: arguments}))[envoy]


def question(module: str, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an `ask`, which calls a function in one of the worker's modules."""
    return {"module": module, "function": function, "arguments": arguments}


def ask_mxnet(
    environment: Environment, module: str, function: str, calls: list[dict[str, Any]]
) -> list[list[Any]]:
    """Per interpreter, a worker function's answers to `calls`; `{"problem": why}` for a fault."""
    answers: list[list[Any]] = []
    for interpreter in environment.interpreters:
        answers.append([])
        with _envoy(environment, interpreter) as (crew, envoy):
            for arguments in calls:
                for fault in crew.start([envoy]).values():
                    raise UsageError(fault.reason)
                got = crew.call("ask", {envoy: question(module, function, arguments)})[envoy]
                answers[-1].append({"problem": got.reason} if isinstance(got, Fault) else got)
    return answers


def wanted_variants(workload: Workload, options: RunOptions) -> tuple[list[Variant], bool]:
    """The variants asked for, and whether they may be left out where they are not installed."""
    known = {variant.name: variant for variant in VARIANTS[workload.name]}
    asked = options.get("variants", workload.default_variants)
    names = values.choices(asked, [*known, "all"], "--variants")
    return [known[name] for name in (known if "all" in names else names)], "all" in names


def wanted_threads(options: RunOptions) -> list[int]:
    return values.wholes(options.get("threads", host.default_threads()), "--threads", MAX_THREADS)


def choose_contenders(
    workload: Workload, options: RunOptions, environment: Environment, installed: Installed
) -> tuple[list[Contender], list[str]]:
    """Every variant in every interpreter that has it, and notes on what is missing."""
    variants, optional = wanted_variants(workload, options)
    entrants, notes = [], []
    for name, frameworks in installed.items():
        suffix = f"@{name}" if len(installed) > 1 else ""
        missing: dict[str, list[str]] = {}
        for variant in variants:
            if variant.framework in frameworks:
                entrants.append((variant.name + suffix, variant.name, name))
            else:
                missing.setdefault(variant.framework, []).append(variant.name + suffix)
        for framework, labels in missing.items():
            problem = _not_installed(framework, environment.interpreters[name])
            nowhere = not any(framework in each for each in installed.values())
            if (nowhere and not optional) or sum(map(len, missing.values())) == len(variants):
                raise UsageError(problem)
            notes.append(f"Left out {', '.join(labels)}: {problem}.")
    threads = wanted_threads(options)
    if max(threads) > max(environment.host.usable_cores, 1):
        cores = environment.host.usable_cores
        notes.append(f"{max(threads)} threads share the {cores:g} cores that this process may use.")
    return [Contender(*entrant, count) for count in threads for entrant in entrants], notes


def _not_installed(framework: str, interpreter: Interpreter) -> str:
    where = f"{interpreter.path or 'this environment'} (Python {interpreter.python})"
    return f"{framework} is not installed in {where}; {advice.how_to_install(framework)}"


def choose_baseline(workload: Workload, options: RunOptions, contenders: list[Contender]) -> str:
    first = contenders[0]
    # Of several interpreters, a bare variant name means the first that has it.
    labels = {each.variant: each.label for each in reversed(contenders)}
    labels |= {each.label: each.label for each in contenders}
    if "baseline" in options:
        return labels[values.choice(options["baseline"], list(labels), "--baseline")]
    usual = (
        x
        for x in contenders
        if (x.variant, x.interpreter) == (workload.baseline, first.interpreter)
    )
    return next(usual, first).label


def load_frameworks(crew: Crew, lineup: Lineup) -> None:
    """Start the crew, and complete the lineup's environment from what it loads."""
    for fault in crew.start(lineup.contenders).values():
        raise UsageError(fault.reason)
    for contender in lineup.contenders:
        frameworks = lineup.environment.interpreters[contender.interpreter].frameworks
        described = msgspec.convert(crew.descriptions[contender], Framework)
        frameworks[lineup.variant(contender).framework] = described


def check_gpu(lineup: Lineup) -> None:
    kind, _, index = lineup.settings.ctx.partition(":")
    frameworks = {
        lineup.variant(each).framework: lineup.framework(each) for each in lineup.contenders
    }
    most = max(len(lineup.framework(each).gpus) for each in lineup.contenders)
    if kind == "cpu" or int(index or 0) < most:
        return
    if most:
        raise UsageError(
            f"--ctx {lineup.settings.ctx}: GPUs here go up to {most - 1}; try --ctx gpu"
        )
    reasons = [
        f"{name} {each.version} " + ("sees no GPU" if "CUDA" in each.features else "has no CUDA")
        for name, each in frameworks.items()
    ]
    raise UsageError(
        f"--ctx {lineup.settings.ctx}: {' and '.join(reasons)}; try --ctx cpu, or a CUDA build "
        "with --python PATH"
    )
