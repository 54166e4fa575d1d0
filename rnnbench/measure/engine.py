"""Measures a run's pending cases in waves, within budget. Only it and its stages change a `Run`."""

import contextlib
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.context import Context
from rnnbench.measure.environment import host
from rnnbench.measure.estimating import Estimating
from rnnbench.measure.execution import schedule
from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.execution.pool import BudgetSpent, memory_floor
from rnnbench.measure.planning import precision, probes
from rnnbench.measure.planning.cost import Effort
from rnnbench.measure.planning.memory_check import admit
from rnnbench.measure.planning.plan import (
    Plan,
    Planned,
    crowds_out,
    has_result,
    hurried,
    lacks_result,
    make_plan,
    replan_wave,
    wave_seconds,
)
from rnnbench.measure.stages import Stages
from rnnbench.measure.verification.precheck import Precheck
from rnnbench.results.model import MIN_PASSES, CaseResult, Measurement, Run
from rnnbench.results.settings import roles

_DEFAULT_BUDGET_S = 900.0
_OVERRUN = 0.04
"""The share of the budget by which a begun case may run over, rather than be lost."""
_REPORTING_S = 4.0
_REPORTING_PER_ADMITTING = 2.5
"""Both take a time in proportion to the rows, so the first shows what the second will take here."""
_SAVING_SHARE = 0.02
_CALIBRATION_SHARE = 0.1
_TAIL_SHARE = 0.25
"""Of the budget, kept for the steps that a latency limit needs."""
_SEARCH_COST = 8
"""Roughly how many times as long as measuring a case its tuning takes."""
_WORST_OVERESTIMATE = 4.0
"""A case predicted to need up to this many times what is left is still worth trying."""

Wanted = Callable[[CaseResult], bool]


class Progress(NamedTuple):
    finished: int
    total: int
    seconds_left: float
    activity: str


ProgressCallback = Callable[[Progress], None]


def budget_seconds(run: Run) -> float:
    return _DEFAULT_BUDGET_S if run.budget_s is None else run.budget_s or math.inf


