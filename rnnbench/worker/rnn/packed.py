"""`packed`: one flat parameter and the RNN operator, so inference prepares its weights once."""

from __future__ import annotations

from typing import Any

from ..frameworks.mxnet_adapter import IS_V2, context_of, mx
from .gluon_block import SequenceBlock
from .gluon_task import FLAT, GluonRnn
from .spec import RnnSpec


class PackedRNN(SequenceBlock):
    """Called like a `gluon.rnn` layer: `block(x)`, or `block(x, states)` to get states back."""

    def __init__(self, spec: RnnSpec) -> None:
        super().__init__()
        self._spec = spec
        make = mx.gluon.Parameter if IS_V2 else self.params.get
        self.rnn_param = make("rnn_param", shape=(spec.parameters,), dtype=spec.dtype)

    def begin_state(self, batch_size: int = 0, func: Any = None, **options: Any) -> list[Any]:
        """Initial states: zeros, unless `func` makes something else."""
        spec = self._spec
        shape = (spec.layers * len(spec.directions), batch_size, spec.hidden)
        make = func or (mx.np.zeros if IS_V2 else mx.nd.zeros)
        options.setdefault("dtype", self.rnn_param.dtype)
        return [make(shape=shape, **options) for _ in spec.state_names]

    def __call__(self, inputs: Any, states: Any = None) -> Any:
        if states is not None:
            return super().__call__(inputs, states if isinstance(states, list) else [states])
        if isinstance(inputs, mx.sym.Symbol):
            zeros = self.begin_state(func=mx.sym.zeros)
        else:
            with context_of(inputs):
                zeros = self.begin_state(inputs.shape[self._spec.layout.index("N")])
        return super().__call__(inputs, zeros)[0]

    def compute(self, ops: Any, inputs: Any, states: list[Any], **weights: Any) -> Any:
        spec = self._spec
        batch_first = spec.layout == "NTC"
        results = ops.rnn(
            ops.swapaxes(inputs, 0, 1) if batch_first else inputs,
            weights["rnn_param"],
            *states,
            mode=spec.cell.replace("-", "_"),
            state_size=spec.hidden,
            num_layers=spec.layers,
            bidirectional=spec.bidirectional,
            p=spec.dropout,
            state_outputs=True,
        )
        output = ops.swapaxes(results[0], 0, 1) if batch_first else results[0]
        return output, [results[1 + index] for index in range(len(states))]


class Packed(GluonRnn):
    def network(self) -> tuple[Any, dict[str, Any]]:
        block = PackedRNN(self.spec)
        return block, {FLAT: block.rnn_param}


build = Packed
