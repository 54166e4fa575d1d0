"""Finds the shape and type of every value in a graph, with MXNet's own inference."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..frameworks.mxnet_adapter import mx
from .graph import VARIABLE, Graph, Node, Shape, Value, inherited
from .loop import Loop
from .operators import ADD, REARRANGING


def symbol_of(graph: Graph) -> Any:
    return mx.sym.load_json(json.dumps(graph.to_json(), ensure_ascii=False))


def annotate(graph: Graph) -> None:
    """Fills in all that follows from the variables' shapes and types. Raises MXNetError."""
    values = list(dict.fromkeys([*graph.readers(), *graph.heads]))
    widened = Graph(values)
    document = widened.to_json()
    given: dict[str, Value] = {}
    nodes = widened.nodes()
    waiting = inherited(nodes, {node: 1 for node in nodes if _is_open_input(node.out())})
    for node, entry in zip(nodes, document["nodes"]):
        if node.op == "Concat" and waiting[node]:
            # MXNet would count an input of unknown shape as empty, and infer wrong shapes from it.
            entry.update(op=VARIABLE, inputs=[], attrs={})
        if entry["op"] == VARIABLE:
            # They are passed as keywords, and a variable's own name may be anything, even `self`.
            entry["name"] = f"_{len(given)}_{node.name}"
            given[entry["name"]] = node.out()
    symbol = mx.sym.load_json(json.dumps(document, ensure_ascii=False))
    given = {name: given[name] for name in symbol.list_arguments()}
    shapes = symbol.infer_shape_partial(**{k: x.shape for k, x in given.items() if x.shape})[1]
    for value, shape in zip(values, shapes):
        value.node.shapes[value.slot] = tuple(shape or ())
    if all(value.node.dtype for value in given.values()):
        dtypes = symbol.infer_type_partial(**{k: x.node.dtype for k, x in given.items()})[1]
        for value, dtype in zip(values, dtypes):
            if dtype is not None and not value.slot:
                value.node.dtype = np.dtype(dtype).name


def _is_open_input(value: Value) -> bool:
    return value.op == VARIABLE and not value.node.is_weight and not value.has_shape


def annotate_with_states(graph: Graph) -> None:
    """Also finds the shapes of initial states, which MXNet cannot infer from a product's result."""
    for node in graph.nodes():
        # MXNet misreads a loop whose inputs are not all known, so each is completed first.
        if node.op == "_foreach":
            _annotate_until_settled(Graph(node.inputs))
            loop = Loop(node)
            if not all(each.has_shape for each in loop.data.values()):
                return
            annotate_with_states(loop.body)
            given = {**loop.states, **loop.shared}
            _fill({outer.node: inner.out().shape for inner, outer in given.items()})
    _annotate_until_settled(graph)


def _annotate_until_settled(graph: Graph) -> None:
    readers = graph.readers()
    products = [node for node in graph.nodes() if node.op in ("FullyConnected", "dot")]
    by_length = [x for x in graph.nodes() if x.op.startswith("Sequence") and x.inputs[1:]]
    inputs = [node.out() for node in graph.variables().values()]
    while True:
        unknown = sum(map(_is_open_input, inputs))
        annotate(graph)
        _fill({k: v for x in products for k, v in _product_state(x, readers).items()})
        _fill(dict(map(_lengths_shape, by_length)))
        if sum(map(_is_open_input, inputs)) == unknown:
            return


def _fill(found: dict[Node, Shape]) -> None:
    for node, shape in found.items():
        if node.op == VARIABLE and not node.out().has_shape and shape and all(shape):
            node.shapes[0] = shape


def _lengths_shape(reader: Node) -> tuple[Node, Shape]:
    """One length for each sequence of the batch."""
    batch_axis = 1 - reader.integer("axis")
    return reader.inputs[1].node, reader.inputs[0].shape[batch_axis : batch_axis + 1]


def _product_state(product: Node, readers: dict[Value, list[Node]]) -> dict[Node, Shape]:
    """A state has the batch of what its product is added to, and the width of its weight."""
    operand, weight = product.inputs[:2]
    pieces = operand.inputs if operand.op == "Concat" else [operand]
    unknown = [each for each in pieces if not each.has_shape]
    if len(unknown) != 1:
        return {}
    known = [each for each in pieces if each.has_shape]
    meeting, gates = _followed(product.out(), readers)
    batch = next((each.shape[0] for each in known + meeting if len(each.shape) == 2), 0)
    if weight.has_shape:
        across = product.op == "FullyConnected" or product.flag("transpose_b")
        width = weight.shape[-1 if across else 0] - sum(each.shape[-1] for each in known)
    else:
        width = product.integer("num_hidden") // gates
    return {unknown[0].node: (batch, max(width, 0))}


def _followed(value: Value, readers: dict[Value, list[Node]]) -> tuple[list[Value], int]:
    """What a product is added to, and into how many gates it is cut."""
    meeting: list[Value] = []
    gates = 1
    while value in readers and (node := readers[value][0]).op in (*ADD, *REARRANGING):
        if node.op == "SliceChannel":
            gates = node.integer("num_outputs")
        elif node.op in ("slice", "slice_axis"):
            gates = len(readers[value])
        elif node.op in ADD:
            meeting += [x for x in node.inputs if x.has_shape and x.op != VARIABLE]
        value = node.out()
    return meeting, gates
