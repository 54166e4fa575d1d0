"""Decides which case takes the next pass, and plans again whenever a prediction proves wrong.

Cases are measured in waves. A wave is up to two minutes of cases, which take their passes in turn,
so that a slow minute of the machine touches only one pass of each.
"""

import math
from collections.abc import Callable

from rnnbench.measure.execution import pass_rules
from rnnbench.measure.planning.cost import Effort
from rnnbench.measure.planning.plan import (
    Plan,
    crowds_out,
    has_result,
    lacks_result,
    make_plan,
    replan_wave,
    shortened,
    wave_seconds,
)
from rnnbench.measure.tracker import RunTracker
from rnnbench.results.model import MIN_PASSES, CaseResult, Run

WORST_OVERESTIMATE = 4.0
"""How many times the remaining time a case may be predicted to need, and still be tried."""

Wanted = Callable[[CaseResult], bool]


class Scheduler:
    def __init__(self, tracker: RunTracker, take_pass: Callable[[CaseResult, float], None]) -> None:
        self._tracker, self._harness, self._take_pass = tracker, tracker.harness, take_pass
        self._wave_s = wave_seconds(tracker.budget_s)
        self._thorough = Effort(
            _passes_to_plan(tracker.run), tracker.harness.workload.measuring.sampling_s
        )

    def measure(self, wanted: Wanted, end: float) -> None:
        """Measures the wanted cases wave by wave, until all are done or none fits before `end`."""
        with self._tracker.until(end + self._tracker.overrun_s):
            # Every case gets a first result before the time goes to refining any.
            for due in (both(wanted, lacks_result), both(wanted, has_result)):
                plan = self._next_plan(due, end)
                while plan.chosen:
                    self.run_wave(plan, end)
                    plan = self._next_plan(due, end)

    def plan(self, wanted: Wanted, seconds: float) -> Plan:
        """Plans the wanted cases within `seconds`, and stores the prediction of each not begun."""
        costs = self._harness.costs
        plan = make_plan(self._tracker.cases, wanted, costs, self._thorough, seconds, self._wave_s)
        for result, predicted in plan.chosen + plan.left_out:
            if not result.begun:
                result.predicted_s = predicted
        return plan

    def _next_plan(self, wanted: Wanted, end: float) -> Plan:
        """Plans the time until `end`. If no case fits, it may still choose the cheapest."""
        seconds = self._tracker.seconds_left(end)
        if seconds <= 0:
            return Plan(self._thorough, [], [], 0.0)
        plan = self.plan(wanted, seconds)
        if plan.chosen or not plan.left_out:
            return plan
        # The prediction may be too high, and the time has no other use.
        cheapest = plan.left_out[0]
        worth_trying = cheapest.seconds < WORST_OVERESTIMATE * seconds
        passes = passes_for_a_result(cheapest.result)
        if worth_trying and seconds > passes * self._harness.costs.startup_s:
            return plan._replace(chosen=[cheapest], seconds=seconds)
        return plan

    def run_wave(self, plan: Plan, end: float) -> None:
        """Checks the cases of the plan's first wave, and takes their passes while time allows."""
        harness, wave = self._harness, plan.first_wave(self._wave_s)
        later_s = sum(each.seconds for each in plan.chosen[len(wave) :])
        self._tracker.expected_end = harness.clock() + plan.seconds
        for result in wave:
            if not result.begun:
                self._begin(result, plan.effort)
        harness.tracing_pool.stop()
        planned = [each.result for each in plan.chosen + plan.left_out[:1]]
        while True:
            wave = self._giving_way(wave, planned, end)
            wave = self._still_fitting(wave, plan.effort, end, later_s)
            if not wave:
                break
            self._take_a_pass_of_each(wave, end)
            wave = [result for result in wave if result.begun]
        self._tracker.save()

    def _take_a_pass_of_each(self, wave: list[CaseResult], end: float) -> None:
        self._renew_workers()
        costs, was_misjudged = self._harness.costs, False
        for result in wave:
            if was_misjudged and not result.begun:
                continue  # after a bad prediction, the new cases need a new plan
            expected_s = costs.pass_seconds(result, result.sampling_s)
            self._take_pass(result, end)  # this also teaches `costs` what the pass took
            actual_s = costs.pass_seconds(result, result.sampling_s)
            if actual_s > 2 * expected_s + self._tracker.overrun_s / 4:
                was_misjudged = True

    def _giving_way(
        self, wave: list[CaseResult], planned: list[CaseResult], end: float
    ) -> list[CaseResult]:
        """Returns the wave's cases that go on: all, or if time is short, those without a result.

        It may also shorten their sampling, to leave time for the cases that wait.
        """
        waiting = [each for each in planned if each.pending and lacks_result(each)]
        seconds, costs = self._tracker.seconds_left(end), self._harness.costs
        if math.isinf(seconds):
            return wave
        if crowds_out(wave, waiting, costs, self._thorough, seconds):
            for result in filter(lacks_result, wave):
                result.sampling_s = min(result.sampling_s, shortened(self._thorough).sampling_s)
            return list(filter(lacks_result, wave))
        # Until one case of a group is measured, its predictions may be off by any factor.
        known = {each.case.group for each in self._tracker.cases if each.begun}
        is_risky = any(each.case.group not in known for each in waiting)
        return list(filter(lacks_result, wave)) if is_risky else wave

    def _renew_workers(self) -> None:
        """Stops the workers, so that the next pass starts new ones.

        A process has a speed of its own, so passes are independent only in new ones.
        """
        self._harness.timing_pool.stop()

    def _still_fitting(
        self, wave: list[CaseResult], effort: Effort, end: float, later_s: float
    ) -> list[CaseResult]:
        """Returns the wave's cases that can still finish, and updates the run's expected end."""
        seconds = self._tracker.seconds_left(end) + self._tracker.overrun_s / 2
        fitting, needed_s = replan_wave(wave, self._harness.costs, effort, seconds)
        self._tracker.expected_end = min(self._harness.clock() + needed_s + later_s, end)
        return fitting

    def _begin(self, result: CaseResult, effort: Effort) -> None:
        """Sets the case's passes and sampling time, and checks it at a small shape."""
        self._tracker.report(f"checking {result.case.title}")
        result.planned_passes, result.sampling_s = effort
        result.measurements = self._tracker.precheck.run(result)
        self._tracker.finished += not result.pending


def _passes_to_plan(run: Run) -> int:
    """Returns how many passes each case is planned to take. Some kinds of run take fewer.

    Under load, the passes only rank the rows. With several instances each pass starts many workers,
    and on mixed shapes it has a long warm-up. There, the aim at a precision adds passes where they
    are needed.
    """
    has_teams = any(each.instances > 1 for each in run.contenders)
    is_dear = has_teams or any(each.case.is_mixed for each in run.cases)
    return (
        pass_rules.FEWEST_PASSES if run.under_load or (run.aim and is_dear) else pass_rules.PASSES
    )


def both(first: Wanted, second: Wanted) -> Wanted:
    return lambda result: first(result) and second(result)


def passes_for_a_result(result: CaseResult) -> int:
    """Returns the fewest passes after which a case has a result.

    A case that the user spelled out shows what it has, even without an interval.
    """
    return 1 if result.case.named else MIN_PASSES
