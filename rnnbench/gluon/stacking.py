"""Takes Gluon's stacked, residual and bidirectional cells apart, and runs their cells in turn.

Each runs over the whole sequence, as under `unroll`. So every layer's input can be hoisted.
"""

from __future__ import annotations

from typing import Any, Callable

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import mx

RunCell = Callable[[Any, Any, "list[Any]", "Array | None"], "tuple[Any, list[Any]]"]
"""From a cell, a sequence with time first, its states and any lengths, to its output and states."""
_METHODS = ("__call__", "forward", "hybrid_forward", "unroll")


def _is(cell: Any, *kinds: type) -> bool:
    """Says whether the cell is of such a kind, and computes what Gluon's own does."""
    return any(
        isinstance(cell, kind)
        and all(getattr(type(cell), name) is getattr(kind, name) for name in _METHODS)
        for kind in kinds
    )


def _kind(cell: Any) -> str:
    """Names the kind of wrapper that the cell is, or returns an empty text if it is run whole."""
    rnn = mx.gluon.rnn
    if _is(cell, rnn.SequentialRNNCell, rnn.HybridSequentialRNNCell):
        return "stack"
    if _is(cell, mx.gluon.contrib.rnn.VariationalDropoutCell) and not cell.drop_states:
        return "variational dropout"
    kinds = {
        "bidirectional": rnn.BidirectionalCell,
        "residual": rnn.ResidualCell,
        "dropout": rnn.DropoutCell,
    }
    return next((name for name, kind in kinds.items() if _is(cell, kind)), "")


def inner_cells(cell: Any) -> list[Any]:
    """Lists the cells that take steps, in the order in which they run."""
    if not _kind(cell):
        return [cell]
    return [each for child in cell._children.values() for each in inner_cells(child)]


def run_stack(
    cell: Any, run_cell: RunCell, sequence: Any, states: list[Any], lengths: Array | None
) -> tuple[Any, list[Any]]:
    """Runs any cell on arrays or on symbols. `run_cell` runs each of its `inner_cells`."""
    kind = _kind(cell)
    if not kind:
        return run_cell(cell, sequence, states, lengths)
    F = mx.sym if isinstance(sequence, mx.sym.Symbol) else mx.nd
    remaining, finals = list(states), []

    def run(child: Any, inputs: Any) -> Any:
        first = [remaining.pop(0) for _ in child.state_info()]
        output, last = run_stack(child, run_cell, inputs, first, lengths)
        finals.extend(last)
        return output

    def on_device(values: Array) -> Any:
        return mx.nd.array(values, sequence.context, "int32")

    def reverse(steps: Any) -> Any:
        if lengths is None:
            return F.reverse(steps, axis=0)
        return F.SequenceReverse(steps, on_device(lengths.clip(1)), use_sequence_length=True)

    def dropped(steps: Any, rate: float, axes: tuple[int, ...] = ()) -> Any:
        return F.Dropout(steps, p=rate, axes=axes) if rate else steps

    children = list(cell._children.values())
    if kind == "stack":
        for child in children:
            sequence = run(child, sequence)
        return sequence, finals
    if kind == "bidirectional":
        forwards = run(children[0], sequence)
        return F.concat(forwards, reverse(run(children[1], reverse(sequence))), dim=2), finals
    if kind == "residual":
        real = sequence if lengths is None else F.SequenceMask(sequence, on_device(lengths), True)
        return F.elemwise_add(run(cell.base_cell, sequence), real), finals
    if kind == "dropout":
        return dropped(sequence, cell._rate), []
    output = run(cell.base_cell, dropped(sequence, cell.drop_inputs, axes=(0,)))
    return dropped(output, cell.drop_outputs, axes=(0,)), finals
