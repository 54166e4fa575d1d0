"""A profiled call's time by category of work, and its distance from the machine's limits."""

from collections.abc import Sequence
from typing import NamedTuple

from rnnbench.results.model import MachinePeaks
from rnnbench.results.profiled import Explanation
from rnnbench.results.rows import Row

OUTSIDE = "outside operators"


def whole_ms(explanation: Explanation) -> float:
    """Returns the profiled call's time, or the sum of its operators' times if that is larger.

    Operators can overlap, so their sum may pass the call's own time.
    """
    return max(explanation.call_ms, sum(entry.ms for entry in explanation.operators))


def shares(row: Row, categories: Sequence[str]) -> dict[str, float]:
    """Returns each category's share of the row's profiled call.

    With the time outside operators, the shares add up to 1. Empty if the row has no profile.
    """
    explanation = row.measurement.explanation
    if explanation is None or not categories:
        return {}
    found = {name: (row.profiled_ms(name) or 0) / whole_ms(explanation) for name in categories}
    return found | {OUTSIDE: max(1 - sum(found.values()), 0.0)}


class Roofline(NamedTuple):
    intensity: float
    """FLOP per byte that any implementation must move."""
    bandwidth: float
    """GB/s for weights of the case's size, which may fit in a cache."""
    peak_gflops: float

    @property
    def limit_gflops(self) -> float:
        return min(self.peak_gflops, self.intensity * self.bandwidth)

    @property
    def bound(self) -> str:
        """Names what limits the case's speed: `arithmetic` or `bandwidth`."""
        return "arithmetic" if self.limit_gflops == self.peak_gflops else "bandwidth"


class Traffic(NamedTuple):
    """The memory traffic that any implementation of a case needs."""

    dtype: str
    moved_bytes: float
    reread_bytes: float
    """The size of the weights that are read again and again."""


def bandwidth_at(peaks: MachinePeaks, size: float) -> float:
    """Returns the best GB/s measured at the nearest size up to `size`, or at any larger one.

    Small matrices are slowed by the cost of the call, and can be read no slower than large ones.
    """
    floor = max((measured for measured, _ in peaks.bandwidth if measured <= size), default=0)
    return max(rate for measured, rate in peaks.bandwidth if measured >= floor)


def roofline(row: Row, traffic: Traffic | None) -> Roofline | None:
    if traffic is None or not row.network.flops or row.status != "ok":
        return None
    for peaks in row.run.peaks:
        if (peaks.threads, peaks.dtype) == (row.contender.threads, traffic.dtype):
            bandwidth = bandwidth_at(peaks, traffic.reread_bytes)
            return Roofline(row.network.flops / traffic.moved_bytes, bandwidth, peaks.gflops)
    return None
