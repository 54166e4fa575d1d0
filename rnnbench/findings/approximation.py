"""The error of an approximate variant, which is reported wherever its speed is."""

from collections.abc import Sequence
from typing import NamedTuple

from rnnbench.results.rows import Row


class Approximation(NamedTuple):
    worst_error: float
    rows: int
    is_quantized: bool
    """Whether anything was quantized. It is false where every row stayed in float32."""


def approximation(rows: Sequence[Row]) -> Approximation | None:
    """Sums up the error of approximate rows. Returns None for exact ones."""
    inexact = [row for row in rows if row.error_text]
    if not inexact:
        return None
    worst = max(row.measurement.max_error or 0 for row in inexact)
    return Approximation(worst, len(rows), not all(row.stays_float32 for row in inexact))
