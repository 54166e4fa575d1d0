"""This process's peak resident memory."""

from __future__ import annotations

import contextlib
import ctypes
import re
import resource
import sys


def reset_peak() -> None:
    """Start the peak anew from what is in use now. Only Linux can."""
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
