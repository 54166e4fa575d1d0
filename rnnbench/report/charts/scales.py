"""Axes of figures: their scales, limits and ticks."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator

from rnnbench.base.errors import UsageError
from rnnbench.report.charts.arrangement import Arrangement
from rnnbench.report.charts.measures import Measure
from rnnbench.report.charts.text import line_inches, text_inches
from rnnbench.results.stats import Estimate

_LOG_FROM = 20
"""The span of figures, as a factor, from which they get a log scale."""
_LARGE_LOSS = 0.5
_STRETCHED_FROM = 40
_KNEE = 0.5
"""How far from 0 a ratio's logarithm may be, for a stretched scale still to be logarithmic."""
_RATIO_TICKS = (1, 2, 0.5, 10, 0.1, 100, 0.01, 1e3, 1e-3, 5, 0.2, 30, 0.03, 1.5, 0.7, 3, 0.3)


def _stretch(ratio: Any) -> Any:
    """Maps a ratio to its place on a scale that is logarithmic near 1x and compressed far away."""
    return np.arcsinh(np.log(np.maximum(ratio, 1e-300)) / _KNEE)


def _unstretch(place: Any) -> Any:
    return np.exp(np.sinh(np.clip(place, -7, 7)) * _KNEE)


def _bars_would_hide(measure: Measure, figures: Sequence[Estimate]) -> bool:
    """Says whether bars from zero would shrink a large loss, or the line of 1x, to a sliver."""
    ratios = [figure.value for figure in figures] if measure.is_ratio else []
    return any(not _LARGE_LOSS <= ratio <= _LOG_FROM for ratio in ratios)


@dataclass(frozen=True)
class Scale:
    """An axis's scale and limits, for all the panels that share it."""

    kind: str
    """`linear`, which starts at zero, `log` or `stretched`."""
    low: float
    high: float
    measure: Measure
    name: str | None = None
    """The user's text for the axis."""

    @classmethod
    def of_chart(
        cls, chart: Arrangement, figures: Sequence[Estimate], measure: Measure | None = None
    ) -> "Scale":
        """Returns the scale for a chart's figures. `measure` defaults to the chart's main one."""
        measure = measure or chart.measure
        is_bars = chart.request.kind == "bars" and measure is chart.measure
        scale = cls.to_fit(measure, figures, is_bars, chart.request.scale)
        return replace(scale, name=chart.axis_name(measure))

    @classmethod
    def to_fit(
        cls, measure: Measure, figures: Sequence[Estimate], is_bars: bool, asked: str = ""
    ) -> "Scale":
        """Returns a scale that fits the figures. `asked` is the request's scale."""
        ends = [end for figure in figures for end in figure if end is not None]
        ends += [1.0] if measure.is_ratio else []
        low, high = min(ends), max(ends)
        if asked == "log" and low <= 0:
            raise UsageError("--scale log cannot show these rows, since one of them is at 0")
        if asked == "log" or (is_bars and not asked and _bars_would_hide(measure, figures)):
            # Without a zero, bars of ratios start at 1x, and others at a power of ten.
            is_from_decade = is_bars and not measure.is_ratio
            start = 10.0 ** math.floor(math.log10(low / 1.5)) if is_from_decade else low
            return cls("log", start, high, measure)
        if (
            asked == "linear"
            or is_bars
            or low <= 0
            or not (measure.is_ratio or high > _LOG_FROM * low)
        ):
            return cls("linear", 0, high or 1, measure)
        logs = [math.log(figure.value) for figure in figures]
        if measure.is_ratio and high > _STRETCHED_FROM * low and len(logs) > 4:
            first, _, third = statistics.quantiles(logs)
            # A few outliers would otherwise press all the rest into a sliver of the axis.
            if max(third, 0) - min(first, 0) < math.log(high / low) / 4:
                return cls("stretched", low, high, measure)
        return cls("log", low, high, measure)

    @property
    def label(self) -> str:
        remarks = {"linear": "", "log": " (log scale)", "stretched": " (log, stretched near 1x)"}
        if self.name is None:
            return self.measure.axis + remarks[self.kind]
        # A log scale shows in its ticks, but a stretched one could be mistaken for it.
        return self.name + (remarks[self.kind] if self.kind == "stretched" else "")

    @property
    def bar_start(self) -> float:
        """Returns the value at which bars start.

        A bar of a ratio on a log scale starts at 1x, so a loss is as long as an equal gain.
        """
        return 1.0 if self.measure.is_ratio and self.kind != "linear" else 0.0

    @property
    def tick_inches(self) -> float:
        """Estimates the width of the axis's widest label."""
        return text_inches("0.005x" if self.low and self.low < 0.02 else "0.25x")

    def apply(self, axis: Axis, inches: float) -> None:
        """Sets the scale, limits and ticks of an axis that is `inches` long."""
        name = "x" if axis is axis.axes.xaxis else "y"
        suffix = "x" if self.measure.is_ratio else ""

        def share(tick: float) -> float:
            """Gives the share of the axis that a tick's label needs."""
            is_across = name == "x"
            needed = text_inches(number_text(tick) + suffix) + 0.07 if is_across else line_inches()
            return (needed if is_across else 1.3 * needed) / inches

        each = self.tick_inches + 0.1 if name == "x" else 1.6 * line_inches()
        most = min(max(int(inches / each), 2), 8)
        if self.kind == "log":
            log_axis(axis, (self.low, self.high), most + 1, suffix, share)
            return
        if self.kind == "linear":
            limits = 0.0, 1.04 * self.high
            locator = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=2)
            unity = [1.0] if self.measure.is_ratio else []
            places = {x: x / limits[1] for x in (*unity, *locator.tick_values(*limits))}
        else:
            getattr(axis.axes, f"set_{name}scale")("function", functions=(_stretch, _unstretch))
            start, end = _stretch(self.low) - 0.15, _stretch(self.high) + 0.15
            limits = _unstretch(start), _unstretch(end)
            places = {x: (_stretch(x) - start) / (end - start) for x in _RATIO_TICKS}
        axis.axes.set(**{f"{name}lim": limits})
        _set_ticks(axis, spaced(places, share), suffix)


