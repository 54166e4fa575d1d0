"""`tune`: searches each variant's best setting, then measures it beside the default."""

import math
import operator
from functools import partial

from rnnbench.measure.planning.plan import Plan, Planned
from rnnbench.measure.scheduler import WORST_OVERESTIMATE, Wanted
from rnnbench.measure.stages.base import Planner, Stage
from rnnbench.measure.stages.tuning import candidates, search
from rnnbench.results.model import CaseResult, Contender, Measurement

_SEARCH_COST = 8
"""Roughly how many times as long as measuring a case its search takes."""


class Tuning(Stage):
    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        scale = 1 + _SEARCH_COST
        plan = planner(wanted, seconds / scale)
        chosen, left_out = ([Planned(x, s * scale) for x, s in each] for each in plan[1:3])
        return Plan(plan.effort, chosen, left_out, plan.seconds * scale)

    def is_ready(self, result: CaseResult) -> bool:
        return bool(result.chosen)

    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Tunes one case at a time, so that the budget leaves no search without its result."""
        for result, predicted in self.scheduler.plan(wanted, math.inf).chosen:
            seconds = self.tracker.seconds_left(end)
            if not result.chosen and seconds > predicted / WORST_OVERESTIMATE:
                self.tracker.expected_end = min(
                    self.harness.clock() + _SEARCH_COST * predicted, end
                )
                # Some time is kept for measuring the defaults and the winners together.
                self._tune(result, seconds - min(2 * predicted, seconds / 2))
            if result.chosen:
                self.scheduler.measure(partial(operator.is_, result), end)

    def _tune(self, result: CaseResult, seconds: float) -> None:
        """Adds each variant's best setting to the case, beside its default."""
        harness, tuning, chosen = self.harness, self.run.tuning, []
        assert tuning is not None
        labels = list(dict.fromkeys(each.label for each in self.run.contenders))
        end = harness.clock() + seconds
        for index, best in enumerate(self.run.contenders[: len(labels)]):
            if result.measurements[index].is_timed:
                self.tracker.report(f"tuning {best.label} on {result.case.title}")
                share = (end - harness.clock()) / (len(labels) - index)
                harness.timing_pool.deadline = harness.clock() + share
                limit_s = self.run.latency_limit_s
                changes = candidates.candidates(harness.config, best, tuning, bool(limit_s))
                best, notes = search.search(harness, result.case, best, changes, limit_s)
                result.notes = result.notes + notes
            chosen.append(best)
        result.chosen = list(map(self._index_of, chosen))
        for index in result.chosen:
            result.measurements[index].skipped = False
        self.tracker.save()

    def _index_of(self, contender: Contender) -> int:
        """Returns the contender's index in the run, and adds it to the run if it is new."""
        if contender not in self.run.contenders:
            self.run.contenders.append(contender)  # the workers' configuration shares this list
            for result in self.run.cases:
                for attempt in filter(None, (result, result.retry)):
                    attempt.measurements.append(Measurement(skipped=True))
        return self.run.contenders.index(contender)
