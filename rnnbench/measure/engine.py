"""Runs a run's pending cases in waves, within its budget, saving as it goes."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure import explain, host, precision, schedule
from rnnbench.measure.context import Context
from rnnbench.measure.cost import Effort
from rnnbench.measure.crew import BudgetSpent, memory_floor
from rnnbench.measure.inspection import Inspector
from rnnbench.measure.plan import Plan, make_plan, replan_wave
from rnnbench.measure.screening import screen
from rnnbench.measure.visit import Visit
from rnnbench.results.model import CaseResult, Measurement, Run

_DEFAULT_BUDGET_S = 900.0
_OVERRUN = 0.04
"""The share of the budget by which a begun case may run over, rather than be lost."""
_REPORTING_S = 4.0
_SAVING_SHARE = 0.02


class Progress(NamedTuple):
    finished: int
    total: int
    seconds_left: float
    activity: str


def budget_seconds(run: Run) -> float:
    return _DEFAULT_BUDGET_S if run.budget_s is None else run.budget_s or math.inf


class Engine:
    def __init__(self, context: Context, began: float, tell: Callable[[Progress], None]) -> None:
        self._context, self._run, self._tell = context, context.run, tell
        self._inspector = Inspector(context)
        self._budget_s = budget_seconds(self._run)
        self._end = began + self._budget_s - min(_REPORTING_S, self._budget_s / 5)
        self._began, self._elapsed_before = began, self._run.elapsed_s
        self._next_save = 0.0
        self._expected_end = began
        # Precision is cheaper to buy with rounds than with fresh workers.
        sampling_s = context.workload.sampling_s * (2 if self._run.settings.precision else 1)
        self._thorough = Effort(schedule.PASSES, sampling_s)

    def _exempt(self, result: CaseResult) -> bool:
        return result.case.named and self._run.budget_s is None

    def _budgeted(self, result: CaseResult) -> bool:
        return not self._exempt(result)

    def _seconds_left(self, end: float) -> float:
        return end - self._context.clock()

    def _plan(self, wanted: Callable[[CaseResult], bool], seconds: float) -> Plan:
        plan = make_plan(self._run.cases, wanted, self._context.costs, self._thorough, seconds)
        for result, predicted in plan.chosen + plan.left_out:
            if not result.begun:
                result.predicted_s = predicted
        return plan

    def preview(self) -> list[Plan]:
        """What `measure` would set out to do: for the named cases, then for the rest."""
        self._prepare(calibrate=True)
        named = self._plan(self._exempt, math.inf)
        return [named, self._plan(self._budgeted, self._seconds_left(self._end) - named.seconds)]

    def measure(self) -> None:
        self.save()
        limited = self._budget_s < math.inf
        self._prepare(limited and any(x.pending and self._budgeted(x) for x in self._run.cases))
        for wanted, end in ((self._exempt, math.inf), (self._budgeted, self._end)):
            for crew in (self._context.timers, self._context.tracers):
                crew.deadline = end + _OVERRUN * self._budget_s
            with contextlib.suppress(BudgetSpent):
                for result in filter(wanted, self._run.cases):
                    self._explain(result)  # those that an interruption left without
                while (plan := self._plan(wanted, self._seconds_left(end))).chosen:
                    self._run_wave(plan, end)
                    self.save()

    def save(self) -> None:
        began = self._context.clock()
        self._run.elapsed_s = self._elapsed_before + began - self._began
        self._context.folder.save(self._run)
        self._next_save = began + (self._context.clock() - began) / _SAVING_SHARE

    def _prepare(self, calibrate: bool) -> None:
        context = self._context
        free = host.available_memory()
        available = min(free - memory_floor(free), context.timers.max_memory)
        for result in self._run.cases:
            if result.begun:
                context.costs.learn(result)
            elif not result.case.alias_of:
                screen(result, context.workload, context.lineup, available)
        pending = [result.case for result in self._run.cases if result.pending]
        if calibrate and not any(result.passes_done for result in self._run.cases):
            self._report("calibrating")
            brief = replace(self._run.settings, verify=False, warmup=None, runs=None)
            for case in context.workload.calibration(pending):
                trial = CaseResult(case, [Measurement() for _ in self._run.contenders])
                Visit(context, trial, brief).make()
                context.costs.learn(trial)

    def _run_wave(self, plan: Plan, end: float) -> None:
        context, wave = self._context, plan.first_wave()
        later_s = sum(each.seconds for each in plan.chosen[len(wave) :])
        self._expected_end = context.clock() + plan.seconds
        for result in wave:
            if not result.begun:
                self._begin(result, plan.effort)
        context.tracers.dismiss()
        while wave := self._still_fitting(wave, plan.effort, end, later_s):
            context.timers.dismiss()
            misjudged = False
            for result in wave:
                # A bad prediction cannot wait for the pass to end: new cases need a new plan.
                if result.begun or not misjudged:
                    expected_s = context.costs.pass_seconds(result, result.sampling_s)
                    self._visit(result, end)
                    actual_s = context.costs.pass_seconds(result, result.sampling_s)
                    misjudged |= actual_s > 2 * expected_s + _OVERRUN * self._budget_s / 4
            wave = [result for result in wave if result.begun]

    def _still_fitting(
        self, wave: list[CaseResult], effort: Effort, end: float, later_s: float
    ) -> list[CaseResult]:
        seconds = self._seconds_left(end) + _OVERRUN * self._budget_s / 2
        fitting, needed_s = replan_wave(wave, self._context.costs, effort, seconds)
        self._expected_end = min(self._context.clock() + needed_s + later_s, end)
        return fitting

    def _begin(self, result: CaseResult, effort: Effort) -> None:
        self._report(f"checking {result.case.title}")
        # A pilot needs its five passes, however tight the budget.
        wanted = self._thorough if self._run.settings.precision else effort
        result.planned_passes, result.sampling_s = wanted
        measurements = self._context.drafts(result)
        self._inspector.inspect(result.case, measurements)
        result.measurements = list(measurements.values())

    def _visit(self, result: CaseResult, end: float) -> None:
        context, settings = self._context, self._run.settings
        piloted = any(each.pilot for each in result.measurements)
        first = not result.begun
        self._report(f"{result.case.title}, pass {result.passes_done + 1}/{result.planned_passes}")
        if first and context.workload.fresh_first_pass:
            context.timers.dismiss()
        Visit(context, result, settings).make()
        context.costs.learn(result)
        if first:
            round_s = context.costs.round_seconds(result)
            result.planned_passes = schedule.passes_for_round(result.planned_passes, round_s)
        if not result.pending and result.passes_done and settings.precision and not piloted:
            pass_s = context.costs.pass_seconds(result, result.sampling_s) + context.costs.startup_s
            share = self._seconds_left(end) / (1 + sum(x.pending for x in self._run.cases))
            precision.size_from_pilot(self._run, result, pass_s, share)
        self._explain(result)
        if context.clock() >= self._next_save:
            self.save()

    def _explain(self, result: CaseResult) -> None:
        timed = result.passes_done and not result.pending
        explained = any(each.explanation for each in result.measurements)
        if self._run.settings.profile and timed and not explained:
            self._report(f"profiling {result.case.title}")
            if result.case.flops:
                explain.measure_limits(self._context, result)
            explain.explain(self._context, result)

    def _report(self, activity: str) -> None:
        cases = self._run.cases
        finished = sum(not result.pending for result in cases)
        left = max(self._seconds_left(self._expected_end), 0)
        self._tell(Progress(finished, len(cases), left, activity))
