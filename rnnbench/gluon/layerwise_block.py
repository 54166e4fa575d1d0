"""One RNN operator for each layer and direction, on one flat parameter."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnbench.base.mxnet_api import context_of, mx
from rnnbench.graph.ir.layout import Layout

from .layers import cell_vectors, run_layers
from .packed import PackedRNN, WatchedParameter
from .sequence_block import SequenceBlock, array_operators


class _Layers(SequenceBlock):
    """A graph of all layers.

    Its inputs include each cell's weights or, with `from_flat`, the one flat parameter.
    """

    def __init__(self, spec: Layout, from_flat: bool) -> None:
        super().__init__()
        self._spec, self._from_flat = spec, from_flat

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        vectors, lengths = more[0], more[1] if len(more) > 1 else None
        if self._from_flat:
            vectors = cell_vectors(ops, self._spec, vectors[0], lengths is not None)
        return run_layers(ops, self._spec, inputs, states, vectors, lengths)


class _CellVectors:
    """Each cell's weights, cut from the flat parameter as it was at one moment."""

    def __init__(self, spec: Layout, parameter: WatchedParameter, flat: Any, padded: bool) -> None:
        self.vectors = cell_vectors(array_operators(), spec, flat, padded)
        self._flat, self._writes = flat, parameter.writes
        self._values = flat.asnumpy() if parameter.is_lent else None

    def are_current(self, parameter: WatchedParameter, flat: Any) -> bool:
        """Says whether the flat parameter is unchanged since the vectors were cut from it."""
        if flat is not self._flat or parameter.writes != self._writes:
            return False
        if not parameter.is_lent:
            return True
        # A write into a kept array leaves no other trace. Comparing costs less than preparing.
        return self._values is not None and np.array_equal(self._values, flat.asnumpy())


class _Runner:
    """Runs the layers on arrays, and reuses the cells' prepared weights until they change."""

    def __init__(self, spec: Layout, parameter: Any, flags: dict[str, Any]) -> None:
        self._spec, self._parameter, self._flags = spec, parameter, flags
        self._prepared: dict[Any, tuple[_CellVectors, _Layers]] = {}
        self._training_graphs: dict[bool, _Layers] = {}

    def _graph(self, from_flat: bool) -> _Layers:
        graph = _Layers(self._spec, from_flat)
        graph.hybridize(**self._flags)
        return graph

    def __call__(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        ctx, padded = context_of(inputs), bool(lengths)
        if mx.autograd.is_recording():
            if padded not in self._training_graphs:
                self._training_graphs[padded] = self._graph(from_flat=True)
            graph = self._training_graphs[padded]
            return graph(inputs, states, [self._parameter.data(ctx)], *lengths)
        with self._parameter.only_read():
            flat = self._parameter.data(ctx)
        kept = self._prepared.get((ctx, padded))
        if not (kept and kept[0].are_current(self._parameter, flat)):
            vectors = _CellVectors(self._spec, self._parameter, flat, padded)
            kept = self._prepared[ctx, padded] = vectors, self._graph(from_flat=False)
        return kept[1](inputs, states, kept[0].vectors, *lengths)


class LayerwiseRNN(PackedRNN):
    """A packed block that runs layer by layer, and takes lengths: `block(x, states, lengths)`."""

    def __init__(self, spec: Layout, shared: WatchedParameter | None = None) -> None:
        super().__init__(spec, shared)
        self._runner = _Runner(spec, self.rnn_param, {"active": False})

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        self._runner = _Runner(self._spec, self.rnn_param, {"active": active, **flags})

    def run(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        if self.is_traced(inputs):
            return super().run(inputs, states, *lengths)
        return self._runner(inputs, states, *lengths)

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        vectors = cell_vectors(ops, self._spec, weights["rnn_param"], bool(more))
        return run_layers(ops, self._spec, inputs, states, vectors, more[0] if more else None)
