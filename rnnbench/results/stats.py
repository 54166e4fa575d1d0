"""Turns raw call times into estimates with intervals. All of it is on the log scale.

Rounds in one process share that process's luck (memory layout, core placement), so they are not
independent. Each pass is boiled down to one value, and the interval is Student's t across passes.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from rnnbench.results.model import MIN_PASSES, Pass

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> str:
        """Says what this estimate means as a speedup: faster, slower or no clear difference."""
        if self.low is None or self.high is None:
            return "no interval"
        return "faster" if self.low > 1 else "slower" if self.high < 1 else "no clear difference"

    @property
    def margin(self) -> float | None:
        """Returns how far the interval's top is above the value, as a fraction of the value."""
        return None if self.high is None else self.high / self.value - 1


@cache
def t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # slow to load, and not every command needs it

    return float(stdtrit(freedom, probability))


def variance(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def half_width(sd: float, passes: int) -> float:
    """Returns half the width of the 95% interval for a mean of that many passes."""
    return t_quantile(passes - 1, (1 + CONFIDENCE) / 2) * sd / math.sqrt(passes)


def estimate(logs: Sequence[float], pilot: int = 0) -> Estimate:
    """Returns the geometric mean of the passes, with its 95% interval.

    Takes one log value per pass. The scatter of the first `pilot` decided how many there are.
    """
    mean = statistics.fmean(logs)
    if len(logs) < MIN_PASSES:
        return Estimate(math.exp(mean))
    reach = half_width(math.sqrt(variance(logs)), len(logs))
    if MIN_PASSES <= pilot < len(logs):
        # Stein's interval. The usual one is kept where it is wider, as when the noise has grown.
        of_pilot = half_width(math.sqrt(variance(logs[:pilot])), pilot)
        reach = max(reach, of_pilot * math.sqrt(pilot / len(logs)))
    return Estimate(math.exp(mean), math.exp(mean - reach), math.exp(mean + reach))


def round_logs(one_pass: Pass, mixed: bool = False) -> list[float]:
    """Gives the log of each round's median call in ms, or of its mean call if shapes are mixed.

    On one shape, a long call is an interruption. On mixed shapes it may be the building of a
    graph, which is the very cost in question.
    """
    return [math.log((statistics.fmean(x) if mixed else x.median) / 1e6) for x in one_pass]


def time_logs(passes: Iterable[Pass], mixed: bool = False) -> list[float]:
    """Gives the log of each pass's time in ms: its median round, or its mean call if `mixed`."""
    if mixed:
        return [math.log(sum(map(sum, each)) / sum(map(len, each)) / 1e6) for each in passes]
    return [statistics.median(round_logs(each)) for each in passes]


def speedup_logs(
    baseline: Sequence[Pass], other: Sequence[Pass], paired: bool, mixed: bool = False
) -> list[float]:
    """Gives the log of the baseline's time over the other's, for each pass."""
    if mixed or not paired:
        times = time_logs(baseline, mixed), time_logs(other, mixed)
        return [a - b for a, b in zip(*times, strict=False)]
    return list(map(statistics.median, map(round_speedup_logs, baseline, other)))


def round_speedup_logs(baseline: Pass, other: Pass, mixed: bool = False) -> list[float]:
    rounds = round_logs(baseline, mixed), round_logs(other, mixed)
    return [a - b for a, b in zip(*rounds, strict=False)]


def percentile_ms(passes: Iterable[Pass], percent: int) -> float | None:
    """Returns a percentile of the single calls, by the nearest rank.

    It is None unless at least five calls lie beyond it.
    """
    import numpy as np  # slow to load

    calls = np.frombuffer(b"".join(block.ns for each in passes for block in each), np.int64)
    rank = math.ceil(len(calls) * percent / 100)
    return int(np.partition(calls, rank - 1)[rank - 1]) / 1e6 if len(calls) - rank >= 5 else None


@cache
def percentile_ranks(count: int, percent: int) -> tuple[int, int]:
    """Gives the ranks between which the true percentile lies, whatever the distribution.

    Ranks count from 1. Too few samples give one below 1 or above `count`.
    """
    from scipy.special import bdtr  # the binomial distribution function

    below = bdtr(range(count + 1), count, percent / 100)
    outside = (1 - CONFIDENCE) / 2
    return int((below <= outside).sum()), int((below < 1 - outside).sum()) + 1


def percentile(calls_ns: Sequence[int], percent: int) -> Estimate:
    """Returns a percentile in milliseconds, by the nearest rank, with its bounds."""
    calls = sorted(calls_ns)
    low, high = (
        calls[rank - 1] / 1e6 if 1 <= rank <= len(calls) else None
        for rank in percentile_ranks(len(calls), percent)
    )
    return Estimate(calls[math.ceil(len(calls) * percent / 100) - 1] / 1e6, low, high)


def passes_for(precision: float, sd: float, pilot: int, most: int) -> int:
    """Returns how many passes, with the pilot's, reach `precision`, by Stein's rule."""
    needed = pilot * (half_width(sd, pilot) / math.log1p(precision)) ** 2
    return min(max(math.ceil(needed), pilot), most)


def noise(passes: Sequence[Pass]) -> str:
    """Returns `drift` or `scatter` if the passes are noisy in that way, or else "".

    Flagged samples stay in the estimate.
    """
    logs = time_logs(passes)
    if len(logs) < MIN_PASSES:
        return ""
    # Three passes fall in order by chance one time in three.
    in_order = len(logs) > MIN_PASSES and logs in (sorted(logs), sorted(logs, reverse=True))
    if in_order and abs(logs[-1] - logs[0]) > 0.2:
        return "drift"
    rounds = [value for each in passes for value in round_logs(each)]
    return "scatter" if variance(logs) > 0.1**2 or variance(rounds) > 0.2**2 else ""
