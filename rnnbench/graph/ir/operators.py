"""What rewrites and checks need to know about MXNet's operators, under their canonical names."""

from __future__ import annotations

import re

from .nodes import VARIABLE, Graph, Node, Value, inherited

ADD = ("elemwise_add", "broadcast_add", "add_n")
SUBTRACT = ("elemwise_sub", "broadcast_sub")
MULTIPLY = ("elemwise_mul", "broadcast_mul")
REARRANGING = (
    *("Reshape", "Flatten", "SwapAxis", "transpose", "expand_dims", "squeeze", "reverse", "Cast"),
    *("SliceChannel", "slice", "slice_axis", "Concat", "stack", "repeat", "tile", "_copy"),
)
"""The operators that only move, pick, repeat or cast their inputs' elements."""
SAME_SHAPE = (
    *("Cast", "amp_cast", "BlockGrad", "_copy", "floor", "ceil", "round", "fix", "relu", "abs"),
    *("clip", "_maximum_scalar", "_minimum_scalar"),
    *("_plus_scalar", "_minus_scalar", "_mul_scalar", "_div_scalar"),
)
"""Elementwise operators of one input that a model commonly applies to lengths or ids."""
SEQUENCE_OPS = ("SequenceMask", "SequenceLast", "SequenceReverse")

_SAMPLER = re.compile(r"_random_(?!pdf_).*|_sample_.*|_shuffle")


def is_sampler(node: Node) -> bool:
    return bool(_SAMPLER.fullmatch(node.op))


def activation(value: Value) -> str:
    """Names the activation that computes the value, such as `tanh`, or returns an empty text."""
    if value.op in ("Activation", "LeakyReLU"):
        return value.node.attrs["act_type"]
    return value.op if value.op in ("sigmoid", "tanh", "relu", "softsign", "hard_sigmoid") else ""


def axis_of(node: Node) -> int:
    """Returns the node's axis, counted from the front of its first input."""
    axis = node.integer("dim" if node.op == "Concat" else "axis")
    return axis + len(node.inputs[0].shape) if axis < 0 else axis


def constant_nodes(graph: Graph) -> set[Node]:
    """Returns the nodes that depend on no input, no random draw and no batch size."""
    nodes = graph.nodes()
    varying = {
        node: 1
        for node in nodes
        if (node.op == VARIABLE and not node.is_weight)
        or is_sampler(node)
        or node.op == "Dropout"
        # Zeros with an open dimension take it from the batch.
        or (not node.inputs and 0 in node.integers("shape"))
    }
    return {node for node, varies in inherited(nodes, varying).items() if not varies}


def lengths_of(node: Node) -> Value | None:
    """Returns the input that gives each sequence's length, if the operator has one."""
    if node.op in (*SEQUENCE_OPS, "RNN"):
        return node.inputs[-1] if node.flag("use_sequence_length") else None
    return node.inputs[1] if node.op == "softmax" and len(node.inputs) > 1 else None


def allows_static_shape(graph: Graph) -> bool:
    """Says whether `static_shape` is safe: the graph has no subgraph and no RNN with a projection.

    Under Gluon's `static_shape`, MXNet runs what follows a loop before the loop has finished. It
    also sometimes runs an inference call as training, which an RNN with a projection refuses.
    """
    return not any(node.subgraphs or node.integer("projection_size") for node in graph.nodes())


def running_statistics(graph: Graph) -> list[Node]:
    """Returns each batch norm's running mean and running variance, in that order."""
    return [x.node for node in graph.nodes() if "BatchNorm" in node.op for x in node.inputs[3:]]


def shared_statistics(graph: Graph) -> list[Node]:
    """Returns the batch norms that update the same running statistics as another does."""
    by_mean: dict[Value, list[Node]] = {}
    for node in graph.nodes():
        if "BatchNorm" in node.op and not node.flag("use_global_stats"):
            by_mean.setdefault(node.inputs[3], []).append(node)
    return [node for norms in by_mean.values() if len(norms) > 1 for node in norms]


def multipliers(weight: Node) -> tuple[float, float]:
    """Returns the factors on a weight's learning rate and on its weight decay.

    Both are 0 for a frozen weight: a Gluon `Constant`, or one whose `lr_mult` is 0.
    """
    if re.match(r"\W*Constant_", weight.attrs.get("__init__", "")):
        return 0, 0
    rate, decay = (weight.number(f"__{x}__", weight.number(x, 1)) for x in ("lr_mult", "wd_mult"))
    return (rate, decay) if rate else (0, 0)
