"""`onnxruntime`: one ONNX LSTM, GRU or RNN node per layer, for inference."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..frameworks.onnxruntime_adapter import OnnxTask
from ..onnx_gates import reordered
from ..protocol import Job, Unsupported
from ..task import Array, Tensors
from .data import RnnData

_PROTOBUF_LIMIT = 2**31


class OnnxRnn(OnnxTask):
    def __init__(self, job: Job) -> None:
        self._data = RnnData(job)
        self.spec = spec = self._data.spec
        if 4 * spec.parameters >= _PROTOBUF_LIMIT:
            raise Unsupported("the weights are past an ONNX model's limit of 2 GB")
        feeds = {"input": self._data.input()}
        for name, stacked in zip(spec.state_names, self._data.states()):
            for layer, state in enumerate(np.split(stacked, spec.layers)):
                feeds[f"{name}{layer}"] = state
        if spec.min_steps:
            feeds["lengths"] = self._data.lengths()
        super().__init__(job, feeds)

    def _gates(self, layer: int, role: str) -> Array:
        """A weight or bias of both directions, stacked, with its gates reordered."""
        names = [f"{direction}{layer}_{role}" for direction in self.spec.directions]
        return np.stack([reordered(self._data.weight(x), self.spec.family.lower()) for x in names])

    def _layer(self, layer: int, source: str, constants: dict[str, Array]) -> list[Any]:
        spec = self.spec
        constants[f"W{layer}"] = self._gates(layer, "i2h_weight")
        constants[f"R{layer}"] = self._gates(layer, "h2h_weight")
        biases = [self._gates(layer, "i2h_bias"), self._gates(layer, "h2h_bias")]
        constants[f"B{layer}"] = np.concatenate(biases, axis=1)
        options: dict[str, Any] = {"linear_before_reset": 1} if spec.cell == "gru" else {}
        if spec.activation:
            options["activations"] = [spec.activation.title()] * len(spec.directions)
        states = [f"{name}{layer}" for name in spec.state_names]
        nodes = [
            helper.make_node(
                spec.family,
                [
                    source,
                    f"W{layer}",
                    f"R{layer}",
                    f"B{layer}",
                    "lengths" * bool(spec.min_steps),
                    *states,
                ],
                [f"Y{layer}", *(f"final_{state}" for state in states)],
                hidden_size=spec.hidden,
                direction="bidirectional" if spec.bidirectional else "forward",
                **options,
            )
        ]
        if spec.bidirectional:
            nodes.append(
                helper.make_node("Transpose", [f"Y{layer}"], [f"T{layer}"], perm=[0, 2, 1, 3])
            )
        merge = helper.make_node("Reshape", [nodes[-1].output[0], "merged"], [f"out{layer}"])
        return [*nodes, merge]

    def model(self) -> bytes:
        spec = self.spec
        constants = {"merged": np.array([spec.steps, spec.batch, spec.width], "int64")}
        nodes: list[Any] = []

        def latest() -> str:
            return str(nodes[-1].output[0]) if nodes else "input"

        def swap_layout(target: str) -> None:
            if spec.layout == "NTC":
                nodes.append(helper.make_node("Transpose", [latest()], [target], perm=[1, 0, 2]))

        swap_layout("time_major")
        for layer in range(spec.layers):
            nodes += self._layer(layer, latest(), constants)
        swap_layout("batch_major")
        outputs = [latest(), *(f"final_{name}" for name in self.feeds if name.startswith("state"))]
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            nodes,
            "rnn",
            [
                describe(name, helper.np_dtype_to_tensor_dtype(feed.dtype), feed.shape)
                for name, feed in self.feeds.items()
            ],
            [describe(name, TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(values, name) for name, values in constants.items()],
        )
        # Old and fixed, since the newest that `onnx` writes may be ahead of the runtime.
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
        return bytes(model.SerializeToString())

    def tensors(self) -> Tensors:
        yield "output", self.results[0]
        states = np.split(np.concatenate(self.results[1:]), len(self.spec.state_names))
        yield from zip(self.spec.state_names, states)


build = OnnxRnn
