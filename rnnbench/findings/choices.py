"""Which variant to use. A choice is advice, so it rests on measurements alone."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.findings.approximation import Approximation, approximation
from rnnbench.findings.summaries import Summary, name_in_run, summarize
from rnnbench.results.ranking import fastest, versus
from rnnbench.results.rows import Row

_Case = dict[str, Row]
"""The rows that have a measured speedup, by their names."""


class Tie(NamedTuple):
    label: str
    cases: int
    approximation: Approximation | None


@dataclass(frozen=True)
class Choice:
    """The variant with the highest mean speedup in one mode, on the cases that all ran."""

    mode: str
    variant: str
    best: Summary
    is_baseline: bool
    asked: int
    """The number of cases in the mode, of which `best` may cover only some."""
    wins: int
    """Cases in which it clearly beats all others."""
    losses: int
    """Cases in which another clearly beats it."""
    ties: tuple[Tie, ...]
    """The variants that it does not clearly beat, in the cases that it neither wins nor loses."""
    left_out: tuple[str, ...]
    """Variants that ran some cases, but too few to be weighed."""


def choices(cases: Sequence[Sequence[Row]]) -> list[Choice]:
    """Picks the best variant for each mode, from one run's cases at the first setting."""
    by_mode: dict[str, list[_Case]] = {}
    for rows in cases:
        if not rows[0].case.alias_of:
            candidates = {name_in_run(row): row for row in rows if _is_candidate(row)}
            by_mode.setdefault(rows[0].case.mode, []).append(candidates)
    return [found for mode in sorted(by_mode) if (found := _choice(mode, by_mode[mode]))]


def _is_candidate(row: Row) -> bool:
    """Says whether a row has a measured speedup at the first setting, and could be chosen.

    A row of another network (`--against`) cannot be, and nor can int8 that quantized nothing.
    """
    is_no_choice = row.contender.is_against or row.stays_float32
    return bool(row.speedup) and row.at_first_setting and not is_no_choice


def _shared(cases: list[_Case]) -> list[_Case]:
    """Returns the cases that all of the most widely run variants ran, with only those variants.

    A variant is left out if requiring it would leave fewer than half of the cases.
    """
    ran = Counter(name for case in cases for name in case)
    kept, names = cases, set()
    for name, _ in ran.most_common():
        common = [case for case in kept if name in case]
        if 2 * len(common) >= len(cases):
            kept = common
            names.add(name)
    return [{name: row for name, row in case.items() if name in names} for case in kept]


def _choice(mode: str, asked: list[_Case]) -> Choice | None:
    """Picks the variant with the highest mean speedup, or None if no two can be compared."""
    contested = [case for case in asked if len(case) > 1]
    cases = _shared(contested)
    if not cases or len(cases[0]) < 2:
        return None

    def mean(name: str) -> float:
        return statistics.geometric_mean(x.value for case in cases if (x := case[name].speedup))

    best = max(cases[0], key=mean)
    wins = losses = 0
    tied: dict[str, list[Row]] = {}
    for case in cases:
        verdicts = {name: versus(case[best], x).verdict for name, x in case.items() if name != best}
        close = [name for name, verdict in verdicts.items() if verdict != "faster"]
        if "slower" in verdicts.values():
            losses += 1
        elif not close:
            wins += 1
        else:
            for name in close:
                tied.setdefault(name, []).append(case[name])
    rows = [case[best] for case in cases]
    everyone = dict.fromkeys(name for case in contested for name in case)
    return Choice(
        mode=mode,
        variant=rows[0].contender.variant,
        best=summarize(rows),
        is_baseline=rows[0].is_baseline,
        asked=len(asked),
        wins=wins,
        losses=losses,
        ties=tuple(Tie(x[0].label, len(x), approximation(x)) for x in tied.values()),
        left_out=tuple(name for name in everyone if name not in cases[0]),
    )


class Leader(NamedTuple):
    label: str
    approximation: Approximation | None


def leaders(rows: Sequence[Row]) -> list[Leader]:
    """Returns one case's quickest row, then all that it does not clearly beat."""
    return [Leader(row.label, approximation([row])) for row in fastest(rows)]


@dataclass(frozen=True)
class Winners:
    """How often each variant was clearly the fastest."""

    wins: tuple[tuple[str, int], ...]
    ties: int
    runs: int
    is_every_case: bool


def winners(cases: Sequence[Sequence[Row]], sources: set[str]) -> Winners | None:
    """Counts each variant's clear wins. Returns None if no case has more than two rows to rank.

    With two rows to a case, the variant's summary already has the same counts.
    """
    sound = ([row for row in rows if row.status == "ok"] for rows in cases)
    # A run cannot lose a case that it never measured.
    contested = [x for x in sound if len(x) > 1 and {row.source for row in x} == sources]
    if all(len(rows) == 2 for rows in contested):
        return None
    found = [each for each in map(fastest, contested) if each]
    wins = Counter(each[0].label for each in found if len(each) == 1)
    ties = len(found) - wins.total()
    return Winners(tuple(wins.most_common()), ties, len(sources), len(found) == len(cases))
