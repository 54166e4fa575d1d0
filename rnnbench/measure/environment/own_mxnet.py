"""An environment with MXNet in the user's cache folder, for when their own has none."""

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO

import platformdirs

from rnnbench.base.errors import UsageError
from rnnbench.results.store import writing

# Under Python 3.12, MXNet needs the distutils that setuptools brings.
_REQUIREMENTS = ("mxnet==1.9.1", "numpy==1.26.4", "setuptools")
_SUITABLE_PYTHONS = ("3.12", "3.11", "3.10", "3.9")
_READY = ".ready"
# Each of these would make pip write somewhere else.
_REDIRECTING = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON")


class CannotMake(Exception):
    """The environment cannot be made. The message is the cause."""


def folder() -> Path:
    return platformdirs.user_cache_path("rnnbench") / "mxnet-1.9.1"


def python() -> str:
    return str(folder() / "bin" / "python")


def is_ready() -> bool:
    """Says whether the environment was completed, and its files are unchanged since."""
    try:
        return (folder() / _READY).read_bytes() == _state()
    except OSError:
        return False


def _state() -> bytes:
    """Returns a digest of the paths, sizes and dates of the environment's files and Python."""
    found = []
    for parent, folders, files in os.walk(folder()):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(parent, name) for name in files if name != _READY):
            with contextlib.suppress(OSError):  # a broken link counts as a missing file
                status = os.stat(path)
                found.append((path, status.st_size, int(status.st_mtime)))
    return hashlib.sha256(ascii(sorted(found)).encode()).hexdigest().encode()


def make(loads: Callable[[], bool]) -> None:
    """Makes the environment, if it is missing or damaged.

    It is marked as ready last, so that a half-made one is never used.

    `loads` says whether MXNet loads there. That takes seconds, so it is asked only after a change.
    """
    import fcntl  # not on Windows, where stored results must still open

    if is_ready():
        return
    if (folder() / _READY).exists() and loads():
        with contextlib.suppress(OSError), open(folder() / _READY, "r+b") as mark:
            mark.write(_state())
        return
    if platform.machine() != "x86_64":
        raise CannotMake(f"MXNet has no working wheel for {platform.machine()}")
    try:
        with writing(folder()):
            folder().parent.mkdir(parents=True, exist_ok=True)
            with open(f"{folder()}.lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                # Another first run may have made it while this one waited.
                if not is_ready():
                    _install(lock)
    except UsageError as error:
        raise CannotMake(str(error)) from None


def _install(lock: IO[str]) -> None:
    if (folder() / _READY).exists():
        print(f"The MXNet in {folder()} is damaged, so it is made again.", file=sys.stderr)
    print(f"Installing MXNet in {folder()}; this takes a minute, once.", file=sys.stderr)
    shutil.rmtree(folder(), ignore_errors=True)
    try:
        _create(lock)
        # Each overrides a place that pip.conf may name. An empty target is none.
        places = ["--no-user", "--prefix", str(folder()), "--target", "", "--root", "/"]
        options = [*places, "--no-input", "--retries", "1"]
        _run([python(), "-I", "-m", "pip", "install", *options, *_REQUIREMENTS], lock)
    except BaseException:
        shutil.rmtree(folder(), ignore_errors=True)
        raise
    (folder() / _READY).write_bytes(_state())


def _create(lock: IO[str]) -> None:
    """Creates the empty virtual environment, with the first suitable Python that can."""
    candidates = [shutil.which(f"python{version}") for version in _SUITABLE_PYTHONS]
    if "{}.{}".format(*sys.version_info) in _SUITABLE_PYTHONS:
        candidates.insert(0, sys.executable)
    failures = []
    for candidate in filter(None, candidates):
        try:
            _run([candidate, "-I", "-m", "venv", "--clear", str(folder())], lock)
            return
        except CannotMake as failure:
            failures.append(str(failure))
    causes = dict.fromkeys(failures)
    raise CannotMake("; ".join(["no Python 3.9 to 3.12 here can make one", *causes]))


def _run(command: list[str], lock: IO[str]) -> None:
    """Runs pip or venv, and raises CannotMake with its message if it fails."""
    # The child holds the lock too. If rnnbench is killed, the next run waits until pip has ended.
    done = subprocess.run(
        command,
        env={name: value for name, value in os.environ.items() if name not in _REDIRECTING},
        pass_fds=[lock.fileno()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = (done.stdout + done.stderr).strip().splitlines() or ["no message"]
        errors = [line for line in lines if line.startswith(("ERROR", "Error"))]
        # pip lists all its steps before its error. All of venv's message is advice.
        said = (errors or lines)[-1] if command[3] == "pip" else " ".join(" ".join(lines).split())
        raise CannotMake(f"{command[3]} said: {said}")
