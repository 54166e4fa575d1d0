"""Answers the driver's requests until it hangs up, and never outlives it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import faulthandler
import os
import queue
import re
import signal
import sys
import threading
import traceback
from typing import Any

from rnnbench.base.errors import Unsupported, summarize

from .protocol import DISK_FULL, decode, encode
from .service import Service

_PR_SET_PDEATHSIG = 1
_NO_KERNEL_IMAGE = (
    "this build has no code for this GPU (CUDA says: no kernel image). mxnet-cu112 covers "
    "compute capability 5.0 to 8.6, and mxnet-cu101 and mxnet-cu102 stop at 7.5; name a build made "
    "for this card with --python"
)
_OUT_OF_MEMORY = re.compile(
    r"out of memory|bad_alloc|ALLOC(ATION)?_FAILED|(failed to|can't|cannot) allocate", re.I
)


def serve(request_fd: int, reply_fd: int) -> None:
    faulthandler.enable()
    _die_with_driver()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(request_fd, requests), daemon=True).start()
    service = Service()
    with os.fdopen(reply_fd, "wb") as replies:
        while True:
            request = decode(requests.get())
            replies.write(encode(_answer(service, request)))
            replies.flush()


def _die_with_driver() -> None:
    """Asks Linux to kill this process with its driver, and before others when memory runs out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")


def _listen(request_fd: int, requests: queue.SimpleQueue[bytes]) -> None:
    """Queues the driver's requests, and ends the process when the driver hangs up.

    It runs on a thread of its own, to notice a dead driver in the middle of a long call.
    """
    with os.fdopen(request_fd, "rb") as lines:
        for line in lines:
            requests.put(line)
    os._exit(0)


def _answer(service: Service, request: dict[str, Any]) -> dict[str, Any]:
    """Runs a request, and returns the reply with its value or its error."""
    try:
        return {"value": getattr(service, request["method"])(**request["args"])}
    except Unsupported as error:
        return {"error": "unsupported", "message": str(error), "is_reusable": True}
    except Exception as error:
        with contextlib.suppress(OSError):
            traceback.print_exc()
        if "no kernel image" in str(error):
            return {"error": "unsupported", "message": _NO_KERNEL_IMAGE}
        return {"error": _status(error), "message": summarize(error)}


def _status(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DISK_FULL
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        return "out-of-memory"
    return "failed"
