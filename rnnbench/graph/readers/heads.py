"""Settles what a graph puts out: the nodes that the user names, and predictions for losses."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from typing import Container, Sequence

from ..ir.errors import ModelError
from ..ir.nodes import VARIABLE, Graph, Node, Value, apply, inherited, upstream

_FLATTENS = "__flattens__"
_SOFTMAXES = ("SoftmaxOutput", "Softmax", "WarpCTC")
_REGRESSIONS = ("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput")
_WITH_LABELS = (
    *("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss", "softmax_cross_entropy"),
)
_LOSSES = ("MakeLoss", "make_loss", *_WITH_LABELS)


def choose_heads(graph: Graph, names: Sequence[str]) -> Graph:
    by_name: dict[str, list[Node]] = {}
    for node in graph.nodes():
        if node.op != VARIABLE:
            by_name.setdefault(node.name, []).append(node)
    heads = []
    for name in names:
        # `list_outputs` gives names such as fc_output and split_output3.
        output = None if name in by_name else re.fullmatch(r"(.*)_output(\d{0,9})", name, re.S)
        nodes = by_name.get(output[1] if output else name, [])
        if not nodes:
            nearest = difflib.get_close_matches(name, by_name, 1) or [graph.heads[0].node.name]
            raise ModelError(
                f"--head {name} is not a node of the graph; did you mean {nearest[0]}?"
            )
        if nodes[1:]:
            raise ModelError(f"--head {name} names {len(nodes)} nodes; try one that is named once")
        heads.append(nodes[0].out(int(output[2] or 0) if output else 0))
    return Graph(heads)


def head_before(graph: Graph, names: Container[str]) -> str:
    """The node that computes the most without any of these. Empty if there is none."""
    nodes = graph.nodes()
    blocked = inherited(nodes, {node: 1 for node in nodes if node.name in names})
    counts = Counter(node.name for node in nodes)
    edge = {x.node for node in nodes if blocked[node] for x in node.inputs if not blocked[x.node]}
    named = [x for x in nodes if x in edge and x.op != VARIABLE and counts[x.name] == 1]
    best = max(named[-64:], key=lambda node: len(upstream([node.out()])), default=None)
    return best.name if best else ""


def drop_losses(graph: Graph) -> dict[str, str]:
    """Replaces losses in place, since MXNet could not even load some of them.

    Gives a note for each loss's operator.
    """
    replacements, notes = {}, {}
    for node in graph.nodes():
        if found := _prediction(node):
            replacements[node.out()], what = found
            notes[node.op] = f"Replaced the {node.op} loss with {what}, which needs no label."
    graph.replace(replacements)
    losses = [head for head in graph.heads if head.op in _LOSSES]
    if losses:
        # If the graph has other outputs, take those for its prediction.
        rest = [head for head in graph.heads if head not in losses]
        # Their BlockGrad only kept them out of the loss, and would now stop all training.
        rest = list(map(_unwrapped, rest))
        graph.heads = rest or list(dict.fromkeys(x for loss in losses for x in _scored(loss)))
        names = ", ".join(head.node.name for head in graph.heads[:4])
        kind = next((x.op for x in upstream(losses) if x.op in _WITH_LABELS), losses[0].op)
        notes[kind] = f"Replaced the {kind} loss with {names}; --head picks other outputs."
    return notes


def _unwrapped(head: Value) -> Value:
    """MakeLoss ignores the gradient that it is given, so it goes too."""
    while head.op in ("BlockGrad", "MakeLoss", "make_loss"):
        head = head.inputs[0]
    return head


def _prediction(node: Node) -> tuple[Value, str] | None:
    if node.op in _SOFTMAXES:
        softmax = apply("softmax", node.inputs[0], name=node.name, axis=-1)
        if node.flag("multi_output"):
            softmax.node.attrs["axis"] = "1"
        elif not node.flag("preserve_shape"):
            softmax.node.attrs[_FLATTENS] = "True"
        return softmax, "a softmax"
    if node.op == "LogisticRegressionOutput":
        return apply("sigmoid", node.inputs[0], name=node.name), "a sigmoid"
    return (node.inputs[0], "its input") if node.op in _REGRESSIONS else None


def _scored(loss: Value) -> list[Value]:
    """The model's prediction: the last values before the loss that do not depend on a label."""
    nodes = upstream([loss])
    marks = {x: 1 for x in nodes if x.op == VARIABLE and "label" in x.name.lower()}
    marks.update({x: 1 for x in nodes if x.op in _WITH_LABELS})
    labelled = inherited(nodes, marks)
    learnt = inherited(nodes, {x: 1 for x in nodes if x.inputs[1:] and not labelled[x]})
    found = [
        value
        for node in nodes
        for value in node.inputs[: 1 if node.op in _WITH_LABELS else None]
        if labelled[node] and not labelled[value.node] and learnt[value.node]
    ]
    return found or loss.inputs[:1]


def flatten_softmaxes(graph: Graph) -> bool:
    """SoftmaxOutput normalizes over all axes but the first. Tells whether the graph changed."""
    replacements = {}
    for node in graph.nodes():
        if node.attrs.pop(_FLATTENS, None) and len(node.inputs[0].shape) > 2:
            flat = apply("softmax", apply("Flatten", node.inputs[0]), axis=-1)
            replacements[node.out()] = apply("reshape_like", flat, node.inputs[0], name=node.name)
    graph.replace(replacements)
    return bool(replacements)
