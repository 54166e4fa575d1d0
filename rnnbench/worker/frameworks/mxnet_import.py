"""Imports MXNet, whole or with only some of its operators ready."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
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
    spec = None if ready is None else importlib.util.find_spec("mxnet")
    if ready is not None and spec and spec.loader and spec.submodule_search_locations:
        package = sys.modules["mxnet"] = importlib.util.module_from_spec(spec)
        base = vars(importlib.import_module("mxnet.base"))
        for name in base.keys() & {"_init_op_module", "_init_np_op_module"}:
            base[name] = functools.partial(_register, base[name], ready)
        spec.loader.exec_module(package)
    return importlib.import_module("mxnet")


def made_late() -> list[str]:
    """The operators that were called without being ready."""
    return sorted(_made_late)


def _register(register: Function, ready: Container[str], *args: Any, **kwargs: Any) -> None:
    """MXNet passes the maker of functions last, by position or by name."""
    if "make_op_func" not in kwargs:
        args, kwargs["make_op_func"] = args[:-1], args[-1]
    make = kwargs.pop("make_op_func")
    register(*args, **kwargs, make_op_func=functools.partial(_make_if_ready, make, ready))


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
