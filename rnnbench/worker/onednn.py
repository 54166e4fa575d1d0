"""Reads the trace that oneDNN prints under DNNL_VERBOSE=1, to see which primitives ran."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import tempfile
from typing import Iterator

from .task import OperatorTime

_EXECUTION = re.compile(r"^\w+_verbose,(?:[\w.]+,)*?exec,\w+,(\w+),.*,([\d.e+-]+)$", re.M)


@contextlib.contextmanager
def trace() -> Iterator[list[OperatorTime]]:
    """Yields a list that holds, once the block ends, each primitive executed inside it."""
    primitives: list[OperatorTime] = []
    flush = ctypes.CDLL(None).fflush
    stdout = os.dup(1)
    with tempfile.TemporaryFile("w+", errors="replace") as capture:
        flush(None)
        os.dup2(capture.fileno(), 1)
        try:
            yield primitives
        finally:
            flush(None)
            os.dup2(stdout, 1)
            os.close(stdout)
        capture.seek(0)
        for name, milliseconds in _EXECUTION.findall(capture.read()):
            primitives.append(OperatorTime(name, float(milliseconds), 1))
