"""A kernel's working memory, and the C that points into it."""

from __future__ import annotations

from typing import NamedTuple

LINE = 16
"""The multiple of values at which rows start, so that vectors do not straddle cache lines."""

# Which rows a buffer has. `call.py` counts them.
ONE, BATCH, TWO_STEPS, ALL_STEPS, THREADS = "one", "batch", "two steps", "all steps", "threads"
HISTORY = "history"
"""The kind of buffer that holds all steps in training, and otherwise two that take turns."""
IN_TRAINING = "one in training"


class Buffer(NamedTuple):
    """Working memory, which the caller provides."""

    name: str
    rows: str
    stride: int


def rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Rows(NamedTuple):
    """A buffer that holds a term, and the C for the present step's first row in it."""

    buffer: Buffer
    first: str

    @property
    def whole(self) -> str:
        """Returns two C arguments: a pointer to the buffer's start, and its row stride."""
        return f"{self.buffer.name}, {self.buffer.stride}"

    @property
    def of_step(self) -> str:
        """Returns two C arguments: a pointer to the present step's first row, and the stride."""
        return f"{self.buffer.name} + {self.first} * {self.buffer.stride}, {self.buffer.stride}"

    @property
    def of_row(self) -> str:
        """Returns the C pointer to row `r` of the present step."""
        return f"{self.buffer.name} + ({self.first} + r) * {self.buffer.stride}"


def add_rows(buffers: list[Buffer], name: str, rows: str, width: int) -> Rows:
    """Appends a new buffer for rows of `width` values to `buffers`, and returns its `Rows`."""
    buffers.append(Buffer(f"{name}{len(buffers)}", rows, rounded_up(width, LINE)))
    first = {BATCH: "0", TWO_STEPS: "step.turn", ALL_STEPS: "step.start", HISTORY: "step.kept"}
    return Rows(buffers[-1], first[rows])
