"""Puts fixed functions in the place of random operators, so that two graphs can be compared."""

from __future__ import annotations

from ..ir.nodes import Graph, Node, Value, apply
from ..ir.operators import is_sampler


def make_repeatable(graph: Graph, training: bool) -> bool:
    """Replaces the graph's random operators by fixed functions. Returns whether it had any."""
    replacements, changed = {}, False
    for node in graph.nodes():
        bodies = list(map(Graph.from_json, node.subgraphs))
        if any([make_repeatable(body, training) for body in bodies]):  # noqa: C419
            node.subgraphs, changed = [body.to_json() for body in bodies], True
        if stand_in := _stand_in(node, training):
            replacements[node.out()] = stand_in
            if node.flag("get_prob"):
                replacements[node.out(1)] = apply("Cast", stand_in, dtype="float32")
    graph.replace(replacements)
    return changed or bool(replacements)


def is_random_node(node: Node, training: bool) -> bool:
    if _stand_in(node, training) or _drops(node, training):
        return True
    inner = (x for body in node.subgraphs for x in Graph.from_json(body).nodes())
    return any(is_random_node(each, training) for each in inner)


def _drops(node: Node, training: bool) -> bool:
    """Says whether the node is an RNN operator that applies its own dropout in this mode."""
    layers = node.integer("num_layers")
    return node.op == "RNN" and training and bool(node.number("p")) and layers > 1


def stop_operator_dropout(graph: Graph, training: bool) -> bool:
    """Turns off the RNN operator's own dropout, which has no stand-in. Tells whether it had any."""
    dropping = [node for node in graph.nodes() if _drops(node, training)]
    for node in dropping:
        node.attrs["p"] = "0"
    return bool(dropping)


def _stand_in(node: Node, training: bool) -> Value | None:
    """Returns the fixed function that replaces a random node, or None for any other node.

    The stand-in reads the same inputs in the same order: a loop finds its variables by order.
    """
    inputs = node.inputs
    if node.op == "Dropout" and (training or node.attrs["mode"] == "always"):
        # Not the identity, so that a dropout which a rewrite lost still shows.
        rate = node.number("p")
        return apply("_mul_scalar", inputs[0], scalar=1 - rate / 2) if rate else None
    if node.op == "LeakyReLU" and training and node.attrs["act_type"] == "rrelu":
        return apply("LeakyReLU", inputs[0])
    if not is_sampler(node):
        return None
    if node.op == "_shuffle":
        return apply("_copy", inputs[0])
    dtype = node.attrs.get("dtype", "None")
    if not inputs:
        whole = node.op == "_random_randint"
        dtype = {"None": "int32" if whole else "float32"}.get(dtype, dtype)
        ones = apply("_ones", shape=node.attrs.get("shape", "(1,)"), dtype=dtype)
        return apply("_mul_scalar", ones, scalar=node.integer("low") if whole else 0.5)
    if node.op.endswith("_like"):
        return apply("_mul_scalar", apply("ones_like", inputs[0]), scalar=0.5)
    if node.op == "_sample_multinomial":
        # The first class. The likeliest would flip with rounding where two are close.
        first = apply("zeros_like", apply("sum", inputs[0], axis=-1))
        value = apply("Cast", first, dtype={"None": "int32"}.get(dtype, dtype))
    else:
        total = apply("add_n", *inputs, num_args=len(inputs))
        value = apply("_mul_scalar", total, scalar=1 / len(inputs))
    for size in node.integers("shape"):
        value = apply("repeat", apply("expand_dims", value, axis=-1), repeats=size, axis=-1)
    return value
