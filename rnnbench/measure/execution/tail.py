"""Takes enough steps of one contender, back to back, to bound their 99th percentile."""

import math

from rnnbench.measure.context import Context
from rnnbench.measure.execution.pool import Fault
from rnnbench.results.latency import steps_allowed_over
from rnnbench.results.model import Case, Contender

_SECONDS = 30.0
_FEWEST_STEPS, _MOST_STEPS = 500, 5000
_WORKERS = 3
"""One after another, so that a single process's luck is not the answer."""
_WARM_UP_STEPS = 5
_BLOCK_STEPS = 100


def planned_steps(step_s: float) -> int:
    return min(max(round(_SECONDS / step_s), _FEWEST_STEPS), _MOST_STEPS)


def sample_tail(
    context: Context, case: Case, contender: Contender, planned: int, limit_s: float
) -> list[int] | Fault:
    """Every step's own time. It stops early only when the limit can no longer be met."""
    steps: list[int] = []
    for number in range(1, _WORKERS + 1):
        context.timing_pool.stop()
        session = context.session(context.timing_pool, case, [contender])
        session.build(case.spec)
        session.call(contender, "time", steps=_WARM_UP_STEPS)
        while (left := math.ceil(planned * number / _WORKERS) - len(steps)) > 0:
            # The timeout is for an ordinary pass, which has far fewer steps.
            context.timing_pool.allow({contender: max(60, 20 * limit_s * _BLOCK_STEPS)})
            pauses = context.clock.pauses
            block = session.call(contender, "time", steps=min(left, _BLOCK_STEPS))
            if session.faults:
                return session.faults[contender]
            # A machine that slept is no stall of the model's.
            steps += block if context.clock.pauses == pauses else []
            if sum(step > limit_s * 1e9 for step in steps) > steps_allowed_over(planned):
                return steps
    return steps
