"""Warms a contender up on mixed shapes, until its mean call has stopped changing."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.results import stats
from rnnbench.results.model import Contender
from rnnbench.worker.protocol import CallShape

FEWEST_CALLS = 6
"""The shortest warm-up, whatever the time limit: two calls for each third."""
USUAL_CALLS = 48
"""The usual warm-up. Fewer calls would look steady while a cache is still filling."""
LIMIT_PER_SAMPLING = 3.0
"""A warm-up's time limit, as a multiple of the time for which a pass samples a variant."""
_LEAST_SHARE = 0.2
"""The share of the limit that even quick calls are warmed for."""
_STEADY, _MOVING = 0.05, 0.1
"""The change of the mean at which warming up stops, and that from which a row gets a note."""
_STEP_COSTS = (0, 1, 4, 16, 64, 1024)
"""What a time step may cost at any batch, counted in rows of a batch."""


class Call(NamedTuple):
    shape: CallShape
    seconds: float


class Trend(NamedTuple):
    change: float
    """The log of the last third's mean over the middle third's, for calls of like size."""
    chance: float
    """How large a change the calls' scatter alone may cause."""


class Settled(NamedTuple):
    call_s: float
    is_settled: bool


def trend(calls: Sequence[Call]) -> Trend:
    """Returns how the time per unit of size changed from the calls' middle third to the last.

    How the time grows with the batch differs by variant, so the best-fitting measure of size is
    used.
    """
    third = len(calls) // 3
    fits = []
    for step_cost in _STEP_COSTS:
        sizes = [steps * (batch + step_cost) for (batch, steps), _ in calls]
        seconds = [call.seconds for call in calls]
        (before, one), (after, other) = (
            _rate(seconds[part], sizes[part])
            for part in (slice(-2 * third, -third), slice(-third, None))
        )
        fits.append((math.hypot(one, other), math.log(after / before)))
    error, change = min(fits)
    return Trend(change, error * stats.t_quantile(2 * third - 2, 0.995))


def _rate(seconds: Sequence[float], sizes: Sequence[int]) -> tuple[float, float]:
    """Returns the time for a unit of size, and its relative standard error."""
    rate, count = sum(seconds) / sum(sizes), len(sizes)
    squares = sum((x - rate * size) ** 2 for x, size in zip(seconds, sizes, strict=True))
    return rate, math.sqrt(squares * count / (count - 1)) / sum(seconds)


def settle(
    workers: CaseWorkers,
    contender: Contender,
    draw: Callable[[int, int], list[CallShape]],
    limit_s: float,
    exactly: int | None = None,
) -> Settled | None:
    """Makes calls until their mean is steady or the time is used, or `exactly` that many.

    `draw` takes the number of a block of calls, and their count. Returns None if no call was made.
    """
    calls: list[Call] = []
    count = FEWEST_CALLS if exactly is None else exactly
    for number in itertools.count():
        shapes = draw(number, count)
        durations = shapes and workers.request(contender, "time", calls=count, shapes=shapes)
        if not durations:
            return None
        # Several instances give their times one after the other. The first stands for all.
        calls += [Call(x, ns / 1e9) for x, ns in zip(shapes, durations, strict=False)]
        spent_s = sum(call.seconds for call in calls)
        call_s = statistics.fmean(call.seconds for call in calls[len(calls) // 3 :])
        if len(calls) < FEWEST_CALLS:
            return Settled(call_s, True)  # the user asked for too few to tell
        change, chance = trend(calls)
        is_long = len(calls) >= USUAL_CALLS and spent_s >= _LEAST_SHARE * limit_s
        count = min(len(calls), int((limit_s - spent_s) / call_s))
        if exactly or count < 1 or (is_long and abs(change) <= _STEADY):
            break
    return Settled(call_s, abs(change) <= max(_MOVING, chance))


def expected_seconds(call_s: float, sampling_s: float) -> float:
    """Predicts the length of a warm-up that settles at once."""
    limit_s = LIMIT_PER_SAMPLING * sampling_s
    usual_s = min(max(USUAL_CALLS * call_s, _LEAST_SHARE * limit_s), limit_s)
    return max(usual_s, FEWEST_CALLS * call_s)
