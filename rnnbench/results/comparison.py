"""What changed between two runs or two settings, and whether that is a regression."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from rnnbench.base.errors import UsageError
from rnnbench.results import gate, stats
from rnnbench.results.differences import compared_differences
from rnnbench.results.gate import Shift
from rnnbench.results.model import FAULTS, Gate, Pass, Run
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.results.settings import setting_text, varying
from rnnbench.results.stats import Estimate

Outcome = Literal["within", "tripped", "inconclusive", "unchecked", "not applicable"]


@dataclass(frozen=True)
class Change:
    old: Row
    new: Row
    slowdown: Estimate | None
    """The new time over the old, or the old speedup over the new. Above 1 is worse."""
    verdict: str
    outcome: Outcome
    reason: str = ""
    figures: tuple[float | None, float | None] = (None, None)
    """The old and new time, or speedup."""
    trips: bool = False

    def record(self, on: str) -> dict[str, Any]:
        change = [None if x is None else 100 * (x - 1) for x in self.slowdown or (None,) * 3]
        return {
            "case_id": self.new.case.id,
            "variant": self.new.contender.label,
            "threads": self.new.contender.threads,
            "on": on,
            **dict(zip(("old", "new"), self.figures, strict=True)),
            **dict(zip(("slower_pct", "slower_low_pct", "slower_high_pct"), change, strict=True)),
            "verdict": self.verdict,
            "trips_gate": self.trips,
            "reason": self.reason or self.new.reason or None,
            "outcome": self.outcome,
            "hybridize": self.new.contender.hybridize,
            "env": self.new.contender.env or None,
            "instances": self.new.contender.instances,
        }


class SlowGroup(NamedTuple):
    """Rows that are slower than the margin when taken together."""

    name: str
    rows: int
    slowdown: Estimate


@dataclass(frozen=True)
class Comparison:
    on: str
    margin: float
    drift: float
    gated: bool
    differences: list[str]
    changes: list[Change]
    unmatched: list[str]
    strict: bool = False
    slow_groups: Sequence[SlowGroup] = ()
    missing: int = 0
    """Rows that the old side measured and the new side lacks."""
    wrong: Sequence[Row] = ()
    """Rows with wrong results that no entry of `changes` covers, such as those of a new case."""

    def count(self, outcome: Outcome) -> int:
        return sum(change.outcome == outcome for change in self.changes)

    @property
    def passed(self) -> bool:
        """Says whether every applicable row is within the margin, and none is missing or wrong."""
        within = self.count("within")
        if self.missing or self.wrong:
            return False
        return 0 < within == len(self.changes) - self.count("not applicable")

    @property
    def tripped(self) -> bool:
        """Says whether the regression gate failed; never, unless one was asked for."""
        if not self.gated:
            return False
        if self.count("tripped") or self.missing or self.wrong or self.compared_nothing:
            return True
        return self.strict and not self.passed

    @property
    def compared_nothing(self) -> bool:
        return not any(change.slowdown for change in self.changes)

    def records(self) -> list[dict[str, Any]]:
        """Returns one plain dict per matched case and variant."""
        return [change.record(self.on) for change in self.changes]


class _Pair(NamedTuple):
    old: Row
    new: Row
    shift: Shift | None
    figures: tuple[float | None, float | None]
    whole: str
    """The name of the set of rows that are also tested all together, such as `all rows`."""


def compare(
    olds: Sequence[Run],
    news: Sequence[Run],
    on: str,
    limit: Gate | None,
    drift: float | None,
    chosen: Sequence[Row] | None = None,
) -> Comparison:
    """Matches the rows of two sides, and finds what changed.

    Each side is one run, or the several that a folder of benchmarks holds.

    With `chosen`, a row is compared if it is among those on either side. So a selection by status
    or by a figure cannot hide a row that broke.
    """
    axes = sorted({axis for run in (*olds, *news) for axis in varying(run.contenders)})
    axes = [axis for axis in axes if axis != "interpreter"]  # labels hold that one
    before, after = _keyed(olds, axes), _keyed(news, axes)
    if chosen is not None:
        places = {(id(row.run), row.case.id, row.index) for row in chosen}
        both = (*before.items(), *after.items())
        keys = {key for key, row in both if (id(row.run), row.case.id, row.index) in places}
        before, after = ({k: x for k, x in side.items() if k in keys} for side in (before, after))
    matched = [(before[key], after[key]) for key in before if key in after]
    # What neither run got to was never part of the benchmark.
    matched = [pair for pair in matched if any(map(_was_tried, pair))]
    # With a gate, having nothing in common fails the gate, and is not wrong usage.
    if not matched and not limit:
        raise UsageError("the runs have no measured case and variant in common")
    runs = {(id(old.run), id(new.run)): (old.run, new.run) for old, new in matched}.values()
    if on == "speedup":
        if any(old.procedure.baseline != new.procedure.baseline for old, new in runs):
            raise UsageError("--on speedup needs the same baseline in both runs; try --on time")
        if matched and all(old.is_baseline for old, _ in matched):
            raise UsageError("the runs have no speedup in common; try --on time")
        matched = [x for x in matched if not x[0].is_baseline or x[1].status in FAULTS]
    pairs = []
    for old, new in matched:
        logs = _logs(old, on), _logs(new, on)
        sign = 1 if on == "time" else -1
        first, second = (math.exp(sign * sum(x) / len(x)) if x else None for x in logs)
        pairs.append(_Pair(old, new, Shift.between(*logs), (first, second), "all rows"))
    return replace(
        _judge(pairs, on, limit, gate.DEFAULT_DRIFT[on] if drift is None else drift),
        differences=list(dict.fromkeys(x for pair in runs for x in compared_differences(*pair))),
        unmatched=_only(before, after, "old") + _only(after, before, "new"),
        missing=sum(key not in after and bool(_usable(row)) for key, row in before.items()),
        wrong=_other_mismatches(after.values(), pairs),
    )


def compare_settings(run: Run) -> Comparison:
    """Compares every later setting of a run with the first.

    The settings shared their rounds, so no drift is allowed for.
    """
    pairs = []
    cases = [rows for rows in rows_by_case(run) if not rows[0].case.alias_of]
    for rows in cases:
        for new in rows:
            if new.role.first is None or new.at_first_setting:
                continue
            old = rows[new.role.first]
            sides = _usable(new), _usable(old)
            shift = Shift.paired(stats.speedup_logs(*sides, new.result.paired, new.case.is_mixed))
            times = old.time and old.time.value, new.time and new.time.value
            pairs.append(_Pair(old, new, shift, times, f"all rows with {new.role.setting}"))
    wrong = _other_mismatches((row for rows in cases for row in rows), pairs)
    return replace(_judge(pairs, "time", run.gate, 0.0), wrong=wrong)


def _other_mismatches(rows: Iterable[Row], pairs: Sequence[_Pair]) -> list[Row]:
    """Returns the rows with wrong results that are not the new side of any pair."""
    judged = {id(pair.new) for pair in pairs}
    return [row for row in rows if row.status == "mismatch" and id(row) not in judged]


def _was_tried(row: Row) -> bool:
    return row.status != "not-run" or row.result.begun


def _keyed(runs: Sequence[Run], axes: Sequence[str]) -> dict[tuple[Any, ...], Row]:
    """Returns the runs' rows by workload, case, label, setting and the number of the repeat."""
    keyed, seen = {}, Counter[tuple[str, ...]]()
    for run in runs:
        for rows in rows_by_case(run):
            for row in rows if not rows[0].case.alias_of else ():
                setting = setting_text(row.contender, axes)
                key = run.procedure.workload, row.case.id, row.contender.label, setting
                # Benchmarks in one folder may repeat a case under other options.
                seen[key] += 1
                numbered = (*key, seen[key])
                keyed[numbered] = row
    return keyed


