"""Sums up a ratio over a list of cases: its mean, verdicts, extremes and coverage."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.base.units import is_resolved
from rnnbench.findings.approximation import Approximation, approximation
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

MOST_MISSING = 0.2
"""The share of a list that may lack a figure, for it to have a mean.

The missing cases tend to be the slowest, and are no random sample. If they differ from the rest by
half, a fifth of the list moves its mean by 8%.
"""


class Figure(NamedTuple):
    """One case's ratio."""

    case: str
    mode: str
    ratio: Estimate
    is_estimate: bool


class Tally(NamedTuple):
    """Counts of ratios by their verdict.

    A ratio is faster or slower only if its interval excludes 1x.
    """

    faster: int
    slower: int
    unclear: int

    @property
    def cases(self) -> int:
        return self.faster + self.slower + self.unclear


class Coverage(NamedTuple):
    measured: int
    estimated: int
    missing: int
    """Cases without a figure: not reached, failed, wrong or unsupported."""

    @property
    def cases(self) -> int:
        return self.measured + self.estimated + self.missing

    @property
    def is_all_measured(self) -> bool:
        return self.measured == self.cases


@dataclass(frozen=True)
class Summary:
    label: str
    over: str
    """What the ratios are taken against."""
    coverage: Coverage
    tally: Tally
    mean: float | None
    """The geometric mean of measurements and estimates. None where too many cases have neither."""
    largest_win: Figure | None
    largest_loss: Figure | None
    figures: tuple[Figure, ...]
    approximation: Approximation | None

    @property
    def only(self) -> Figure | None:
        """Returns the figure of a list that has just one."""
        return self.figures[0] if len(self.figures) == 1 else None


RatioOf = Callable[[Row], Estimate | None]


def speedup_of(row: Row) -> Estimate | None:
    """Returns the measured speedup, or else the estimated one."""
    return row.speedup or (row.estimated.speedup if row.estimated else None)


def tally(ratios: Iterable[Estimate]) -> Tally:
    counts = Counter(ratio.verdict for ratio in ratios)
    faster, slower = counts["faster"], counts["slower"]
    return Tally(faster, slower, counts.total() - faster - slower)


def summarize(rows: Sequence[Row], ratio_of: RatioOf = speedup_of, over: str = "") -> Summary:
    """Sums up one variant's ratios over a list of cases.

    Takes one variant's row of every case in the list, whether or not it has a figure.
    """
    figures = tuple(
        Figure(row.heading, row.case.mode, ratio, is_estimate=row.status != "ok")
        for row in rows
        if (ratio := ratio_of(row))
    )
    estimated = sum(each.is_estimate for each in figures)
    coverage = Coverage(len(figures) - estimated, estimated, len(rows) - len(figures))
    mean = None
    if coverage.missing <= MOST_MISSING * coverage.cases:
        mean = statistics.geometric_mean(each.ratio.value for each in figures)
    ranked = sorted((x for x in figures if is_resolved(x.ratio)), key=lambda x: x.ratio.value)
    labels = {row.label for row in rows}
    return Summary(
        label=labels.pop() if len(labels) == 1 else full_name(rows[0]),
        over=over or rows[0].run.procedure.baseline,
        coverage=coverage,
        tally=tally(each.ratio for each in figures),
        mean=mean,
        largest_win=next((x for x in reversed(ranked) if x.ratio.verdict == "faster"), None),
        largest_loss=next((x for x in ranked if x.ratio.verdict == "slower"), None),
        figures=figures,
        approximation=approximation([row for row in rows if row.status == "ok"]),
    )


def name_in_run(row: Row) -> str:
    """Returns the name under which a row is summed up.

    A variant keeps one name, whether or not tuning changed its setting on this case.
    """
    return row.contender.label if row.run.tuning else row.role.label


def full_name(row: Row) -> str:
    """Returns the name under which a row is summed up, with its run's name if it has one."""
    return name_in_run(row) + (f" ({row.source})" if row.source else "")


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def rivals(rows: Iterable[Row]) -> list[list[Row]]:
    """Returns the rows of each variant, other than the baseline, that has a speedup anywhere.

    A case that is an alias of another is left out, so that it does not count twice.
    """
    lists = grouped((x for x in rows if not (x.is_baseline or x.case.alias_of)), full_name)
    return [own for own in lists.values() if any(map(speedup_of, own))]


class Part(NamedTuple):
    """A variant's summary over one group or mode."""

    name: str
    summary: Summary


def parts(lists: Sequence[Sequence[Row]], key: Callable[[Row], str]) -> list[Part]:
    """Groups each variant's rows by `key`, and returns the groups' summaries, sorted by name."""
    found = [Part(name, summarize(x)) for own in lists for name, x in grouped(own, key).items()]
    return sorted(found, key=lambda part: part.name)
