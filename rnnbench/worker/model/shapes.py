"""Finds the shape and type of every value in a graph, with MXNet's own inference."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..frameworks.mxnet_adapter import mx
from .graph import VARIABLE, Graph, Node, Shape, Value
from .loop import Loop
from .operators import ADD, REARRANGING


def symbol_of(graph: Graph) -> Any:
    return mx.sym.load_json(json.dumps(graph.to_json(), ensure_ascii=False))


def annotate(graph: Graph) -> None:
    """Fills in all that follows from the variables' shapes and types. Raises MXNetError."""
    values = list(dict.fromkeys([*graph.readers(), *graph.heads]))
    symbol, variables = symbol_of(Graph(values)), graph.variables()
    # By position, since a variable's name may be anything, `self` included.
    given = [variables[name].out() for name in symbol.list_arguments()]
    shapes = symbol.infer_shape_partial(*(each.shape or None for each in given))[1]
    dtypes = symbol.infer_type_partial(*(each.node.dtype or None for each in given))[1]
    for value, shape, dtype in zip(values, shapes, dtypes):
        value.node.shapes[value.slot] = tuple(shape or ())
        if dtype is not None and not value.slot:
            value.node.dtype = np.dtype(dtype).name


def annotate_with_states(graph: Graph) -> None:
    """Also finds the shapes of initial states, which MXNet cannot infer from a product's result."""
    annotate(graph)
    while _fill_states(graph):
        annotate(graph)


def _fill_states(graph: Graph) -> bool:
    readers, found = graph.readers(), {}
    for node in graph.nodes():
        if node.op == "_foreach":
            found.update(_loop_states(node))
        elif node.op in ("FullyConnected", "dot"):
            found.update(_product_state(node, readers))
    new = {
        node: shape
        for node, shape in found.items()
        if node.op == VARIABLE and not node.out().has_shape and shape and all(shape)
    }
    for node, shape in new.items():
        node.shapes[0] = shape
    return bool(new)


def _loop_states(node: Node) -> dict[Node, Shape]:
    loop = Loop(node)
    if all(x.has_shape for x in node.inputs) or not all(x.has_shape for x in loop.data.values()):
        return {}
    annotate_with_states(loop.body)
    outer = {**loop.states, **loop.shared}
    return {value.node: inner.out().shape for inner, value in outer.items()}


def _product_state(product: Node, readers: dict[Value, list[Node]]) -> dict[Node, Shape]:
    """A state has the batch of what its product is added to, and the width that its weight takes."""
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
        elif node.op in ADD:
            meeting += [x for x in node.inputs if x.has_shape and x.op != VARIABLE]
        value = node.out()
    return meeting, gates
