"""Lists the names that a piece of Python code reads, from its bytecode."""

from __future__ import annotations

import dis
import functools
import types

_NOT_RUN_IN_A_CALL = frozenset(("__init__", "__repr__"))


@functools.lru_cache(maxsize=4096)
def _loaded_by(code: types.CodeType, instructions: tuple[str, ...]) -> frozenset[str]:
    """Returns the names and texts that these instructions load, in the code or nested in it."""
    found = {
        each.argval
        for each in dis.get_instructions(code)
        if each.opname in instructions and isinstance(each.argval, str)
    }
    inner = (_loaded_by(x, instructions) for x in code.co_consts if isinstance(x, types.CodeType))
    return frozenset(found.union(*inner))


def globals_in(code: types.CodeType) -> frozenset[str]:
    return _loaded_by(code, ("LOAD_GLOBAL", "LOAD_NAME"))


def imports_in(code: types.CodeType) -> frozenset[str]:
    return _loaded_by(code, ("IMPORT_NAME",))


def names_in(code: types.CodeType) -> frozenset[str]:
    """Returns the attributes and globals that the code reads, and its texts that could name one."""
    attributes = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_NAME", "IMPORT_FROM")
    return (_loaded_by(code, (*attributes, "LOAD_CONST")) | globals_in(code)) - _NOT_RUN_IN_A_CALL


@functools.lru_cache(maxsize=None)
def names_in_methods(kind: type) -> frozenset[str]:
    """Returns the names that a class's own methods read."""
    methods = (x for name, x in vars(kind).items() if name not in _NOT_RUN_IN_A_CALL)
    found = (names_in(each.__code__) for each in methods if isinstance(each, types.FunctionType))
    return frozenset().union(*found)
