"""Layers and directions around any way of running one cell over a sequence."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon.sequence_block import array_operators

from .spec import RnnSpec

RunCell = Callable[..., Any]
"""From a cell, a sequence with time first, states and any lengths, to the output and the states."""


def with_numpy_lengths(run_cell: RunCell) -> RunCell:
    """Adapts a function that takes its lengths as a NumPy array."""
    return lambda cell, sequence, states, *lengths: run_cell(
        cell, sequence, states, *(each.asnumpy() for each in lengths)
    )


def through_stack(
    ops: Any,
    spec: RnnSpec,
    layers: Sequence[list[Any]],
    run_cell: RunCell,
    inputs: Any,
    states: list[Any],
    *lengths: Any,
) -> tuple[Any, list[Any]]:
    """Runs all layers and directions, and returns the output and the last states.

    `layers` holds the cells by layer and then direction, and `states` is in that order.
    """

    def reverse(sequence: Any) -> Any:
        return ops.reverse(sequence, *lengths) if lengths else ops.flip(sequence, 0)

    sequence = ops.swapaxes(inputs, 0, 1) if spec.layout == "NTC" else inputs
    finals: list[Any] = []
    for depth, cells in enumerate(layers):
        if depth and spec.dropout:
            sequence = ops.dropout(sequence, p=spec.dropout)
        outputs = []
        for backwards, cell in enumerate(cells):
            initial = states[len(finals) :][: len(cell.state_info())]
            fed = reverse(sequence) if backwards else sequence
            output, final = run_cell(cell, fed, initial, *lengths)
            outputs.append(reverse(output) if backwards else output)
            finals += final
        sequence = ops.join(outputs, 2) if spec.bidirectional else outputs[0]
    return ops.swapaxes(sequence, 0, 1) if spec.layout == "NTC" else sequence, finals


class ArrayStack(mx.gluon.Block):
    """A stack that is not traced as a whole."""

    def __init__(self, spec: RnnSpec, layers: list[list[Any]], run_cell: RunCell) -> None:
        super().__init__()
        self._network = array_operators(), spec, tuple(layers), run_cell
        for cells in layers:
            for cell in cells:
                self.register_child(cell)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        """Does nothing, since `run_cell` decides whether a cell runs as a graph."""

    def forward(self, inputs: Any, states: list[Any], *lengths: Any) -> Any:
        return through_stack(*self._network, inputs, states, *lengths)
