"""Sizes a case for a wanted precision from its pilot passes."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.execution import schedule
from rnnbench.measure.planning.plan import Plan, Planned
from rnnbench.measure.stages.base import Planner, Stage
from rnnbench.measure.waves import Wanted
from rnnbench.results import stats
from rnnbench.results.model import CaseResult
from rnnbench.results.settings import Role, roles
from rnnbench.units import duration_text

MOST_PASSES = 500
TYPICAL_SD = 0.03
"""Between passes, for a plan made before any pilot."""
# Five passes often understate the scatter, and a run sized on them alone misses half the time.
_CAUTION = 1.4


class Precision(Stage):
    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        """Adds the passes that would follow each pilot on a machine of typical noise."""
        plan, pass_seconds = planner(wanted, seconds), self.context.costs.fresh_pass_seconds
        passes = passes_needed(self.run.settings.precision or 0, TYPICAL_SD)
        share = max(seconds - plan.seconds, 0) / max(len(plan.chosen), 1)
        extra = [
            0 if x.is_piloted else min(passes * pass_seconds(x, plan.effort.sampling_s), share)
            for x, _ in plan.chosen
        ]
        chosen = [Planned(x, s + more) for (x, s), more in zip(plan.chosen, extra, strict=True)]
        return plan._replace(chosen=chosen, seconds=plan.seconds + sum(extra))

    def after_pass(self, result: CaseResult, end: float) -> None:
        if result.pending or result.is_piloted or not result.passes_done:
            return
        state, wanted = self.state, self.run.settings.precision or 0
        share = state.seconds_left(end) / (len(state.cases) - state.finished)
        pass_s = self.context.costs.fresh_pass_seconds(result, result.sampling_s)
        passes, notes = size_from_pilot(result, roles(self.run), wanted, pass_s, share)
        result.notes = result.notes + notes
        if passes:
            result.measurements = [
                replace(x, pilot=x.passes, passes=[]) for x in result.measurements
            ]
            result.planned_passes = passes

    def cut_short(self, result: CaseResult) -> None:
        if result.is_piloted:
            result.measurements = [
                replace(x, passes=x.pilot + x.passes, pilot=[]) for x in result.measurements
            ]
            result.notes = [
                *result.notes,
                "the budget ended first, so the pilot's passes count too",
            ]


class Sizing(NamedTuple):
    passes: int
    """To take after the pilot; 0 if the pilot is the best that the time allows."""
    notes: list[str]


def _pilot_sd(result: CaseResult, roles: list[Role]) -> float:
    """Of the noisiest speedup; of the noisiest time where there is no speedup."""
    sound = {i: each.passes for i, each in enumerate(result.measurements) if not each.problem}
    speedups = [
        stats.speedup_logs(sound[other], passes, result.paired)
        for index, passes in sound.items()
        for other in (roles[index].baseline, roles[index].first)
        if other != index and other in sound
    ]
    series = speedups or [stats.time_logs(passes) for passes in sound.values()]
    return math.sqrt(max(map(stats.variance, series), default=0.0))


def passes_needed(precision: float, sd: float) -> int:
    return stats.passes_for(precision, _CAUTION * sd, schedule.PASSES, MOST_PASSES)


def size_from_pilot(
    result: CaseResult, roles: list[Role], precision: float, pass_s: float, seconds: float
) -> Sizing:
    """Fixes the passes to come beforehand, so that none is taken because of its result."""
    needed = passes_needed(precision, _pilot_sd(result, roles))
    passes = int(min(needed, seconds / pass_s))
    if passes == needed:
        return Sizing(passes, [])
    note = (
        f"the budget cannot reach --precision {precision * 100:g}%: that takes about {needed} "
        f"passes ({duration_text(needed * pass_s)})"
    )
    return Sizing(passes if passes > result.passes_done else 0, [note])
