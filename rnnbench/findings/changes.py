"""What a later setting, a later run or tuning changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rnnbench.findings.approximation import Approximation, approximation
from rnnbench.findings.summaries import RatioOf, Summary, grouped, summarize
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.settings import roles
from rnnbench.results.stats import Estimate


@dataclass(frozen=True)
class Change:
    """Each variant's speed at a later setting or in a later run, over its own at the first."""

    name: str
    is_of_run: bool
    variants: tuple[Summary, ...]


def _by_variant(rows: Sequence[Row], ratio_of: RatioOf, over: str) -> tuple[Summary, ...]:
    """Sums up the ratios of each variant that has any."""
    lists = grouped(rows, lambda row: row.contender.variant).items()
    found = (replace(summarize(own, ratio_of, over), label=name) for name, own in lists)
    return tuple(each for each in found if each.figures)


def of_settings(rows: Sequence[Row]) -> list[Change]:
    """Finds what each later setting changed, in one run's rows."""
    later = (row for row in rows if not (row.at_first_setting or row.case.alias_of))
    found = []
    for name, own in grouped(later, lambda row: row.role.setting).items():
        first = roles(own[0].run)[0].setting
        if variants := _by_variant(own, lambda row: row.setting_speedup, first):
            found.append(Change(name, False, variants))
    return found


def of_runs(rows: Sequence[Row], first: str) -> list[Change]:
    """Compares each other run with the `first`, on the cases and variants that both list."""
    firsts = {(row.case.id, row.role.label): row for row in rows if row.source == first}

    def over_first(row: Row) -> Estimate | None:
        earlier = firsts[row.case.id, row.role.label]
        return versus(row, earlier) if row.status == earlier.status == "ok" else None

    shared = (x for x in rows if (x.case.id, x.role.label) in firsts and not x.case.alias_of)
    found = []
    for source, own in grouped(shared, lambda row: row.source).items():
        if source != first and (variants := _by_variant(own, over_first, first)):
            found.append(Change(source, True, variants))
    return found


class Gain(NamedTuple):
    label: str
    over_default: Estimate | None
    """Its speedup over its default setting, or None if it keeps that."""


class Contrast(NamedTuple):
    """A speedup with both sides at their best settings, and with both at their defaults."""

    label: str
    baseline: str
    tuned: Estimate
    default: Estimate
    approximation: Approximation | None


@dataclass(frozen=True)
class Tuned:
    case: str
    gains: tuple[Gain, ...]
    contrasts: tuple[Contrast, ...]


def of_tuning(cases: Sequence[Sequence[Row]]) -> list[Tuned]:
    """Finds what tuning gained, for each case whose tuning is finished."""
    found = []
    for rows in (x for x in cases if x[0].result.chosen and not x[0].result.pending):
        gains = tuple(
            Gain(row.contender.label, row.setting_speedup if row.is_tuned else None)
            for row in rows
            if row.setting_speedup
        )
        contrasts = tuple(
            Contrast(
                row.contender.label,
                row.run.procedure.baseline,
                row.speedup,
                row.default_speedup,
                approximation([row]),
            )
            for row in rows
            if row.speedup and row.default_speedup and not row.is_baseline
        )
        if gains:
            is_changed = any(row.is_tuned for row in rows)
            found.append(Tuned(rows[0].heading, gains, contrasts if is_changed else ()))
    return found
