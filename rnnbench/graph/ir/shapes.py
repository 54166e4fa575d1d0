"""Finds the shape and type of every value in a graph, with MXNet's own inference."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from rnnbench.base.arrays import Shape
from rnnbench.base.mxnet_api import mx, require_release

from .nodes import VARIABLE, Graph, Loop, Node, Value, inherited
from .operators import ADD, REARRANGING, SAME_SHAPE, SEQUENCE_OPS, axis_of, lengths_of

_SPREADING = ("expand_dims", "broadcast_axis", "broadcast_to", "broadcast_like")
"""The operators that give each sequence's length to all of its rows."""


def symbol_of(graph: Graph) -> Any:
    return mx.sym.load_json(json.dumps(graph.to_json(), ensure_ascii=False))


def with_keywords(nodes: list[Node], document: dict[str, Any]) -> tuple[Any, dict[str, Value]]:
    """Returns the nodes' JSON as a symbol, and each argument's value by its name in that symbol.

    Variables are renamed, since their own names may be anything, even `self`.
    """
    given: dict[str, Value] = {}
    for node, entry in zip(nodes, document["nodes"]):
        if entry["op"] == VARIABLE:
            entry["name"] = f"_{len(given)}_{node.name}"
            given[entry["name"]] = node.out()
    symbol = mx.sym.load_json(json.dumps(document, ensure_ascii=False))
    return symbol, {name: given[name] for name in symbol.list_arguments()}


def annotate(graph: Graph) -> None:
    """Fills in every shape and type that follows from the variables', or raises MXNetError."""
    require_release((1, 5), "inferring a graph's types")
    values = list(dict.fromkeys([*graph.readers(), *graph.heads]))
    widened = Graph(values)
    document = widened.to_json()
    nodes = widened.nodes()
    waiting = inherited(nodes, {node: 1 for node in nodes if _is_open_input(node.out())})
    for node, entry in zip(nodes, document["nodes"]):
        if waiting[node]:
            entry.update(_without_open_inputs(node, entry))
    symbol, given = with_keywords(nodes, document)
    shapes = symbol.infer_shape_partial(**{k: x.shape for k, x in given.items() if x.shape})[1]
    for value, shape in zip(values, shapes):
        value.node.shapes[value.slot] = tuple(shape or ())
    if all(value.node.dtype for value in given.values()):
        dtypes = symbol.infer_type_partial(**{k: x.node.dtype for k, x in given.items()})[1]
        for value, dtype in zip(values, dtypes):
            if dtype is not None:
                value.node.dtypes[value.slot] = np.dtype(dtype).name


def takes_its_types(graph: Graph) -> bool:
    """Says whether the variables' types fit each other and the operators."""
    symbol, given = with_keywords(graph.nodes(), graph.to_json())
    try:
        return symbol.infer_type(**{key: x.dtype for key, x in given.items()})[1] is not None
    except mx.MXNetError:
        return False


def _without_open_inputs(node: Node, entry: dict[str, Any]) -> dict[str, Any]:
    """Returns changes to the JSON of a node that MXNet misreads while an input has no shape."""
    # Concat would count that input as empty, and the others refuse it.
    if node.op in ("Concat", "SequenceLast"):
        return {"op": VARIABLE, "inputs": [], "attrs": {}}
    if node.op == "RNN" and lengths_of(node):
        attrs = {**node.attrs, "use_sequence_length": "False"}
        return {"inputs": entry["inputs"][:-1], "attrs": attrs}
    if node.op in SEQUENCE_OPS or lengths_of(node):
        return {"op": "_copy", "inputs": entry["inputs"][:1], "attrs": {}}
    return {}


def _is_open_input(value: Value) -> bool:
    """Says whether the value is an input of the graph whose shape is not fully known."""
    return value.op == VARIABLE and not value.node.is_weight and not value.has_shape


def annotate_with_states(graph: Graph) -> None:
    """Annotates the graph, with the shapes of initial states that MXNet cannot infer."""
    for node in graph.nodes():
        # MXNet misreads a loop whose inputs are not all known, so each is completed first.
        if node.op == "_foreach":
            _annotate_until_settled(Graph(node.inputs))
            loop = Loop(node)
            if not all(each.has_shape for each in loop.data.values()):
                return
            annotate_with_states(loop.body)
            for inner, outer in {**loop.states, **loop.shared}.items():
                _fill(_sources(outer, inner.out().shape))
    _annotate_until_settled(graph)


def _annotate_until_settled(graph: Graph) -> None:
    """Annotates the graph and infers states' and lengths' shapes, until no more inputs get one."""
    readers = graph.readers()
    products = [node for node in graph.nodes() if node.op in ("FullyConnected", "dot")]
    by_length = list(filter(lengths_of, graph.nodes()))
    inputs = [node.out() for node in graph.variables().values()]
    while True:
        unknown = sum(map(_is_open_input, inputs))
        annotate(graph)
        _fill({k: v for x in products for k, v in _product_state(x, readers).items()})
        for reader in by_length:
            _fill(_lengths_shape(reader))
        if sum(map(_is_open_input, inputs)) == unknown:
            return


def _fill(found: dict[Node, Shape]) -> None:
    """Gives each variable its found shape, if that is complete and the variable's own is not."""
    for node, shape in found.items():
        if node.op == VARIABLE and not node.out().has_shape and shape and all(shape):
            node.shapes[0] = shape


def _lengths_shape(reader: Node) -> dict[Node, Shape]:
    """Returns the node that gives an operator its lengths, with the shape that it needs.

    There is one length for each sequence of the batch, or for each row of a softmax.
    """
    data = reader.inputs[0].shape
    if reader.op == "softmax":
        axis = axis_of(reader)
        return _sources(reader.inputs[-1], data[:axis] + data[axis + 1 :])
    batch_axis = 1 - reader.integer("axis")
    return _sources(reader.inputs[-1], data[batch_axis : batch_axis + 1])


def _sources(value: Value, shape: Shape) -> dict[Node, Shape]:
    """Returns the node behind `value`, with the shape it needs for `value` to have `shape`."""
    while value.op in SAME_SHAPE or value.op in ("Reshape", "squeeze", *_SPREADING):
        node, value = value.node, value.inputs[0]
        if node.op == "squeeze" and len(node.integers("axis")) == 1:
            axis = node.integer("axis") % (len(shape) + 1)
            shape = (*shape[:axis], 1, *shape[axis:])
        elif node.op in _SPREADING:
            shape = shape[:1]
    return {value.node: shape}


def _product_state(product: Node, readers: dict[Value, list[Node]]) -> dict[Node, Shape]:
    """Infers the shape of a state from the product that reads it.

    A state has the batch of what its product is added to, and the width of its weight.
    """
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
    """Returns what a product is added to, and into how many gates it is cut."""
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
