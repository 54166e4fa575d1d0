"""Imports MXNet, whole or with only some of its operators ready."""

from __future__ import annotations

import functools
import importlib
import sys
from importlib.machinery import PathFinder
from typing import Any, Callable, Container

import numpy

Function = Callable[..., Any]

_made_late: set[str] = set()


def import_mxnet(ready: Container[str] | None = None) -> Any:
    """MXNet spends most of its import on writing and compiling a function for each operator.

    With `ready`, only those operators get theirs now, and any other on its first call.
    """
    # MXNet reads np.bool, which NumPy 1.24 removed.
    if "bool" not in vars(numpy):
        vars(numpy)["bool"] = bool
    if ready is not None:
        sys.meta_path.insert(0, _BaseFinder(ready))
    return importlib.import_module("mxnet")


def made_late() -> list[str]:
    """The operators that were called without being ready."""
    return sorted(_made_late)


class _BaseFinder:
    """Steps in after `mxnet.base` has loaded, before other modules register their operators."""

    def __init__(self, ready: Container[str]) -> None:
        self._ready = ready

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "mxnet.base" else None
        if spec:
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, execute: Function, module: Any) -> None:
        execute(module)
        base = vars(module)
        for name in base.keys() & {"_init_op_module", "_init_np_op_module"}:
            base[name] = functools.partial(self._register, base[name])

    def _register(self, register: Function, *args: Any, **kwargs: Any) -> None:
        """MXNet passes the maker of functions last, by position or by name."""
        make = kwargs.pop("make_op_func", None)
        if make is None:
            args, make = args[:-1], args[-1]
        register(*args, **kwargs, make_op_func=functools.partial(_make_if_ready, make, self._ready))


def _make_if_ready(
    make: Function, ready: Container[str], handle: Any, operator: str, name: str
) -> Any:
    if operator in ready:
        return make(handle, operator, name)
    function = None

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        nonlocal function
        if function is None:
            function = make(handle, operator, name)
            _made_late.add(operator)
        return function(*args, **kwargs)

    stand_in.__name__, stand_in.__doc__ = name, ""
    return stand_in
