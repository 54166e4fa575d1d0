"""Spends a share of the budget on probes, from which the cases left out are estimated."""

import contextlib
from collections.abc import Callable, Sequence

from rnnbench.measure.context import Context
from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.execution.pool import BudgetSpent
from rnnbench.measure.planning import probes
from rnnbench.measure.planning.plan import Planned
from rnnbench.measure.planning.probes import ProbePlanner, Probing
from rnnbench.measure.verification.precheck import Precheck
from rnnbench.results.model import CaseResult, Run


class Estimating:
    def __init__(
        self,
        run: Run,
        context: Context,
        precheck: Precheck,
        report: Callable[[str], None],
        save: Callable[[], None],
    ) -> None:
        self._run, self._context, self._precheck = run, context, precheck
        self._report, self._save = report, save
        self.planner = ProbePlanner(run, context)

    def seconds_needed(self, left_out: Sequence[Planned], most: float) -> float:
        return min(probes.total_seconds(self.planner.plan(left_out, most)), most)

    def take_probes(self, left_out: Sequence[Planned], seconds: float) -> None:
        """Every family's first pass comes before any second one."""
        context, pools = self._context, (self._context.timing_pool, self._context.tracing_pool)
        end = context.clock() + seconds
        for pool in pools:
            pool.deadline = end
        with contextlib.suppress(BudgetSpent):
            for number in range(probes.EFFORT.passes):
                context.timing_pool.stop()
                # Planned anew each time, since every probe sharpens the predicted costs.
                while chosen := self._next(left_out, number, end - context.clock()):
                    self._take_pass(chosen, number)
                    self._save()
        for pool in pools:
            pool.stop()  # they may be in the middle of a call

    def _next(self, left_out: Sequence[Planned], number: int, seconds: float) -> Probing | None:
        plan = self.planner.plan(left_out, seconds)
        due = (each for each in plan if each.passes_done == number < each.passes)
        return next((each for each in due if each.pass_s <= seconds), None)

    def _take_pass(self, probing: Probing, number: int) -> None:
        self._run.families[probing.name] = probing.family
        # The second pass reverses the order, so that drift does not tilt the line.
        for probe in probing.unfinished[:: -1 if number % 2 else 1]:
            if probe.passes_done == number:
                self._time(probe)

    def _time(self, probe: CaseResult) -> None:
        context = self._context
        self._report(f"estimating from {probe.case.title}")
        if not probe.begun:
            probe.measurements = self._precheck.run(probe)
        if probe.pending:
            probe.measurements, notes, seconds = run_pass(context, probe, self._run.settings)
            probe.notes, probe.spent_s = probe.notes + notes, probe.spent_s + seconds
            context.costs.learn(probe)
