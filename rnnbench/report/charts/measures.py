"""The figures that a chart can show, each with its interval."""

from collections.abc import Callable
from dataclasses import dataclass

from rnnbench.base.units import figure, ratio_text
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

OfRow = Callable[[Row], Estimate | None]


@dataclass(frozen=True)
class Measure:
    title: str
    axis: str
    """Its unit, as an axis is labelled."""
    measured: OfRow
    estimated: OfRow = lambda _: None
    is_ratio: bool = False
    applies: Callable[[Row], bool] = lambda _: True
    """Says whether the measure applies to a row. Speedup does not apply to a baseline."""

    def of(self, row: Row) -> Estimate | None:
        """Returns the row's figure if its status is `ok`, and otherwise its estimate, if any."""
        if not self.applies(row):
            return None
        return self.measured(row) if row.status == "ok" else self.estimated(row)

    def text(self, value: float) -> str:
        return f"{ratio_text(value)}x" if self.is_ratio else figure(value)


def _rate(row: Row, rate: float | None) -> Estimate | None:
    """Returns the rate, with the interval that follows from the time's."""
    if not rate or not row.time:
        return None
    time, low, high = row.time
    return Estimate(rate, high and rate * time / high, low and rate * time / low)


def _memory(row: Row) -> Estimate | None:
    return Estimate(row.measurement.peak_mb) if row.measurement.peak_mb is not None else None


SPEEDUP = Measure(
    "Speedup",
    "speedup",
    lambda row: row.speedup,
    lambda row: row.estimated.speedup if row.estimated else None,
    is_ratio=True,
    applies=lambda row: not row.is_baseline,
)
THROUGHPUT = Measure("Throughput", "samples/s", lambda row: _rate(row, row.samples_per_s))
TIME = Measure("Time per call", "ms per call", lambda row: row.time)
SETTING_SPEEDUP = Measure(
    "Speedup over the first setting",
    "speedup over the first setting",
    lambda row: row.setting_speedup,
    is_ratio=True,
    applies=lambda row: not row.at_first_setting or row.is_tuned,
)
MEASURES = {
    "speedup": SPEEDUP,
    "throughput": THROUGHPUT,
    "time": TIME,
    "gflops": Measure("Rate of matrix products", "GFLOP/s", lambda row: _rate(row, row.gflops)),
    "memory": Measure("Peak memory", "MB", _memory),
}
"""The measures, by the names that `--y` takes."""
