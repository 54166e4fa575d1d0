"""Removes what hides a cell's structure and changes no result."""

from __future__ import annotations

from typing import Any

from ..graph import Graph, Node, Value, resolved
from ..operators import ADD, MULTIPLY, REARRANGING, activation


def simplify(graph: Graph, training: bool) -> None:
    replacements: dict[Value, Value] = {}
    first_alike: dict[Any, Node] = {}
    for node in graph.nodes():
        node.inputs = [resolved(value, replacements) for value in node.inputs]
        if same := _passed_through(node, training):
            replacements[node.out()] = same
        elif node.op in REARRANGING:
            # A loop in Python may slice or transpose a weight anew at every step.
            key = (node.op, *sorted(node.arguments.items()), *node.inputs)
            if (first := first_alike.setdefault(key, node)) is not node:
                first.shapes.update(node.shapes)
                replacements.update({node.out(slot): first.out(slot) for slot in node.shapes})
    graph.replace(replacements)


def _passed_through(node: Node, training: bool) -> Value | None:
    """The input that the node puts out unchanged, if there is one."""
    inputs = node.inputs
    if node.op == "_copy" or (node.op == "Flatten" and len(inputs[0].shape) == 2):
        return inputs[0]
    if training:
        return None
    if node.op == "Dropout" and node.attrs.get("mode") != "always":
        return inputs[0]
    # Only on what may be a state. Elsewhere it may hide an operator that has no gradient.
    if node.op == "BlockGrad" and (inputs[0].op in (*ADD, *MULTIPLY) or activation(inputs[0])):
        return inputs[0]
    # Zoneout and variational dropout make their masks by dropping from ones.
    if node.op == "where" and inputs[0].op == "ones_like":
        return inputs[1]
    if node.op in MULTIPLY:
        for kept, mask in (inputs, inputs[::-1]):
            if mask.op == "ones_like" and (mask.shape == kept.shape or node.op == "elemwise_mul"):
                return kept
    return None
