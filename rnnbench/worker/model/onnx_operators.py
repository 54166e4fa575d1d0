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
    last = writer.one(
        "Sub", writer.one("Cast", inputs[1], to=TensorProto.INT64), writer.integers(1)
    )
    places = writer.one("Unsqueeze", last, writer.integers(1))
    return [writer.one("GatherND", by_batch, places, batch_dims=1)]


def _scalar_first(op: str, writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """MXNet's exporter tells these from their mirror images by the node's name."""
    scalar = writer.constant(np.array(node.number("scalar"), node.dtype))
    return [writer.one(op, scalar, inputs[0])]


def _filled(writer: Writer, node: Node, inputs: list[str]) -> list[str]:
    """With the shape that MXNet inferred, where the node leaves the batch open."""
    value = node.number("value", node.op == "_ones")
    return [writer.constant(np.full(node.out().shape, value, node.dtype))]


OWN_TRANSLATIONS: dict[str, Callable[[Writer, Node, list[str]], list[str]]] = {
    "RNN": _rnn,
    "SliceChannel": _split,
    "SequenceLast": _sequence_last,
    "_rminus_scalar": partial(_scalar_first, "Sub"),
    "_rdiv_scalar": partial(_scalar_first, "Div"),
    "reverse": _reverse,
    "Dropout": lambda _, __, inputs: inputs,
    **dict.fromkeys(("_zeros", "_ones", "_full"), _filled),
}
