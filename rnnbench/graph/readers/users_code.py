"""Tells the user's own Python from that of the libraries, and observes it in one thread."""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
import threading
from typing import Any, Callable, Iterator

CALLS = threading.RLock()
"""The lock that our blocks hold while they choose and start a graph, and while MXNet is patched.

It is one lock, since a block may check itself within a call, and a check may call a block.
"""
_KNOWN_LIBRARIES = ("mxnet", "numpy", "rnnbench", *sys.builtin_module_names)


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _file_of(package: str) -> str:
    return getattr(sys.modules.get(package), "__file__", None) or ""


def is_installed(module: str | None) -> bool:
    """Says whether the module came with a package from pip."""
    return any(x in _file_of(package_of(module)) for x in ("site-packages", "dist-packages"))


@functools.lru_cache(maxsize=None)
def is_users(module: str | None) -> bool:
    """Says whether the module may define a model: it is not Python's, NumPy's, MXNet's or ours."""
    package = package_of(module)
    is_standard = _file_of(package).startswith(sysconfig.get_path("stdlib"))
    return package not in _KNOWN_LIBRARIES and (is_installed(module) or not is_standard)


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Replaces a function or a property of MXNet's, for the calling thread alone.

    The replacement gets the original as its first argument.
    """
    with CALLS:
        attribute, thread = getattr(owner, name), threading.get_ident()
        original = attribute.__get__ if isinstance(attribute, property) else attribute

        def call(*arguments: Any, **options: Any) -> Any:
            if threading.get_ident() != thread:
                return original(*arguments, **options)
            return replacement(original, *arguments, **options)

        setattr(owner, name, property(call) if isinstance(attribute, property) else call)
        try:
            yield
        finally:
            setattr(owner, name, attribute)
