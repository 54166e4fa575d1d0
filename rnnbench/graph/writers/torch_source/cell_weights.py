"""Finds out whether a PyTorch module can hold an RNN operator's weights as its own parameters.

It can if they are the original's elements in another order, each at most once. Only then does
training it do what training the original does.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Mapping

import numpy as np

from rnnbench.base.arrays import Array

from ...ir import layout
from ...ir.nodes import VARIABLE, Node, Value, upstream
from ...ir.operators import axis_of, multipliers
from ...runtime.torch_module import Parameter, in_sources
from .sized import made, sliced

_RESHAPING = ("Reshape", "Flatten", "expand_dims", "squeeze")
_JOINING = ("Concat", "_rnn_param_concat")


def layer_of(node: Node) -> layout.Layer:
    """Returns the layer that the node computes, with its layout, dropout and projection."""
    layer = layout.layer_of(node, node.inputs[0].shape[2])
    order = "NTC" if node.flag("batch_first") else "TNC"
    dropout = node.number("p") if layer.layers > 1 else 0.0
    return replace(layer, layout=order, dropout=dropout, projection=node.integer("projection_size"))


def pieces(flat: Value, layer: layout.Layer) -> dict[str, Value]:
    """Returns the flat parameter's weights and biases by name.

    Where the graph joins it from pieces, those are taken directly, and not sliced out again.
    """
    whole, start = {}, 0
    for piece in flat.inputs if flat.op in _JOINING else []:
        whole[start, (start := start + piece.shape[0])] = piece
    found = {}
    for name, shape in layer.weight_shapes().items():
        span = layer.weight_spans()[name]
        piece = whole.get(span) or sliced(flat, 0, *span)
        if piece.op == "Reshape" and piece.inputs[0].shape == shape:
            piece = piece.inputs[0]
        found[name] = (
            piece if piece.shape == shape else made("Reshape", [piece], shape, shape=shape)
        )
    return found


def as_parameters(
    values: Mapping[str, Value], weights: Mapping[str, Array]
) -> dict[str, Parameter] | None:
    """Returns the values as a module's parameters, or None if a module cannot hold them.

    Each element of the original's weights may be used at most once, as it is or negated.
    """
    try:
        found = {name: _parameter(value, weights) for name, value in values.items()}
    except _NotRearranged:
        return None
    uses = {k: np.zeros(weights[k].size, "int8") for x in found.values() for k in x.sources}
    for each in found.values():
        if each.places is not None and each.sources and not each.places.all():
            return None
        for name, count in in_sources(each, np.ones(each.values.shape, "int8"), weights).items():
            uses[name] += np.abs(count).ravel()
    total = sum(each.values.size for each in found.values() if each.sources)
    is_once = sum(np.count_nonzero(each) for each in uses.values()) == total
    return found if is_once else None


class _NotRearranged(Exception):
    pass


def _parameter(value: Value, weights: Mapping[str, Array]) -> Parameter:
    """Returns a value that only rearranges weights as a `Parameter`, or raises _NotRearranged."""
    variables = [node for node in upstream([value]) if node.op == VARIABLE]
    if not all(node.is_weight and node.name in weights for node in variables):
        raise _NotRearranged
    if len(set(map(multipliers, variables))) > 1:
        raise _NotRearranged  # one tensor learns at one rate
    names = tuple(node.name for node in variables)
    if value.op == VARIABLE:
        return Parameter(weights[names[0]], names)
    starts = dict(zip(names, np.cumsum([1, *(weights[name].size for name in names)])))

    def numbered(name: str) -> Array:
        return starts[name] + np.arange(weights[name].size).reshape(weights[name].shape)

    places = _evaluated(value, numbered, True).astype("int64")
    # Weight decay would shrink a constant that is added to a weight.
    if names and _evaluated(value, lambda name: np.zeros(weights[name].shape), False).any():
        raise _NotRearranged
    values = _evaluated(value, weights.__getitem__, False).astype(value.dtype)
    return Parameter(values, names, places)


def _evaluated(value: Value, weight: Callable[[str], Array], as_places: bool) -> Array:
    """Computes a rearrangement of weights in NumPy, or raises _NotRearranged.

    With `as_places`, the arrays hold the elements' numbers, and constants count as 0.
    """
    node, op = value.node, value.op
    inputs = [_evaluated(each, weight, as_places) for each in node.inputs]
    if op == VARIABLE:
        return weight(node.name)
    if op in ("_full", "_zeros"):
        return np.full(value.shape, 0 if as_places else node.number("value"))
    if op in _RESHAPING:
        return inputs[0].reshape(value.shape)
    if op in _JOINING:
        return np.concatenate(inputs, node.integer("dim"))
    if op == "transpose":
        return inputs[0].transpose(node.integers("axes") or None)
    if op == "slice_axis":
        span = slice(node.optional("begin"), node.optional("end"))
        return inputs[0][(slice(None),) * axis_of(node) + (span,)]
    if op == "SliceChannel":
        split = np.split(inputs[0], node.integer("num_outputs"), axis_of(node))
        return split[value.slot].reshape(value.shape)
    if op == "_mul_scalar" and node.number("scalar") == -1:
        return -inputs[0]
    if op == "add_n" and not (as_places and np.count_nonzero(inputs, axis=0).max() > 1):
        return sum(inputs)
    raise _NotRearranged
