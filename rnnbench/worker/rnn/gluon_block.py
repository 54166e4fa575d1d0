"""A HybridBlock written once for MXNet 1.9's `hybrid_forward` and 2.0's `forward`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ..frameworks.mxnet_adapter import IS_V2, context_of, mx


def _classic_operators(F: Any) -> SimpleNamespace:
    return SimpleNamespace(
        rnn=F.RNN,
        foreach=F.contrib.foreach,
        swapaxes=F.swapaxes,
        flip=F.flip,
        dropout=F.Dropout,
        join_features=lambda arrays: F.concat(*arrays, dim=2),
    )


def _numpy_operators() -> SimpleNamespace:
    return SimpleNamespace(
        rnn=mx.npx.rnn,
        foreach=mx.npx.foreach,
        swapaxes=mx.np.swapaxes,
        flip=mx.np.flip,
        dropout=mx.npx.dropout,
        join_features=lambda arrays: mx.np.concatenate(arrays, axis=2),
    )


class SequenceBlock(mx.gluon.HybridBlock):
    def compute(self, ops: Any, inputs: Any, states: list[Any], **weights: Any) -> Any:
        raise NotImplementedError

    if IS_V2:

        @mx.util.use_np  # type: ignore[untyped-decorator]
        def forward(self, inputs: Any, states: list[Any]) -> Any:
            ctx = context_of(inputs)
            weights = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
            return self.compute(_numpy_operators(), inputs, states, **weights)

    else:

        def hybrid_forward(self, F: Any, inputs: Any, states: list[Any], **weights: Any) -> Any:
            return self.compute(_classic_operators(F), inputs, states, **weights)
