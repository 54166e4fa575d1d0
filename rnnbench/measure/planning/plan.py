"""Decides which cases to measure next, and how thoroughly, in the time that is left."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rnnbench.measure.execution import pass_rules
from rnnbench.measure.planning.cost import CostModel, Effort
from rnnbench.results.model import CaseResult

WAVE_S = 120.0
_SHORTENED_SAMPLING = 0.3


class Planned(NamedTuple):
    result: CaseResult
    seconds: float


class Plan(NamedTuple):
    effort: Effort
    chosen: list[Planned]
    """The cases to measure, in the order in which they will run."""
    left_out: list[Planned]
    seconds: float
    estimated: frozenset[str] = frozenset()
    """The cases that a preview leaves out, but that would get an estimate."""

    def first_wave(self, wave_s: float) -> list[CaseResult]:
        wave = affordable(self.chosen, wave_s, in_order=True) or self.chosen[:1]
        return [each.result for each in wave]


def wave_seconds(budget_s: float) -> float:
    """Returns how long one wave of cases may take.

    A budget holds several waves, so that one bad prediction cannot use all of it.
    """
    return min(WAVE_S, budget_s / 3)


def affordable(queue: Sequence[Planned], seconds: float, in_order: bool = False) -> list[Planned]:
    """Returns the queue's cases that together fit in `seconds`, taken from the front.

    It skips a case that does not fit, or with `in_order` stops there.
    """
    fitting = []
    for each in queue:
        if each.seconds <= seconds:
            fitting.append(each)
            seconds -= each.seconds
        elif in_order:
            break
    return fitting


def in_priority(queue: Sequence[Planned], covered: set[str]) -> list[Planned]:
    """Sorts cases: begun ones, the cheapest of each group not yet covered, then the cheapest."""
    by_cost = sorted(queue, key=lambda each: each.seconds)
    cheapest: dict[str, str] = {}
    for each in by_cost:
        if each.result.case.group not in covered:
            cheapest.setdefault(each.result.case.group, each.result.case.id)
    first = set(cheapest.values())
    return sorted(by_cost, key=lambda x: (not x.result.passes_done, x.result.case.id not in first))


def shortened(thorough: Effort) -> Effort:
    """Returns the effort for when time is short: the fewest passes, and less sampling."""
    return Effort(pass_rules.FEWEST_PASSES, thorough.sampling_s * _SHORTENED_SAMPLING)


def has_result(result: CaseResult) -> bool:
    """Says whether the case has enough passes for an interval.

    Further passes only refine that.
    """
    return result.is_piloted or result.passes_done >= pass_rules.FEWEST_PASSES


def lacks_result(result: CaseResult) -> bool:
    return not has_result(result)


def crowds_out(
    wave: Sequence[CaseResult],
    waiting: Sequence[CaseResult],
    costs: CostModel,
    thorough: Effort,
    seconds: float,
) -> bool:
    """Says whether finishing the wave as planned may leave a waiting case without a result."""
    seconds -= sum(costs.remaining_seconds(each, thorough) for each in wave if each.begun)
    passes = max((each.planned_passes - each.passes_done for each in wave), default=0)
    seconds -= passes * costs.startup_s
    in_wave = {each.case.id for each in wave}
    for each in (x for x in waiting if x.begun and x.case.id not in in_wave):
        missing = pass_rules.FEWEST_PASSES - each.passes_done
        seconds -= missing * costs.fresh_pass_seconds(each, each.sampling_s)
    # An unmeasured case may cost twice its prediction.
    unmeasured = [each for each in waiting if not each.begun]
    return bool(waiting) and (
        seconds < 0 or _cannot_fit(unmeasured, costs, shortened(thorough), seconds / 2)
    )


def _cannot_fit(
    pending: Sequence[CaseResult], costs: CostModel, effort: Effort, seconds: float
) -> bool:
    """Says whether the pending cases need more than these seconds.

    Stops as soon as that is clear, since there may be thousands of cases.
    """
    totals = itertools.accumulate(costs.remaining_seconds(each, effort) for each in pending)
    return any(total > seconds for total in totals)


def make_plan(
    results: Sequence[CaseResult],
    wanted: Callable[[CaseResult], bool],
    costs: CostModel,
    thorough: Effort,
    seconds: float,
    wave_s: float,
) -> Plan:
    """Plans the wanted pending cases: thoroughly if all fit, else as many as fit when shortened."""
    pending = [result for result in results if result.pending and wanted(result)]
    covered = {each.case.group for each in results if each.passes_done and not each.pending}
    costs.predict([each.case for each in pending])
    for effort in (thorough, shortened(thorough)):
        if effort is thorough and _cannot_fit(pending, costs, effort, seconds):
            continue
        queue = [Planned(each, costs.remaining_seconds(each, effort)) for each in pending]
        # Every wave starts fresh workers for each of its passes.
        startups = effort.passes * costs.startup_s
        stretch = 1 + startups / wave_s
        chosen = affordable(in_priority(queue, covered), (seconds - startups) / stretch)
        if len(chosen) == len(queue):
            break
    total = startups + stretch * sum(each.seconds for each in chosen) if chosen else 0.0
    taken = {each.result.case.id for each in chosen}
    left_out = [each for each in queue if each.result.case.id not in taken]
    return Plan(effort, chosen, sorted(left_out, key=lambda each: each.seconds), total)


def replan_wave(
    wave: Sequence[CaseResult], costs: CostModel, effort: Effort, seconds: float
) -> tuple[list[CaseResult], float]:
    """Returns the cases that can still finish, or else the cheapest, and the seconds needed."""
    queue = [Planned(each, costs.remaining_seconds(each, effort)) for each in wave if each.pending]
    queue.sort(key=lambda each: each.seconds)
    chosen = affordable([each for each in queue if each.result.begun], seconds)
    # An unmeasured case may cost twice its prediction, and must not crowd out the begun ones.
    spare = (seconds - sum(each.seconds for each in chosen)) / 2
    chosen += affordable([each for each in queue if not each.result.begun], spare)
    chosen = chosen or queue[:1]
    passes = max((x.planned_passes - x.passes_done for x, _ in chosen), default=0)
    total = sum(each.seconds for each in chosen) + passes * costs.startup_s
    return [each.result for each in chosen], total
