"""ONNX for the operators that MXNet's exporter translates wrongly, or only in part."""

from __future__ import annotations

from functools import partial
from typing import Callable

import numpy as np

from .. import layout
from ..errors import Unsupported
from ..nodes import Array, Node
from ..operators import axis_of
from .onnx_builder import Builder, type_code


def recurrent(builder: Builder, node: Node, inputs: list[str], flat: Array | None) -> list[str]:
    """The RNN operator. `flat` is its parameter, if that is a weight."""
    if (unusual := layout.unusual_options(node)) or flat is None:
        raise Unsupported(f"{node.name} has {unusual or 'computed weights'}, which is not exported")
    layer = layout.layer_of(node, node.inputs[0].shape[2])
    spans, shapes = layer.weight_spans(), layer.weight_shapes()
    weights = {name: flat[slice(*spans[name])].reshape(shapes[name]) for name in spans}
    sequence, finals = inputs[0], []
    for depth in range(layer.layers):
        rows = [builder.integers(n * len(layer.directions)) for n in (depth, depth + 1)]
        initial = [
            "" if state.op == "_zeros" else builder.one("Slice", name, *rows)
            for state, name in zip(node.inputs[2:], inputs[2:])
        ]
        sequence, *final = builder.recurrent(
            layer, depth, weights.__getitem__, sequence, "", *initial
        )
        finals.append(final)
    return [sequence, *(builder.one("Concat", *each, axis=0) for each in zip(*finals))]


