"""The statistics of a regression gate: which slowdowns the data supports.

A slowdown counts when its measured size is past the margin, and a test shows that it is a
slowdown at all. Asking for proof that it is past the margin would let a doubled time through.
"""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rnnbench.results import stats
from rnnbench.results.model import MIN_PASSES
from rnnbench.results.stats import Estimate

K = TypeVar("K", bound=Hashable)

DEFAULT_MARGIN = 0.10
DEFAULT_DRIFT = {"time": 0.06, "speedup": 0.02}
"""The sd by which a whole run is off on a shared machine, which its own passes cannot show."""
# The chances of a false alarm between identical runs. Those for groups and for rows are each
# divided among their tests. `scripts/gate_rates.py` shows that the whole gate stays under 5%.
WHOLE_RUN, GROUPS = 0.024, 0.001
_FEW_ROWS, _MANY_ROWS = 0.018, 0.004
_FEW = 20
_MOST_FREEDOM = 1e6


@dataclass(frozen=True)
class Shift:
    """A log slowdown, with the variance of its estimate and that variance's degrees of freedom."""

    mean: float
    variance: float
    freedom: float

    @classmethod
    def paired(cls, logs: Sequence[float]) -> "Shift | None":
        """Returns the shift from each pass's log ratio, or None with fewer than two passes."""
        if len(logs) < 2:
            return None
        return cls(statistics.fmean(logs), stats.variance(logs) / len(logs), len(logs) - 1)

    @classmethod
    def between(cls, old: Sequence[float], new: Sequence[float]) -> "Shift | None":
        """Returns the shift between two sides' passes.

        Uses Welch's method, or with too few passes on one side, the variance of both together.
        """
        sides, freedom = (old, new), len(old) + len(new) - 2
        if not old or not new or freedom < 1:
            return None
        mean = statistics.fmean(new) - statistics.fmean(old)
        if min(map(len, sides)) >= MIN_PASSES:
            return _combined(mean, [(stats.variance(x) / len(x), len(x) - 1) for x in sides])
        pooled = sum(stats.variance(x) * (len(x) - 1) for x in sides if len(x) > 1) / freedom
        return cls(mean, pooled * (1 / len(old) + 1 / len(new)), freedom)

    @classmethod
    def average(cls, shifts: Sequence["Shift"]) -> "Shift":
        parts = [(each.variance / len(shifts) ** 2, each.freedom) for each in shifts]
        return _combined(statistics.fmean(each.mean for each in shifts), parts)

    def with_drift(self, drift: float) -> "Shift":
        """Returns the shift with the variance of the drift between runs added."""
        parts = [(self.variance, self.freedom), (_drift_sd(drift) ** 2, math.inf)]
        return _combined(self.mean, parts)

    def quantile(self, probability: float) -> float:
        return self.mean + stats.t_quantile(self.freedom, probability) * math.sqrt(self.variance)

    def interval(self, drift: float) -> Estimate:
        """Returns the slowdown as a ratio, with a 95% interval that allows for drift."""
        tail, widened = (1 - stats.CONFIDENCE) / 2, self.with_drift(drift)
        logs = self.mean, widened.quantile(tail), widened.quantile(1 - tail)
        return Estimate(*(math.exp(min(each, 700)) for each in logs))


def _combined(mean: float, parts: Sequence[tuple[float, float]]) -> Shift:
    """Adds independent variances, with Satterthwaite's degrees of freedom."""
    total = sum(variance for variance, _ in parts)
    uncertain = sum(variance**2 / freedom for variance, freedom in parts)
    return Shift(mean, total, min(total**2 / uncertain if uncertain else math.inf, _MOST_FREEDOM))


def _drift_sd(drift: float) -> float:
    """Gives the sd that drift adds to the log ratio of two runs."""
    return math.sqrt(2) * math.log1p(drift)


def chance_for_rows(count: int) -> float:
    """Returns the chance of a false alarm that this many rows share.

    Many rows get less, since their tests lie far out in the tail, where Welch's test gives too many
    false alarms.
    """
    return _FEW_ROWS if count <= _FEW else _MANY_ROWS


def slower(shifts: Mapping[K, Shift], margin: float, drift: float, chance: float) -> list[K]:
    """Returns the keys of the shifts that are past the margin and significantly slower.

    `chance` is the chance of a false alarm, which is divided among all the shifts.
    """
    return [
        key
        for key, shift in shifts.items()
        if shift.mean > math.log1p(margin)
        and shift.with_drift(drift).quantile(chance / len(shifts)) > 0
    ]
