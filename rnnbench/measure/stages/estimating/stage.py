"""Spends a share of the budget on probes, from which the cases left out are estimated."""

from collections.abc import Sequence
from functools import cached_property

from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.planning.plan import Plan, Planned, lacks_result
from rnnbench.measure.stages.base import Planner, Stage
from rnnbench.measure.stages.estimating import probes
from rnnbench.measure.stages.estimating.probes import ProbePlanner, Probing
from rnnbench.measure.waves import Wanted, both
from rnnbench.results.model import CaseResult


class Estimating(Stage):
    @cached_property
    def _planner(self) -> ProbePlanner:
        return ProbePlanner(self.run, self.context)

    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        kept_s = self._kept_for_probes(wanted, seconds)
        plan = planner(wanted, seconds - kept_s)
        families = self._planner.plan(plan.left_out, kept_s)
        estimated = frozenset(each.case.id for family in families for each in family.estimated)
        return plan._replace(seconds=plan.seconds + kept_s, estimated=estimated)

    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Measures until only the probes' time is left. They come last, to know what is missing."""
        state = self.state
        with state.until(end + state.overrun_s):
            while kept_s := self._kept_for_probes(wanted, state.seconds_left(end)):
                plan = self.waves.plan(both(wanted, lacks_result), state.seconds_left(end) - kept_s)
                if not plan.chosen:
                    state.expected_end, state.kept_s = end, 0.0
                    seconds = min(probes.BUDGET_SHARE * state.budget_s, state.seconds_left(end))
                    self._take_probes(plan.left_out, seconds)
                    break
                state.kept_s = kept_s
                self.waves.run_wave(plan, end - kept_s)
        state.kept_s = 0.0

    def _kept_for_probes(self, wanted: Wanted, seconds: float) -> float:
        """The seconds that probes need of those left; 0 if all cases can be measured in full."""
        budget_s = self.state.budget_s
        if budget_s < probes.SHORTEST_BUDGET_S or not self.waves.plan(wanted, seconds).left_out:
            return 0.0
        most = kept_s = min(probes.BUDGET_SHARE * budget_s, max(seconds, 0))
        for _ in range(2):  # the less is kept, the fewer cases need probes
            left_out = self.waves.plan(wanted, seconds - kept_s).left_out
            kept_s = min(probes.total_seconds(self._planner.plan(left_out, most)), most)
        return kept_s

    def _take_probes(self, left_out: Sequence[Planned], seconds: float) -> None:
        """Every family's first pass comes before any second one."""
        context, pools = self.context, (self.context.timing_pool, self.context.tracing_pool)
        end = context.clock() + seconds
        with self.state.until(end):
            for number in range(probes.EFFORT.passes):
                context.timing_pool.stop()
                # Planned anew each time, since every probe sharpens the predicted costs.
                while chosen := self._next(left_out, number, end - context.clock()):
                    self._take_pass(chosen, number)
                    self.state.save_if_due()
        for pool in pools:
            pool.stop()  # they may be in the middle of a call

    def _next(self, left_out: Sequence[Planned], number: int, seconds: float) -> Probing | None:
        plan = self._planner.plan(left_out, seconds)
        due = (each for each in plan if each.passes_done == number < each.passes)
        return next((each for each in due if each.pass_s <= seconds), None)

    def _take_pass(self, probing: Probing, number: int) -> None:
        self.run.families[probing.name] = probing.family
        # The second pass reverses the order, so that drift does not tilt the line.
        for probe in probing.unfinished[:: -1 if number % 2 else 1]:
            if probe.passes_done == number:
                self._time(probe)

    def _time(self, probe: CaseResult) -> None:
        context = self.context
        self.state.report(f"estimating from {probe.case.title}")
        if not probe.begun:
            probe.measurements = self.state.precheck.run(probe)
        if probe.pending:
            probe.measurements, notes, seconds, _ = run_pass(context, probe, self.run.settings)
            probe.notes, probe.spent_s = probe.notes + notes, probe.spent_s + seconds
            context.costs.learn(probe)
