"""Has MXNet compile each operator's Python function on its first call, rather than on import.

Compiling all of them is most of the import, which every pass pays for. This relies on private
functions, so any release but those it was written for is imported as it is.
"""

from __future__ import annotations

import functools
import sys
import time
from importlib.machinery import PathFinder
from typing import Any, Callable

Function = Callable[..., Any]

_KNOWN_RELEASES = ("1.9.1", "2.0.0beta1")

seconds_spent = 0.0
"""The time spent on compiling since the import."""


def install() -> None:
    """Installs the import hook that defers the compiling. Call it before importing MXNet."""
    sys.meta_path.insert(0, _BaseFinder())


class _BaseFinder:
    """Steps in after `mxnet.base` has loaded, before other modules register their operators."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "mxnet.base" else None
        if spec:
            spec.loader.exec_module = functools.partial(_load, spec.loader.exec_module)
        return spec


def _load(execute: Function, module: Any) -> None:
    """Executes `mxnet.base` and, in a known release, wraps its registering functions."""
    execute(module)
    base = vars(module)
    if base.get("__version__") in _KNOWN_RELEASES:
        for name in ("_init_op_module", "_init_np_op_module"):
            base[name] = functools.partial(_register, base[name])


def _register(register: Function, *args: Any, **kwargs: Any) -> None:
    """Calls one of MXNet's functions that register operators, so each compiles on first use.

    MXNet passes the function that compiles an operator last, by position or by name.
    """
    make = kwargs.pop("make_op_func", None)
    if make is None:
        args, make = args[:-1], args[-1]
    register(*args, **kwargs, make_op_func=functools.partial(_deferred, make))


def _deferred(make: Function, handle: Any, operator: str, name: str) -> Function:
    """Returns a stand-in for an operator's function, which compiles it on the first call."""
    function = None

    def call(*args: Any, **kwargs: Any) -> Any:
        global seconds_spent
        nonlocal function
        if function is None:
            began = time.perf_counter()
            function = make(handle, operator, name)
            seconds_spent += time.perf_counter() - began
        return function(*args, **kwargs)

    call.__name__, call.__doc__ = name, ""
    return call
