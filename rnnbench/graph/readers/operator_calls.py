"""Sees which operators a block calls on arrays."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from typing import Any, Iterable, Iterator

from rnnbench.base.mxnet_api import mx

from ..ir.nodes import Graph
from .users_code import patched

_SELECTING = ("where", "clip", "maximum", "minimum", "equal", "greater", "lesser")
"""The operators that may act on rare values alone, which no made-up input is sure to reach."""


@functools.lru_cache(maxsize=None)
def operator_names() -> dict[int | None, str]:
    """Returns each operator's own name, by the handle with which MXNet calls it on arrays."""
    library, count, names = mx.base._LIB, ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    mx.base.check_call(library.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    handles = {}
    for name in [names[index] for index in range(count.value)]:
        handle = ctypes.c_void_p()
        mx.base.check_call(library.NNGetOpHandle(name, ctypes.byref(handle)))
        handles[handle.value] = handle
    return {key: _own_name(handle) for key, handle in handles.items()}


def _own_name(handle: Any) -> str:
    """Returns the name of the operator with this handle, which all its aliases share."""
    name = ctypes.c_char_p()
    mx.base.check_call(mx.base._LIB.MXSymbolGetAtomicSymbolName(handle, ctypes.byref(name)))
    return (name.value or b"").decode()


@contextlib.contextmanager
def watching_operators() -> Iterator[set[str]]:
    """Yields a set that gathers the names of the operators that this thread calls on arrays."""
    called: set[str] = set()

    def invoke(original: Any, handle: int, *arguments: Any) -> Any:
        called.add(operator_names().get(handle, ""))
        return original(handle, *arguments)

    with patched(mx.nd.register, "_imperative_invoke", invoke):
        yield called


def selection_not_in(graph: Graph, called: Iterable[str]) -> str:
    """Names a kind of operator, such as a clip, that ran on arrays and that the graph lacks."""
    return min(_kinds(called) - _kinds(_operators_in(graph)), default="")


def _kinds(names: Iterable[str]) -> set[str]:
    """Returns the kinds of selecting operator, such as `clip`, that are among these names."""
    return {kind for name in names for kind in _SELECTING if kind in name.lower()}


def _operators_in(graph: Graph) -> Iterator[str]:
    for node in graph.nodes():
        yield node.op
        for body in node.subgraphs:
            yield from _operators_in(Graph.from_json(body))