def _split(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    axis = axis_of(node)
    pieces = builder.several("Split", inputs, node.integer("num_outputs"), axis=axis)
    axes = builder.integers(axis)
    return (
        [builder.one("Squeeze", x, axes) for x in pieces] if node.flag("squeeze_axis") else pieces
    )


def _reverse(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    axes = node.integers("axis")
    last, before_first = (builder.integers(*[x] * len(axes)) for x in (-1, -(2**62)))
    return [builder.one("Slice", inputs[0], last, before_first, builder.integers(*axes), last)]


def _sequence_last(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    by_batch = inputs[0]
    if not node.integer("axis"):
        rest = range(2, len(node.inputs[0].shape))
        by_batch = builder.one("Transpose", by_batch, perm=[1, 0, *rest])
    if not node.flag("use_sequence_length"):
        return [builder.one("Gather", by_batch, builder.constant(np.array(-1, "int64")), axis=1)]
    last = builder.one("Sub", builder.whole(inputs[1]), builder.integers(1))
    places = builder.one("Unsqueeze", last, builder.integers(1))
    return [builder.one("GatherND", by_batch, places, batch_dims=1)]


def _scalar_first(op: str, builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    """`1 - x` and `1 / x`. MXNet's exporter would take the order from the node's name."""
    return [builder.one(op, builder.scalar(node.number("scalar"), node.dtype), inputs[0])]


def _filled(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    """With the shape that MXNet inferred, where the node leaves the batch open."""
    value = node.number("value", node.op == "_ones")
    return [builder.constant(np.full(node.out().shape, value, node.dtype))]


def _reshape(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    codes, rank = node.integers("shape"), len(node.inputs[0].shape)
    order = -1 if node.flag("reverse") else 1
    sizes = _target_sizes(codes[::order], list(range(rank))[::order])[::order]
    # ONNX's 0 keeps the size at the same position.
    sizes = [0 if size == (axis,) else size for axis, size in enumerate(sizes)]
    shape = builder.one("Shape", inputs[0])

    def computed(size: int | tuple[int, ...]) -> str:
        if isinstance(size, int):
            return builder.integers(size)
        if size[-1] < 0:
            whole = builder.one("Gather", shape, builder.integers(size[0]))
            return builder.one("Div", whole, builder.integers(-size[-1]))
        return builder.one("ReduceProd", builder.one("Gather", shape, builder.integers(*size)))

    return [builder.one("Reshape", inputs[0], builder.one("Concat", *map(computed, sizes), axis=0))]


def _target_sizes(codes: list[int], axes: list[int]) -> list[int | tuple[int, ...]]:
    """Each a size, or the input's axes to multiply, or an axis and minus what to divide it by."""
    sizes: list[int | tuple[int, ...]] = []
    remaining, source = iter(codes), iter(axes)
    for code in remaining:
        if code == -2:
            sizes += [(axis,) for axis in source]
        elif code == -3:
            sizes.append((next(source), next(source)))
        elif code == -4:
            axis, a, b = next(source), next(remaining), next(remaining)
            sizes += [(axis, -b) if a == -1 else a, (axis, -a) if b == -1 else b]
        else:
            axis = next(source, 0)
            sizes.append(code or (axis,))
    return sizes


def _embedding(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    """MXNet clips an id to the table. ONNX would count -1 from its end."""
    bounds = (builder.constant(np.array(x, "int64")) for x in (0, node.integer("input_dim") - 1))
    ids = builder.one("Clip", builder.whole(inputs[0]), *bounds)
    return [builder.one("Gather", inputs[1], ids)]


def _one_hot(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    """An id outside the range matches no place."""
    ids = builder.one("Unsqueeze", builder.whole(inputs[0]), builder.integers(-1))
    matches = builder.one("Equal", ids, builder.integers(*range(node.integer("depth"))))
    values = (node.number("on_value"), node.number("off_value"))
    return [builder.one("Where", matches, *(builder.scalar(x, node.dtype) for x in values))]


def _softmax(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    scores, axis, source = inputs[0], axis_of(node), node.inputs[0]
    dtype = source.node.dtype or node.dtype
    if (temperature := node.number("temperature", 1)) != 1:
        scores = builder.one("Div", scores, builder.scalar(temperature, dtype))
    if not inputs[1:]:
        return [builder.one("Softmax", scores, axis=axis)]
    size = builder.one("Gather", builder.one("Shape", scores), builder.scalar(axis, "int64"))
    places = builder.one("Range", builder.scalar(0, "int64"), size, builder.scalar(1, "int64"))
    places = builder.one(
        "Reshape", places, builder.integers(-1, *[1] * len(source.shape[axis + 1 :]))
    )
    lengths = builder.one("Unsqueeze", builder.whole(inputs[1]), builder.integers(axis))
    is_real = builder.one("Less", places, lengths)
    masked = builder.one(
        "Where", is_real, scores, builder.scalar(float(np.finfo(dtype).min), dtype)
    )
    result = builder.one("Softmax", masked, axis=axis)
    return [builder.one("Where", is_real, result, builder.scalar(0, dtype))]


def _multinomial(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    """As MXNet draws: the first class at which the running sum passes a uniform number."""
    if len(node.inputs[0].shape) < 2 and not node.integers("shape"):
        chances = builder.one("Unsqueeze", inputs[0], builder.integers(0))
    else:
        chances = inputs[0]
    last, draws = builder.integers(-1), node.integers("shape")
    if draws:
        chances = builder.one("Unsqueeze", chances, builder.integers(*range(-1 - len(draws), -1)))
        chances = builder.one("Expand", chances, builder.integers(*draws, 1))
    first = builder.one("Slice", chances, builder.integers(0), builder.integers(1), last)
    sums = builder.one("CumSum", chances, builder.scalar(-1, "int64"))
    # Without the last class, which takes whatever the others leave.
    sums = builder.one("Slice", sums, builder.integers(0), last, last)
    passed = builder.one("LessOrEqual", sums, builder.one("RandomUniformLike", first))
    chosen = builder.one("ReduceSum", builder.whole(passed), last)
    chance = builder.one("GatherElements", chances, chosen, axis=-1)
    results = builder.one("Cast", chosen, to=type_code(node.dtype)), builder.one("Log", chance)
    return [builder.one("Squeeze", each, last) for each in results]


def _dropout(builder: Builder, node: Node, inputs: list[str]) -> list[str]:
    if node.attrs["mode"] == "always":
        raise Unsupported("a Dropout that also drops in inference is not exported")
    return inputs


def for_mxnets_exporter(node: Node) -> dict[str, str]:
    """The node's attributes, with those spelled out that the exporter would misread."""
    attrs = dict(node.attrs)
    if node.op == "Pooling" and attrs.get("pool_type") == "lp":
        raise Unsupported("ONNX's lp pooling takes absolute values, and MXNet's does not")
    if node.flag("exclude") and node.integers("axis"):
        rank = len(node.inputs[0].shape)
        excluded = {axis % rank for axis in node.integers("axis")}
        attrs.update(axis=str(tuple(sorted(set(range(rank)) - excluded))), exclude="False")
    return attrs


OWN_TRANSLATIONS: dict[str, Callable[[Builder, Node, list[str]], list[str]]] = {
    "SliceChannel": _split,
    "SequenceLast": _sequence_last,
    "_rminus_scalar": partial(_scalar_first, "Sub"),
    "_rdiv_scalar": partial(_scalar_first, "Div"),
    "reverse": _reverse,
    "Reshape": _reshape,
    "Embedding": _embedding,
    "one_hot": _one_hot,
    "softmax": _softmax,
    "_sample_multinomial": _multinomial,
    "Dropout": _dropout,
    **dict.fromkeys(("_zeros", "_ones", "_full"), _filled),
}
