"""ONNX for the operators that MXNet's exporter translates wrongly, or only in part."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any, Callable

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..onnx_gates import reordered
from ..protocol import Unsupported
from ..task import Array
from . import layout
from .graph import Node
from .operators import axis_of


class Writer:
    def __init__(self, weights: dict[str, Array], prefix: str) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"{prefix}_value{number}" for number in itertools.count())

    def constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return str(self.constants[-1].name)

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, "int64"))

    def scalar(self, value: float, dtype: str) -> str:
        return self.constant(np.array(value, dtype))

    def whole(self, name: str) -> str:
        """Cut to an integer, as MXNet reads an index that is held as a float."""
        return self.one("Cast", name, to=TensorProto.INT64)

    def several(self, op: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        outputs = list(itertools.islice(self._names, count))
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def one(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, list(inputs), 1, **attributes)[0]


def _rnn(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """One of ONNX's recurrent nodes for each layer."""
    data, flat, *states = node.inputs
    if (unusual := layout.unusual_options(node)) or not flat.node.is_weight:
        raise Unsupported(f"{node.name} has {unusual or 'computed weights'}, which is not exported")
    mode, sides = node.attrs["mode"], layout.directions(node)
    family, _, function = mode.partition("_")
    vector = writer.weights[flat.node.name]
    places = layout.places(node, data.shape[2])
    options: dict[str, Any] = {"linear_before_reset": 1} if mode == "gru" else {}
    if function:
        options["activations"] = [function.title()] * len(sides)

    def weight(layer: int, role: str) -> Array:
        found = [places[f"{side}{layer}_{role}"] for side in sides]
        return np.stack(
            [reordered(vector[x.start : x.end].reshape(x.shape), family) for x in found]
        )

    sequence, finals = inputs[0], []
    for layer in range(node.integer("num_layers")):
        rows = [writer.integers(n * len(sides)) for n in (layer, layer + 1)]
        initial = [
            "" if state.op == "_zeros" else writer.one("Slice", name, *rows)
            for state, name in zip(states, inputs[2:])
        ]
        biases = np.concatenate([weight(layer, "i2h_bias"), weight(layer, "h2h_bias")], axis=1)
        weights = map(
            writer.constant, (weight(layer, "i2h_weight"), weight(layer, "h2h_weight"), biases)
        )
        output, *final = writer.several(
            family.upper(),
            [sequence, *weights, "", *initial],
            1 + len(states),
            hidden_size=node.integer("state_size"),
            direction="bidirectional" if sides[1:] else "forward",
            **options,
        )
        by_batch = writer.one("Transpose", output, perm=[0, 2, 1, 3])
        sequence = writer.one("Reshape", by_batch, writer.integers(0, 0, -1))
        finals.append(final)
    return [sequence, *(writer.one("Concat", *each, axis=0) for each in zip(*finals))]


