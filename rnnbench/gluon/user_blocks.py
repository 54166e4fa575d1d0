"""The blocks that `rnnbench.gluon` hands out. They keep their speed when shapes change.

A static graph keeps its weights prepared, but for one shape only, so each frequent shape gets one.
A small call of a large layer is padded to the next of a few sizes, which have such graphs too. Any
other call prepares the weights anew, which is then a small part of its time.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np

from rnnbench.base.mxnet_api import IS_V2, RELEASE, context_of, mx
from rnnbench.graph.ir.layout import Layout
from rnnbench.graph.readers.users_code import CALLS

from .graph_cache import GraphCache
from .layerwise_block import LayerwiseRNN
from .packed import PackedRNN
from .sequence_block import array_operators
from .stand_in import StandIn, WrongShape

_MOST_PADDED_TOKENS = 64
"""The largest batch x steps that is padded. Past it, padding costs more than it saves."""
_LEAST_PADDED_WEIGHTS = 750_000
"""The fewest weights for which padding pays. Fewer are prepared more quickly than padded."""
_GRAPH_BYTES = 2**29
_COPIES = 4
"""About how many copies of the weights a static graph holds, in its kernel's layouts."""
_BY_TENSOR = ("LAMB", "LANS", "LARS", "LBSGD")
"""The optimizers whose step depends on the norm of a whole parameter."""


