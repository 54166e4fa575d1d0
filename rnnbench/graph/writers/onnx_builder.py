"""Builds an ONNX graph node by node. It needs no MXNet, and so also serves the timed RNN layers."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Mapping, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..errors import Unsupported
from ..layout import Layout
from ..nodes import Array

OPSET = 13
"""MXNet's translations are written for it, and any ONNX Runtime runs it."""
_IR_VERSION = 8
_GATE_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN": [0]}
"""For each of ONNX's gates, its place among MXNet's."""

Types = Mapping[str, "tuple[Any, Sequence[Any] | None]"]
"""A type and a shape by name. A size may be a name, or None where it is not known."""


def check_size(weight_bytes: int) -> None:
    if weight_bytes >= 2**31:
        raise Unsupported("the weights are past an ONNX model's limit of 2 GB")


def type_code(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Builder:
    def __init__(self, prefix: str) -> None:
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

    def recurrent(
        self, layer: Layout, depth: int, weight: Callable[[str], Array], *inputs: str
    ) -> list[str]:
        """One layer of a stack, in all its directions. Gives its output, then its final states.

        `inputs` are the sequence, the lengths and the initial states; any but the first may be "".
        """
        order, sides = _GATE_ORDER[layer.family], layer.directions

        def stacked(role: str) -> Array:
            gates = (np.split(weight(f"{side}{depth}_{role}"), len(order)) for side in sides)
            return np.stack([np.concatenate([each[n] for n in order]) for each in gates])

        biases = np.concatenate([stacked("i2h_bias"), stacked("h2h_bias")], axis=1)
        weights = map(self.constant, (stacked("i2h_weight"), stacked("h2h_weight"), biases))
        options: dict[str, Any] = {"linear_before_reset": 1} if layer.cell == "gru" else {}
        if layer.activation:
            options["activations"] = [layer.activation.title()] * len(sides)
        output, *finals = self.several(
            layer.family,
            [inputs[0], *weights, *inputs[1:]],
            1 + len(layer.state_names),
            hidden_size=layer.hidden,
            direction="bidirectional" if layer.bidirectional else "forward",
            **options,
        )
        if not layer.bidirectional:
            return [self.one("Squeeze", output, self.integers(1)), *finals]
        by_batch = self.one("Transpose", output, perm=[0, 2, 1, 3])
        return [self.one("Reshape", by_batch, self.integers(0, 0, -1)), *finals]

    def serialized(self, inputs: Types, outputs: Types) -> bytes:
        described = (
            [
                helper.make_tensor_value_info(k, type_code(x), shape)
                for k, (x, shape) in side.items()
            ]
            for side in (inputs, outputs)
        )
        used = {name for node in self.nodes for name in node.input}
        constants = [each for each in self.constants if each.name in used]
        graph = helper.make_graph(self.nodes, "model", *described, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())
