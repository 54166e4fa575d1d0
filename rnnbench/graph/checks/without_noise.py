"""Puts the fixed functions of `randomness` into live blocks, both on arrays and in graphs."""

from __future__ import annotations

import contextlib
import json
from contextvars import ContextVar
from typing import Any, Iterator, Sequence

from rnnbench.base.mxnet_api import mx

from ..ir.nodes import VARIABLE, Graph, Node, Value, apply, variable
from ..ir.operators import is_sampler
from ..ir.shapes import symbol_of
from ..readers.operator_calls import operator_names
from ..readers.users_code import patched
from .randomness import make_repeatable, stop_operator_dropout

_SILENCED: ContextVar[set[str] | None] = ContextVar("silenced", default=None)


def silences(op: str) -> bool:
    """Says whether native code is to use this random operator's fixed function, and notes that."""
    silenced = _SILENCED.get()
    if silenced is not None:
        silenced.add(op)
    return silenced is not None


@contextlib.contextmanager
def without_noise() -> Iterator[set[str]]:
    """Replaces random operators with fixed functions in this thread, while the context lasts.

    Yields a set that gathers what was replaced. A graph is changed as MXNet compiles it, after any
    rewrite, and stays so.
    """
    silenced: set[str] = set()

    def invoke(original: Any, handle: int, arrays: Any, keys: Any, texts: Any, *rest: Any) -> Any:
        op, writes_in_place = operator_names().get(handle, ""), rest[0] is not None
        # A sampler that writes in place is an initializer.
        if _may_be_random(op) and (op == "Dropout" or not writes_in_place):
            inputs = [variable(str(n), x.shape, "") for n, x in enumerate(arrays)]
            graph = Graph([apply(op, *inputs)])
            node = graph.heads[0].node
            node.attrs.update(zip(keys, map(str, texts)))
            graph.heads += [node.out(1)] if node.flag("get_prob") else []
            if _silence(graph):
                silenced.add(op)
                if op != "RNN":
                    return _computed(graph, arrays, rest[0])
                texts = [0 if key == "p" else text for key, text in zip(keys, texts)]
        return original(handle, arrays, keys, texts, *rest)

    def compile_graph(original: Any, symbol: Any, *more: Any, **options: Any) -> Any:
        graph = Graph.from_json(json.loads(symbol.tojson()))
        if _silence(graph):
            silenced.add("a graph")
            symbol = symbol_of(graph)
        return original(symbol, *more, **options)

    on_arrays = patched(mx.nd.register, "_imperative_invoke", invoke)
    token = _SILENCED.set(silenced)
    try:
        with on_arrays, patched(mx.nd, "CachedOp", compile_graph):
            yield silenced
    finally:
        _SILENCED.reset(token)


def _silence(graph: Graph) -> bool:
    """Takes all randomness out of the graph, and says whether it had any."""
    training = mx.autograd.is_training()
    return any([stop_operator_dropout(graph, training), make_repeatable(graph, training)])


def _may_be_random(op: str) -> bool:
    return op in ("Dropout", "LeakyReLU", "RNN") or is_sampler(Node(op, "", {}, []))


def _computed(graph: Graph, arrays: Sequence[Any], out: Any) -> Any:
    """Runs a stand-in's few operators on arrays, so that autograd records them."""
    found: dict[Value, Any] = {}
    for node in graph.nodes():
        if node.op == VARIABLE:
            found[node.out()] = arrays[int(node.name)]
            continue
        function = getattr(mx.nd._internal if node.op.startswith("_") else mx.nd.op, node.op)
        place = {} if node.inputs else {"ctx": mx.context.current_context()}
        found[node.out()] = function(*map(found.get, node.inputs), **node.attrs, **place)
    results = [found[head] for head in graph.heads]
    if out is not None:
        return results[0].copyto(out)
    return results if len(results) > 1 else results[0]
