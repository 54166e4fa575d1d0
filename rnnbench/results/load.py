"""What requests that arrived at random show of the 99th percentile of their latency.

Late requests come in bursts, when a queue has built up. So they are not counted as independent.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Sequence

from rnnbench.results import stats
from rnnbench.results.model import LoadTest
from rnnbench.results.stats import Estimate

LATE_SHARE = 0.01
_BATCHES = 10


def percentile_ms(test: LoadTest, percent: int) -> float:
    return sorted(test.latencies)[math.ceil(len(test.latencies) * percent / 100) - 1] / 1e3


def meets_limit(test: LoadTest, limit_s: float) -> bool:
    """Says whether this test's own p99 was within the limit."""
    return len(test.latencies) >= test.planned and percentile_ms(test, 99) <= 1e3 * limit_s


def is_confirmed(test: LoadTest, limit_s: float) -> bool:
    """Says whether the test was complete, and even its p99's upper bound is within the limit."""
    return meets_limit(test, limit_s) and (p99(test).high or math.inf) <= 1e3 * limit_s


def p99(test: LoadTest) -> Estimate:
    """Returns the p99 in milliseconds.

    Its bounds are the wider of those for single requests and for batches.
    """
    latencies = test.latencies
    value, low, high = stats.percentile([1000 * each for each in latencies], 99)
    if low is None or high is None:
        return Estimate(value, low, high)
    edges = [len(latencies) * n // _BATCHES for n in range(_BATCHES + 1)]
    batches = [sorted(latencies[a:b]) for a, b in itertools.pairwise(edges)]
    tried = sorted(latencies)[-len(latencies) // 10 :]
    bounds = [(limit / 1e3, *_late_share(batches, limit)) for limit in tried]
    lowest = min(ms for ms, least, _ in bounds if least <= LATE_SHARE)
    highest = min(ms for ms, _, most in bounds if most <= LATE_SHARE)
    return Estimate(value, min(low, lowest), max(high, highest))


def _late_share(batches: Sequence[list[int]], limit: int) -> tuple[float, float]:
    """Returns an interval for the share past `limit`, from how consecutive batches differ in it."""
    shares = [1 - bisect.bisect_right(each, limit) / len(each) for each in batches]
    mean = statistics.fmean(shares)
    margin = stats.half_width(
        math.sqrt(sum((x - mean) ** 2 for x in shares) / (len(shares) - 1)), len(shares)
    )
    return mean - margin, mean + margin


def highest_rate_within(search: Sequence[LoadTest], limit_s: float) -> float:
    """Returns the highest request rate that met the limit, or 0 if none did."""
    return max((each.rate for each in search if meets_limit(each, limit_s)), default=0.0)
