"""Gathers the evidence for why a variant wins or loses. Nothing here runs beside a timed call."""

import math
import statistics

from rnnbench.measure.environment import host
from rnnbench.measure.scheduler import Scheduler
from rnnbench.measure.stages.base import Stage
from rnnbench.measure.stages.profiling import profile
from rnnbench.measure.tracker import RunTracker
from rnnbench.results import gap
from rnnbench.results.model import Case, Contender
from rnnbench.results.profiled import Explanation
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.workloads.rnn.workload import RnnWorkload

_KEPT_S, _MOST_SHARE = 6.0, 0.1
"""What is kept back from a budget: these seconds, or this share if that is less."""
_PROFILE_S = 0.1
"""The seconds for which calls are profiled. Only shares are taken, which vary less than times."""
_FIXED_CALLS = 9


class Reasons(Stage):
    def __init__(self, tracker: RunTracker, scheduler: Scheduler) -> None:
        super().__init__(tracker, scheduler)
        assert isinstance(self.harness.workload, RnnWorkload)
        self._workload = self.harness.workload
        kept_s = math.inf if self.run.procedure.profile else _KEPT_S
        self.budget_share = (
            min(kept_s / tracker.budget_s, _MOST_SHARE) if tracker.budget_s < math.inf else 0
        )

    def after_cases(self, end: float) -> None:
        pairs = gap.clear_pairs(rows_by_case(self.run))
        pairs = [x for x in pairs if not any(map(self._workload.why_not_divisible, x))]
        for ranked in gap.wins_and_losses(pairs):
            for pair in ranked:
                if not pair.has_evidence and self._seconds(pair) > self.tracker.seconds_left(end):
                    continue
                self._gather([row for row in pair if not row.measurement.work])
                # `explain` gives every row its reason.
                if not self.run.procedure.profile:
                    break

    def _seconds(self, pair: gap.Pair) -> float:
        """Predicts how long it takes to profile both rows of the pair."""
        costs = self.harness.costs
        each = [costs.of(row.case, row.contender) for row in pair]
        return costs.startup_s + sum(1.5 * cost.setup_s + cost.call_s for cost in each)

    def _gather(self, rows: list[Row]) -> None:
        """Profiles the rows at full and at tiny size, and stores each one's time by cause."""
        if not rows:
            return
        harness, case = self.harness, rows[0].case
        self.tracker.report(f"profiling {case.title}")
        contenders, tiny = [row.contender for row in rows], self._workload.tiny(case)
        fixed = self._fixed_ms(tiny, contenders)
        harness.tracing_pool.start(contenders)  # starting them together is quicker
        for row in rows:
            contender, measurement = row.contender, row.measurement
            if contender not in fixed:
                continue
            call_s = harness.costs.of(case, contender).call_s
            small = profile(
                harness, self._workload, tiny, contender, _calls(fixed[contender] / 1e3)
            )
            full = measurement.explanation or profile(
                harness, self._workload, case, contender, _calls(call_s)
            )
            if isinstance(small, Explanation) and isinstance(full, Explanation):
                measurement.work = gap.work_of(
                    _by_cause(full), _by_cause(small), fixed[contender], self._has_avx512(contender)
                )
        self.tracker.save()

    def _fixed_ms(self, tiny: Case, contenders: list[Contender]) -> dict[Contender, float]:
        """Returns each contender's time for a tiny case, which is the fixed cost of a call.

        Measures without a profiler, in workers like those that were timed.
        """
        workers = self.harness.workers_for(self.harness.timing_pool, tiny, contenders)
        workers.build_case(tiny)
        found = {}
        for contender in workers.members:
            if times := workers.request(contender, "time", calls=_FIXED_CALLS, lead_in=2):
                found[contender] = statistics.median(times) / 1e6
        workers.request_all("release")
        return found

    def _has_avx512(self, contender: Contender) -> bool:
        variables = self.harness.config.all_variables(contender)
        return host.has_avx512() and not any(name.endswith("_MAX_CPU_ISA") for name in variables)


def _calls(call_s: float) -> int:
    """Returns how many calls of this length to profile."""
    return min(math.ceil(_PROFILE_S / call_s), 5)


def _by_cause(explanation: Explanation) -> gap.Profile:
    found: dict[str, float] = {}
    for entry in explanation.operators:
        found[entry.category] = found.get(entry.category, 0) + entry.ms
    return gap.Profile(found, explanation.call_ms)
