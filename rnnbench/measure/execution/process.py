"""Starts one worker process, and talks to it through pipes."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from rnnbench import worker
from rnnbench.worker.protocol import decode, encode

_ENTRY = Path(worker.__file__).with_name("main.py")
_LOG_BYTES = 2**20
# Its own process group shields a worker from Ctrl-C, and lets signals pass a wrapper script.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": lambda: os.setpgrp()}
)


class WorkerProcess:
    """A worker process, which runs only between a request and its reply.

    The rest of the time it is stopped, because thread pools spin after a call and would take cores
    from the variant being timed.
    """

    def __init__(
        self, python: str, environment: dict[str, str], shared: Sequence[int] = ()
    ) -> None:
        """Starts the worker. `shared` are file descriptors that it gets too."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._unread = b""
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        try:
            self._process = subprocess.Popen(
                [python, str(_ENTRY), str(their_requests), str(their_replies)],
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=(their_requests, their_replies, *shared),
                **_OWN_GROUP,
            )
        except OSError:
            self._close_files()
            raise
        finally:
            os.close(their_requests)
            os.close(their_replies)

    def fileno(self) -> int:
        return self._replies

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def send(self, method: str, arguments: dict[str, Any]) -> None:
        self.resume()
        message = encode({"method": method, "args": arguments})
        # A dead worker shows when its reply is read.
        with contextlib.suppress(BrokenPipeError):
            while message:
                message = message[os.write(self._requests, message) :]

    def read(self) -> dict[str, Any] | None:
        """Returns the reply and suspends the worker, or returns None if the reply is not whole.

        Raises EOFError if the worker has died.
        """
        chunk = os.read(self._replies, 2**16)
        if not chunk:
            raise EOFError
        self._unread += chunk
        if not chunk.endswith(b"\n"):
            return None
        self._signal(signal.SIGSTOP)
        line, self._unread = self._unread, b""
        return decode(line)

    def resident_bytes(self) -> int:
        try:
            process = psutil.Process(self._process.pid)
            # Behind a wrapper script, the memory is a child's.
            wrapped = process.memory_info().rss < 2**23
            family = [process, *(process.children(recursive=True) if wrapped else [])]
            return sum(each.memory_info().rss for each in family)
        except psutil.Error:
            return 0

    def exit_code(self) -> int | None:
        """Returns the exit code of a worker that has hung up."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return self._process.returncode

    def log(self) -> bytes:
        """Returns the last megabyte of the worker's stdout and stderr."""
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), _LOG_BYTES, max(0, size - _LOG_BYTES))

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._close_files()

    def _close_files(self) -> None:
        os.close(self._requests)
        os.close(self._replies)
        self._log.close()
