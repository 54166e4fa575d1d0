"""What an approximate variant loses, which is said wherever its speed is."""

from collections.abc import Sequence
from typing import NamedTuple

from rnnbench.results.rows import Row


class Approximation(NamedTuple):
    worst_error: float
    rows: int
    is_quantized: bool
    """False where every row stayed in float32."""


def approximation(rows: Sequence[Row]) -> Approximation | None:
    """Returns None for exact rows."""
    inexact = [row for row in rows if row.error_text]
    if not inexact:
        return None
    worst = max(row.measurement.max_error or 0 for row in inexact)
    return Approximation(worst, len(rows), not all(row.stays_float32 for row in inexact))