def spaced(places: dict[Any, float], share: Callable[[Any], float]) -> list[Any]:
    """Returns the ticks whose labels have room, with the earlier ones preferred.

    `places` are shares of the axis, and `share` gives how much of it a tick's label takes.
    """
    kept: list[Any] = []
    for key, place in places.items():
        gaps = (abs(place - places[x]) - (share(key) + share(x)) / 2 for x in kept)
        if 0 <= place <= 1 and all(gap >= 0 for gap in gaps):
            kept.append(key)
    return sorted(kept, key=places.__getitem__)


def number_text(value: float, largest: float = 0) -> str:
    """Writes a tick's number.

    Thousands are written as `k` only on an axis whose `largest` tick is at least 10,000.
    """
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size and max(value, largest) >= 1e4:
            return f"{value / size:g}{suffix}"
    return f"{value:.6f}".rstrip("0").rstrip(".") or "0"


def _set_ticks(axis: Axis, ticks: Sequence[float], suffix: str) -> None:
    axis.set_ticks(ticks, [number_text(tick, max(ticks)) + suffix for tick in ticks])
    axis.set_minor_locator(NullLocator())


def log_axis(
    axis: Axis,
    values: Iterable[float],
    most_ticks: int = 7,
    suffix: str = "",
    share: Callable[[float], float] | None = None,
) -> None:
    """Sets a log scale that takes in all `values`. `share` is as for `spaced`."""
    found = list(values)
    room = max((max(found) / min(found)) ** 0.06, 1.05)
    low, high = min(found) / room, max(found) * room
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    fine = [step / 10 for step in range(10, 20)] + [step / 2 for step in range(4, 20)]
    shown: list[float] = []
    for steps in (fine, (1, 1.2, 1.5, 2, 3, 5, 7), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [x for n in decades for step in steps if low <= (x := step * 10.0**n) <= high]
        # The ticks nearest to 1 come first, so that a ratio's axis always has that one.
        ticks.sort(key=lambda tick: abs(math.log(tick)))
        places = {tick: math.log(tick / low) / math.log(high / low) for tick in ticks}
        with_room = spaced(places, share or (lambda _: 0.6 / most_ticks))
        # Coarser steps read better than finer ones with gaps, unless too few are left.
        if len(with_room) < min(len(shown), 3) and len(shown) <= most_ticks:
            break
        shown = with_room
        if len(shown) == len(ticks) <= most_ticks:
            break
    name = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
    _set_ticks(axis, shown, suffix)
