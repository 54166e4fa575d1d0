"""`foreach`: cells under MXNet's loop operator, which needs no unrolled graph."""

from __future__ import annotations

from typing import Any

from rnnbench.gluon.sequence_block import SequenceBlock

from .gluon_cells import GluonCells
from .spec import RnnSpec
from .stack import through_stack


class ForeachBlock(SequenceBlock):
    def __init__(self, spec: RnnSpec, layers: list[list[Any]]) -> None:
        super().__init__()
        self._spec = spec
        self._layers = tuple(layers)
        for cells in layers:
            for cell in cells:
                self.register_child(cell)

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        return through_stack(ops, self._spec, self._layers, ops.foreach, inputs, states)


class Foreach(GluonCells):
    on_mixed_shapes = "the cells in one foreach loop for all lengths, {how}"

    def stack(self, layers: list[list[Any]]) -> Any:
        return ForeachBlock(self.spec, layers)