def _only(these: dict[Any, Row], others: dict[Any, Row], which: str) -> list[str]:
    """Returns a line for each case with tried rows that are in `these` but not in `others`."""
    labels: dict[str, dict[str, None]] = {}
    for key, row in these.items():
        if key not in others and _was_tried(row):
            labels.setdefault(row.case.id, {})[row.label] = None
    return [f"only in {which}: {case} ({', '.join(found)})" for case, found in labels.items()]


def _usable(row: Row, index: int | None = None) -> list[Pass]:
    """Returns the passes of the row, or of contender `index` on its case; none after a problem."""
    measurement = row.result.measurements[row.index if index is None else index]
    return [] if measurement.problem else measurement.passes


def _logs(row: Row, on: str) -> list[float]:
    """Returns the log of the row's time or inverse speedup in each pass, so higher is slower."""
    if on == "time":
        return stats.time_logs(_usable(row), row.case.is_mixed)
    if row.role.baseline is None or row.is_baseline:
        return []
    sides = _usable(row), _usable(row, row.role.baseline)
    return stats.speedup_logs(*sides, row.result.paired, row.case.is_mixed)


def _judge(pairs: list[_Pair], on: str, limit: Gate | None, drift: float) -> Comparison:
    """Tests the pairs for slowdowns, singly, in groups and all together, and returns the result."""
    margin = limit.margin if limit else gate.DEFAULT_MARGIN
    shifts = {index: pair.shift for index, pair in enumerate(pairs) if pair.shift}
    slow = set(gate.slower(shifts, margin, drift, gate.chance_for_rows(len(shifts))))
    wholes: dict[str, list[int]] = {}
    groups: dict[str, list[int]] = {}
    for index in shifts:
        row = pairs[index].new
        wholes.setdefault(pairs[index].whole, []).append(index)
        for name in (row.label, row.case.group, f"{row.label} on {row.case.group}"):
            groups.setdefault(name, []).append(index)
    groups = {name: members for name, members in groups.items() if len(members) > 1}
    slow_groups = []
    # Groups first, since "fused is slower" says more than "all rows are".
    for family, chance in ((groups, gate.GROUPS), (wholes, gate.WHOLE_RUN)):
        if family is wholes:
            # A slow group must not put the blame on the other rows too.
            rests = {name: sorted(set(members) - slow) for name, members in wholes.items()}
            family = {name: members for name, members in rests.items() if members}
        averages = {name: Shift.average([shifts[x] for x in family[name]]) for name in family}
        for name in gate.slower(averages, margin, drift, chance):
            members = {index for index in family[name] if shifts[index].mean > math.log1p(margin)}
            if members - slow and len(family[name]) > 1:
                slowdown = averages[name].interval(drift)
                is_rest = len(family[name]) < len(wholes.get(name, ()))
                title = f"the rest of {name}" if is_rest else name
                slow_groups.append(SlowGroup(title, len(family[name]), slowdown))
            slow |= members
    changes = [_change(pair, index in slow, margin, drift) for index, pair in enumerate(pairs)]
    if limit:
        changes = [replace(each, trips=each.outcome == "tripped") for each in changes]
    strict = bool(limit and limit.strict)
    return Comparison(on, margin, drift, bool(limit), [], changes, [], strict, slow_groups)


