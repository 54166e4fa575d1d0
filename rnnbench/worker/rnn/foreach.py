"""`foreach`: cells under MXNet's loop operator, which needs no unrolled graph."""

from __future__ import annotations

from typing import Any

from rnnbench.gluon.sequence_block import SequenceBlock

from .gluon_cells import GluonCells
from .spec import RnnSpec


class Looped(SequenceBlock):
    def __init__(self, spec: RnnSpec, layers: list[list[Any]]) -> None:
        super().__init__()
        self._spec = spec
        self._layers = tuple(layers)
        for cells in layers:
            for cell in cells:
                self.register_child(cell)

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        spec = self._spec
        sequence = ops.swapaxes(inputs, 0, 1) if spec.layout == "NTC" else inputs
        finals: list[Any] = []
        for depth, cells in enumerate(self._layers):
            if depth and spec.dropout:
                sequence = ops.dropout(sequence, p=spec.dropout)
            outputs = []
            for backwards, cell in enumerate(cells):
                initial = states[len(finals) :][: len(spec.state_names)]
                fed = ops.flip(sequence, 0) if backwards else sequence
                output, final = ops.foreach(cell, fed, initial)
                outputs.append(ops.flip(output, 0) if backwards else output)
                finals += final
            sequence = ops.join(outputs, 2) if spec.bidirectional else outputs[0]
        return ops.swapaxes(sequence, 0, 1) if spec.layout == "NTC" else sequence, finals


class Foreach(GluonCells):
    def stack(self, layers: list[list[Any]]) -> Any:
        return Looped(self.spec, layers)
