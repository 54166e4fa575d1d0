"""Measures a run's pending cases within its budget, and calls the stages at their turns."""

import math
from functools import partial

from msgspec.structs import replace

from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.planning.memory_check import FreeMemory, admit
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.scheduler import Scheduler, Wanted, both, passes_for_a_result
from rnnbench.measure.stages import stages_for
from rnnbench.measure.stages.base import Planner
from rnnbench.measure.tracker import RunTracker
from rnnbench.results.model import CaseResult, Measurement

_REPORTING_PER_ADMITTING = 2.5
"""The time to report a run, over the time to admit its cases. Both grow with the rows."""
_CALIBRATION_SHARE = 0.1
_THROTTLED = (
    "A CPU quota throttled this run while calls were timed, so its times hold pauses. Use fewer "
    "--threads, or pin cores in the place of the quota (--cpuset-cpus, taskset)."
)


class Engine:
    def __init__(self, tracker: RunTracker) -> None:
        self._tracker, self._harness = tracker, tracker.harness
        # The scheduler decides which case is next, and calls `_take_pass` for it.
        self._scheduler = Scheduler(tracker, self._take_pass)
        stages = stages_for(tracker.run, self._harness.workload)
        self._stages = [stage(tracker, self._scheduler) for stage in stages]

    def measure(self) -> None:
        """Measures the pending cases, those outside the budget first, and runs the stages."""
        tracker = self._tracker
        tracker.save()
        self._admit()
        budgeted = [each for each in tracker.cases if tracker.is_budgeted(each)]
        passes_end = stages_end = math.inf
        if budgeted and tracker.budget_s < math.inf:
            if any(each.pending for each in budgeted):
                self._calibrate(_CALIBRATION_SHARE * tracker.budget_s)
            kept_for_stages_s = tracker.budget_s * sum(each.budget_share for each in self._stages)
            passes_end = tracker.end - kept_for_stages_s
            stages_end = tracker.end + tracker.overrun_s

        # Cases that were typed with --shape are outside the default budget, and come first.
        self._measure_cases(tracker.is_exempt, math.inf)
        self._measure_cases(tracker.is_budgeted, passes_end)
        for result in tracker.cases:
            # When the budget ends, the passes that a case has are its result, if they are enough.
            if result.pending and result.passes_done >= passes_for_a_result(result):
                result.planned_passes = result.passes_done
        tracker.save()

        for stage in self._stages:
            with tracker.until(stages_end):
                stage.after_cases(stages_end)

    def preview(self) -> list[Plan]:
        """Plans what `measure` would do: first the cases outside the budget, and then the rest."""
        tracker = self._tracker
        self._admit()
        self._calibrate(math.inf)
        planner: Planner = self._scheduler.plan
        for stage in self._stages:
            planner = partial(stage.preview, planner)
        exempt = planner(tracker.is_exempt, math.inf)
        seconds_left = tracker.seconds_left(tracker.end) - exempt.seconds
        return [exempt, planner(tracker.is_budgeted, seconds_left)]

    def save(self) -> None:
        self._tracker.save()

    def _measure_cases(self, wanted: Wanted, end: float) -> None:
        for stage in self._stages:
            with self._tracker.until(end + self._tracker.overrun_s):
                stage.before_passes(wanted, end)
        self._scheduler.measure(both(wanted, self._is_ready), end)

    def _is_ready(self, result: CaseResult) -> bool:
        return all(stage.is_ready(result) for stage in self._stages)

    def _take_pass(self, result: CaseResult, end: float) -> None:
        """Takes one pass of the case, records it, and tells the cost model and the stages."""
        tracker, harness, run = self._tracker, self._harness, self._tracker.run
        is_first_pass = not result.begun
        number = f"{result.passes_done + 1}/{result.planned_passes}"
        tracker.report(f"{result.case.title}, pass {number}")
        # A mixed case measures caches and memory, which must hold nothing of another case.
        if (is_first_pass or result.case.is_mixed) and harness.workload.measuring.fresh_first_pass:
            harness.timing_pool.stop()
        lengthening = None
        for stage in self._stages:
            lengthening = lengthening or stage.lengthening(result, end)

        taken = run_pass(harness, result, run.procedure, lengthening)

        taken.add_to(result)
        if taken.was_throttled and _THROTTLED not in run.notes:
            run.notes = [*run.notes, _THROTTLED]
        harness.costs.learn(result)
        if is_first_pass:
            round_s = harness.costs.round_seconds(result)
            result.planned_passes = pass_rules.passes_for_round(result.planned_passes, round_s)
        for stage in self._stages:
            stage.after_pass(result, end)
        if not result.pending:
            tracker.finished += 1
        tracker.save_if_due()

    def _admit(self) -> None:
        """Sets aside what cannot run, and learns the costs of what a resumed run has measured."""
        tracker, harness = self._tracker, self._harness
        memory = harness.free_memory()
        began = harness.clock()
        for result in tracker.cases:
            if not result.begun and not result.case.alias_of:
                admission = admit(result, harness.workload, harness.config, memory)
                result.measurements, result.paired, result.notes = admission
        tracker.end -= _REPORTING_PER_ADMITTING * (harness.clock() - began)
        for result in tracker.cases:
            if result.begun:
                harness.costs.learn(result)
        tracker.finished = sum(not result.pending for result in tracker.cases)

    def _calibrate(self, seconds: float) -> None:
        """Times a few small cases, if they fit in `seconds`, to correct the predicted costs."""
        tracker, harness = self._tracker, self._harness
        if any(each.passes_done for each in tracker.cases):
            return
        pending = [result.case for result in tracker.cases if result.pending]
        trials = [
            CaseResult(case, [Measurement() for _ in tracker.run.contenders])
            for case in harness.workload.calibration(pending, harness.config.on_gpu)
        ]
        for trial in trials:
            admission = admit(trial, harness.workload, harness.config, FreeMemory())
            trial.measurements = admission.measurements
        predicted_s = sum(harness.costs.fresh_pass_seconds(trial, 0) for trial in trials)
        if not trials or predicted_s > seconds:
            return
        tracker.report("calibrating")
        brief = replace(tracker.run.procedure, verify=False, warmup=None, runs=None)
        with tracker.until(harness.clock() + 2 * seconds):
            for trial in trials:
                run_pass(harness, trial, brief).add_to(trial)
                harness.costs.learn(trial)
            return
        harness.timing_pool.stop()  # the time ran out, perhaps in the middle of a call
