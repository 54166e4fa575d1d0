"""What the rewrite reports of each recurrent part that it finds."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..ir.nodes import Node, Value

CELL_NAMES = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "tanh RNN", "rnn_relu": "relu RNN"}
UNROLLED, LOOP, OPERATOR = "unrolled", "in a foreach loop", "the RNN operator"


@dataclass
class Part:
    name: str
    """The name of its recurrent weight, or of its node."""
    cell: str
    form: str
    steps: int
    batch: int = 0
    input: int = 0
    hidden: int = 0
    """The hidden size, or 0 where it is not known. The same holds for the other sizes."""
    reason: str = ""
    """Why it is left as it is; empty if it is fused."""
    outputs: list[list[Value]] = field(default_factory=list)
    """The values at which it is compared with the original. Those of one list are stacked."""
    nodes: list[Node] = field(default_factory=list)

    def __str__(self) -> str:
        facts = [self.cell, "1 step" if self.steps == 1 else f"{self.steps:,} steps"]
        sizes = {"inputs": self.input, "hidden": self.hidden}
        facts += [f"{size} {name}" for name, size in sizes.items() if size]
        fate = "weights prepared once" if self.form == OPERATOR else "fused"
        fate = f"left as it is: {self.reason}" if self.reason else fate
        return f"{self.name}: {', '.join([*facts, self.form])}; {fate}"
