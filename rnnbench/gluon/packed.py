"""One flat parameter and the RNN operator, so inference prepares its weights once."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from rnnbench.base.mxnet_api import IS_V2, context_of, mx
from rnnbench.graph.ir.layout import Layout

from .layers import operator_options
from .sequence_block import SequenceBlock


def as_list(states: Any) -> list[Any]:
    return list(states) if isinstance(states, (list, tuple)) else [states]


class WatchedParameter(mx.gluon.Parameter):
    """A parameter that tells whether its values may have changed, since MXNet does not."""

    writes = 0
    """How often its values were set."""
    is_lent = False
    """Whether other code has been given its array, and so may write into it at any time."""

    def data(self, *arguments: Any, **options: Any) -> Any:
        self.is_lent = True
        return super().data(*arguments, **options)

    def list_data(self) -> Any:
        self.is_lent = True
        return super().list_data()

    def set_data(self, data: Any) -> None:
        self.writes += 1
        super().set_data(data)

    def initialize(self, *arguments: Any, **options: Any) -> None:
        if self._data is not None and options.get("force_reinit"):
            raise ValueError(
                f"{self.name} holds a layer's weights and biases together, and cannot give each "
                "its own initializer; initialize the layer, and pack it again"
            )
        super().initialize(*arguments, **options)

    def _reduce(self) -> Any:
        """Returns a copy of the values for saving, without counting that as lending them."""
        with self.only_read():
            return super()._reduce()

    @contextlib.contextmanager
    def only_read(self) -> Iterator[None]:
        """Marks code that neither writes into the array nor keeps it."""
        before = self.is_lent
        try:
            yield
        finally:
            self.is_lent = before


class PackedRNN(SequenceBlock):
    """A recurrent layer on one flat parameter, called as `block(x)` or `block(x, states)`."""

    def __init__(self, spec: Layout, shared: WatchedParameter | None = None) -> None:
        super().__init__()
        self._spec, name = spec, "rnn_param" if IS_V2 else f"{self.prefix}rnn_param"
        self.rnn_param = shared or WatchedParameter(
            name, shape=(spec.parameters,), dtype=spec.dtype
        )
        if not IS_V2:
            self.params.update({self.rnn_param.name: self.rnn_param})

    def _alias(self) -> str:
        return "rnnoperator"

    def begin_state(self, batch_size: int = 0, func: Any = None, **options: Any) -> list[Any]:
        """Initial states: zeros, unless `func` makes something else."""
        make = func or (mx.np.zeros if IS_V2 else mx.nd.zeros)
        options.setdefault("dtype", self.rnn_param.dtype)
        return [make(shape=shape, **options) for shape in self._spec.state_shapes(batch_size)]

    def is_traced(self, inputs: Any) -> bool:
        """Says whether a block around this one is making its graph."""
        if IS_V2:
            return bool(mx._deferred_compute.is_deferred_compute())
        return isinstance(inputs, mx.sym.Symbol)

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        lengths = [] if sequence_length is None else [sequence_length]
        if states is not None:
            return self.run(inputs, as_list(states), *lengths)
        if isinstance(inputs, mx.sym.Symbol):
            zeros = self.begin_state(func=mx.sym.zeros)
        else:
            with context_of(inputs):
                zeros = self.begin_state(inputs.shape[self._spec.layout.index("N")])
        return self.run(inputs, zeros, *lengths)[0]

    def run(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        """Runs the layer with explicit states, and returns its output and last states."""
        return super().__call__(inputs, states, *lengths)

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        spec = self._spec
        batch_first = spec.layout == "NTC"
        results = ops.rnn(
            ops.swapaxes(inputs, 0, 1) if batch_first else inputs,
            weights["rnn_param"],
            *states,
            num_layers=spec.layers,
            bidirectional=spec.bidirectional,
            p=spec.dropout,
            **operator_options(spec),
        )
        output = ops.swapaxes(results[0], 0, 1) if batch_first else results[0]
        return output, [results[1 + index] for index in range(len(states))]
