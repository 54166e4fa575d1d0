"""Finds the values that no input can make large. Only those may be quantized."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple

import numpy as np

from rnnbench.base.arrays import Array

from ..ir.nodes import VARIABLE, Graph, Node, Value
from ..ir.operator_table import IDENTITIES
from ..ir.operators import ADD, MULTIPLY, REARRANGING, SUBTRACT, activation

_LARGEST = 8.0
"""The largest bound that may be quantized. It allows a few states added up, or an embedding."""
_SQUASHING = ("sigmoid", "tanh", "softsign", "hard_sigmoid")
_WITHIN_ONE = ("softmax", "SoftmaxActivation", "_zeros", "zeros_like", "_ones", "ones_like")
_WITHIN_THE_FIRST_INPUT = (
    *(*IDENTITIES, "Dropout", "SequenceLast", "SequenceReverse", "mean", "max", "min", "relu"),
    *("reshape_like", "slice_like", "broadcast_axis", "broadcast_to", "broadcast_like", "take"),
)


class Bound(NamedTuple):
    """An upper limit on a value's magnitude."""

    size: float = math.inf
    states: frozenset[str] = frozenset()
    """The inputs that must lie within ±1 for the bound to hold."""

    @property
    def holds(self) -> bool:
        """Says whether the bound is low enough for the value to be quantized."""
        return self.size <= _LARGEST


def given_states(graph: Graph) -> set[str]:
    """Returns the names of the inputs that give an RNN operator its initial hidden state.

    A caller usually passes the last call's final state there.
    """
    nodes = graph.nodes()
    first = {node.inputs[2].node for node in nodes if node.op == "RNN"}
    for node in reversed(nodes):
        if node in first and node.op in REARRANGING:
            first.update(each.node for each in node.inputs)
    return {x.name for x in first if x.op == VARIABLE and not x.is_weight}


def bounds(graph: Graph, weights: Mapping[str, Array], states: set[str]) -> dict[Value, Bound]:
    """Returns the bound of each value whose magnitude stays low enough to be quantized.

    The inputs in `states` are taken to lie within ±1.
    """
    found: dict[Value, Bound] = {}
    for node in graph.nodes():
        if node.op == VARIABLE:
            bound = Bound(1, frozenset([node.name])) if node.name in states else Bound()
            if node.is_weight and node.name in weights:
                bound = Bound(float(np.abs(weights[node.name]).max(initial=0)))
        else:
            bound = _bound(node, [found.get(each, Bound()) for each in node.inputs])
        # An LSTM's third output is its cell state, which can grow at each step.
        slots = (0, 1) if node.op == "RNN" else node.shapes
        found.update({node.out(slot): bound for slot in slots if bound.holds})
    return found


def _bound(node: Node, inputs: list[Bound]) -> Bound:
    """Returns the bound of a node's result. It is infinite for any operator that is not listed."""
    sizes, states = [x.size for x in inputs], frozenset().union(*(x.states for x in inputs))
    if activation(node.out()) in _SQUASHING or node.op in _WITHIN_ONE:
        return Bound(1)
    if node.op == "RNN" and node.attrs["mode"] == "gru":  # it may keep its first state for ever
        return Bound(max(1, sizes[2]), inputs[2].states)
    if node.op == "RNN":
        is_squashed = node.attrs["mode"] != "rnn_relu" and not node.integer("projection_size")
        return Bound(1) if is_squashed else Bound()
    if node.op == "Embedding":
        return inputs[1]
    if node.op in _WITHIN_THE_FIRST_INPUT or activation(node.out()) == "relu":
        return inputs[0]
    if node.op == "SequenceMask":
        return Bound(max(sizes[0], abs(node.number("value"))), inputs[0].states)
    if node.op in REARRANGING:
        return Bound(max(sizes), states)
    if node.op in (*ADD, *SUBTRACT, "_rminus_scalar"):
        return Bound(sum(sizes) + abs(node.number("scalar")), states)
    return Bound(math.prod(sizes), states) if node.op in MULTIPLY else Bound()
