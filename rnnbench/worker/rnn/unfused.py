"""The variant `unfused` unrolls stacked cells inside one block, so hybridizing gives one graph.

A mixed case would need such a graph for every length, so there only the cells are hybridized.
"""

from __future__ import annotations

from typing import Any

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon.sequence_block import SequenceBlock

from .gluon_cells import GluonCells
from .spec import RnnSpec


class Unrolled(SequenceBlock):
    def __init__(self, spec: RnnSpec, layers: list[list[Any]]) -> None:
        super().__init__()
        self._spec = spec
        rnn = mx.gluon.rnn
        self.cells = rnn.HybridSequentialRNNCell()
        for depth, cells in enumerate(layers):
            if depth and spec.dropout:
                self.cells.add(rnn.DropoutCell(spec.dropout))
            self.cells.add(rnn.BidirectionalCell(*cells) if spec.bidirectional else cells[0])

    def compute(self, ops: Any, inputs: Any, states: list[Any], *more: Any, **weights: Any) -> Any:
        spec, lengths = self._spec, more[0] if more else None
        steps = inputs.shape[spec.layout.index("T")] if spec.mixed else spec.steps
        if more and spec.bidirectional and spec.layout == "NTC":
            # Unhybridized, Gluon's stacked bidirectional cells mix up these axes.
            by_time = ops.swapaxes(inputs, 0, 1)
            output, states = self.cells.unroll(steps, by_time, states, "TNC", True, lengths)
            return ops.swapaxes(output, 0, 1), states
        return self.cells.unroll(steps, inputs, states, spec.layout, True, lengths)


class UnrolledByPython(Unrolled):
    """Calls `unroll` on arrays, so that it takes any length. A graph holds one step of one cell."""

    def __init__(self, spec: RnnSpec, layers: list[list[Any]], hybridizes: bool = True) -> None:
        super().__init__(spec, layers)
        self._hybridized = tuple(cell for cells in layers for cell in cells if hybridizes)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        """Hybridizes only the cells, as a plain `cell.hybridize()` does, and ignores `flags`."""
        for cell in self._hybridized:
            cell.hybridize(active)


def note_on_unrolling(hybridized: bool) -> str:
    return f"{'hybridized' if hybridized else 'unhybridized'} cells under unroll, step by step"


class Unfused(GluonCells):
    def stack(self, layers: list[list[Any]]) -> Any:
        return (UnrolledByPython if self.spec.mixed else Unrolled)(self.spec, layers)

    def note(self) -> str:
        return note_on_unrolling(self.job.hybridize != "off") if self.spec.mixed else ""
