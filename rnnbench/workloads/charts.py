"""The charts that every run gets, and the kinds that a workload can add."""

from dataclasses import dataclass

COMMON_CHARTS = (
    *("trend", "latency", "load", "overview", "speedup", "tuned", "settings", "scaling"),
    *("throughput", "time", "why", "breakdown", "roofline"),
)
KINDS = ("bars", "lines", "dots", "scatter", "map")
"""The kinds of chart that a user can ask for."""
SCALES = ("log", "linear")


@dataclass(frozen=True)
class Curve:
    """Speedup along one column, with the crossover marked."""

    along: str

    @property
    def name(self) -> str:
        return f"curve-{self.along}"


@dataclass(frozen=True)
class Heatmap:
    """One variant's speedup over two columns."""

    name: str
    across: str
    down: str
    subject: str
    """The variant to show, if it ran."""


@dataclass(frozen=True)
class TimeCurves:
    """Time along one column, in a panel for each kind of case."""

    name: str
    along: str


Chart = Curve | Heatmap | TimeCurves
