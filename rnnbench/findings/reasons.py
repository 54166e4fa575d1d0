"""Why one side is the faster: the gap between two times, divided among its causes."""

from collections.abc import Callable
from dataclasses import dataclass

from rnnbench.results import gap

_LEAST_SHARE = 0.02
"""The smallest share of the gap that is named. Less is within the error of the other causes."""


@dataclass(frozen=True)
class Reason:
    case: str
    label: str
    baseline: str
    ms: float
    baseline_ms: float
    changes: tuple[tuple[str, float], ...] = ()
    """The milliseconds that each cause adds to the baseline's call, so a saving is negative.

    The largest in the gap's direction comes first. Any unexplained rest comes last.
    """
    obstacle: str = ""
    """Why there are no changes to show."""

    @property
    def verdict(self) -> str:
        return "faster" if self.ms < self.baseline_ms else "slower"


def reason(pair: gap.Pair, name_of: Callable[[str], str], obstacle: str = "") -> Reason:
    """Divides the gap between a pair of rows among its causes.

    `name_of` words a cause. Without an `obstacle`, the pair must have evidence.
    """
    row, baseline = pair
    assert row.time and baseline.time
    changes: dict[str, float] = {}
    if not obstacle and pair.is_told_apart:
        changes = _changes(pair, name_of)
    # No call can save more time than it takes.
    if sum(-ms for ms in changes.values() if ms < 0) > baseline.time.value:
        changes = {}
    if not changes:
        obstacle = obstacle or "the profile does not fit the measured times"
    times = row.time.value, baseline.time.value
    return Reason(row.heading, row.label, baseline.label, *times, tuple(changes.items()), obstacle)


def _changes(pair: gap.Pair, name_of: Callable[[str], str]) -> dict[str, float]:
    """Returns the milliseconds that each notable cause adds to the baseline's call."""
    whole, sign = abs(pair.saved_ms), -1 if pair.saved_ms > 0 else 1
    parts = {name_of(k): ms for k, ms in pair.causes().items() if abs(ms) >= _LEAST_SHARE * whole}
    rest = whole - sum(parts.values())
    if abs(rest) >= _LEAST_SHARE * whole:
        parts[gap.UNEXPLAINED] = rest
    return {name: sign * ms for name, ms in parts.items()}
