"""Measures a run's pending cases within its budget, and calls the stages at their turns."""

import math
from functools import partial

from msgspec.structs import replace

from rnnbench.measure.environment import host
from rnnbench.measure.execution import schedule
from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.execution.pool import memory_floor
from rnnbench.measure.planning.memory_check import admit
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.stages import stages_for
from rnnbench.measure.stages.base import Planner
from rnnbench.measure.state import RunState
from rnnbench.measure.waves import Waves, both, passes_for_a_result
from rnnbench.results.model import CaseResult, Measurement
from rnnbench.workloads.abilities import Estimable

_REPORTING_PER_ADMITTING = 2.5
"""Both take a time in proportion to the rows, so the first shows what the second will take here."""
_CALIBRATION_SHARE = 0.1
_THROTTLED = (
    "A CPU quota throttled this run while calls were timed, so its times hold pauses. Use fewer "
    "--threads, or pin cores in the place of the quota (--cpuset-cpus, taskset)."
)


class Engine:
    def __init__(self, state: RunState) -> None:
        self._state, self.save = state, state.save
        self._waves = Waves(state, self._take_pass)
        self._stages = [
            x(state, self._waves) for x in stages_for(state.run, state.context.workload)
        ]

    def preview(self) -> list[Plan]:
        """What `measure` would set out to do: for the named cases, then for the rest."""
        state = self._state
        self._admit()
        self._calibrate(math.inf)
        planner: Planner = self._waves.plan
        for stage in self._stages:
            planner = partial(stage.preview, planner)
        named = planner(state.is_exempt, math.inf)
        return [named, planner(state.is_budgeted, state.seconds_left(state.end) - named.seconds)]

    def measure(self) -> None:
        state, stages = self._state, self._stages
        state.save()
        self._admit()
        is_limited = state.budget_s < math.inf and any(map(state.is_budgeted, state.cases))
        if is_limited and any(x.pending and state.is_budgeted(x) for x in state.cases):
            self._calibrate(_CALIBRATION_SHARE * state.budget_s)
        end = math.inf
        if is_limited:
            end = state.end - state.budget_s * sum(stage.budget_share for stage in stages)
        for wanted, deadline in ((state.is_exempt, math.inf), (state.is_budgeted, end)):
            for stage in stages:
                with state.until(deadline + state.overrun_s):
                    stage.before_passes(wanted, deadline)
            self._waves.measure(
                both(wanted, lambda x: all(s.is_ready(x) for s in stages)), deadline
            )
        for result in (each for each in state.cases if each.pending and each.begun):
            self._cut_short(result)
        state.save()
        end = state.end + state.overrun_s if is_limited else math.inf
        for stage in stages:
            with state.until(end):
                stage.after_cases(end)

    def _take_pass(self, result: CaseResult, end: float) -> None:
        state, context, first = self._state, self._state.context, not result.begun
        state.report(f"{result.case.title}, pass {result.passes_done + 1}/{result.planned_passes}")
        if first and context.workload.fresh_first_pass:
            context.timing_pool.stop()
        longer = next(filter(None, (x.lengthening(result, end) for x in self._stages)), None)
        taken = run_pass(context, result, state.run.settings, longer)
        result.measurements, result.notes = taken.measurements, result.notes + taken.notes
        result.spent_s += taken.seconds
        if taken.was_throttled and _THROTTLED not in state.run.notes:
            state.run.notes = [*state.run.notes, _THROTTLED]
        context.costs.learn(result)
        if first:
            round_s = context.costs.round_seconds(result)
            result.planned_passes = schedule.passes_for_round(result.planned_passes, round_s)
        for stage in self._stages:
            stage.after_pass(result, end)
        state.finished += not result.pending
        state.save_if_due()

    def _cut_short(self, result: CaseResult) -> None:
        """When the budget ends, the passes that a case has are its result, if they are enough."""
        for stage in self._stages:
            stage.cut_short(result)
        if result.passes_done >= passes_for_a_result(result):
            result.planned_passes = result.passes_done

    def _admit(self) -> None:
        context, free = self._state.context, host.available_memory()
        available = min(free - memory_floor(free), context.timing_pool.max_memory)
        began = context.clock()
        for result in self._state.cases:
            if not result.begun and not result.case.alias_of:
                admission = admit(result, context.workload, context.config, available)
                result.measurements, result.paired, result.notes = admission
        self._state.end -= _REPORTING_PER_ADMITTING * (context.clock() - began)
        for result in (each for each in self._state.cases if each.begun):
            context.costs.learn(result)
        self._state.finished = sum(not result.pending for result in self._state.cases)

    def _calibrate(self, seconds: float) -> None:
        """Times a few small cases, to correct the first predictions."""
        context, is_begun = self._state.context, any(x.passes_done for x in self._state.cases)
        if is_begun or not isinstance(context.workload, Estimable):
            return
        brief = replace(self._state.run.settings, verify=False, warmup=None, runs=None)
        pending = [result.case for result in self._state.cases if result.pending]
        trials = [
            CaseResult(case, [Measurement() for _ in self._state.run.contenders])
            for case in context.workload.calibration(pending)
        ]
        for trial in trials:
            trial.measurements = admit(trial, context.workload, context.config, math.inf)[0]
        if sum(context.costs.fresh_pass_seconds(trial, 0) for trial in trials) > seconds:
            return
        self._state.report("calibrating")
        with self._state.until(context.clock() + 2 * seconds):
            for trial in trials:
                trial.measurements = run_pass(context, trial, brief).measurements
                context.costs.learn(trial)
            return
        context.timing_pool.stop()  # the time ran out, perhaps in the middle of a call
