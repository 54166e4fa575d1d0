"""Spends a share of the budget on probes, from which the cases left out are estimated."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.planning.plan import Plan, Planned, lacks_result
from rnnbench.measure.scheduler import Wanted, both
from rnnbench.measure.stages.base import Planner, Stage
from rnnbench.measure.stages.estimating.planner import Allowance, ProbePlanner
from rnnbench.measure.stages.estimating.probes import Probes, is_short, total_seconds
from rnnbench.results.model import CaseResult

_USUAL_SHARE, _MOST_SHARE = 0.4, 0.52
_SHORTEST_BUDGET_S = 60.0
"""The shortest budget that gets estimates. Under it, they would crowd out the measuring."""
_CAUTION = 1.5
"""How many times their prediction probes may cost.

They are of larger networks than any that was measured. Time that they leave goes back to measuring.
"""


class Estimating(Stage):
    @cached_property
    def _probes(self) -> Probes:
        return Probes(self.run, self.harness)

    @cached_property
    def _planner(self) -> ProbePlanner:
        return ProbePlanner(self.run, self.harness, self._probes, self.tracker.budget_s)

    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        kept_s = self._kept_for_probes(wanted, seconds)
        plan = planner(wanted, seconds - kept_s)
        probings = self._planner.plan(plan.left_out, self._allowance(kept_s)).all
        estimated = frozenset(each.case.id for probing in probings for each in probing.estimated)
        return plan._replace(seconds=plan.seconds + kept_s, estimated=estimated)

    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Measures cases until only the probes' time is left, and then takes the probes.

        The probes come last, since only then is it known which cases are left out.
        """
        tracker = self.tracker
        with tracker.until(end + tracker.overrun_s):
            while kept_s := self._kept_for_probes(wanted, tracker.seconds_left(end)):
                plan = self.scheduler.plan(
                    both(wanted, lacks_result), tracker.seconds_left(end) - kept_s
                )
                if not plan.chosen:
                    tracker.expected_end, tracker.kept_s = end, 0.0
                    self._take_probes(plan.left_out, self._allowance(tracker.seconds_left(end)))
                    break
                tracker.kept_s = kept_s
                self.scheduler.run_wave(plan, end - kept_s)
        tracker.kept_s = 0.0

    def _allowance(self, seconds: float) -> Allowance:
        budget_s, seconds = self.tracker.budget_s, max(seconds, 0)
        return Allowance(*(min(x * budget_s, seconds) for x in (_USUAL_SHARE, _MOST_SHARE)))

    def _kept_for_probes(self, wanted: Wanted, seconds: float) -> float:
        """Returns how many of the seconds left are for probes; 0 if all cases fit in full."""
        is_brief = self.tracker.budget_s < _SHORTEST_BUDGET_S
        if is_brief or not self.scheduler.plan(wanted, seconds).left_out:
            return 0.0
        allowance = self._allowance(seconds)
        kept_s = allowance.most_s
        for _ in range(2):  # the less is kept, the fewer cases need probes
            left_out = self.scheduler.plan(wanted, seconds - kept_s).left_out
            plan = self._planner.plan(left_out, allowance)
            cautious_s = _CAUTION * total_seconds(plan.needed) + total_seconds(plan.further)
            kept_s = min(cautious_s, plan.most_s)
        return kept_s

    def _take_probes(self, left_out: Sequence[Planned], allowance: Allowance) -> None:
        harness, began = self.harness, self.harness.clock()
        in_these_workers: set[str] = set()
        harness.timing_pool.stop()
        with self.tracker.until(began + allowance.most_s + self.tracker.overrun_s / 2):
            # Planned anew each time, since every probe sharpens the predicted costs.
            while due := self._planner.plan(left_out, allowance.less(harness.clock() - began)).all:
                for _, probe in due[0].probes:
                    if probe.case.id in in_these_workers:
                        harness.timing_pool.stop()  # passes are independent only in new workers
                        in_these_workers.clear()
                    in_these_workers.add(probe.case.id)
                    self._time(probe)
                self._probes.store(due[0])
                self.tracker.save_if_due()
        for pool in (harness.timing_pool, harness.tracing_pool):
            pool.stop()  # they may be in the middle of a call

    def _time(self, probe: CaseResult) -> None:
        """Takes one pass of the probe, after checking it if it is new."""
        harness, procedure = self.harness, self.run.procedure
        self.tracker.report(f"estimating from {probe.case.title}")
        if not probe.begun:
            probe.measurements = self.tracker.precheck.run(probe)
        if is_short(probe):
            # Its network is verified at a greater length, and large gradients are slow to compare.
            procedure = replace(procedure, verify=False)
        if probe.pending:
            run_pass(harness, probe, procedure).add_to(probe)
            harness.costs.learn(probe)
