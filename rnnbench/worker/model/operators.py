"""What the graph passes need to know about MXNet's operators, under their canonical names."""

from __future__ import annotations

import re

from .graph import VARIABLE, Graph, Node, Value, inherited

ADD = ("elemwise_add", "broadcast_add", "add_n")
SUBTRACT = ("elemwise_sub", "broadcast_sub")
MULTIPLY = ("elemwise_mul", "broadcast_mul")
REARRANGING = (
    *("Reshape", "Flatten", "SwapAxis", "transpose", "expand_dims", "squeeze", "reverse", "Cast"),
    *("SliceChannel", "slice", "slice_axis", "Concat", "stack", "repeat", "tile", "_copy"),
)
"""These only move their inputs' elements about."""
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
"""By the RNN operator's `mode`."""

_SAMPLER = re.compile(r"_random_(?!pdf_).*|_sample_.*|_shuffle")


def is_sampler(node: Node) -> bool:
    return bool(_SAMPLER.fullmatch(node.op))


def activation(value: Value) -> str:
    """Such as `tanh`, in either spelling; empty for any other operator."""
    if value.op in ("Activation", "LeakyReLU"):
        return value.node.attrs.get("act_type", "leaky")
    return value.op if value.op in ("sigmoid", "tanh", "relu", "softsign", "hard_sigmoid") else ""


def axis_of(node: Node, name: str, default: int) -> int:
    """Counted from the front of the node's first input."""
    axis = node.integer(name, default)
    return axis + len(node.inputs[0].shape) if axis < 0 else axis


def constant_nodes(graph: Graph) -> set[Node]:
    """Those that follow from the weights alone."""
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


def ignored_options(graph: Graph, training: bool) -> list[str]:
    """Warnings about RNN operators that do not do, on a CPU, what the graph asks of them."""
    found = []
    for node in (each for each in graph.nodes() if each.op == "RNN"):
        asked = {
            "sequence lengths": node.flag("use_sequence_length"),
            "dropout": training and node.number("p") and node.integer("num_layers") > 1,
        }
        if ignored := " and ".join(name for name, present in asked.items() if present):
            found.append(
                f"On a CPU, MXNet ignores the {ignored} of {node.name}, in the original and in "
                "fused alike. rnnbench.gluon.layerwise(layer) makes a layer that does not."
            )
    return found
