"""Takes enough calls of one contender, back to back, to bound their 99th percentile."""

import math
from typing import NamedTuple

from rnnbench.measure.execution.pool import BudgetSpent, Fault
from rnnbench.measure.harness import Harness
from rnnbench.measure.stages.base import Stage
from rnnbench.results import latency
from rnnbench.results.model import Case, Contender
from rnnbench.results.rows import Row, rows_by_case

_SECONDS = 30.0
_FEWEST_CALLS, _MOST_CALLS = 500, 5000
_WORKERS = 3
"""How many workers take turns, so that a single process's luck is not the answer."""
_WARM_UP_CALLS = 5
_BLOCK_CALLS = 100


class Tails(Stage):
    budget_share = 0.25

    def after_cases(self, end: float) -> None:
        """Samples tails from the highest throughput down, until one row meets the latency limit."""
        limit_s = self.run.latency_limit_s or 0
        rows = (row for each in rows_by_case(self.run) for row in each)
        networks = list(latency.by_network(rows, self.harness.workload.network).values())
        for done, ranked in enumerate(networks):
            for row in ranked:
                if latency.is_open(row, limit_s):
                    self._sample(
                        row, limit_s, self.tracker.seconds_left(end) / (len(networks) - done)
                    )
                if latency.meets(row, limit_s):
                    break

    def _sample(self, row: Row, limit_s: float, seconds: float) -> None:
        self.tracker.report(f"sampling the p99 of {row.label} on {row.case.title}")
        found = sample_tail(self.harness, row.case, row.contender, limit_s, seconds)
        if isinstance(found, Fault):
            self.harness.record_faults(
                row.case, {row.contender: row.measurement}, {row.contender: found}
            )
        else:
            row.measurement.tail, row.measurement.tail_planned = found
        self.tracker.save()


class Tail(NamedTuple):
    calls: list[int]
    """Each call's nanoseconds."""
    planned: int


def sample_tail(
    harness: Harness, case: Case, contender: Contender, limit_s: float, seconds: float
) -> Tail | Fault:
    """Times many calls of one contender, and returns them all, or the worker's fault.

    Plans for half of `seconds`, and stops early when the limit can no longer be met.
    """
    cost = harness.costs.of(case, contender)
    start_s = harness.costs.startup_s + cost.setup_s
    processes = max(int(min(_WORKERS, seconds / 4 / start_s)), 1)
    planned = round(min(_SECONDS, seconds / 2 - processes * start_s) / cost.call_s)
    tail = Tail([], min(max(planned, _FEWEST_CALLS), _MOST_CALLS))
    try:
        for number in range(1, processes + 1):
            count = math.ceil(tail.planned * number / processes)
            if fault := _extend(tail, count, harness, case, contender, limit_s):
                return fault
    except BudgetSpent:
        if len(tail.calls) < _FEWEST_CALLS:
            raise
        return tail._replace(planned=len(tail.calls))
    return tail


def _extend(
    tail: Tail, count: int, harness: Harness, case: Case, contender: Contender, limit_s: float
) -> Fault | None:
    """Times calls in a new worker until the tail holds `count` in all, and returns any fault.

    It stops early once too many calls are past the latency limit.
    """

    def is_lost() -> bool:
        """Says whether so many calls are past the limit that the p99 cannot meet it."""
        return sum(call > limit_s * 1e9 for call in tail.calls) > latency.calls_allowed_over(
            tail.planned
        )

    if is_lost():
        return None
    harness.timing_pool.stop()
    workers = harness.workers_for(harness.timing_pool, case, [contender])
    workers.build_case(case)
    workers.request(contender, "time", calls=_WARM_UP_CALLS)
    while (left := count - len(tail.calls)) > 0 and not is_lost():
        # The timeout is for an ordinary pass, which has far fewer calls.
        harness.timing_pool.allow({contender: max(60, 20 * limit_s * _BLOCK_CALLS)})
        pauses = harness.clock.pauses
        block = workers.request(
            contender, "time", calls=math.ceil(min(left, _BLOCK_CALLS) / contender.instances)
        )
        if workers.faults:
            return workers.faults[contender]
        # Calls during which the run was paused are dropped: the delay is not the model's.
        if harness.clock.pauses == pauses:
            tail.calls.extend(block)
    return None