def _split(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    axis = axis_of(node, "axis", 1)
    pieces = writer.several("Split", inputs, node.integer("num_outputs"), axis=axis)
    axes = writer.integers(axis)
    return [writer.one("Squeeze", x, axes) for x in pieces] if node.flag("squeeze_axis") else pieces


def _reverse(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    axes = node.integers("axis")
    last, before_first = (writer.integers(*[x] * len(axes)) for x in (-1, -(2**62)))
    return [writer.one("Slice", inputs[0], last, before_first, writer.integers(*axes), last)]


def _sequence_last(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    by_batch = inputs[0]
    if not node.integer("axis"):
        rest = range(2, len(node.inputs[0].shape))
        by_batch = writer.one("Transpose", by_batch, perm=[1, 0, *rest])
    if not node.flag("use_sequence_length"):
        return [writer.one("Gather", by_batch, writer.constant(np.array(-1, "int64")), axis=1)]
    last = writer.one("Sub", writer.whole(inputs[1]), writer.integers(1))
    places = writer.one("Unsqueeze", last, writer.integers(1))
    return [writer.one("GatherND", by_batch, places, batch_dims=1)]


def _scalar_first(op: str, writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """MXNet's exporter tells these from their mirror images by the node's name."""
    return [writer.one(op, writer.scalar(node.number("scalar"), node.dtype), inputs[0])]


def _filled(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """With the shape that MXNet inferred, where the node leaves the batch open."""
    value = node.number("value", node.op == "_ones")
    return [writer.constant(np.full(node.out().shape, value, node.dtype))]


def _reshape(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    codes, rank = node.integers("shape"), len(node.inputs[0].shape)
    if not codes:  # MXNet 0.9's `target_shape`
        return [writer.one("Reshape", inputs[0], writer.integers(*node.out().shape))]
    order = -1 if node.flag("reverse") else 1
    sizes = _target_sizes(codes[::order], list(range(rank))[::order])[::order]
    # ONNX's 0 keeps the size at the same position.
    sizes = [0 if size == (axis,) else size for axis, size in enumerate(sizes)]
    shape = writer.one("Shape", inputs[0])

    def computed(size: int | tuple[int, ...]) -> str:
        if isinstance(size, int):
            return writer.integers(size)
        if size[-1] < 0:
            whole = writer.one("Gather", shape, writer.integers(size[0]))
            return writer.one("Div", whole, writer.integers(-size[-1]))
        return writer.one("ReduceProd", writer.one("Gather", shape, writer.integers(*size)))

    return [writer.one("Reshape", inputs[0], writer.one("Concat", *map(computed, sizes), axis=0))]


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


def _embedding(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """MXNet clips an id to the table. ONNX would count -1 from its end."""
    bounds = (writer.constant(np.array(x, "int64")) for x in (0, node.integer("input_dim") - 1))
    ids = writer.one("Clip", writer.whole(inputs[0]), *bounds)
    return [writer.one("Gather", inputs[1], ids)]


def _one_hot(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """An id outside the range matches no place."""
    ids = writer.one("Unsqueeze", writer.whole(inputs[0]), writer.integers(-1))
    matches = writer.one("Equal", ids, writer.integers(*range(node.integer("depth"))))
    values = (node.number("on_value", 1), node.number("off_value"))
    return [writer.one("Where", matches, *(writer.scalar(x, node.dtype) for x in values))]


def _softmax(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    scores, axis, source = inputs[0], axis_of(node, "axis", -1), node.inputs[0]
    dtype = source.node.dtype or node.dtype
    if (temperature := node.number("temperature", 1)) != 1:
        scores = writer.one("Div", scores, writer.scalar(temperature, dtype))
    if not inputs[1:]:
        return [writer.one("Softmax", scores, axis=axis)]
    size = writer.one("Gather", writer.one("Shape", scores), writer.scalar(axis, "int64"))
    places = writer.one("Range", writer.scalar(0, "int64"), size, writer.scalar(1, "int64"))
    places = writer.one(
        "Reshape", places, writer.integers(-1, *[1] * len(source.shape[axis + 1 :]))
    )
    lengths = writer.one("Unsqueeze", writer.whole(inputs[1]), writer.integers(axis))
    is_real = writer.one("Less", places, lengths)
    masked = writer.one("Where", is_real, scores, writer.scalar(float(np.finfo(dtype).min), dtype))
    result = writer.one("Softmax", masked, axis=axis)
    return [writer.one("Where", is_real, result, writer.scalar(0, dtype))]


def _multinomial(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """As MXNet draws: the first class at which the running sum passes a uniform number."""
    if len(node.inputs[0].shape) < 2 and not node.integers("shape"):
        chances = writer.one("Unsqueeze", inputs[0], writer.integers(0))
    else:
        chances = inputs[0]
    last, draws = writer.integers(-1), node.integers("shape")
    if draws:
        chances = writer.one("Unsqueeze", chances, writer.integers(*range(-1 - len(draws), -1)))
        chances = writer.one("Expand", chances, writer.integers(*draws, 1))
    first = writer.one("Slice", chances, writer.integers(0), writer.integers(1), last)
    sums = writer.one("CumSum", chances, writer.scalar(-1, "int64"))
    # Without the last class, which takes whatever the others leave.
    sums = writer.one("Slice", sums, writer.integers(0), last, last)
    passed = writer.one("LessOrEqual", sums, writer.one("RandomUniformLike", first))
    chosen = writer.one("ReduceSum", writer.whole(passed), last)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(node.dtype))
    chance = writer.one("GatherElements", chances, chosen, axis=-1)
    results = writer.one("Cast", chosen, to=to), writer.one("Log", chance)
    return [writer.one("Squeeze", each, last) for each in results]


def _dropout(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    if node.attrs.get("mode") == "always":
        raise Unsupported("a Dropout that also drops in inference is not exported")
    return inputs


def for_mxnets_exporter(node: Node) -> dict[str, str]:
    """The node's attributes, with those spelled out that the exporter would misread."""
    attrs = dict(node.attrs)
    if node.op == "FullyConnected":
        attrs.setdefault("flatten", "True")
    elif node.op == "LRN":
        attrs.setdefault("knorm", "2")
    elif node.op == "Pooling" and attrs.get("pool_type") == "lp":
        raise Unsupported("ONNX's lp pooling takes absolute values, and MXNet's does not")
    elif node.flag("exclude") and node.integers("axis"):
        rank = len(node.inputs[0].shape)
        excluded = {axis % rank for axis in node.integers("axis")}
        attrs.update(axis=str(tuple(sorted(set(range(rank)) - excluded))), exclude="False")
    return attrs


OWN_TRANSLATIONS: dict[str, Callable[[Writer, Node, list[str]], list[str]]] = {
    "RNN": _rnn,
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
