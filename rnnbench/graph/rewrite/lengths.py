"""Finds LSTM chains whose states are read at each sequence's own length."""

from __future__ import annotations

from typing import Container, NamedTuple

from ..ir.nodes import Node, Value
from .steps import Step


class Padding(NamedTuple):
    """The lengths of an LSTM chain's sequences, and the values that are read by those lengths."""

    lengths: Value
    outputs: list[Value]
    """All that is read of the steps' outputs."""
    cell_states: list[Value]
    """The values that are a cell state at the last real step."""


def find_padding(
    steps: list[Step], readers: dict[Value, list[Node]], heads: Container[Value]
) -> Padding | None:
    """Finds the lengths at which an LSTM chain's cell state is read, if no padded step is read."""
    own = {node for step in steps for node in step.nodes}

    def read_by_length(values: list[Value], ops: Container[str]) -> list[Value] | None:
        """Returns the results of `ops` that read the stacked values by length.

        Returns None if the values are also read in another way.
        """
        stacks = {node: None for x in values for node in readers.get(x, ()) if node not in own}
        if any(x.op != "stack" or x.inputs != values for x in stacks):
            return None
        found = [(x, reader) for x in stacks for reader in readers.get(x.out(), ())]
        masked = all(
            x.op in ops
            and x.flag("use_sequence_length")
            and x.integer("axis") == stack.integer("axis")
            for stack, x in found
        )
        exposed = any(value in heads for value in values + [x.out() for x in stacks])
        return [x.out() for _, x in found] if masked and not exposed else None

    states = [step.cell_states[1] for step in steps if step.cell_states]
    cell_states = read_by_length(states, ("SequenceLast",))
    outputs = read_by_length([step.output for step in steps], ("SequenceLast", "SequenceMask"))
    if not cell_states or outputs is None:
        return None
    lengths, *others = {value.inputs[1] for value in cell_states + outputs}
    return None if others else Padding(lengths, outputs, cell_states)
