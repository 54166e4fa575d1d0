"""A HybridBlock written once for MXNet 1.9's `hybrid_forward` and 2.0's `forward`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

from rnnbench.base.mxnet_api import IS_V2, context_of, mx


def _by_length(operator: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """Wraps a sequence operator so that it takes each sequence's length."""
    return lambda sequence, lengths: operator(sequence, lengths, use_sequence_length=True)


def _classic_operators(F: Any) -> SimpleNamespace:
    return SimpleNamespace(
        rnn=F.RNN,
        foreach=F.contrib.foreach,
        swapaxes=F.swapaxes,
        flip=F.flip,
        dropout=F.Dropout,
        zeros_like=F.zeros_like,
        slice_axis=F.slice_axis,
        join=lambda arrays, axis: F.concat(*arrays, dim=axis),
        split=lambda array, count: list(F.split(array, count, axis=0)),
        mask=_by_length(F.SequenceMask),
        reverse=_by_length(F.SequenceReverse),
        last=_by_length(F.SequenceLast),
        expand_dims=F.expand_dims,
        squeeze=F.squeeze,
        sum=F.sum,
        maximum=F.maximum,
        rows_where=F.where,
        full=lambda shape, value, dtype, ctx: F.full(shape, value, ctx=ctx, dtype=dtype),
    )


def _numpy_operators() -> SimpleNamespace:
    def slice_axis(array: Any, axis: int, begin: int, end: int | None) -> Any:
        return mx.npx.slice(array, (*[None] * axis, begin), (*[None] * axis, end))

    return SimpleNamespace(
        rnn=mx.npx.rnn,
        foreach=mx.npx.foreach,
        swapaxes=mx.np.swapaxes,
        flip=mx.np.flip,
        dropout=mx.npx.dropout,
        zeros_like=mx.np.zeros_like,
        slice_axis=slice_axis,
        join=mx.np.concatenate,
        split=mx.np.split,
        mask=_by_length(mx.npx.sequence_mask),
        reverse=_by_length(mx.npx.sequence_reverse),
        last=_by_length(mx.npx.sequence_last),
        expand_dims=mx.np.expand_dims,
        squeeze=mx.np.squeeze,
        sum=mx.np.sum,
        maximum=mx.np.maximum,
        rows_where=lambda wanted, a, b: mx.np.where(mx.np.expand_dims(wanted, 1), a, b),
        full=lambda shape, value, dtype, ctx: mx.np.full(shape, value, dtype, device=ctx),
    )


def array_operators() -> SimpleNamespace:
    """Returns the operators to use on arrays, outside any block."""
    return _numpy_operators() if IS_V2 else _classic_operators(mx.nd)


class SequenceBlock(mx.gluon.HybridBlock):
    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        """Computes the block's result with `ops`, the operators of this version of MXNet."""
        raise NotImplementedError

    if IS_V2:

        @mx.util.use_np  # type: ignore[untyped-decorator]
        def forward(self, inputs: Any, states: list[Any], *more: Any) -> Any:
            ctx = context_of(inputs)
            weights = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
            return self.compute(_numpy_operators(), inputs, states, *more, **weights)

    else:

        def hybrid_forward(
            self, F: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any
        ) -> Any:
            return self.compute(_classic_operators(F), inputs, states, *more, **weights)
