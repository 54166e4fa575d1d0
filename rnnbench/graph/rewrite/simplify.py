"""Removes what hides a cell's structure and changes no result."""

from __future__ import annotations

from typing import Any, cast

from ..ir.nodes import Graph, Node, Value, resolved
from ..ir.operators import ADD, MULTIPLY, REARRANGING, activation
from .patterns import Found, Rule, any_of, named, op, replacement_for, rewrite


def _x(found: Found) -> Value:
    return cast(Value, found["x"])


def _may_be_state(value: Value) -> bool:
    """Says whether a BlockGrad's input may be a cell's state, so that it can be removed.

    Elsewhere a BlockGrad stays, since it may hide an operator that has no gradient.
    """
    return value.inputs[0].op in (*ADD, *MULTIPLY) or bool(activation(value.inputs[0]))


_ONES = named("ones", op(["ones_like"]))
_ALWAYS = [
    Rule(op(["_copy"], "x"), _x),
    Rule(op(["Flatten"], "x", where=lambda value: len(value.inputs[0].shape) == 2), _x),
]
_IN_INFERENCE = [
    *_ALWAYS,
    Rule(op(["Dropout"], "x", where=lambda value: value.node.attrs["mode"] != "always"), _x),
    Rule(op(["BlockGrad"], "x", where=_may_be_state), _x),
    # Zoneout and variational dropout make their masks by dropping from ones.
    Rule(op(["where"], _ONES, "x"), _x),
    Rule(
        any_of(op(MULTIPLY, "x", _ONES), op(MULTIPLY, _ONES, "x")),
        lambda found: _x(found) if found["x"].shape == found["ones"].shape else None,
    ),
]


@rewrite("simplify")
def simplify(graph: Graph, training: bool) -> None:
    """Removes the nodes that change no result, and merges equal rearrangements, in place."""
    replacements: dict[Value, Value] = {}
    first_alike: dict[Any, Node] = {}
    for node in graph.nodes():
        node.inputs = [resolved(value, replacements) for value in node.inputs]
        if same := replacement_for(node.out(), _ALWAYS if training else _IN_INFERENCE):
            replacements[node.out()] = same
        elif node.op in REARRANGING:
            # A loop in Python may slice or transpose a weight anew at every step.
            key = (node.op, *sorted(node.arguments.items()), *node.inputs)
            if (first := first_alike.setdefault(key, node)) is not node:
                first.shapes.update(node.shapes)
                replacements.update({node.out(slot): first.out(slot) for slot in node.shapes})
    graph.replace(replacements)
