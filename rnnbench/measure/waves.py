"""Takes the passes of many cases in waves, and plans again whenever a prediction proves wrong."""

import math
from collections.abc import Callable

from rnnbench.measure.execution import schedule
from rnnbench.measure.planning.cost import Effort
from rnnbench.measure.planning.plan import (
    Plan,
    crowds_out,
    has_result,
    hurried,
    lacks_result,
    make_plan,
    replan_wave,
    wave_seconds,
)
from rnnbench.measure.state import RunState
from rnnbench.results.model import MIN_PASSES, CaseResult, Run

WORST_OVERESTIMATE = 4.0
"""A case predicted to need up to this many times what is left is still worth trying."""

Wanted = Callable[[CaseResult], bool]


class Waves:
    def __init__(self, state: RunState, take_pass: Callable[[CaseResult, float], None]) -> None:
        self._state, self._context, self._take_pass = state, state.context, take_pass
        self._wave_s = wave_seconds(state.budget_s)
        self._thorough = Effort(_passes_to_plan(state.run), state.context.workload.sampling_s)

    def measure(self, wanted: Wanted, end: float) -> None:
        with self._state.until(end + self._state.overrun_s):
            # Every case gets a first result before the time goes to refining any.
            for due in (both(wanted, lacks_result), both(wanted, has_result)):
                while (plan := self._next_plan(due, end)).chosen:
                    self.run_wave(plan, end)

    def plan(self, wanted: Wanted, seconds: float) -> Plan:
        costs = self._context.costs
        plan = make_plan(self._state.cases, wanted, costs, self._thorough, seconds, self._wave_s)
        for result, predicted in plan.chosen + plan.left_out:
            if not result.begun:
                result.predicted_s = predicted
        return plan

    def _next_plan(self, wanted: Wanted, end: float) -> Plan:
        seconds = self._state.seconds_left(end)
        if seconds <= 0:
            return Plan(self._thorough, [], [], 0.0)
        plan = self.plan(wanted, seconds)
        if plan.chosen or not plan.left_out:
            return plan
        # The prediction may be too high, and the time has no other use.
        cheapest = plan.left_out[0]
        worth_trying = cheapest.seconds < WORST_OVERESTIMATE * seconds
        passes = passes_for_a_result(cheapest.result)
        if worth_trying and seconds > passes * self._context.costs.startup_s:
            return plan._replace(chosen=[cheapest], seconds=seconds)
        return plan

    def run_wave(self, plan: Plan, end: float) -> None:
        context, wave = self._context, plan.first_wave(self._wave_s)
        later_s = sum(each.seconds for each in plan.chosen[len(wave) :])
        self._state.expected_end = context.clock() + plan.seconds
        for result in wave:
            if not result.begun:
                self._begin(result, plan.effort)
        context.tracing_pool.stop()
        planned = [each.result for each in plan.chosen + plan.left_out[:1]]
        while wave := self._still_fitting(
            self._giving_way(wave, planned, end), plan.effort, end, later_s
        ):
            self._renew_workers()
            misjudged = False
            for result in wave:
                # A bad prediction cannot wait for the pass to end: new cases need a new plan.
                if result.begun or not misjudged:
                    expected_s = context.costs.pass_seconds(result, result.sampling_s)
                    self._take_pass(result, end)
                    actual_s = context.costs.pass_seconds(result, result.sampling_s)
                    misjudged |= actual_s > 2 * expected_s + self._state.overrun_s / 4
            wave = [result for result in wave if result.begun]
        self._state.save()

    def _giving_way(
        self, wave: list[CaseResult], planned: list[CaseResult], end: float
    ) -> list[CaseResult]:
        """Where time is short, the wave's cases take no more than a first result needs."""
        waiting = [each for each in planned if each.pending and lacks_result(each)]
        seconds, costs = self._state.seconds_left(end), self._context.costs
        if math.isinf(seconds):
            return wave
        if crowds_out(wave, waiting, costs, self._thorough, seconds):
            for result in filter(lacks_result, wave):
                result.sampling_s = min(result.sampling_s, hurried(self._thorough).sampling_s)
            return list(filter(lacks_result, wave))
        # Until one case of a group is measured, its predictions may be off by any factor.
        known = {each.case.group for each in self._state.cases if each.begun}
        is_risky = any(each.case.group not in known for each in waiting)
        return list(filter(lacks_result, wave)) if is_risky else wave

    def _renew_workers(self) -> None:
        """A process has a speed of its own, so passes are independent only in new ones."""
        self._context.timing_pool.stop()

    def _still_fitting(
        self, wave: list[CaseResult], effort: Effort, end: float, later_s: float
    ) -> list[CaseResult]:
        seconds = self._state.seconds_left(end) + self._state.overrun_s / 2
        fitting, needed_s = replan_wave(wave, self._context.costs, effort, seconds)
        self._state.expected_end = min(self._context.clock() + needed_s + later_s, end)
        return fitting

    def _begin(self, result: CaseResult, effort: Effort) -> None:
        self._state.report(f"checking {result.case.title}")
        result.planned_passes, result.sampling_s = effort
        result.measurements = self._state.precheck.run(result)
        self._state.finished += not result.pending


def _passes_to_plan(run: Run) -> int:
    """Fewer where they only rank the rows, or start many workers and an aim may add more."""
    has_teams = any(each.instances > 1 for each in run.contenders)
    return schedule.FEWEST_PASSES if run.under_load or (run.aim and has_teams) else schedule.PASSES


def both(first: Wanted, second: Wanted) -> Wanted:
    return lambda result: first(result) and second(result)


def passes_for_a_result(result: CaseResult) -> int:
    """A case that the user spelled out shows what it has, even without an interval."""
    return 1 if result.case.named else MIN_PASSES
