"""Asks the interpreters what they have."""

import contextlib
import math
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from rnnbench import __version__
from rnnbench.base.errors import UsageError
from rnnbench.measure.environment import advice, host, own_mxnet
from rnnbench.measure.execution.case_workers import raise_if_any
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool
from rnnbench.results import privacy
from rnnbench.results.model import Contender, Environment, Framework, Interpreter, Procedure
from rnnbench.workloads.variant import LAZY_MXNET, Variant

Installed = dict[str, list[str]]

_QUERY = Variant("query", "mxnet", "", preload=LAZY_MXNET)


def describe(
    paths: Mapping[str, str | None], needed: Collection[str] = ()
) -> tuple[Environment, Installed]:
    """Returns the environment and each interpreter's frameworks, without loading any.

    If MXNet is `needed`, and the user has none and named no interpreter, our own stands in.
    """
    interpreters = {name: Interpreter(path, "") for name, path in paths.items()}
    environment, installed = _described(interpreters)
    name, first = next(iter(interpreters.items()))
    if first.path or "mxnet" not in needed or "mxnet" in installed[name]:
        return environment, installed
    if set(needed) - {"mxnet", "numpy"}:
        missing = [each for each in dict.fromkeys(needed) if each not in installed[name]]
        raise UsageError(not_installed(environment, name, missing))
    _prepare_own_mxnet()
    return _described({name: Interpreter(None, "", is_own=True)})


def describe_again(stored: Environment, private: privacy.Private) -> Environment:
    """Describes the interpreters of a stored run, and this machine, as they are now."""
    interpreters = {
        name: Interpreter(privacy.revealed(each.path, private), "", is_own=each.is_own)
        for name, each in stored.interpreters.items()
    }
    if any(each.is_own for each in interpreters.values()):
        _prepare_own_mxnet()
    return _described(interpreters)[0]


def _prepare_own_mxnet() -> None:
    print("MXNet is not installed here, so rnnbench uses its own copy.", file=sys.stderr)
    try:
        own_mxnet.make(_own_mxnet_loads)
    except own_mxnet.CannotMake as cause:
        raise UsageError(
            f"could not make an environment with MXNet ({cause}); "
            + advice.how_to_install(["mxnet"])
        ) from None


def _own_mxnet_loads() -> bool:
    environment = Environment(host.describe_host(), {"own": Interpreter(None, "", is_own=True)})
    return not isinstance(ask(environment, "own", "load", {"framework": "mxnet"}), Fault)


def _described(interpreters: dict[str, Interpreter]) -> tuple[Environment, Installed]:
    """Returns the environment and each interpreter's frameworks, and fills in Python versions."""
    if os.name != "posix":
        raise UsageError("rnnbench measures on Linux and macOS; on Windows, run it under WSL 2")
    environment = Environment(
        host.describe_host(), interpreters, host.steering_variables(), __version__
    )
    installed = {}
    for name, interpreter in interpreters.items():
        answer = ask(environment, name, "installed", {})
        if isinstance(answer, Fault):
            if interpreter.is_own:
                raise UsageError(
                    f"{own_mxnet.python()} does not run ({answer.reason}); remove "
                    f"{own_mxnet.folder()}, and rnnbench makes it again"
                )
            raise UsageError(
                f"--python {interpreter.path or sys.executable} does not run as Python 3.8 or "
                f"newer ({answer.reason}); try --python ENV/bin/python"
            )
        interpreter.python, installed[name] = answer["python"], answer["installed"]
    return environment, installed


def package_versions(environment: Environment, name: str) -> dict[str, str]:
    """Returns the versions of NumPy and of MXNet's wheels in one interpreter."""
    answer = ask(environment, name, "ask", question(".packages", "versions", {}))
    return {} if isinstance(answer, Fault) else answer


def not_installed(environment: Environment, name: str, frameworks: Sequence[str]) -> str:
    """Returns the message that an interpreter lacks these frameworks, with the pip command."""
    interpreter, packages = environment.interpreters[name], package_versions(environment, name)
    lacks = f"{' and '.join(frameworks)} {'are' if len(frameworks) > 1 else 'is'} not installed"
    if interpreter.is_own:
        fix = advice.how_to_install(["mxnet", *frameworks])
        return f"{lacks} beside rnnbench's own MXNet; in your own environment, {fix}"
    where = f"{interpreter.path or 'this environment'} (Python {interpreter.python})"
    return f"{lacks} in {where}; {advice.how_to_install(frameworks, packages.get('numpy', ''))}"


