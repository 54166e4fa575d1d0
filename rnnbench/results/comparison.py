"""What changed between two runs, and whether the data supports calling it a regression."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.results import stats
from rnnbench.results.differences import run_differences
from rnnbench.results.model import FAULTS, Run
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.results.stats import Estimate

DEFAULT_MARGIN = 0.10
DEFAULT_DRIFT = {"time": 0.06, "speedup": 0.02}
"""The sd by which a whole run is off on a shared machine, which its own passes cannot show."""
_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Change:
    old: Row
    new: Row
    slowdown: Estimate | None
    """Above 1 is worse: new time over old, or old speedup over new."""
    verdict: str
    trips: bool

    def record(self, on: str) -> dict[str, Any]:
        change = [None if x is None else 100 * (x - 1) for x in self.slowdown or (None,) * 3]
        old, new = (getattr(row, on) for row in (self.old, self.new))
        return {
            "case_id": self.new.case.id,
            "variant": self.new.contender.label,
            "threads": self.new.contender.threads,
            "on": on,
            "old": old.value if old else None,
            "new": new.value if new else None,
            **dict(zip(("slower_pct", "slower_low_pct", "slower_high_pct"), change, strict=True)),
            "verdict": self.verdict,
            "trips_gate": self.trips,
            "reason": self.new.reason or None,
        }


@dataclass(frozen=True)
class Comparison:
    on: str
    margin: float
    drift: float
    gated: bool
    differences: list[str]
    changes: list[Change]
    unmatched: list[str]

    @property
    def tripped(self) -> bool:
        """Whether the regression gate failed; never, unless one was asked for."""
        return any(change.trips for change in self.changes)

    def records(self) -> list[dict[str, Any]]:
        """One plain dict per matched case and variant."""
        return [change.record(self.on) for change in self.changes]


@dataclass(frozen=True)
class _Shift:
    """The log slowdown, with Welch's standard error widened by both runs' drift."""

    mean: float
    error: float
    freedom: float

    @classmethod
    def between(cls, old: list[float], new: list[float], drift: float) -> "_Shift":
        parts = [(stats.variance(logs) / len(logs), len(logs) - 1) for logs in (old, new)]
        total = sum(part for part, _ in parts) + 2 * math.log1p(drift) ** 2
        uncertain = sum(part**2 / freedom for part, freedom in parts)
        freedom = min(total**2 / uncertain, 1e6) if uncertain else 1e6
        return cls(statistics.fmean(new) - statistics.fmean(old), math.sqrt(total), freedom)

    def bound(self, probability: float) -> float:
        reach = stats.t_quantile(self.freedom, probability) * self.error
        return math.exp(min(self.mean + reach, 700))


def compare(
    old: Run, new: Run, on: str, fail_slower: float | None, drift: float | None
) -> Comparison:
    margin = DEFAULT_MARGIN if fail_slower is None else fail_slower
    drift = DEFAULT_DRIFT[on] if drift is None else drift
    by_threads = max(len(old.thread_counts), len(new.thread_counts)) > 1
    olds, news = _keyed(old, by_threads), _keyed(new, by_threads)
    if on == "speedup" and old.settings.baseline != new.settings.baseline:
        raise UsageError("--on speedup needs the same baseline in both runs; try --on time")
    pairs = [(olds[key], news[key]) for key in olds if key in news]
    if not pairs:
        raise UsageError("the runs have no measured case and variant in common")
    shifts = [_shift(before, after, on, drift) for before, after in pairs]
    # Bonferroni: each test gets an equal part of the chance of a false alarm.
    level = _FALSE_ALARMS / max(sum(shift is not None for shift in shifts), 1)
    gated = fail_slower is not None
    changes = []
    for (before, after), shift in zip(pairs, shifts, strict=True):
        if shift:
            tail = (1 - stats.CONFIDENCE) / 2
            slowdown = Estimate(shift.bound(0.5), shift.bound(tail), shift.bound(1 - tail))
            trips = gated and shift.bound(level) > 1 + margin
            changes.append(Change(before, after, slowdown, _verdict(slowdown, margin), trips))
        elif before.status != "ok" or after.status != "ok":
            broke = before.status == "ok" and after.status in (*FAULTS, "unsupported")
            verdict = f"{before.status} -> {after.status}"
            changes.append(Change(before, after, None, verdict, gated and broke))
    if not changes:
        raise UsageError("the runs have no speedup in common; try --on time")
    unmatched = _only(olds, news, "old") + _only(news, olds, "new")
    return Comparison(on, margin, drift, gated, run_differences(old, new), changes, unmatched)


def _keyed(run: Run, by_threads: bool) -> dict[tuple[str, str, int], Row]:
    return {
        (row.case.id, row.contender.label, row.contender.threads if by_threads else 0): row
        for rows in rows_by_case(run)
        for row in rows
        if row.status != "not-run" and not row.case.alias_of
    }


def _only(these: dict[Any, Row], others: dict[Any, Row], which: str) -> list[str]:
    rows = [row for key, row in these.items() if key not in others]
    labels: dict[str, Counter[str]] = {}
    for row in rows:
        labels.setdefault(row.case.id, Counter())[row.label] += 1
    return [f"only in {which}: {case} ({', '.join(found)})" for case, found in labels.items()]


def _shift(old: Row, new: Row, on: str, drift: float) -> _Shift | None:
    if old.status != "ok" or new.status != "ok":
        return None
    if on == "time":
        before, after = (stats.time_logs(row.measurement.passes) for row in (old, new))
    else:
        before, after = ([-value for value in row.speedup_logs] for row in (old, new))
    enough = min(len(before), len(after)) >= stats.MIN_PASSES
    return _Shift.between(before, after, drift) if enough else None


def _verdict(slowdown: Estimate, margin: float) -> str:
    assert slowdown.low is not None and slowdown.high is not None
    if slowdown.low >= 1 / (1 + margin) and slowdown.high <= 1 + margin:
        return "same"
    return "slower" if slowdown.low > 1 else "faster" if slowdown.high < 1 else "inconclusive"
