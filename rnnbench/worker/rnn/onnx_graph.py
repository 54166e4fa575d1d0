"""`onnxruntime`, with one LSTM, GRU or RNN node per layer, and its int8 form. For inference."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.graph.writers import onnx_int8
from rnnbench.graph.writers.onnx_builder import Builder, check_size

from ..frameworks.onnxruntime_adapter import OnnxTask
from ..protocol import Job
from ..task import Tensors
from .data import RnnData


class OnnxRnn(OnnxTask):
    def __init__(self, job: Job) -> None:
        self._data = RnnData(job)
        self.spec = spec = self._data.spec
        check_size(4 * spec.parameters)
        super().__init__(job, self._feeds())

    def resize(self, batch: int, steps: int) -> None:
        self._data.resize(batch, steps)
        self.feeds = self._feeds()

    def note(self) -> str:
        return "one graph, with a free batch and length" if self.spec.mixed else ""

    def _feeds(self) -> dict[str, Array]:
        spec = self.spec
        feeds = {"input": self._data.input()}
        for name, stacked in zip(spec.state_names, self._data.states()):
            for layer, state in enumerate(np.split(stacked, spec.layers)):
                feeds[f"{name}{layer}"] = state
        if spec.min_steps:
            feeds["lengths"] = self._data.lengths()
        return feeds

    def _declared_shape(self, name: str) -> tuple[int | str, ...]:
        """Returns an input's shape, in which a mixed case names the sizes that change."""
        shape = self.feeds[name].shape
        if not self.spec.mixed:
            return tuple(shape)
        if name == "input":
            return (*self.spec.layout[:2], shape[2])
        return ("N",) if name == "lengths" else (shape[0], "N", shape[2])

    def _layer(self, builder: Builder, depth: int, inputs: Sequence[str]) -> list[str]:
        """Adds one layer to the graph, and returns the names of its output and last states."""
        return builder.recurrent(self.spec, depth, self._data.weight, *inputs)

    def model(self) -> bytes:
        spec, builder, finals = self.spec, Builder("rnn"), []

        def swapped(name: str) -> str:
            return builder.one("Transpose", name, perm=[1, 0, 2]) if spec.layout == "NTC" else name

        sequence, lengths = swapped("input"), "lengths" if spec.min_steps else ""
        for depth in range(spec.layers):
            given = sequence, lengths, *(f"{name}{depth}" for name in spec.state_names)
            sequence, *final = self._layer(builder, depth, given)
            finals.append(final)
        outputs = [swapped(sequence), *(name for kind in zip(*finals) for name in kind)]
        inputs = {
            name: (feed.dtype, self._declared_shape(name)) for name, feed in self.feeds.items()
        }
        model = builder.model(inputs, dict.fromkeys(outputs, ("float32", None)))[0]
        return bytes(model.SerializeToString())

    def tensors(self) -> Tensors:
        yield "output", self.results[0]
        states = np.split(np.concatenate(self.results[1:]), len(self.spec.state_names))
        yield from zip(self.spec.state_names, states)


class Int8Rnn(OnnxRnn):
    def _layer(self, builder: Builder, depth: int, inputs: Sequence[str]) -> list[str]:
        if onnx_int8.why_in_float(self.spec):
            return super()._layer(builder, depth, inputs)
        # As in a converted model, the first layer's input may be anything.
        return onnx_int8.recurrent(builder, self.spec, depth, self._data.weight, inputs, depth > 0)

    def note(self) -> str:
        why = onnx_int8.why_in_float(self.spec)
        return "; ".join(filter(None, [super().note(), why and f"{why}, so it stays in float32"]))
