"""The blocks that `rnnbench.gluon` hands out. They keep their speed when shapes change.

A static graph prepares its weights anew for each new shape. So one shape, the one that keeps
coming, is run as it is; any other is padded to the next of a few sizes, each with its own graph.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from ..frameworks.mxnet_adapter import context_of, mx
from ..stand_in import StandIn
from .gluon_block import array_operators
from .layerwise import LayerwiseRNN, LayerwiseRunner
from .packed import PackedRNN
from .spec import RnnSpec

_REPEATS_TO_SETTLE = 8


def padded_size(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= size else power


class _ShapeHistory:
    def __init__(self) -> None:
        self._steady: Any = None
        self._last: Any = None
        self._repeats = 0

    def is_steady(self, shape: Any) -> bool:
        self._last, self._repeats = shape, 1 + self._repeats * (shape == self._last)
        if self._steady is None or self._repeats >= _REPEATS_TO_SETTLE:
            self._steady = shape
        return bool(shape == self._steady)


def _may_pad(block: PackedRNN, inputs: Any) -> bool:
    """Only oneDNN's inference gains from prepared weights."""
    if block.is_traced(inputs) or mx.autograd.is_recording() or mx.autograd.is_training():
        return False
    return bool(context_of(inputs).device_type == "cpu" and inputs.dtype == np.float32)


def _run_padded(
    run: Callable[..., Any], spec: RnnSpec, inputs: Any, states: list[Any], *lengths: Any
) -> Any:
    ops, ctx = array_operators(), context_of(inputs)
    time_axis, batch_axis = map(spec.layout.index, "TN")
    steps, batch = inputs.shape[time_axis], inputs.shape[batch_axis]

    def padded(array: Any, axis: int, fill: int = 0) -> Any:
        shape = list(array.shape)
        shape[axis] = padded_size(shape[axis]) - shape[axis]
        if not shape[axis]:
            return array
        return ops.join([array, ops.full(tuple(shape), fill, array.dtype, ctx)], axis)

    def cut(array: Any, axis: int, size: int) -> Any:
        return array if array.shape[axis] == size else ops.slice_axis(array, axis, 0, size)

    given = lengths[0].astype("int32") if lengths else ops.full((batch,), steps, "int32", ctx)
    output, finals = run(
        padded(padded(inputs, time_axis), batch_axis),
        [padded(state, 1) for state in states],
        padded(given, 0, fill=1),
    )
    return cut(cut(output, time_axis, steps), batch_axis, batch), [cut(x, 1, batch) for x in finals]


class PackedLayer(StandIn, PackedRNN):
    def __init__(self, spec: RnnSpec) -> None:
        super().__init__(spec)
        self._history, self._runner = _ShapeHistory(), LayerwiseRunner(spec, self.rnn_param)
        self._runner.hybridize(static_alloc=True, static_shape=True)

    def run(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        if lengths:
            raise ValueError("a packed block takes no lengths; rnnbench.gluon.layerwise does")
        if not _may_pad(self, inputs):
            return super().run(inputs, states)
        if not self._history.is_steady(inputs.shape):
            return _run_padded(self._runner, self._spec, inputs, states)
        with self.rnn_param.only_read():
            return super().run(inputs, states)


class LayerwiseLayer(StandIn, LayerwiseRNN):
    def __init__(self, spec: RnnSpec) -> None:
        super().__init__(spec)
        self._history = _ShapeHistory()

    def run(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        if _may_pad(self, inputs) and not self._history.is_steady(inputs.shape):
            return _run_padded(self._runner, self._spec, inputs, states, *lengths)
        return super().run(inputs, states, *lengths)
