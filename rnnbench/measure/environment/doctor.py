"""Checks whether this machine can give trustworthy numbers, and says how to mend what cannot."""

import os
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import psutil

from rnnbench.measure.environment import advice, host, own_mxnet, probe
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.options import MachineOptions
from rnnbench.results.model import Environment
from rnnbench.units import size_text
from rnnbench.worker.frameworks import FRAMEWORKS


class Check(NamedTuple):
    subject: str
    level: Literal["ok", "warning", "problem"]
    finding: str
    """With the fix, unless all is well."""


def examine(options: MachineOptions) -> Iterator[Check]:
    environment, installed = probe.describe(options.interpreters, ["mxnet"])
    busy = psutil.cpu_percent(interval=0.5) / 100 * environment.host.logical_cores
    for name, interpreter in environment.interpreters.items():
        path = own_mxnet.python() if interpreter.is_own else interpreter.path or sys.executable
        yield Check("Python", "ok", f"{interpreter.python} at {path}")
        packages = probe.package_versions(environment, name)
        yield from package_checks(packages)
        if "mxnet" in installed[name]:
            yield from _mxnet_checks(probe.ask(environment, name, "load", {"framework": "mxnet"}))
        else:
            yield Check("MXNet", "problem", probe.not_installed(environment, name, ["mxnet"]))
        for framework in (each for each in FRAMEWORKS if each not in ("mxnet", "numpy")):
            if framework in installed[name]:
                yield Check(framework, "ok", "installed")
            else:
                yield Check(framework, "ok", probe.not_installed(environment, name, [framework]))
    yield from machine_checks(environment, busy)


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
    else:
        yield Check("MXNet", "warning", f"{version} is untested; the tested release is 1.9.1")
    switches = ("MXNET_USE_MKLDNN_RNN", "MXNET_USE_ONEDNN_RNN", "MXNET_MKLDNN_ENABLED")
    if off := [name for name in switches if os.environ.get(name) == "0"]:
        yield Check("oneDNN", "warning", f"switched off; unset {' and '.join(off)}")
    elif features & {"MKLDNN", "ONEDNN"}:
        yield Check("oneDNN", "ok", "built in")
    else:
        yield Check("oneDNN", "warning", "not built in, so CPU layers are slow; use the PyPI wheel")
    if loaded["gpus"]:
        yield Check("GPUs", "ok", ", ".join(loaded["gpus"]))
    elif "CUDA" in features:
        yield Check("GPUs", "warning", "a CUDA build sees none; check `nvidia-smi` and the driver")
    else:
        yield Check("GPUs", "ok", "none for this CPU build; name a CUDA build with --python")


def machine_checks(environment: Environment, busy_cores: float) -> Iterator[Check]:
    machine, threads = environment.host, host.default_threads()
    cores = f"{machine.usable_cores:g} of {machine.physical_cores} physical cores usable"
    if host.cpu_quota(host.control_groups()) < machine.logical_cores:
        fix = "a CPU quota throttles in bursts; pin cores instead (--cpuset-cpus, taskset)"
        yield Check("CPU", "warning", f"{machine.cpu}, {cores}; {fix}")
    else:
        yield Check("CPU", "ok", f"{machine.cpu}, {cores}")
    if threads > max(machine.usable_cores, 1):
        fix = "unset OMP_NUM_THREADS or pass --threads"
        yield Check("Threads", "warning", f"{threads}, more than the usable cores; {fix}")
    elif machine.system.startswith("Darwin"):
        yield Check("Threads", "warning", host.THREADS_ON_MACOS)
    else:
        yield Check("Threads", "ok", f"{threads} by default")
    yield Check("Memory", "ok", f"{size_text(host.available_memory())} available")
    load = f"{busy_cores:.1f} of {machine.logical_cores} CPUs busy"
    if busy_cores > max(0.3, 0.1 * machine.logical_cores):
        yield Check("Load", "warning", f"{load}; stop other work before measuring")
    else:
        yield Check("Load", "ok", load)
