"""The charts that every run gets, and the kinds that a workload can add."""

from dataclasses import dataclass
from typing import NamedTuple

COMMON_CHARTS = (
    "trend",
    "latency",
    "load",
    "speedup",
    "settings",
    "scaling",
    "throughput",
    "time",
    "breakdown",
    "roofline",
)


class Dimension(NamedTuple):
    name: str
    """A key of `Workload.dimensions`, or `threads`."""
    label: str


@dataclass(frozen=True)
class Curve:
    """Speedup along one dimension, with the crossover marked."""

    along: Dimension

    @property
    def name(self) -> str:
        return f"curve-{self.along.name}"


@dataclass(frozen=True)
class Heatmap:
    """One variant's speedup over two dimensions."""

    name: str
    across: Dimension
    down: Dimension
    subject: str
    """The variant to show, if it ran."""


@dataclass(frozen=True)
class TimeCurves:
    """Time along one dimension, in a panel for each group of cases."""

    name: str
    title: str
    along: Dimension
    unit: str


Chart = Curve | Heatmap | TimeCurves
