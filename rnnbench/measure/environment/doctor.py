"""Checks whether this machine can give trustworthy numbers, and says how to mend what cannot."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import psutil

from rnnbench.base.units import size_text
from rnnbench.base.values import gpu_index, is_gpu
from rnnbench.kernel import build
from rnnbench.measure.environment import advice, host, own_mxnet, probe
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.options import MachineOptions
from rnnbench.results.model import Environment
from rnnbench.worker.frameworks import FRAMEWORKS

Level = Literal["ok", "warning", "problem"]


class Check(NamedTuple):
    subject: str
    level: Level
    finding: str
    """What was found, with the fix unless all is well."""


def examine(options: MachineOptions) -> Iterator[Check]:
    """Yields the checks of each interpreter, of the C compiler and of the machine."""
    environment, installed = probe.describe(options.interpreters, ["mxnet"])
    busy = psutil.cpu_percent(interval=0.5) / 100 * environment.host.logical_cores
    for name, interpreter in environment.interpreters.items():
        path = own_mxnet.python() if interpreter.is_own else interpreter.path or sys.executable
        yield Check("Python", "ok", f"{interpreter.python} at {path}")
        packages = probe.package_versions(environment, name)
        yield from package_checks(packages)
        if "mxnet" in installed[name]:
            loaded = probe.ask(environment, name, "load", {"framework": "mxnet"})
            yield from _mxnet_checks(loaded)
            if not isinstance(loaded, Fault):
                yield gpu_check(loaded, partial(_try_gpu, environment, name), options.ctx)
        else:
            yield Check("MXNet", "problem", probe.not_installed(environment, name, ["mxnet"]))
        for framework in (each for each in FRAMEWORKS if each not in ("mxnet", "numpy")):
            if framework in installed[name]:
                yield Check(framework, "ok", "installed")
            else:
                yield Check(framework, "ok", probe.not_installed(environment, name, [framework]))
    yield compiler_check()
    yield from machine_checks(environment, busy, options.threads)


def compiler_check() -> Check:
    """Checks the C compiler by building and loading a few lines that need OpenMP."""
    try:
        build.load("#include <omp.h>\nint threads(void) { return omp_get_max_threads(); }\n")
    except build.NoCompiler as error:
        return Check("C compiler", "warning", f"cells cannot be compiled: {error}")
    return Check("C compiler", "ok", f"{build.compiler().version}, with OpenMP")


def package_checks(packages: dict[str, str]) -> Iterator[Check]:
    numpy = packages.get("numpy")
    if numpy and numpy.startswith("1."):
        yield Check("NumPy", "ok", numpy)
    else:
        found = f"{numpy} is too new for MXNet" if numpy else "not installed"
        yield Check("NumPy", "problem", f"{found}; {advice.how_to_install(['numpy'])}")
    wheels = sorted(name for name in packages if name.startswith("mxnet"))
    if len(wheels) > 1:
        yield Check(
            "MXNet wheels",
            "problem",
            f"{' and '.join(wheels)} overwrite each other's files; run `pip uninstall "
            f"{' '.join(wheels)}`, then install one",
        )


def _mxnet_checks(loaded: Any) -> Iterator[Check]:
    if isinstance(loaded, Fault):
        yield Check("MXNet", "problem", advice.load_failure("mxnet", loaded.reason))
        return
    version, features = loaded["version"], set(loaded["features"])
    if version.startswith(("1.9.", "2.")):
        yield Check("MXNet", "ok", f"{version}, and its libraries load")
    elif version.startswith(("1.4.", "1.5.")):
        yield Check(
            "MXNet", "ok", f"{version}, which runs layers and operators, but no saved model"
        )
    else:
        yield Check("MXNet", "warning", f"{version} is untested; the tested release is 1.9.1")
    switches = ("MXNET_USE_MKLDNN_RNN", "MXNET_USE_ONEDNN_RNN", "MXNET_MKLDNN_ENABLED")
    if off := [name for name in switches if os.environ.get(name) == "0"]:
        yield Check("oneDNN", "warning", f"switched off; unset {' and '.join(off)}")
    elif features & {"MKLDNN", "ONEDNN"}:
        yield Check("oneDNN", "ok", "built in")
    elif not features:
        yield Check("oneDNN", "warning", f"not known, since MXNet {version} lists no features")
    else:
        fix = "PyPI's wheel of 1.9.1 has it"
        yield Check("oneDNN", "warning", f"not built in, so CPU layers are slow; {fix}")


def _try_gpu(environment: Environment, interpreter: str, index: int) -> Fault | None:
    question = probe.question(".frameworks.mxnet_adapter", "run_a_kernel", {"index": index})
    answer = probe.ask(environment, interpreter, "ask", question)
    return answer if isinstance(answer, Fault) else None


def gpu_check(
    loaded: dict[str, Any], try_gpu: Callable[[int], Fault | None], ctx: str | None = None
) -> Check:
    """Checks that MXNet can compute on the GPU.

    A build may list a card for which it has no code, so only a kernel shows that it works.
    """
    is_asked_for = is_gpu(ctx)
    index = gpu_index(ctx) or 0
    level: Level = "problem" if is_asked_for else "warning"
    if names := ", ".join(loaded["gpus"]):
        if index >= len(loaded["gpus"]):
            return Check("GPUs", level, f"{names}; there is no {ctx}")
        if fault := try_gpu(index):
            return Check("GPUs", level, f"{names}; a kernel fails there: {fault.reason}")
        return Check("GPUs", "ok", f"{names}; a kernel runs on gpu:{index}")
    if "CUDA" in loaded["features"]:
        return Check("GPUs", level, "a CUDA build sees none; check `nvidia-smi` and the driver")
    fix = f"name a CUDA build with --python. {advice.CUDA_WHEELS}"
    return Check("GPUs", level if is_asked_for else "ok", f"none for this build; {fix}")


def machine_checks(
    environment: Environment, busy_cores: float, given_threads: Sequence[int] = ()
) -> Iterator[Check]:
    machine, threads = environment.host, max(given_threads, default=host.default_threads())
    cores = f"{machine.usable_cores:g} of {machine.physical_cores} physical cores usable"
    if host.cpu_quota(host.control_groups()) < machine.logical_cores:
        fix = "a CPU quota throttles in bursts; pin cores instead (--cpuset-cpus, taskset)"
        yield Check("CPU", "warning", f"{machine.cpu}, {cores}; {fix}")
    else:
        yield Check("CPU", "ok", f"{machine.cpu}, {cores}")
    if threads > max(machine.usable_cores, 1):
        fix = "give fewer" if given_threads else "unset OMP_NUM_THREADS or pass --threads"
        yield Check("Threads", "warning", f"{threads}, more than the usable cores; {fix}")
    elif machine.system.startswith("Darwin"):
        yield Check("Threads", "warning", host.THREADS_ON_MACOS)
    else:
        yield Check("Threads", "ok", f"{threads}" if given_threads else f"{threads} by default")
    yield Check("Memory", "ok", f"{size_text(host.available_memory())} available")
    load = f"{busy_cores:.1f} of {machine.logical_cores} CPUs busy"
    if busy_cores > max(0.3, 0.1 * machine.logical_cores):
        yield Check("Load", "warning", f"{load}; stop other work before measuring")
    else:
        yield Check("Load", "ok", load)