@contextlib.contextmanager
def _query_worker(
    environment: Environment, name: str, variant: Variant = _QUERY, threads: int = 1
) -> Iterator[tuple[WorkerPool, Contender]]:
    worker = Contender(variant.name, variant.name, name, threads)
    pool = WorkerPool(WorkerConfig(Procedure("", ""), environment, [worker], [variant]))
    try:
        yield pool, worker
    finally:
        pool.stop()


def ask(environment: Environment, interpreter: str, method: str, arguments: dict[str, Any]) -> Any:
    """Sends one request to a new worker with nothing loaded, and returns its answer or Fault."""
    with _query_worker(environment, interpreter) as (pool, worker):
        return (pool.start([worker], load=False) or pool.request(method, {worker: arguments}))[
            worker
        ]


def question(module: str, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Builds the arguments of an `ask`, which calls a function in one of the worker's modules."""
    return {"module": module, "function": function, "arguments": arguments}


def ask_mxnet(
    environment: Environment,
    module: str,
    function: str,
    calls: list[dict[str, Any]],
    users_timeout_s: float = math.inf,
) -> list[list[Any]]:
    """Calls a function beside each interpreter's MXNet, and returns the answers to `calls`.

    A fault is answered as `{"problem": why}`.

    A call that is given the `source` of a user's cell runs that code, and so has the timeout.
    """
    answers: list[list[Any]] = []
    for interpreter in environment.interpreters:
        answers.append([])
        with _query_worker(environment, interpreter) as (pool, worker):
            for arguments in calls:
                raise_if_any(pool.start([worker]))
                if "source" in arguments:
                    pool.allow({worker: users_timeout_s})
                got = pool.request("ask", {worker: question(module, function, arguments)})[worker]
                answers[-1].append({"problem": got.reason} if isinstance(got, Fault) else got)
    return answers


def work(environment: Environment, framework: str, asked: dict[str, Any]) -> Any:
    """Has the first interpreter load `framework` and answer a `question`, with no timeout."""
    variant, name = replace(_QUERY, framework=framework), next(iter(environment.interpreters))
    with _query_worker(environment, name, variant, host.default_threads()) as (pool, worker):
        raise_if_any(pool.start([worker]))
        pool.allow({worker: math.inf})
        got = pool.request("ask", {worker: asked})[worker]
    return {"problem": got.reason} if isinstance(got, Fault) else got


def load_frameworks(pool: WorkerPool, config: WorkerConfig) -> None:
    """Starts the pool, and completes the config's environment from what it loads."""
    raise_if_any(pool.start(config.contenders))
    for contender in reversed(config.contenders):  # so that the first setting's answer stands
        frameworks = config.environment.interpreters[contender.interpreter].frameworks
        described = msgspec.convert(pool.descriptions[contender], Framework)
        frameworks[config.variant(contender).framework] = described


def check_gpu(config: WorkerConfig) -> None:
    """Raises UsageError if `--ctx` names a GPU that none of the frameworks sees."""
    frameworks = {
        config.variant(each).framework: config.framework(each) for each in config.contenders
    }
    most = max(len(config.framework(each).gpus) for each in config.contenders)
    if config.gpu_index is None or config.gpu_index < most:
        return
    if most:
        raise UsageError(
            f"--ctx {config.procedure.ctx}: GPUs here go up to {most - 1}; try --ctx gpu"
        )
    reasons = [
        f"{name} {each.version} " + ("sees no GPU" if "CUDA" in each.features else "has no CUDA")
        for name, each in frameworks.items()
    ]
    raise UsageError(
        f"--ctx {config.procedure.ctx}: {' and '.join(reasons)}; try --ctx cpu, or a CUDA build "
        "with --python PATH"
    )


def free_gpu_bytes(pool: WorkerPool, config: WorkerConfig) -> float:
    """Returns the GPU's free memory.

    Each variant has a worker by now, so the memory that their CUDA contexts take is counted.
    """
    if not config.on_gpu:
        return math.inf
    answers = pool.request("free_gpu_bytes", {each: {} for each in config.contenders})
    return min((each for each in answers.values() if isinstance(each, int)), default=math.inf)
