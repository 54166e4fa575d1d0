"""Reads this process's peak memory, on the host and on a GPU."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import resource
import subprocess
import sys


def reset_peak() -> None:
    """Resets the peak memory to what is in use now. It works only on Linux."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as control:
        control.write("5")


def peak_mb() -> float:
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        found = re.search(r"VmHWM:\s*(\d+) kB", status.read())
        if found:
            return int(found.group(1)) / 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def gpu_mb() -> float | None:
    """Returns the MB that this process holds on the GPUs: its context and its memory pool.

    Asking NVIDIA's driver gives every framework the same definition. In a container it may not
    list this process, and then the result is None.
    """
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,nounits"]
    try:
        lines = subprocess.check_output(query, text=True, timeout=30).splitlines()
        mine = [line.split(",")[1] for line in lines if line.startswith(f"{os.getpid()},")]
        return sum(map(float, mine)) if mine else None
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


class AddedMemory:
    """A mixin for a task that reports only the memory it adds, since its worker runs many."""

    def note_memory(self) -> None:
        """Records the memory in use now, which `peak_mb` subtracts."""
        reset_peak()
        self._before_mb = super().peak_mb() or 0.0  # type: ignore[misc]

    def peak_mb(self) -> float | None:
        peak = super().peak_mb()  # type: ignore[misc]
        return None if peak is None else float(max(peak - self._before_mb, 0.0))