class Engine:
    def __init__(self, run: Run, context: Context, began: float, tell: ProgressCallback) -> None:
        self._context, self._run, self._tell = context, run, tell
        self._precheck = Precheck(context)
        self._stages = Stages(run, context, self._report, self.save)
        self._estimating = Estimating(run, context, self._precheck, self._report, self._save_if_due)
        self._budget_s = budget_seconds(run)
        self._wave_s = wave_seconds(self._budget_s)
        self._end = began + self._budget_s - min(_REPORTING_S, self._budget_s / 5)
        self._began, self._elapsed_before = began, run.elapsed_s
        self._next_save = 0.0
        self._expected_end, self._kept_s = began, 0.0
        self._cases = [result.latest for result in run.cases]
        self._finished = 0
        # Precision is cheaper to buy with rounds than with fresh workers.
        sampling_s = context.workload.sampling_s * (2 if run.settings.precision else 1)
        self._thorough = Effort(schedule.PASSES, sampling_s)

    def _exempt(self, result: CaseResult) -> bool:
        return result.case.named and self._run.budget_s is None

    def _budgeted(self, result: CaseResult) -> bool:
        return not self._exempt(result)

    def _seconds_left(self, end: float) -> float:
        return end - self._context.clock()

    def _plan(self, wanted: Wanted, seconds: float) -> Plan:
        costs = self._context.costs
        plan = make_plan(self._cases, wanted, costs, self._thorough, seconds, self._wave_s)
        for result, predicted in plan.chosen + plan.left_out:
            if not result.begun:
                result.predicted_s = predicted
        return plan

    def preview(self) -> list[Plan]:
        """What `measure` would set out to do: for the named cases, then for the rest."""
        self._admit()
        self._calibrate(math.inf)
        named = self._previewed(self._exempt, math.inf)
        seconds = self._seconds_left(self._end) - named.seconds
        kept_s = self._kept_for_probes(seconds)
        rest = self._previewed(self._budgeted, seconds - kept_s)
        probing = self._estimating.planner.plan(rest.left_out, kept_s)
        estimated = frozenset(each.case.id for family in probing for each in family.estimated)
        return [named, rest._replace(seconds=rest.seconds + kept_s, estimated=estimated)]

    def _previewed(self, wanted: Wanted, seconds: float) -> Plan:
        scale = 1 + _SEARCH_COST * bool(self._run.tuning)
        plan = self._with_precision(self._plan(wanted, seconds / scale), seconds / scale)
        chosen, left_out = ([Planned(x, s * scale) for x, s in each] for each in plan[1:3])
        return Plan(plan.effort, chosen, left_out, plan.seconds * scale)

    def _with_precision(self, plan: Plan, seconds: float) -> Plan:
        """Adds the passes that would follow each pilot on a machine of typical noise."""
        wanted = self._run.settings.precision
        if not wanted or not plan.chosen:
            return plan
        passes = precision.passes_needed(wanted, precision.TYPICAL_SD)
        share = max(seconds - plan.seconds, 0) / len(plan.chosen)
        extra = [
            0 if _piloted(x) else min(passes * self._pass_seconds(x, plan.effort.sampling_s), share)
            for x, _ in plan.chosen
        ]
        chosen = [Planned(x, s + more) for (x, s), more in zip(plan.chosen, extra, strict=True)]
        return plan._replace(chosen=chosen, seconds=plan.seconds + sum(extra))

    def _pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        return self._context.costs.pass_seconds(result, sampling_s) + self._context.costs.startup_s

    def measure(self) -> None:
        self.save()
        self._admit()
        if self._budget_s < math.inf and any(x.pending and self._budgeted(x) for x in self._cases):
            self._calibrate(_CALIBRATION_SHARE * self._budget_s)
        tail_s = _TAIL_SHARE * self._budget_s if self._run.latency_limit_s else 0
        cases_end = self._end if math.isinf(tail_s) else self._end - tail_s
        measure = self._tune if self._run.tuning else self._measure
        measure(self._exempt, math.inf)
        self._measure_and_probe(cases_end)
        measure(self._budgeted, cases_end)
        for result in self._cases:
            _conclude(result)
        self.save()
        self._stages.sample_tails(
            math.inf
            if all(map(self._exempt, self._cases))
            else self._end + _OVERRUN * self._budget_s
        )
        if not any(result.pending for result in self._cases):
            self._stages.deliver()

    def _measure(self, wanted: Wanted, end: float) -> None:
        self._set_deadline(end + _OVERRUN * self._budget_s)
        with contextlib.suppress(BudgetSpent):
            for result in filter(wanted, self._cases):
                self._stages.profile(result)  # those that an interruption left without
            # Every case gets a first result before the time goes to refining any.
            for due in (_both(wanted, lacks_result), _both(wanted, has_result)):
                while (plan := self._next_plan(due, end)).chosen:
                    self._run_wave(plan, end)
                    self.save()

    def _kept_for_probes(self, seconds: float) -> float:
        """Of the seconds that are left; none if they are enough to measure everything."""
        estimates = self._run.estimate and self._budget_s >= probes.SHORTEST_BUDGET_S
        if not estimates or not self._plan(self._budgeted, seconds).left_out:
            return 0.0
        most = kept_s = min(probes.BUDGET_SHARE * self._budget_s, max(seconds, 0))
        for _ in range(2):  # the less is kept, the fewer cases need probes
            left_out = self._plan(self._budgeted, seconds - kept_s).left_out
            kept_s = self._estimating.seconds_needed(left_out, most)
        return kept_s

    def _measure_and_probe(self, end: float) -> None:
        """Measures until only the probes' time is left. They come last, to know what is missing."""
        self._set_deadline(end + _OVERRUN * self._budget_s)
        with contextlib.suppress(BudgetSpent):
            while kept_s := self._kept_for_probes(self._seconds_left(end)):
                due = _both(self._budgeted, lacks_result)
                plan = self._plan(due, self._seconds_left(end) - kept_s)
                if not plan.chosen:
                    self._expected_end, self._kept_s = end, 0.0
                    seconds = min(probes.BUDGET_SHARE * self._budget_s, self._seconds_left(end))
                    self._estimating.take_probes(plan.left_out, seconds)
                    break
                self._kept_s = kept_s
                self._run_wave(plan, end - kept_s)
                self.save()
        self._kept_s = 0.0

    def _tune(self, wanted: Wanted, end: float) -> None:
        """One case at a time, so that the budget leaves no search without its result."""
        plan = self._plan(wanted, math.inf)
        for result, predicted in plan.chosen:
            seconds = self._seconds_left(end)
            if not result.chosen and seconds > predicted / _WORST_OVERESTIMATE:
                self._expected_end = min(self._context.clock() + _SEARCH_COST * predicted, end)
                # The defaults and the winners are then measured together.
                self._stages.tune(result, seconds - min(2 * predicted, seconds / 2))
            if result.chosen:
                self._measure(partial(operator.is_, result), end)

    def _set_deadline(self, deadline: float) -> None:
        self._context.timing_pool.deadline = self._context.tracing_pool.deadline = deadline

    def _next_plan(self, wanted: Wanted, end: float) -> Plan:
        seconds = self._seconds_left(end)
        if seconds <= 0:
            return Plan(self._thorough, [], [], 0.0)
        plan = self._plan(wanted, seconds)
        if plan.chosen or not plan.left_out:
            return plan
        # The prediction may be too high, and the time has no other use.
        cheapest = plan.left_out[0]
        worth_trying = cheapest.seconds < _WORST_OVERESTIMATE * seconds
        passes = _passes_for_a_result(cheapest.result)
        if worth_trying and seconds > passes * self._context.costs.startup_s:
            return plan._replace(chosen=[cheapest], seconds=seconds)
        return plan

    def save(self) -> None:
        began = self._context.clock()
        for index, result in enumerate(self._run.cases):
            if result.retry and not result.retry.pending:
                self._run.cases[index] = _better(result, result.retry)
        self._run.elapsed_s = self._elapsed_before + began - self._began
        self._context.folder.save(self._run)
        self._next_save = began + (self._context.clock() - began) / _SAVING_SHARE

    def _save_if_due(self) -> None:
        if self._context.clock() >= self._next_save:
            self.save()

    def _admit(self) -> None:
        context, free = self._context, host.available_memory()
        available = min(free - memory_floor(free), context.timing_pool.max_memory)
        began = context.clock()
        for result in self._cases:
            if not result.begun and not result.case.alias_of:
                admission = admit(result, context.workload, context.config, available)
                result.measurements, result.paired, result.notes = admission
        self._end -= _REPORTING_PER_ADMITTING * (context.clock() - began)
        for result in (each for each in self._cases if each.begun):
            context.costs.learn(result)
        self._finished = sum(not result.pending for result in self._cases)

    def _calibrate(self, seconds: float) -> None:
        """Times a few small cases, to correct the first predictions."""
        if any(result.passes_done for result in self._cases):
            return
        context = self._context
        brief = replace(self._run.settings, verify=False, warmup=None, runs=None)
        pending = [result.case for result in self._cases if result.pending]
        trials = [
            CaseResult(case, [Measurement() for _ in self._run.contenders])
            for case in context.workload.calibration(pending)
        ]
        for trial in trials:
            trial.measurements = admit(trial, context.workload, context.config, math.inf)[0]
        if sum(self._pass_seconds(trial, 0) for trial in trials) > seconds:
            return
        self._report("calibrating")
        self._set_deadline(context.clock() + 2 * seconds)
        try:
            for trial in trials:
                trial.measurements = run_pass(context, trial, brief).measurements
                context.costs.learn(trial)
        except BudgetSpent:
            context.timing_pool.stop()  # they may be in the middle of a call

    def _run_wave(self, plan: Plan, end: float) -> None:
        context, wave = self._context, plan.first_wave(self._wave_s)
        later_s = sum(each.seconds for each in plan.chosen[len(wave) :])
        self._expected_end = context.clock() + plan.seconds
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
                    misjudged |= actual_s > 2 * expected_s + _OVERRUN * self._budget_s / 4
            wave = [result for result in wave if result.begun]

    def _giving_way(
        self, wave: list[CaseResult], planned: list[CaseResult], end: float
    ) -> list[CaseResult]:
        """Where time is short, the wave's cases take no more than a first result needs."""
        waiting = [each for each in planned if each.pending and lacks_result(each)]
        seconds, costs = self._seconds_left(end), self._context.costs
        if math.isinf(seconds):
            return wave
        if crowds_out(wave, waiting, costs, self._thorough, seconds):
            for result in filter(lacks_result, wave):
                result.sampling_s = min(result.sampling_s, hurried(self._thorough).sampling_s)
            return list(filter(lacks_result, wave))
        # Until one case of a group is measured, its predictions may be off by any factor.
        known = {each.case.group for each in self._cases if each.begun}
        is_risky = any(each.case.group not in known for each in waiting)
        return list(filter(lacks_result, wave)) if is_risky else wave

    def _renew_workers(self) -> None:
        """A process has a speed of its own, so passes are independent only in new ones."""
        self._context.timing_pool.stop()

    def _still_fitting(
        self, wave: list[CaseResult], effort: Effort, end: float, later_s: float
    ) -> list[CaseResult]:
        seconds = self._seconds_left(end) + _OVERRUN * self._budget_s / 2
        fitting, needed_s = replan_wave(wave, self._context.costs, effort, seconds)
        self._expected_end = min(self._context.clock() + needed_s + later_s, end)
        return fitting

    def _begin(self, result: CaseResult, effort: Effort) -> None:
        self._report(f"checking {result.case.title}")
        result.planned_passes, result.sampling_s = effort
        result.measurements = self._precheck.run(result)
        self._finished += not result.pending

    def _take_pass(self, result: CaseResult, end: float) -> None:
        context, settings, first = self._context, self._run.settings, not result.begun
        self._report(f"{result.case.title}, pass {result.passes_done + 1}/{result.planned_passes}")
        if first and context.workload.fresh_first_pass:
            context.timing_pool.stop()
        result.measurements, notes, seconds = run_pass(context, result, settings)
        result.notes, result.spent_s = result.notes + notes, result.spent_s + seconds
        context.costs.learn(result)
        if first:
            round_s = context.costs.round_seconds(result)
            result.planned_passes = schedule.passes_for_round(result.planned_passes, round_s)
        if settings.precision and result.passes_done and not (result.pending or _piloted(result)):
            self._follow_pilot(result, settings.precision, end)
        self._finished += not result.pending
        self._stages.profile(result)
        self._save_if_due()

    def _follow_pilot(self, result: CaseResult, wanted: float, end: float) -> None:
        share = self._seconds_left(end) / (len(self._cases) - self._finished)
        pass_s = self._pass_seconds(result, result.sampling_s)
        passes, notes = precision.size_from_pilot(result, roles(self._run), wanted, pass_s, share)
        result.notes = result.notes + notes
        if passes:
            result.measurements = [
                replace(x, pilot=x.passes, passes=[]) for x in result.measurements
            ]
            result.planned_passes = passes

    def _report(self, activity: str) -> None:
        left = max(self._seconds_left(self._expected_end), 0) + self._kept_s
        self._tell(Progress(self._finished, len(self._cases), left, activity))


def _both(first: Wanted, second: Wanted) -> Wanted:
    return lambda result: first(result) and second(result)


def _piloted(result: CaseResult) -> bool:
    return any(each.pilot for each in result.measurements)


def _passes_for_a_result(result: CaseResult) -> int:
    """A case that the user spelled out shows what it has, even without an interval."""
    return 1 if result.case.named else MIN_PASSES


def _conclude(result: CaseResult) -> None:
    """When the budget ends, the passes that a case has are its result, if they are enough."""
    if not result.pending or not result.begun:
        return
    if _piloted(result):
        result.measurements = [
            replace(each, passes=each.pilot + each.passes, pilot=[]) for each in result.measurements
        ]
        result.notes = [*result.notes, "the budget ended first, so the pilot's passes count too"]
    if result.passes_done >= _passes_for_a_result(result):
        result.planned_passes = result.passes_done


def _better(first: CaseResult, retry: CaseResult) -> CaseResult:
    """A second attempt that measured less than the first does not replace it."""
    counts = [sum(not each.problem for each in x.measurements) for x in (first, retry)]
    return retry if counts[1] >= counts[0] else replace(first, retry=None)
