"""Takes enough steps of one contender, back to back, to bound their 99th percentile."""

import math
from typing import NamedTuple

from rnnbench.measure.context import Context
from rnnbench.measure.execution.pool import BudgetSpent, Fault
from rnnbench.measure.stages.base import Stage
from rnnbench.results import latency
from rnnbench.results.model import Case, Contender
from rnnbench.results.rows import Row, rows_by_case

_SECONDS = 30.0
_FEWEST_STEPS, _MOST_STEPS = 500, 5000
_WORKERS = 3
"""One after another, so that a single process's luck is not the answer."""
_WARM_UP_STEPS = 5
_BLOCK_STEPS = 100


class Tails(Stage):
    budget_share = 0.25

    def after_cases(self, end: float) -> None:
        """From the highest throughput down, until one row is shown to meet the latency limit."""
        limit_s = self.run.latency_limit_s or 0
        rows = (row for each in rows_by_case(self.run) for row in each)
        networks = list(latency.by_network(rows, self.context.workload.network).values())
        for done, ranked in enumerate(networks):
            for row in ranked:
                if latency.is_open(row, limit_s):
                    self._sample(
                        row, limit_s, self.state.seconds_left(end) / (len(networks) - done)
                    )
                if latency.meets(row, limit_s):
                    break

    def _sample(self, row: Row, limit_s: float, seconds: float) -> None:
        self.state.report(f"sampling the p99 of {row.label} on {row.case.title}")
        found = sample_tail(self.context, row.case, row.contender, limit_s, seconds)
        if isinstance(found, Fault):
            self.context.record_faults(
                row.case, {row.contender: row.measurement}, {row.contender: found}
            )
        else:
            row.measurement.tail, row.measurement.tail_planned = found
        self.state.save()


class Tail(NamedTuple):
    steps: list[int]
    """Each one's own time."""
    planned: int


def sample_tail(
    context: Context, case: Case, contender: Contender, limit_s: float, seconds: float
) -> Tail | Fault:
    """Plans for half of `seconds`, and stops early when the limit can no longer be met."""
    cost = context.costs.of(case, contender)
    start_s = context.costs.startup_s + cost.setup
    workers = max(int(min(_WORKERS, seconds / 4 / start_s)), 1)
    planned = round(min(_SECONDS, seconds / 2 - workers * start_s) / cost.step)
    tail = Tail([], min(max(planned, _FEWEST_STEPS), _MOST_STEPS))
    try:
        for number in range(1, workers + 1):
            count = math.ceil(tail.planned * number / workers)
            if fault := _extend(tail, count, context, case, contender, limit_s):
                return fault
    except BudgetSpent:
        if len(tail.steps) < _FEWEST_STEPS:
            raise
        return tail._replace(planned=len(tail.steps))
    return tail


def _extend(
    tail: Tail, count: int, context: Context, case: Case, contender: Contender, limit_s: float
) -> Fault | None:
    """In a new worker, up to `count` steps."""

    def is_lost() -> bool:
        return sum(step > limit_s * 1e9 for step in tail.steps) > latency.steps_allowed_over(
            tail.planned
        )

    if is_lost():
        return None
    context.timing_pool.stop()
    session = context.session(context.timing_pool, case, [contender])
    session.build_case(case)
    session.call(contender, "time", steps=_WARM_UP_STEPS)
    while (left := count - len(tail.steps)) > 0 and not is_lost():
        # The timeout is for an ordinary pass, which has far fewer steps.
        context.timing_pool.allow({contender: max(60, 20 * limit_s * _BLOCK_STEPS)})
        pauses = context.clock.pauses
        block = session.call(
            contender, "time", steps=math.ceil(min(left, _BLOCK_STEPS) / contender.instances)
        )
        if session.faults:
            return session.faults[contender]
        # A machine that slept is no stall of the model's.
        if context.clock.pauses == pauses:
            tail.steps.extend(block)
    return None
