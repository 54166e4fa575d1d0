"""Divides the gap between two variants' times among its causes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rnnbench.results.profiled import Work
from rnnbench.results.rows import Row

FIXED = "fixed cost of operators"
UNEXPLAINED = "unexplained"
_MOST_DRIFT = 1.4
"""The largest factor between a profile and the timed calls that is put down to drift.

A profile is taken later, and the machine's speed drifts. Any more stays unexplained.
"""


class Profile(NamedTuple):
    by_cause: Mapping[str, float]
    whole_ms: float


def work_of(full: Profile, tiny: Profile, fixed_ms: float, has_avx512: bool) -> Work:
    """Divides a profiled call's time among its causes.

    `tiny` is of the same graph at a tiny size, whose call takes `fixed_ms` without a profiler.

    The profiler's overhead is the same at any size, so subtracting `tiny` removes it.
    """
    causes = {k: max(ms - tiny.by_cause.get(k, 0), 0) for k, ms in full.by_cause.items()}
    other_ms = max(full.whole_ms - tiny.whole_ms - sum(causes.values()), 0)
    return Work({**causes, FIXED: fixed_ms}, other_ms, has_avx512)


def parts_of(work: Work, timed_ms: float) -> dict[str, float]:
    """Returns each cause's milliseconds, scaled towards a call that took `timed_ms`.

    The scaling is limited, so they need not add up to `timed_ms`.
    """
    profiled_ms = sum(work.causes.values()) + work.other_ms
    drift = min(max(timed_ms / (profiled_ms or timed_ms), 1 / _MOST_DRIFT), _MOST_DRIFT)
    return {cause: ms * drift for cause, ms in work.causes.items()}


class Pair(NamedTuple):
    row: Row
    baseline: Row

    @property
    def saved_ms(self) -> float:
        """Returns the milliseconds saved in each call. It is negative for a loss."""
        assert self.row.time and self.baseline.time
        return self.baseline.time.value - self.row.time.value

    @property
    def has_evidence(self) -> bool:
        """Says whether both rows have their time divided by cause."""
        return all(each.measurement.work for each in self)

    def sides(self) -> list[dict[str, float]]:
        """Returns the milliseconds by cause of the row's call, and of the baseline's."""
        return [
            parts_of(each.measurement.work, each.time.value)
            for each in self
            if each.measurement.work and each.time
        ]

    def causes(self) -> dict[str, float]:
        """Returns the milliseconds that each cause adds to the gap, the largest first.

        A cause that narrows the gap is negative.
        """
        own, other = self.sides()
        sign = 1 if self.saved_ms > 0 else -1
        found = {k: sign * (other.get(k, 0) - own.get(k, 0)) for k in {**other, **own}}
        return dict(sorted(found.items(), key=lambda each: -each[1]))

    @property
    def unexplained_ms(self) -> float:
        return abs(self.saved_ms) - sum(self.causes().values())

    @property
    def is_told_apart(self) -> bool:
        """Says whether the largest cause of the gap is larger than the unexplained time."""
        return max(self.causes().values()) > abs(self.unexplained_ms)


def clear_pairs(cases: Iterable[list[Row]]) -> list[Pair]:
    """Pairs each row that clearly differs from its baseline with it, the largest win first.

    Mixed cases are left out, since a profile is of one shape.
    """
    found = []
    for rows in (each for each in cases if each and not each[0].case.is_mixed):
        by_index = {row.index: row for row in rows}
        for row in rows:
            is_plain = row.contender.instances == 1 and not row.case.alias_of
            if is_plain and row.verdict in ("faster", "slower") and row.role.baseline in by_index:
                pair = Pair(row, by_index[row.role.baseline])
                if pair.saved_ms and (pair.saved_ms > 0) == (row.verdict == "faster"):
                    found.append(pair)
    return sorted(found, key=lambda each: each.row.speedup or (), reverse=True)


def wins_and_losses(pairs: list[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Divides the pairs into wins and losses, each with the largest first."""
    return [x for x in pairs if x.saved_ms > 0], [x for x in reversed(pairs) if x.saved_ms < 0]
