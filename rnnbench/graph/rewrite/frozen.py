"""Keeps a bias's gradient right beside a frozen weight.

oneDNN computes a dense layer's two gradients together, and only if the weight needs its own. The
bias's is then zero or garbage. So such a bias is added by an operator of its own.
"""

from __future__ import annotations

from typing import Container

from ..ir.nodes import VARIABLE, Graph, Node, apply


def with_frozen_weight(graph: Graph, frozen: Container[str]) -> list[Node]:
    """Returns the dense layers whose bias learns, and whose weight does not."""
    learns: dict[Node, bool] = {}
    for node in graph.nodes():
        if node.op == VARIABLE:
            learns[node] = node.name not in frozen
        else:
            learns[node] = node.op != "BlockGrad" and any(learns[x.node] for x in node.inputs)
    return [x for x in _with_bias(graph) if learns[x.inputs[2].node] > learns[x.inputs[1].node]]


def _with_bias(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes() if node.op == "FullyConnected" and node.inputs[2:]]


def separate_biases(graph: Graph, frozen: Container[str] | None) -> None:
    """Takes the bias out of each dense layer with a frozen weight, and adds it apart, in place.

    `frozen` is None where any weight may be frozen later.
    """
    replacements = {}
    for node in _with_bias(graph) if frozen is None else with_frozen_weight(graph, frozen):
        product = node.copy(node.inputs[:2])
        product.attrs["no_bias"] = "True"
        replacements[node.out()] = apply("broadcast_add", product.out(), node.inputs[2])
    graph.replace(replacements)
    # A loop's body has its own names for the weights, so all its biases are taken out.
    # That keeps the order of its variables, by which the loop binds them.
    for node in (each for each in graph.nodes() if each.subgraphs and (frozen is None or frozen)):
        bodies = list(map(Graph.from_json, node.subgraphs))
        for body in bodies:
            separate_biases(body, None)
        node.subgraphs = [body.to_json() for body in bodies]
