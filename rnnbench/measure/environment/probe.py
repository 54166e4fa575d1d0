"""Asks the interpreters what they have."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from rnnbench import __version__
from rnnbench.errors import UsageError
from rnnbench.measure.environment import host
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool
from rnnbench.results.model import Contender, Environment, Framework, Interpreter, Settings
from rnnbench.workloads.variant import LAZY_MXNET, Variant

Installed = dict[str, list[str]]

_QUERY = Variant("query", "mxnet", "", preload=LAZY_MXNET)


def describe(paths: Mapping[str, str | None]) -> tuple[Environment, Installed]:
    """The environment, with no framework loaded yet, and the frameworks in each interpreter."""
    if os.name != "posix":
        raise UsageError("rnnbench measures on Linux and macOS; on Windows, run it under WSL 2")
    interpreters = {name: Interpreter(path, "") for name, path in paths.items()}
    environment = Environment(
        host.describe_host(), interpreters, host.steering_variables(), __version__
    )
    installed = {}
    for name, interpreter in interpreters.items():
        answer = ask(environment, name, "installed", {})
        if isinstance(answer, Fault):
            raise UsageError(
                f"--python {interpreter.path or sys.executable} does not run as Python 3.8 or "
                f"newer ({answer.reason}); try --python ENV/bin/python"
            )
        interpreter.python, installed[name] = answer["python"], answer["installed"]
    return environment, installed


@contextlib.contextmanager
def _query_worker(
    environment: Environment, name: str, variant: Variant = _QUERY, threads: int = 1
) -> Iterator[tuple[WorkerPool, Contender]]:
    worker = Contender(variant.name, variant.name, name, threads)
    pool = WorkerPool(WorkerConfig(Settings("", ""), environment, [worker], [variant]))
    try:
        yield pool, worker
    finally:
        pool.stop()


def ask(environment: Environment, interpreter: str, call: str, arguments: dict[str, Any]) -> Any:
    """One call on a worker that has loaded nothing. The answer may be a Fault."""
    with _query_worker(environment, interpreter) as (pool, worker):
        return (pool.start([worker], load=False) or pool.call(call, {worker: arguments}))[worker]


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
        with _query_worker(environment, interpreter) as (pool, worker):
            for arguments in calls:
                for fault in pool.start([worker]).values():
                    raise UsageError(fault.reason)
                got = pool.call("ask", {worker: question(module, function, arguments)})[worker]
                answers[-1].append({"problem": got.reason} if isinstance(got, Fault) else got)
    return answers


def work(environment: Environment, framework: str, asked: dict[str, Any]) -> Any:
    """Answers a `question` with no timeout, beside `framework` in the first interpreter."""
    variant, name = replace(_QUERY, framework=framework), next(iter(environment.interpreters))
    with _query_worker(environment, name, variant, host.default_threads()) as (pool, worker):
        for fault in pool.start([worker]).values():
            raise UsageError(fault.reason)
        pool.allow({worker: math.inf})
        got = pool.call("ask", {worker: asked})[worker]
    return {"problem": got.reason} if isinstance(got, Fault) else got


def load_frameworks(pool: WorkerPool, config: WorkerConfig) -> None:
    """Start the pool, and complete the config's environment from what it loads."""
    for fault in pool.start(config.contenders).values():
        raise UsageError(fault.reason)
    for contender in reversed(config.contenders):  # so that the first setting's answer stands
        frameworks = config.environment.interpreters[contender.interpreter].frameworks
        described = msgspec.convert(pool.descriptions[contender], Framework)
        frameworks[config.variant(contender).framework] = described


def check_gpu(config: WorkerConfig) -> None:
    kind, _, index = config.settings.ctx.partition(":")
    frameworks = {
        config.variant(each).framework: config.framework(each) for each in config.contenders
    }
    most = max(len(config.framework(each).gpus) for each in config.contenders)
    if kind == "cpu" or int(index or 0) < most:
        return
    if most:
        raise UsageError(
            f"--ctx {config.settings.ctx}: GPUs here go up to {most - 1}; try --ctx gpu"
        )
    reasons = [
        f"{name} {each.version} " + ("sees no GPU" if "CUDA" in each.features else "has no CUDA")
        for name, each in frameworks.items()
    ]
    raise UsageError(
        f"--ctx {config.settings.ctx}: {' and '.join(reasons)}; try --ctx cpu, or a CUDA build "
        "with --python PATH"
    )
