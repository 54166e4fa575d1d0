"""Takes enough steps of one contender, back to back, to bound their 99th percentile."""

import math
from typing import NamedTuple

from rnnbench.measure.context import Context
from rnnbench.measure.execution.pool import BudgetSpent, Fault
from rnnbench.results.latency import steps_allowed_over
from rnnbench.results.model import Case, Contender

_SECONDS = 30.0
_FEWEST_STEPS, _MOST_STEPS = 500, 5000
_WORKERS = 3
"""One after another, so that a single process's luck is not the answer."""
_WARM_UP_STEPS = 5
_BLOCK_STEPS = 100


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
        return sum(step > limit_s * 1e9 for step in tail.steps) > steps_allowed_over(tail.planned)

    if is_lost():
        return None
    context.timing_pool.stop()
    session = context.session(context.timing_pool, case, [contender])
    session.build(case.spec)
    session.call(contender, "time", steps=_WARM_UP_STEPS)
    while (left := count - len(tail.steps)) > 0 and not is_lost():
        # The timeout is for an ordinary pass, which has far fewer steps.
        context.timing_pool.allow({contender: max(60, 20 * limit_s * _BLOCK_STEPS)})
        pauses = context.clock.pauses
        block = session.call(contender, "time", steps=min(left, _BLOCK_STEPS))
        if session.faults:
            return session.faults[contender]
        # A machine that slept is no stall of the model's.
        if context.clock.pauses == pauses:
            tail.steps.extend(block)
    return None
