"""How near an RNN step comes to the machine's measured limits."""

from typing import NamedTuple

from rnnbench.results.model import MachineLimits
from rnnbench.results.rows import Row
from rnnbench.results.specs import ITEM_BYTES
from rnnbench.worker.rnn.spec import GATES, RnnSpec


class Roofline(NamedTuple):
    intensity: float
    """FLOP per byte that any implementation must move."""
    bandwidth: float
    """GB/s for a matrix the size of the recurrent weights, which may fit in a cache."""
    peak_gflops: float

    @property
    def limit_gflops(self) -> float:
        return min(self.peak_gflops, self.intensity * self.bandwidth)

    @property
    def bound(self) -> str:
        return "arithmetic" if self.limit_gflops == self.peak_gflops else "bandwidth"


def bandwidth_at(limits: MachineLimits, size: float) -> float:
    """The best rate from the measured size just below `size` upwards.

    Small matrices are slowed by the cost of the call, and can be read no slower than large ones.
    """
    floor = max((measured for measured, _ in limits.bandwidth if measured <= size), default=0)
    return max(rate for measured, rate in limits.bandwidth if measured >= floor)


def roofline(row: Row) -> Roofline | None:
    key = row.contender.threads, row.case.spec.get("dtype")
    limits = next((each for each in row.run.limits if (each.threads, each.dtype) == key), None)
    if limits is None or not row.case.flops or row.status != "ok":
        return None
    spec = RnnSpec(**row.case.spec)
    item = ITEM_BYTES[spec.dtype]
    recurrent = GATES[spec.cell] * spec.hidden**2
    cells = spec.layers * len(spec.directions)
    # Input weights serve all steps in one product; recurrent ones are read again at each step.
    weights = spec.parameters + cells * recurrent * (spec.steps - 1)
    activations = spec.steps * spec.batch * (spec.input + cells * spec.hidden)
    moved = (weights + activations) * (2 if spec.training else 1) + spec.parameters * spec.training
    bandwidth = bandwidth_at(limits, recurrent * item)
    return Roofline(row.case.flops / (moved * item), bandwidth, limits.gflops)