def _change(pair: _Pair, slow: bool, margin: float, drift: float) -> Change:
    """Returns one pair's verdict and outcome. `slow` says whether a test found it slower."""
    old, new, shift, figures, _ = pair
    if shift:
        slowdown = shift.interval(drift)
        assert slowdown.high is not None
        within = slowdown.high <= 1 + margin
        outcome: Outcome = "tripped" if slow else "within" if within else "inconclusive"
        return Change(old, new, slowdown, _verdict(slowdown, margin), outcome, "", figures)
    statuses = f"{old.status} -> {new.status}"
    if new.status == "mismatch" or (_usable(old) and new.measurement.problem):
        return Change(old, new, None, statuses, "tripped", new.reason, figures)
    if old.status == new.status == "unsupported":
        return Change(old, new, None, statuses, "not applicable", new.reason, figures)
    verdict = "unchecked" if _usable(old) and _usable(new) else statuses
    # A row that only the old side lacks has been mended, or was reached for the first time.
    is_lost = figures[1] is None and (_was_tried(old) or _was_tried(new))
    outcome = "tripped" if is_lost else "unchecked"
    return Change(old, new, None, verdict, outcome, _why_unchecked(old, new), figures)


def _why_unchecked(old: Row, new: Row) -> str:
    for row, side in ((new, "new"), (old, "old")):
        if not _usable(row):
            return f"the {side} side has no samples ({row.status}: {row.reason})"
    for row, side in ((new, "new"), (old, "old")):
        if row.role.baseline is not None and not _usable(row, row.role.baseline):
            reason = row.result.measurements[row.role.baseline].reason
            return f"its baseline has no samples on the {side} side ({reason or 'not reached'})"
    return "too few passes for an interval"


def _verdict(slowdown: Estimate, margin: float) -> str:
    assert slowdown.low is not None and slowdown.high is not None
    if slowdown.low >= 1 / (1 + margin) and slowdown.high <= 1 + margin:
        return "same"
    return "slower" if slowdown.low > 1 else "faster" if slowdown.high < 1 else "inconclusive"
