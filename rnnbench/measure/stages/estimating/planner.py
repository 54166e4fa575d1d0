"""Decides which probes to take next, so that the fewest cases are left without a figure."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rnnbench.base.units import is_resolved
from rnnbench.measure.harness import Harness
from rnnbench.measure.planning.plan import Planned
from rnnbench.measure.stages.estimating.probes import (
    SHORTEST_CASE,
    USUAL_LENGTH,
    Cases,
    Probes,
    Probing,
    total_seconds,
)
from rnnbench.results import lines
from rnnbench.results.extrapolation import Extrapolation, can_be_estimated
from rnnbench.results.model import CaseResult, Run

_FEW = 0.03
"""The share of cases that may lack a figure before probes take more than their usual time."""
_MANY = 0.2
"""The share of cases without a figure past which more time for probes would be in vain."""
_DEAR_SHARE = 0.02
"""The share of the budget from which a probe's length may be halved."""
_WIDE = math.log(4)
"""The log width of an interval from which a longer probe helps more than a repeat."""
_LONGER = 3
_CHEAP_SHARE = 0.25
"""The most that a repeated probe may cost, as a share of measuring the cases that it serves."""
_FIRST_FIGURE_WORTH = 4
"""How many better figures a case's first figure is worth."""
_CHECKED_FAMILIES = 8
_CHECK_SHARE = 0.15
_MOST_FAMILIES = 300
"""The most families that are considered at a time, since a run may have tens of thousands."""

Wanted = dict[Cases, list[Planned]]
Series = list[Probing]
"""Probes of which each is of use only after those before it."""


class Allowance(NamedTuple):
    usual_s: float
    most_s: float
    """The seconds that probes may take while more than a few cases lack a figure."""

    def less(self, seconds: float) -> "Allowance":
        return Allowance(self.usual_s - seconds, self.most_s - seconds)


class ProbePlan(NamedTuple):
    needed: list[Probing]
    """The checks, and the probes that it takes to leave only a few cases without a figure."""
    further: list[Probing]
    lacking: int
    """The number of cases that probes could serve, and that have no figure after the needed ones.
    """
    most_s: float
    """The seconds that the plan was allowed."""

    @property
    def all(self) -> list[Probing]:
        return self.needed + self.further


