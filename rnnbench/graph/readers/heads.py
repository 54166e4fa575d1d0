"""Settles what a graph puts out: the nodes that the user names, and predictions for losses."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from typing import Container, Sequence

from rnnbench.base.errors import ModelError

from ..ir.nodes import VARIABLE, Graph, Node, Value, apply, inherited, upstream
from ..ir.operators import activation

_FLATTENS = "__flattens__"
_SOFTMAXES = ("SoftmaxOutput", "Softmax", "WarpCTC")
_REGRESSIONS = ("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput")
_WITH_LABELS = (
    *("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss", "softmax_cross_entropy"),
)
_LOSSES = ("MakeLoss", "make_loss", *_WITH_LABELS)
_LABEL = re.compile(r"label|^(targets?|y(_true)?)$", re.I)


def choose_heads(graph: Graph, names: Sequence[str]) -> Graph:
    """Returns a graph whose outputs are the nodes, or the outputs of nodes, with these names."""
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
        if len(nodes) > 1:
            raise ModelError(f"--head {name} names {len(nodes)} nodes; try one that is named once")
        heads.append(nodes[0].out(int(output[2] or 0) if output else 0))
    return Graph(heads)


def head_before(graph: Graph, names: Container[str]) -> str:
    """Names the node that computes the most without the named nodes, or returns an empty text."""
    nodes = graph.nodes()
    blocked = inherited(nodes, {node: 1 for node in nodes if node.name in names})
    counts = Counter(node.name for node in nodes)
    edge = {x.node for node in nodes if blocked[node] for x in node.inputs if not blocked[x.node]}
    fed = inherited(nodes, {graph.variables()[name]: 1 for name in graph.input_names()})
    named = [x for x in nodes if x in edge and fed[x] and x.op != VARIABLE and counts[x.name] == 1]
    best = max(named[-64:], key=lambda node: len(upstream([node.out()])), default=None)
    return best.name if best else ""


def drop_losses(graph: Graph) -> dict[str, str]:
    """Replaces the graph's losses with predictions, in place, and returns a note by loss operator.

    MXNet could not even load some of the losses.
    """
    replacements, notes = {}, {}
    for node in graph.nodes():
        if found := _prediction(node):
            replacements[node.out()], prediction = found
            notes[node.op] = f"Replaced the {node.op} loss with {prediction}, which needs no label."
    graph.replace(replacements)
    losses = [head for head in graph.heads if head.op in _LOSSES]
    if losses:
        # If the graph has other outputs, take those for its prediction.
        rest = [head for head in graph.heads if head not in losses]
        # Their BlockGrad only kept them out of the loss, and would now stop all training.
        rest = list(map(_unwrapped, rest))
        scored = list(dict.fromkeys(x for loss in losses for x in _scored(loss)))
        # The other outputs may be only states, which would leave out the layer that predicts.
        if _parameters(scored) - _parameters(rest):
            rest = scored + [head for head in rest if head not in scored]
        graph.heads = rest or [loss.inputs[0] for loss in losses]
        names = ", ".join(head.node.name for head in graph.heads[:4])
        kind = next((x.op for x in upstream(losses) if x.op in _WITH_LABELS), losses[0].op)
        if any(loss.inputs[0] in graph.heads and loss.op not in _WITH_LABELS for loss in losses):
            notes[kind] = (
                f"The output is {names}, which the {kind} loss is given. It may be the loss "
                "itself, since no input is named as a label; --head picks the prediction."
            )
        else:
            notes[kind] = f"Replaced the {kind} loss with {names}; --head picks other outputs."
    return notes


def _parameters(values: list[Value]) -> set[Node]:
    """Returns the variables that the values depend on, both weights and inputs."""
    return {node for node in upstream(values) if node.op == VARIABLE}


def _unwrapped(head: Value) -> Value:
    """Returns a head without the MakeLoss and BlockGrad nodes around it.

    MakeLoss ignores the gradient that it is given, so it goes too.
    """
    while head.op in ("BlockGrad", "MakeLoss", "make_loss"):
        head = head.inputs[0]
    return head


def _prediction(node: Node) -> tuple[Value, str] | None:
    """Returns what replaces an output layer such as SoftmaxOutput, and words for it, or None."""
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
    """Returns the prediction: the last values before the loss that do not depend on a label."""
    nodes = upstream([loss])
    marks = {x: 1 for x in nodes if x.op == VARIABLE and _LABEL.search(x.name)}
    marks.update({x: 1 for x in nodes if x.op in _WITH_LABELS})
    labelled = inherited(nodes, marks)
    learnt = inherited(nodes, {x: 1 for x in nodes if len(x.inputs) > 1 and not labelled[x]})
    found = [
        value
        for node in nodes
        for value in node.inputs[: 1 if node.op in _WITH_LABELS else None]
        if labelled[node] and not labelled[value.node] and learnt[value.node]
    ]
    found = list(dict.fromkeys(_before_log(value, found) for value in found))
    return _common_source(found) or found


def _before_log(value: Value, others: list[Value]) -> Value:
    """Returns the prediction of which the value is the logarithm, or else the value itself.

    A loss takes the logarithm of a prediction, often after keeping that away from zero.
    """
    if value.op != "log":
        return value
    source = value.inputs[0]
    while source.op in ("_plus_scalar", "_maximum_scalar", "clip") and source not in others:
        source = source.inputs[0]
    is_probability = (
        source.op in ("softmax", "SoftmaxActivation") or activation(source) == "sigmoid"
    )
    return source if is_probability or source in others else value


def _common_source(values: list[Value]) -> list[Value]:
    """Returns a list of the one value from which these are all computed, or an empty list.

    A loss may read its prediction in several ways, as in `log(p)` and `log(1 - p)`.
    """
    chains = []
    for value in values:
        chains.append([value])
        while len(chains[-1][-1].inputs) == 1:
            chains[-1].append(chains[-1][-1].inputs[0])
    shared = [x for x in chains[0] if all(x in chain for chain in chains)] if chains else []
    return shared[:1]


def flatten_softmaxes(graph: Graph) -> bool:
    """Flattens the input of each SoftmaxOutput that has more than two axes.

    SoftmaxOutput normalizes over all axes but the first. Tells whether the graph changed.
    """
    replacements = {}
    for node in graph.nodes():
        if node.attrs.pop(_FLATTENS, None) and len(node.inputs[0].shape) > 2:
            flat = apply("softmax", apply("Flatten", node.inputs[0]), axis=-1)
            replacements[node.out()] = apply("reshape_like", flat, node.inputs[0], name=node.name)
    graph.replace(replacements)
    return bool(replacements)
