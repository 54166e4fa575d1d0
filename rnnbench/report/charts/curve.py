"""A speedup along the dimension that a run varied, with the crossover marked."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from rnnbench.report.charts.frame import (
    GREY,
    ChartFrame,
    Points,
    log_axis,
    plot_line,
    shortened,
    sidesteps,
    wrapped,
)
from rnnbench.report.charts.series import HOLLOW, SeriesStyles
from rnnbench.report.charts.slices import THREADS, coordinate, slice_order, slice_title, slices
from rnnbench.report.content.view import View
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.charts import Curve, Dimension

_MOST_PANELS = 12
_PANEL_INCHES = 4.0, 2.9
_DOTTED = {"linestyle": ":"}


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


def draw(chart: Curve, view: View) -> ChartFrame | None:
    title = f"Speedup over {view.baseline_name} by {chart.along.name}"
    return _draw(view, chart.along, lambda x: view.speedup(x) or view.estimated_speedup(x), title)


def scaling(view: View) -> ChartFrame | None:
    """Each variant against itself at the first thread count, all else being the same."""
    counts = next(iter(view.runs.values())).thread_counts
    if len(counts) < 2:
        return None
    firsts = {
        (row.case.id, _series_name(row, THREADS)): row
        for row in view.rows
        if row.contender.threads == counts[0] and row.status == "ok"
    }

    def over_first(row: Row) -> Estimate | None:
        # There is none where another setting changed with the threads, as under `tune`.
        first = firsts.get((row.case.id, _series_name(row, THREADS)))
        return versus(row, first) if first and row.status == "ok" else None

    title = f"Scaling: each variant's speedup over itself at t={counts[0]}"
    return _draw(view, Dimension(THREADS, THREADS), over_first, title, ideal_from=counts[0])


def _series_name(row: Row, axis: str) -> str:
    """Along threads, one line joins what are otherwise separate series."""
    return row.label.replace(f" t={row.contender.threads}", "", 1) if axis == THREADS else row.label


def _draw(
    view: View,
    along: Dimension,
    speedup_of: Callable[[Row], Estimate | None],
    title: str,
    ideal_from: int | None = None,
) -> ChartFrame | None:
    axis = along.name
    speedups = {id(row): estimate for row in view.rows if (estimate := speedup_of(row))}

    def length(group: list[Row]) -> int:
        return len({coordinate(view, row, axis) for row in group})

    rows = [row for row in view.rows if id(row) in speedups]
    groups = [group for group in slices(view, rows, (axis,)) if length(group) > 1]
    # Two points make a poor curve, so they are drawn only where there is nothing better.
    groups = [group for group in groups if length(group) > 2] or groups
    shown = sorted(groups, key=length, reverse=True)[:_MOST_PANELS]
    if not shown:
        return None
    shown.sort(key=lambda group: slice_order(view, group[0], (axis,)))
    styles = SeriesStyles(view)
    names: dict[str, str] = {}
    for row in itertools.chain(*shown):
        names.setdefault(_series_name(row, axis), row.label)
    legend = styles.legend(names.values())
    for handle, name in zip(legend, names, strict=True):
        handle.set_label(shortened(name))

    def series(group: list[Row], estimated: bool) -> dict[str, Points]:
        return {
            name: sorted(
                (coordinate(view, row, axis), speedups[id(row)])
                for row in group
                if _series_name(row, axis) == name and bool(row.estimated) == estimated
            )
            for name in names
        }

    lines = [series(group, estimated=False) for group in shown]
    note = "Bars are 95% intervals." + (
        " The dashed line is perfect scaling." if ideal_from else ""
    )
    if any(row.estimated for row in itertools.chain(*shown)):
        note += " Hollow points are estimated, not measured."
    if any(crossovers(points) for panel in lines for points in panel.values()):
        note += (
            " A ring marks a crossover, interpolated between the clear loss and the clear win "
            "given in brackets."
        )
    if len(shown) < len(groups):
        note += f" These are the longest {len(shown)} of {len(groups)} curves."
    columns = min(len(shown), 3)
    size = _PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * math.ceil(len(shown) / columns) + 0.5
    frame = ChartFrame(view, title, *size, legend, note)
    for axes, group, panel in zip(frame.grid(len(shown), columns), shown, lines, strict=True):
        marks, estimated = [], series(group, estimated=True)
        present = [name for name in names if panel[name] or estimated[name]]
        xs = sorted({coordinate(view, row, axis) for row in group})
        for name, share in zip(present, sidesteps(len(present)), strict=True):
            shift = (xs[-1] / xs[0]) ** share
            style = styles.of(names[name])
            plot_line(axes, [(x * shift, y) for x, y in estimated[name]], style | HOLLOW | _DOTTED)
            marks += [f"{name} {each}" for each in _plot(axes, panel[name], style, shift)]
        ys = [y for row in group for y in speedups[id(row)] if y]
        if ideal_from:
            ideal = [x / ideal_from for x in xs]
            axes.plot(xs, ideal, color=GREY, linestyle="--", linewidth=1)
            ys += ideal
        frame.title_panel(axes, slice_title(view, group[0], (axis,)))
        log_axis(axes.yaxis, [1, *ys], 6, "x")
        _label_axes(axes, xs, along.label, marks, frame.panel_inches)
    return frame


def _plot(axes: Axes, points: Points, style: dict[str, Any], shift: float) -> list[Crossover]:
    plot_line(axes, [(x * shift, y) for x, y in points], style)
    found = crossovers(points)
    rings = [each.near * shift for each in found]
    axes.plot(rings, [1] * len(rings), "o", markersize=11, fillstyle="none", color=style["color"])
    return found


def _label_axes(axes: Axes, xs: list[float], label: str, marks: list[str], inches: float) -> None:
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
    axes.set(xlabel="\n".join([label, *lines]), ylabel="speedup (log scale)")
