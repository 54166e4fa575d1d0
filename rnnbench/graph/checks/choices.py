"""Operators that choose by rank, such as argmax. Rounding may flip a choice between near-ties."""

from __future__ import annotations

from ..ir.nodes import Graph, Node, Value, apply, inherited

_CHOOSING = ("argmax", "argmin", "argmax_channel", "argsort", "topk")


def _choices(node: Node) -> list[Value]:
    """The node's outputs that say which elements it chose."""
    if node.op not in _CHOOSING:
        return []
    kind = node.attrs.get("ret_typ")
    return [] if kind == "value" else [node.out(int(kind == "both"))]


def _chooses(node: Node) -> bool:
    inner = (x for body in node.subgraphs for x in Graph.from_json(body).nodes())
    return bool(_choices(node)) or any(map(_chooses, inner))


def heads_after_choices(graph: Graph) -> set[int]:
    after = inherited(graph.nodes(), {node: 1 for node in graph.nodes() if _chooses(node)})
    return {index for index, head in enumerate(graph.heads) if after[head.node]}


def fix_choices(graph: Graph) -> dict[Node, Value]:
    """In place: each chooses among fixed numbers far apart. Gives the scores that it had."""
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
