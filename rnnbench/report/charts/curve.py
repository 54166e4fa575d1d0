"""Speedup along the dimension that a run varied, with the crossover marked."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from rnnbench.report.charts.sheet import (
    Looks,
    Points,
    Sheet,
    baseline_of,
    log_axis,
    plot_line,
    shortened,
    wrapped,
)
from rnnbench.report.charts.slices import coordinate, slice_title, slices
from rnnbench.report.view import View
from rnnbench.results.rows import Row

AXES = {
    "batch": "batch (samples)",
    "steps": "time steps",
    "hidden": "hidden units",
    "threads": "threads",
}
_MOST_PANELS = 12
_PANEL_INCHES = 4.0, 2.9


class Crossover(NamedTuple):
    near: float
    low: float
    high: float
    """With `low`, the nearest points whose verdicts are clear: all that the run shows."""

    def __str__(self) -> str:
        return f"near {self.near:.{int(self.near < 10)}f} ({self.low:g} to {self.high:g})"


def crossovers(points: Points) -> list[Crossover]:
    """Where the line passes 1x between a clear loss and a clear win, interpolated on log axes."""
    clear = [i for i, (_, each) in enumerate(points) if each.verdict in ("faster", "slower")]
    found = []
    for start, end in itertools.pairwise(clear):
        if points[start][1].verdict == points[end][1].verdict:
            continue
        logs = [(math.log(x), math.log(each.value)) for x, each in points[start : end + 1]]
        (x0, y0), (x1, y1) = next(
            pair for pair in itertools.pairwise(logs) if pair[0][1] * pair[1][1] <= 0
        )
        near = math.exp(x0 + (x1 - x0) * y0 / (y0 - y1))
        found.append(Crossover(near, points[start][0], points[end][0]))
    return found


def along(axis: str) -> Callable[[View], Sheet | None]:
    return lambda view: _draw(view, axis) if view.workload == "rnn" else None


def _series_name(row: Row, axis: str) -> str:
    """Along threads, one line joins what are otherwise separate series."""
    if axis != "threads":
        return row.label
    return row.contender.label + (f" ({row.source})" if row.source else "")


def _draw(view: View, axis: str) -> Sheet | None:
    rows = [row for row in view.rows if row.speedup and not row.is_baseline]

    def length(group: list[Row]) -> int:
        return len({coordinate(row, axis) for row in group})

    groups = [group for group in slices(rows, (axis,)) if length(group) > 1]
    # Two points make a poor curve, so they are drawn only where there is nothing better.
    groups = [group for group in groups if length(group) > 2] or groups
    shown = sorted(groups, key=length, reverse=True)[:_MOST_PANELS]
    if not shown:
        return None
    shown.sort(key=lambda group: group[0].case.group)
    looks = Looks(view)
    names: dict[str, str] = {}
    for row in itertools.chain(*shown):
        names.setdefault(_series_name(row, axis), row.label)
    legend = looks.legend(names.values())
    for handle, name in zip(legend, names, strict=True):
        handle.set_label(shortened(name, 40))
    note = (
        "Bars are 95% intervals. A ring marks a crossover, interpolated between the clear loss and "
        "the clear win given in brackets."
    )
    if len(shown) < len(groups):
        note += f" These are the longest {len(shown)} of {len(groups)} curves."
    columns = min(len(shown), 3)
    size = _PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * math.ceil(len(shown) / columns) + 0.5
    sheet = Sheet(view, f"Speedup over {baseline_of(rows)} by {axis}", *size, legend, note)
    for axes, group in zip(sheet.grid(len(shown), columns), shown, strict=True):
        marks = []
        for name, label in names.items():
            mine = (row for row in group if _series_name(row, axis) == name)
            points = sorted((coordinate(row, axis), row.speedup) for row in mine if row.speedup)
            marks += [f"{name} {each}" for each in _plot(axes, points, looks, label)]
        _frame(axes, group, axis, marks, sheet.width / columns - 1)
    return sheet


def _plot(axes: Axes, points: Points, looks: Looks, label: str) -> list[Crossover]:
    look = looks.of(label)
    plot_line(axes, points, look)
    found = crossovers(points)
    rings = [each.near for each in found]
    axes.plot(rings, [1] * len(rings), "o", markersize=11, fillstyle="none", color=look["color"])
    return found


def _frame(axes: Axes, group: list[Row], axis: str, marks: list[str], inches: float) -> None:
    axes.set_title("\n".join(wrapped(slice_title(group[0], (axis,)), inches, 10)))
    speedups = [value for row in group for value in row.speedup or () if value]
    log_axis(axes.yaxis, [1, *speedups], 6, "x")
    xs = sorted({coordinate(row, axis) for row in group})
    ticks = xs[:1]
    for x in xs[1:]:
        if math.log(x / ticks[-1]) >= math.log(xs[-1] / xs[0]) * 0.09 * len(str(x)) / inches * 1.3:
            ticks.append(x)
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axhline(1, color="black", linewidth=1)
    axes.grid()
    lines = wrapped(f"crossover: {', '.join(marks)}", inches)[:3] if marks else []
    axes.set(xlabel="\n".join([AXES[axis], *lines]), ylabel="speedup (log scale)")
