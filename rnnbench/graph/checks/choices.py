"""Operators that choose by rank, such as argmax. Rounding may flip a choice between near-ties."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from rnnbench.base.accuracy import difference
from rnnbench.base.arrays import Array

from ..ir.nodes import Graph, Node, Program, Value, apply, inherited
from ..ir.operator_table import IDENTITIES
from ..ir.operators import REARRANGING
from ..runtime.network import Network

_CHOOSING = ("argmax", "argmin", "argmax_channel", "argsort", "topk")


def _choices(node: Node) -> list[Value]:
    """Returns the node's outputs that say which elements it chose."""
    if node.op not in _CHOOSING:
        return []
    kind = node.attrs.get("ret_typ")
    return [] if kind == "value" else [node.out(int(kind == "both"))]


def is_choice(value: Value) -> bool:
    """Says whether the value says which elements were chosen, as an argmax's output does."""
    return value in _choices(value.node)


def _chooses(node: Node) -> bool:
    """Says whether the node, or any node in its subgraphs, chooses by rank."""
    inner = (x for body in node.subgraphs for x in Graph.from_json(body).nodes())
    return bool(_choices(node)) or any(map(_chooses, inner))


def heads_after_choices(graph: Graph) -> set[int]:
    """Returns the indices of the graph's outputs that are choices, or depend on one."""
    after = inherited(graph.nodes(), {node: 1 for node in graph.nodes() if _chooses(node)})
    return {index for index, head in enumerate(graph.heads) if after[head.node]}


def deciding_choice(graph: Graph) -> str:
    """Names a choice that the graph computes with and does not just put out, or returns ""."""
    chosen: dict[Value, str] = {}
    for node in graph.nodes():
        if node.subgraphs and _chooses(node):
            return node.name
        chosen.update(dict.fromkeys(_choices(node), node.name))
        for name in [chosen[each] for each in node.inputs if each in chosen]:
            if node.op not in (*REARRANGING, *IDENTITIES):
                return name
            chosen.update({node.out(slot): name for slot in node.shapes})
    return ""


def fix_choices(graph: Graph) -> dict[Node, Value]:
    """Changes the graph so that each choice is made among fixed numbers far apart.

    Returns the scores that each choosing node outside a subgraph read before.
    """
    replacements, choosing = {}, []
    for node in graph.nodes():
        if node.subgraphs and _chooses(node):
            bodies = list(map(Graph.from_json, node.subgraphs))
            for body in bodies:
                fix_choices(body)
            node.subgraphs = [body.to_json() for body in bodies]
        for choice in _choices(node):
            ramp = apply("_contrib_arange_like", node.inputs[0])
            replacements[choice] = node.copy([ramp]).out(choice.slot)
            choosing.append((node, ramp.node))
    graph.replace(replacements)
    return {node: ramp.inputs[0] for node, ramp in choosing}


class Ties:
    """Judges outputs that rank tied scores.

    At a tie any of the tied choices is right, and runtimes take different ones.
    """

    def __init__(self, program: Program, ctx: Any, inputs: Mapping[str, Array]) -> None:
        self._weights, self._ctx, self._inputs = program.weights, ctx, inputs

    def _scores(self, node: Node) -> Array:
        """Returns the scores, with the axis of the choice last."""
        network = Network(Program(Graph(node.inputs[:1]).copy(), self._weights), self._ctx, False)
        return np.moveaxis(network.run(self._inputs)[0], node.integer("axis"), -1)

    def is_as_good(self, head: Value, got: Array, wanted: Array, tolerance: float) -> bool:
        """Says whether the head is a ranking, and `got` names other places with the same scores."""
        if not is_choice(head) or head.op not in ("topk", "argsort"):
            return False
        scores = self._scores(head.node)
        got, wanted = (
            np.moveaxis(x, head.node.integer("axis"), -1).astype(int) for x in (got, wanted)
        )
        if head.node.attrs.get("ret_typ") == "mask":
            if not np.array_equal(np.sort(got), np.sort(wanted)):
                return False
            count = int(wanted.sum(-1).max())
            got, wanted = (np.lexsort((scores, -x))[..., :count] for x in (got, wanted))
        if not (np.diff(np.sort(got)).all() and 0 <= got.min() <= got.max() < scores.shape[-1]):
            return False
        taken, best = (np.take_along_axis(scores, x, -1) for x in (got, wanted))
        gap, scale = difference(taken, best, finite_only=True)
        return gap <= tolerance * scale
