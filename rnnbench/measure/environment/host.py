"""Describes this machine, and how much of it this process may use."""

import contextlib
import math
import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path

import psutil

from rnnbench.results import privacy
from rnnbench.results.model import Host

_CPUINFO = Path("/proc/cpuinfo")
_STEERING = re.compile(
    r"(MXNET|OMP|GOMP|KMP|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|MALLOC|NVIDIA|CUDA|CUBLAS|CUDNN|TORCH"
    r"|PYTORCH|ATEN)_|LD_PRELOAD|GLIBC_TUNABLES"
)
_SET_PER_WORKER = re.compile(r"_(NUM_THREADS|VERBOSE)$")
THREADS_ON_MACOS = "MXNet's macOS wheel has no OpenMP, so --threads does not reach MXNet."


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


@cache
def control_groups(root: Path = Path("/")) -> tuple[Path, ...]:
    """Returns the cgroup folders, v1 or v2, whose limits bind this process."""
    folders, mounts = [], root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        names, own = set(controllers.split(",")), Path(group.lstrip("/"))
        if not controllers:
            folders += [mounts / each for each in (own, *own.parents)]
        elif {"memory", "cpu"} & names:
            # A mount may list its controllers in another order.
            for mount in (x for x in mounts.glob("*") if set(x.name.split(",")) == names):
                folders += [mount / each for each in (own, *own.parents)]
    return tuple(folder for folder in folders if folder.is_dir())


def cpu_quota(groups: tuple[Path, ...]) -> float:
    """Returns the quota in cores, which is infinite where there is none."""
    quotas = [math.inf]
    for group in groups:
        fields = _read(group / "cpu.max").split() or [
            _read(group / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(fields) == 2 and all(field.isdigit() for field in fields):
            quotas.append(int(fields[0]) / int(fields[1]))
    return min(quotas)


def throttled_periods(groups: tuple[Path, ...]) -> int:
    """Returns how often a CPU quota has stopped these cgroups so far."""
    counts = (re.search(r"nr_throttled (\d+)", _read(group / "cpu.stat")) for group in groups)
    return sum(int(count[1]) for count in counts if count)


def container_headroom(groups: tuple[Path, ...]) -> float:
    """Returns the bytes left under the tightest memory limit, counting the file cache as free."""
    rooms = [math.inf]
    for group in groups:
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < 2**60:
            used = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes") or "0"
            stat = dict(re.findall(r"(\w+) (\d+)", _read(group / "memory.stat")))
            kinds = ("inactive_file", "active_file")
            cached = sum(int(stat.get(f"total_{kind}", stat.get(kind, 0))) for kind in kinds)
            rooms.append(int(limit) - int(used) + cached)
    return min(rooms)


def available_memory() -> float:
    return min(psutil.virtual_memory().available, container_headroom(control_groups()))


def usable_cores() -> float:
    """Returns the physical cores that this process may run on, or its CPU quota if that is less."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({_read(Path(topology.format(cpu))) or cpu for cpu in os.sched_getaffinity(0)})
    return min(float(cores), cpu_quota(control_groups()))


def mxnet_calibrates() -> bool:
    """Says whether MXNet, as it is imported here, times the machine to tune its operators.

    From four CPUs up, importing MXNet times OpenMP teams, to tune its elementwise operators.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    return (len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1) >= 4


def has_avx512() -> bool:
    return "avx512f" in _read(_CPUINFO)


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(asked) if re.fullmatch("[1-9][0-9]{0,3}", asked) else max(1, int(usable_cores()))


def _cpu_name() -> str:
    if found := re.search(r"model name\s*: (.+)", _read(_CPUINFO)):
        return found[1].strip()
    if platform.system() == "Darwin":
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            query = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(query, text=True).strip()
    return platform.processor() or platform.machine()


def cpu_generation(cpuinfo: str) -> str:
    """Names the generation by the numbers that an x86 or Arm processor gives for its design."""
    found = re.findall(r"^(?:cpu |CPU )?(family|model|implementer|part)\s*: (\w+)", cpuinfo, re.M)
    return ", ".join(f"{name} {number}" for name, number in dict.fromkeys(found))


def describe_host() -> Host:
    return Host(
        cpu=_cpu_name(),
        architecture=platform.machine(),
        system=f"{platform.system()} {platform.release()}",
        physical_cores=psutil.cpu_count(logical=False) or 0,
        logical_cores=os.cpu_count() or 0,
        usable_cores=usable_cores(),
        memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
        cpu_generation=cpu_generation(_read(_CPUINFO)),
    )


def steering_variables() -> dict[str, str]:
    """Returns the environment variables that may affect a framework, with secrets hidden."""
    return {
        name: privacy.inherited_value(name, value.encode(errors="replace").decode())
        for name, value in sorted(os.environ.items())
        if _STEERING.match(name) and not _SET_PER_WORKER.search(name)
    }


def git_commit() -> str:
    """Returns the current folder's commit. It is empty outside a repository, or without git."""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
