"""Compiles a kernel with the system's compiler, and keeps it in the user's cache."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

# -ffast-math is not among these, since it would change what NaNs and infinities give.
_FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
_FOR_A_LIBRARY = ("-std=gnu11", "-fopenmp", "-shared", "-fPIC")
_FOR_THIS_CPU = {"x86_64": ("-march=native", "-mprefer-vector-width=512")}
_CURE = "install GCC, as with `apt install gcc`, or name a compiler that has OpenMP in CC"
_LONGEST_S = 300


class NoCompiler(ValueError):
    """No kernel can be compiled on this machine. The message gives the cure."""


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str
    identity: str
    """All that the compiler says of itself and of the CPU that it compiles for."""


def compiler() -> Compiler:
    """Returns the compiler that CC names, or else gcc, clang or cc. Raises NoCompiler."""
    named = os.environ.get("CC", "").strip()
    try:
        words = shlex.split(named) or [next(filter(shutil.which, ("gcc", "clang")), "cc")]
    except ValueError as error:
        raise NoCompiler(f"CC is not a command ({error}); {_CURE}") from None
    if not shutil.which(words[0]):
        missing = f"CC names {words[0]}, which is not there" if named else "there is no C compiler"
        raise NoCompiler(f"{missing}; {_CURE}")
    return _described(tuple(words))


@functools.lru_cache(maxsize=None)
def _described(words: tuple[str, ...]) -> Compiler:
    """Returns the compiler that these words start, with its full flags and its version."""
    # The user's own flags come last, so that they win. They may follow a wrapper such as ccache.
    program = next((n for n, word in enumerate(words) if word.startswith("-")), len(words))
    for_cpu = _FOR_THIS_CPU.get(platform.machine(), ("-mcpu=native",))
    command = (*words[:program], *_FLAGS, *_FOR_A_LIBRARY, *for_cpu, *words[program:])
    version = _run([*words, "--version"]).partition("\n")[0]
    # The predefined macros name every instruction set that `native` stands for.
    macros = _run([*command, "-dM", "-E", "-x", "c", os.devnull])
    return Compiler(command, version, "\n".join([*command, version, macros]))


def _run(command: list[str]) -> str:
    """Runs the compiler, and returns what it prints. Raises NoCompiler if it fails."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoCompiler(f"{command[0]} did not run ({type(error).__name__}); {_CURE}") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or ["it said nothing"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise NoCompiler(f"{command[0]} failed: {cause[-200:]}; {_CURE}")
    return done.stdout.decode(errors="replace")


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return Path(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "rnnbench/kernels")


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    """Yields the cache, or a temporary folder if someone else could put code into the cache."""
    folder = cache_folder()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_private(folder):
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="rnnbench-") as temporary:
            yield Path(temporary)


def _is_private(folder: Path) -> bool:
    if not (os.access(folder, os.W_OK | os.X_OK) and folder.is_absolute()):
        return False
    status = folder.lstat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not is_shared


def load(source: str) -> ctypes.CDLL:
    """Returns the compiled source, from the cache if it is there. Raises NoCompiler."""
    found = compiler()
    key = hashlib.sha256((found.identity + source).encode()).hexdigest()[:32]
    with _private_folder() as folder:
        library = next(filter(_is_intact, folder.glob(f"{key}-*.so")), None)
        library = library or _compiled(found, source, folder, key)
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise NoCompiler(
                f"the kernel does not load ({error}); if the cache is on a disk that runs no "
                "programs, name another folder in XDG_CACHE_HOME"
            ) from None


def _digest(library: Path) -> str:
    return hashlib.sha256(library.read_bytes()).hexdigest()[:16]


def _is_intact(library: Path) -> bool:
    """Says whether a cached library has the content that it was written with.

    A file's name ends with its digest, since loading a damaged one would end the process.
    """
    return library.stem.endswith(_digest(library))


def _compiled(found: Compiler, source: str, folder: Path, key: str) -> Path:
    """Compiles the source into a library in `folder`, and returns its path.

    It builds in a temporary folder and then renames, so that no process loads half a file.
    """
    with tempfile.TemporaryDirectory(dir=folder) as apart:
        text, built = Path(apart, "kernel.c"), Path(apart, "kernel.so")
        text.write_text(source, encoding="utf-8")
        _run([*found.command, str(text), "-o", str(built), "-lm"])
        library = folder / f"{key}-{_digest(built)}.so"
        built.replace(library)
    return library
