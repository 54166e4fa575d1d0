"""Finds recurrences that are no standard cell, so that the user hears why they are left."""

from __future__ import annotations

from typing import Container

from ..ir.nodes import Graph, Node, Value, inherited
from ..ir.operators import ADD, MULTIPLY, REARRANGING, SUBTRACT, activation, constant_nodes
from .parts import UNROLLED, Part

_PRODUCTS = ("FullyConnected", "dot", "Convolution")
_USUAL = (
    *(*ADD, *SUBTRACT, *MULTIPLY, *REARRANGING, "FullyConnected", "dot", "sigmoid", "tanh"),
    *("_plus_scalar", "_rminus_scalar", "ones_like"),
)


def find_near_misses(graph: Graph, explained: Container[Node]) -> list[Part]:
    """Lists the recurrences that none of the `explained` parts covers.

    A recurrence shows as a weight whose later products depend on its earlier ones.
    """
    nodes, constants = graph.nodes(), constant_nodes(graph)
    uses: dict[Value, list[Node]] = {}
    for node in nodes:
        if node.op in _PRODUCTS and node not in explained:
            uses.setdefault(node.inputs[1], []).append(node)
    shared = [products for products in uses.values() if len(products) > 1]
    depends = inherited(nodes, {x: 1 << n for n, products in enumerate(shared) for x in products})
    parts: list[Part] = []
    covered: set[Node] = set()
    for index, products in enumerate(shared):
        later = [each for each in products if depends[each.inputs[0].node] >> index & 1]
        if not later or covered.intersection(products):
            continue
        between = _between(later, depends, 1 << index)
        covered.update(between)
        if not any(node in explained for node in between):
            name, reason = products[0].inputs[1].node.name, _reason(between, constants)
            parts.append(Part(name, "another cell", UNROLLED, len(products), 0, 0, 0, reason))
            parts[-1].nodes = between
    return parts


def _between(ends: list[Node], depends: dict[Node, int], bit: int) -> list[Node]:
    """Returns `ends`, and the nodes before them whose mask in `depends` has `bit`."""
    found, pending = dict.fromkeys(ends), list(ends)
    while pending:
        for value in pending.pop().inputs:
            if depends[value.node] & bit and value.node not in found:
                found[value.node] = None
                pending.append(value.node)
    return list(found)


def _reason(nodes: list[Node], constants: Container[Node]) -> str:
    """Says in words why the recurrence in these nodes is no standard cell."""
    names = sorted({activation(node.out()) or node.op for node in nodes} - set(_USUAL))
    if names:
        return f"its steps use {', '.join(names[:4])}, which the RNN operator does not"
    for node in nodes:
        if node.op in MULTIPLY and any(each.node in constants for each in node.inputs):
            return "it multiplies by a weight element by element, as peepholes do"
    for node in nodes:
        factors = node.inputs[0].inputs if node.op in _PRODUCTS else []
        gates = {activation(each) for each in factors}
        if node.inputs and node.inputs[0].op in MULTIPLY and gates == {"sigmoid", ""}:
            return "it applies a gate before the product with the weight, and not after"
    return "its steps are not those of an LSTM, a GRU or a vanilla cell"