class ProbePlanner:
    def __init__(self, run: Run, harness: Harness, probes: Probes, budget_s: float) -> None:
        self._run, self._costs, self._probes = run, harness.costs, probes
        self._few, self._dear_s = _FEW * len(run.cases), _DEAR_SHARE * budget_s

    def plan(self, left_out: Sequence[Planned], allowance: Allowance) -> ProbePlan:
        """Plans the probes for the cases that are left out.

        It takes more than the usual time, or halves costly probes, only where that gives most cases
        a figure.
        """
        families = list(self._wanted(left_out).items())
        wanted = dict(families[:_MOST_FAMILIES])
        unconsidered = sum(len(members) for _, members in families[_MOST_FAMILIES:])
        resolving, narrowing = self._improvements(wanted)
        checks = self._checks(wanted, _CHECK_SHARE * allowance.usual_s)
        networks = dict.fromkeys(family.network for family in wanted)

        def within(allowed: Allowance, dear_s: float = math.inf) -> ProbePlan:
            covering = [
                self._covering(x, wanted, min(dear_s, allowed.most_s / 2)) for x in networks
            ]
            return self._ranked(wanted, resolving + covering, checks, narrowing, allowed)

        best = within(allowance)
        if best.lacking > self._few:
            best = min(best, within(allowance, self._dear_s), key=lambda each: each.lacking)
        if best.lacking + unconsidered > _MANY * len(self._run.cases):
            return within(Allowance(allowance.usual_s, allowance.usual_s))
        return best

    def _ranked(
        self,
        wanted: Wanted,
        first_figures: list[Series],
        checks: list[Probing],
        better_figures: list[Probing],
        allowance: Allowance,
    ) -> ProbePlan:
        """Plans probes in order: one network of each group, the checks, then the cheapest."""
        queue = sorted(filter(None, first_figures), key=_seconds_per_case)
        lacking = sum(len(each.estimated) for series in queue for each in series)

        served = {x.results[0].case.group for x in wanted if self._probes.is_stored(x)}
        leaders: dict[str, Series] = {}
        for series in queue:
            if (group := series[0].families[0].results[0].case.group) not in served:
                leaders.setdefault(group, series)
        others = [x for x in queue if not any(x is each for each in leaders.values())]

        needed: list[Probing] = []
        later = [(_FIRST_FIGURE_WORTH * _seconds_per_case([x]), [x]) for x in better_figures]
        for series in [*leaders.values(), *([each] for each in checks), *others]:
            is_check = not series[0].estimated
            if is_check or lacking > self._few:
                fitting = _fitting(series, allowance.most_s - total_seconds(needed))
                lacking -= sum(len(each.estimated) for each in fitting)
                needed += fitting
            else:
                later.append((_seconds_per_case(series), series))
        further: list[Probing] = []
        seconds = allowance.usual_s - total_seconds(needed)
        for _, series in sorted(later, key=lambda each: each[0]):
            further += _fitting(series, seconds - total_seconds(further))

        if not served and not any(each.estimated for each in needed + further):
            needed, further = [], []  # there is nothing to check
        return ProbePlan(needed, further, lacking, allowance.most_s)

    def _wanted(self, left_out: Sequence[Planned]) -> Wanted:
        """Returns, by family, the left-out cases that are long and costly enough to estimate."""
        found: Wanted = {}
        for each in left_out:
            family = self._probes.family_of.get(each.result.case.id)
            # Where starting workers is most of a case's cost, a shorter one saves nothing.
            is_costly = each.seconds > 4 * self._costs.startup_s
            if (
                family
                and is_costly
                and self._is_long(each.result)
                and can_be_estimated(each.result)
            ):
                found.setdefault(family, []).append(each)
        return found

    def _is_long(self, result: CaseResult) -> bool:
        return self._probes.length(result) >= SHORTEST_CASE

    def _longest(self, members: Sequence[Planned]) -> CaseResult:
        return max(_results(members), key=self._probes.length)

    def _covering(self, network: str, wanted: Wanted, most_s: float) -> Series:
        """Gives the fewest probes that estimate the network's cases, by rising batch size.

        It gives none if they cost more than measuring those cases.
        """
        probes = self._probes
        families = {x.batch: x for x in sorted(probes.networks[network], key=lambda x: x.batch)}
        targets = {
            x: self._longest(wanted[x])
            for x in families.values()
            if x in wanted and not probes.is_stored(x)
        }
        if not targets:
            return []
        lengths, sources = self._sources(families, targets, most_s)
        series, has_short = [], probes.short_one(network) is not None
        for last in sorted({max(each) for each in sources.values()}):
            served = [x for x in sources if max(sources[x]) == last]
            used = [families[x] for x in sorted({each for x in served for each in sources[x]})]
            new = []
            if not has_short:
                long = lengths.get(last) or probes.usual_length(targets[served[0]])
                new, has_short = [(used[0], probes.short(used[0], long))], True
            if last in lengths:
                new.append((families[last], probes.long(targets[families[last]], lengths[last])))
            estimated = [each for x in served for each in _results(wanted[x])]
            series.append(probes.probing(new, used + served, estimated))
        measuring_s = sum(each.seconds for x in sources for each in wanted[x])
        return series if total_seconds(series) < measuring_s else []

    def _sources(
        self, families: dict[int, Cases], targets: dict[Cases, CaseResult], most_s: float
    ) -> tuple[dict[int, int], dict[Cases, list[int]]]:
        """Chooses the batch sizes to probe, and those from which each family is estimated.

        It returns the new probes' lengths by batch size, and the batch sizes by family.
        """
        probes = self._probes
        timed = {batch: probes.longest_timed(x) for batch, x in families.items()}
        # A neighbour must have been timed at a length that would do for all these cases.
        enough = min(USUAL_LENGTH, max(map(probes.length, targets.values())) // 3)
        known = {batch for batch, length in timed.items() if length >= enough}
        ahead = {x.batch for x, target in targets.items() if probes.usual_length(target) >= enough}
        lengths = {}
        for family, target in targets.items():
            ahead.discard(family.batch)
            if not timed[family.batch] and lines.blend(family.batch, known | ahead):
                continue
            length = probes.affordable_length(target, most_s)
            if timed[family.batch] < length:  # a measured case is a better long probe
                lengths[family.batch] = length
            known.add(family.batch)
        return lengths, {x: list(lines.blend(x.batch, known)) for x in targets}

    def _improvements(self, wanted: Wanted) -> tuple[list[Series], list[Probing]]:
        """Returns the probes for estimates too wide to show, and those that narrow the others."""
        probes = self._probes
        stored = {x: members for x, members in wanted.items() if probes.is_stored(x)}
        if not stored:
            return [], []
        fitted = Extrapolation(self._run)
        resolving, narrowing = [], []
        for network in dict.fromkeys(family.network for family in stored):
            widths = {
                x: fitted.log_width(x.name, self._longest(members))
                for x, members in stored.items()
                if x.network == network
            }
            unresolved = [x for x, width in widths.items() if _is_unresolved(width)]
            short = probes.short_one(network)
            if short and short[1].pending:
                # Every estimate of the network shares its error, so it is repeated first.
                members = [each for x in unresolved or widths for each in stored[x]]
                repeat = probes.probing([short], [short[0]], _results(members))
                if unresolved:
                    resolving.append([repeat])
                    continue
                narrowing += _if_cheap(repeat, members)
            for family, width in widths.items():
                for step in self._next_probe(family, stored[family], width):
                    if family in unresolved:
                        resolving.append([step])
                    else:
                        narrowing += _if_cheap(step, stored[family])
        return resolving, narrowing

    def _next_probe(self, family: Cases, members: list[Planned], width: float) -> list[Probing]:
        """Gives a family's first long probe, or a longer one, or else a second pass."""
        probes, target = self._probes, self._longest(members)
        timed = probes.longest_timed(family)
        longer = min(_LONGER * timed, 2 * probes.length(target) // 3)
        if not timed:
            options = [probes.long(target, probes.usual_length(target))]
        elif width > _WIDE and longer > 1.5 * timed:
            options = [probes.long(target, longer)]
        else:
            options = [each for each in probes.long_ones(family) if each.pending][-1:]
        return [probes.probing([(family, each)], [family], _results(members)) for each in options]

    def _checks(self, wanted: Wanted, seconds: float) -> list[Probing]:
        """Plans probes of families that were measured in full, to check the estimates against.

        The groups take turns, each with its most expensive family first.
        """
        probes = self._probes
        others = [x for each in probes.networks.values() for x in each if x not in wanted]
        room = _CHECKED_FAMILIES - sum(bool(probes.long_ones(x)) for x in others)
        found: list[Probing] = []
        for family, result in list(self._in_turns(others))[:_MOST_FAMILIES]:
            if len(found) >= room:
                break
            if probes.long_ones(family):
                continue
            length = probes.usual_length(result)
            new = [(family, probes.long(result, length))]
            if not probes.short_one(family.network):
                new.insert(0, (family, probes.short(family, length)))
            probing = probes.probing(new, [family], [])
            if probing.seconds <= seconds / 2:
                found.append(probing)
                seconds -= probing.seconds
        return found

    def _in_turns(self, families: list[Cases]) -> Iterator[tuple[Cases, CaseResult]]:
        """Gives each family's most expensive measured case, with the groups taking turns."""
        done = [
            (family, each)
            for family in families
            for each in family.results
            if each.passes_done and not each.pending and self._is_long(each)
        ]
        ranks: dict[str, int] = {}
        turns: dict[Cases, tuple[int, CaseResult]] = {}
        for family, each in sorted(done, key=lambda pair: -pair[1].spent_s):
            if family not in turns:
                ranks[each.case.group] = ranks.get(each.case.group, 0) + 1
                turns[family] = ranks[each.case.group], each
        for family in sorted(turns, key=lambda each: turns[each][0]):
            yield family, turns[family][1]


def _results(members: Sequence[Planned]) -> list[CaseResult]:
    return [each.result for each in members]


def _is_unresolved(log_width: float) -> bool:
    """Says whether an interval of this log width is too wide to show."""
    low = math.exp(-log_width)
    return not is_resolved((low, low, 1.0))


def _if_cheap(probing: Probing, members: Sequence[Planned]) -> list[Probing]:
    """Returns the probing in a list if it costs far less than measuring the cases, else []."""
    measuring_s = sum(each.seconds for each in members)
    return [probing] if probing.seconds < _CHEAP_SHARE * measuring_s else []


def _seconds_per_case(series: Series) -> float:
    return total_seconds(series) / sum(len(each.estimated) for each in series)


def _fitting(series: Series, seconds: float) -> Series:
    """Returns the longest start of the series that fits in `seconds`."""
    fitting: Series = []
    for each in series:
        seconds -= each.seconds
        if seconds < 0:
            break
        fitting.append(each)
    return fitting
