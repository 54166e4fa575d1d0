"""Moves transposes towards the outputs, where most meet their inverse.

MXNet's RNN operator takes time first, so fusing puts transposes around it. PyTorch has
`batch_first`.
"""

from __future__ import annotations

from typing import Sequence

from ...ir.attributes import permutation
from ...ir.nodes import Graph, Node, Value
from ...ir.operator_table import BINARY, UNARY
from ...ir.operators import SEQUENCE_OPS, axis_of
from .sized import made, merge_equal, rewrite_each

_SWAPPED = [1, 0, 2]
_ELEMENTWISE = (*UNARY, *BINARY, "Cast", "BlockGrad", "ones_like", "clip", "Dropout")
_WITH_AXIS = ("Concat", "reverse", "slice_axis", "softmax", "log_softmax")


def transposed(value: Value, order: Sequence[int]) -> Value:
    if value.op == "transpose":
        earlier = permutation(value.node)
        value, order = value.inputs[0], [earlier[n] for n in order]
    if list(order) == sorted(order):
        return value
    return made("transpose", [value], (value.shape[n] for n in order), axes=list(order))


def sink_transposes(graph: Graph, through_rnn: bool) -> None:
    """Moves transposes towards the outputs, in place, and past RNN operators if `through_rnn`."""

    def sunk(node: Node) -> dict[Value, Value]:
        if not node.inputs or node.inputs[0].op != "transpose" or not node.inputs[0].has_shape:
            return {}
        if node.op == "transpose":
            return {node.out(): transposed(node.inputs[0], permutation(node))}
        return _moved_past(node) if through_rnn or node.op != "RNN" else {}

    rewrite_each(graph, sunk)
    merge_equal(graph)


def _moved_past(node: Node) -> dict[Value, Value]:
    """Returns the replacements that put the node before its input's transpose, if possible."""
    order = permutation(node.inputs[0].node)
    changes = _changed_attributes(node, order)
    count = len(node.inputs) if node.op in (*BINARY, "Concat") else 1
    moved = node.inputs[:count]
    if changes is None or any(x.op != "transpose" or permutation(x.node) != order for x in moved):
        return {}
    copy = node.copy([*(each.inputs[0] for each in moved), *node.inputs[count:]])
    copy.attrs.update({key: str(value) for key, value in changes.items()})
    found = {node.out(slot): copy.out(slot) for slot in node.shapes}
    if node.op != "SequenceLast" and node.out().shape:
        order = order + list(range(len(order), len(node.out().shape)))
        copy.shapes[0] = tuple(node.out().shape[order.index(n)] for n in range(len(order)))
        found[node.out()] = transposed(copy.out(), order)
    return found


def _changed_attributes(node: Node, order: list[int]) -> dict[str, object] | None:
    """Returns the attributes that the node needs before the transpose, or None if none do."""
    if node.op in _ELEMENTWISE:
        return None if node.integers("axes") else {}
    if node.op in _WITH_AXIS:
        is_plain = node.op == "Concat" or len(node.inputs) == len(node.integers("axis")) == 1
        key = "dim" if node.op == "Concat" else "axis"
        return {key: order[axis_of(node)]} if is_plain else None
    if node.op == "Embedding":
        return {}
    if node.op == "FullyConnected":
        return {} if not node.flag("flatten") and order[-1] == len(order) - 1 else None
    if order != _SWAPPED:
        return None
    if node.op in SEQUENCE_OPS:
        return {"axis": 1 - node.integer("axis")}
    return {"batch_first": True} if node.op == "RNN" else None