def padded_size(size: int) -> int:
    """Rounds a size up to one of 1, 2, 3, 4, 6, 8, 12, 16, 24..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= size else power


def _gains_from_padding(spec: Layout, inputs: Any) -> bool:
    """Says whether padding this call to a size with a static graph makes it faster.

    Only oneDNN's inference gains from prepared weights. Padding needs MXNet 1.5's operators.
    """
    if mx.autograd.is_recording() or mx.autograd.is_training() or RELEASE < (1, 5):
        return False
    if context_of(inputs).device_type != "cpu" or inputs.dtype != np.float32:
        return False
    tokens = padded_size(inputs.shape[0]) * padded_size(inputs.shape[1])
    return tokens <= _MOST_PADDED_TOKENS and spec.parameters >= _LEAST_PADDED_WEIGHTS


def _run_padded(
    run: Callable[..., Any], spec: Layout, inputs: Any, states: list[Any], *lengths: Any
) -> Any:
    """Pads the steps and the batch, calls `run` with the real lengths, and trims its results."""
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

    given = ops.full((batch,), steps, "float32", ctx)
    if lengths:
        given = lengths[0].astype("float32").clip(0, steps)  # none may reach into the padding
    output, finals = run(
        padded(padded(inputs, time_axis), batch_axis),
        [padded(state, 1) for state in states],
        padded(given, 0, fill=1),
    )
    return cut(cut(output, time_axis, steps), batch_axis, batch), [cut(x, 1, batch) for x in finals]


class _Compiled:
    """A block's graphs. They are no children of it, so that its hooks run once for each call."""

    def __init__(self, block: PackedRNN, is_packed: bool, flags: dict[str, Any]) -> None:
        self._spec, self._parameter = block._spec, block.rnn_param
        self._kind = PackedRNN if is_packed else LayerwiseRNN
        self._flags = {"active": block._active, **flags}
        self._for_any_shape = self._block(self._kind, static_shape=False)
        fitting = max(_GRAPH_BYTES // (4 * _COPIES * self._spec.parameters), 1)
        self._by_mode = {
            is_recording: GraphCache(min(fitting, 4)) for is_recording in (False, True)
        }
        self.padded = GraphCache(fitting, least_uses=4)

    def _block(self, kind: type[PackedRNN], **flags: Any) -> PackedRNN:
        block = kind(self._spec, self._parameter)
        block.hybridize(**{**self._flags, **flags})
        return block

    def __call__(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        if self._for_any_shape.is_traced(inputs):
            return self._for_any_shape.run(inputs, states, *lengths)
        if mx.autograd.is_recording():
            return self._run_for(inputs)(inputs, states, *lengths)
        with self._parameter.only_read():
            return self._run_for(inputs)(inputs, states, *lengths)

    def _run_for(self, inputs: Any) -> Callable[..., Any]:
        """Returns the function that runs this input on a static, a padded or a general graph."""
        if not (self._flags["active"] and self._flags.get("static_shape")):
            return self._for_any_shape.run
        own = self._by_mode[mx.autograd.is_recording()]
        block = own.get(inputs.shape, partial(self._block, self._kind))
        if block is None and _gains_from_padding(self._spec, inputs):
            sizes = tuple(map(padded_size, inputs.shape[:2]))
            if padded := self.padded.get(sizes, partial(self._block, LayerwiseRNN)):
                return partial(_run_padded, padded.run, self._spec)
        return (block or self._for_any_shape).run


class _Layer(StandIn, PackedRNN):
    _is_packed: bool
    _took_lengths = False

    def _alias(self) -> str:
        """Returns the start of the parameters' names, which must stay as checkpoints have it."""
        return "packedrnn"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [{"shape": x, "__layout__": "LNC"} for x in self._spec.state_shapes(batch_size)]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        return self._call_with_hooks(inputs, states, sequence_length)

    def forward(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        return PackedRNN.__call__(self, inputs, states, sequence_length)

    def run(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        if lengths and self._is_packed:
            raise ValueError("a packed block takes no lengths; rnnbench.gluon.layerwise does")
        if not self.is_traced(inputs):
            self._check_shapes(inputs, states, lengths)
        self._check_optimizer()
        with CALLS:
            self._took_lengths = bool(lengths)
            compiled = self._compiled_for(None, partial(_Compiled, self, self._is_packed))
            return compiled(inputs, states, *lengths)

    def _check_optimizer(self) -> None:
        """Refuses to train with an optimizer that scales its step by each tensor's norm."""
        trainer = self.rnn_param._trainer
        optimizer = getattr(trainer() if IS_V2 and trainer else trainer, "optimizer", None)
        if mx.autograd.is_recording() and (name := type(optimizer).__name__) in _BY_TENSOR:
            raise ValueError(
                f"{name} scales its step for each tensor, and this block holds the layer's weights "
                "as one; use rnnbench.gluon.fuse(layer, x, training=True), which keeps them apart"
            )

    def _check_shapes(self, inputs: Any, states: list[Any], lengths: tuple[Any, ...]) -> None:
        """Raises WrongShape unless the arrays fit the layer. Padding would hide a wrong batch."""
        spec, shape = self._spec, inputs.shape
        if len(shape) != 3 or shape[2] != spec.input:
            raise WrongShape(f"the input is {shape}; expected {spec.layout} with C = {spec.input}")
        batch = shape[spec.layout.index("N")]
        if (found := [each.shape for each in states]) != spec.state_shapes(batch):
            raise WrongShape(f"the states are {found}; expected {spec.state_shapes(batch)}")
        if lengths and lengths[0].shape != (batch,):
            raise WrongShape(f"the lengths are {lengths[0].shape}; expected {(batch,)}")

    def export(self, *arguments: Any, **options: Any) -> Any:
        """Writes the layer as one graph with its weights.

        The graph takes the input, each state and, if the last call had them, the lengths.
        """
        whole = (PackedRNN if self._is_packed else LayerwiseRNN)(self._spec, self.rnn_param)
        PackedRNN.hybridize(whole)
        ops, weights = array_operators(), self.rnn_param.list_data()[0]
        shapes = [(1, 1, self._spec.input), *self._spec.state_shapes(1)]
        inputs, *states = (ops.full(x, 0, weights.dtype, context_of(weights)) for x in shapes)
        lengths = [ops.full((1,), 1, "int32", context_of(weights))] if self._took_lengths else []
        with mx.autograd.pause():
            PackedRNN.run(whole, inputs, states, *lengths)
        return whole.export(*arguments, **options)


class PackedLayer(_Layer):
    _is_packed = True


class LayerwiseLayer(_Layer):
    _is_packed = False
