"""Charts whose figure is on the vertical axis: lines, a scatter, and a few bars or dots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from rnnbench.findings.thresholds import crossovers
from rnnbench.findings.words.speedups import crossover_text
from rnnbench.report.charts import wording
from rnnbench.report.charts.arrangement import Arrangement, Key, Point
from rnnbench.report.charts.frame import ChartFrame, Heading, small_size
from rnnbench.report.charts.marks import draw_marks, draw_unity
from rnnbench.report.charts.panels import Grid, Margins, Panel, lay_out, usual_columns, widest
from rnnbench.report.charts.scales import Scale, log_axis, spaced
from rnnbench.report.charts.series import Series, coloured, legend_of, series_of
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import font_size, line_inches, shortened, text_inches
from rnnbench.report.charts.traits import SELF_EVIDENT
from rnnbench.results.stats import Estimate

_LOG_X_FROM = 6
"""The ratio between a sweep's ends from which it gets a log axis."""
_MOST_UPRIGHT = 10


def suits(chart: Arrangement) -> bool:
    """Says whether the chart can be drawn upright.

    Bars and dots with many or long labels are listed downwards instead.
    """
    if chart.request.kind in ("lines", "scatter"):
        return True
    if chart.request.x in ("", "shape"):
        return False
    labels = [_label(chart, key) for key in chart.places(chart.points)]
    return len(labels) <= _MOST_UPRIGHT and _fit_side_by_side(chart, labels)


def _page_width(chart: Arrangement) -> float:
    size = chart.request.size
    return size[0] if size else max(7, 3.9 * usual_columns(len(chart.panels)))


def _fit_side_by_side(chart: Arrangement, labels: Sequence[str]) -> bool:
    room = _page_width(chart) / usual_columns(len(chart.panels)) - 1
    return (widest(labels) + 0.1) * len(labels) <= room


def _label(chart: Arrangement, key: Key) -> str:
    labels = chart.request.x_labels
    return labels[key[0]] if labels else shortened(chart.traits.text(key[0]), 30)


def _is_numeric(chart: Arrangement) -> bool:
    """Says whether x is drawn to scale, and not as evenly spaced labels."""
    return chart.request.kind in ("lines", "scatter") and chart.traits.is_numeric(chart.x[0])


def _has_round_ticks(chart: Arrangement) -> bool:
    """Says whether x is ticked at round numbers, and not at the values that the rows have."""
    if chart.request.kind != "scatter" or not _is_numeric(chart):
        return False
    xs = [key[0] for key in chart.places(chart.points)]
    return min(xs) > 0 and (chart.traits.is_measured(chart.x[0]) or len(xs) > _MOST_UPRIGHT)


def draw(chart: Arrangement) -> ChartFrame:
    request, series = chart.request, series_of(chart)
    count, columns = len(chart.panels), usual_columns(len(chart.panels))
    is_evident = chart.x[0] in SELF_EVIDENT and chart.x[0] not in request.renames
    x_label = "" if is_evident else chart.traits.name(chart.x[0])
    ordered = chart.panels if request.size else _in_grid_order(chart, columns)
    panels = [
        Panel(chart.panel_title(key), "\n".join([x_label, _crossings(chart, points, series)]))
        for key, points in ordered.items()
    ]
    notes = wording.notes(chart)
    if chart.unsaid:
        notes.append(f"The cases also differ in {', '.join(map(chart.traits.name, chart.unsaid))}.")
    if any("crossover" in panel.x_label for panel in panels):
        notes.append("A ring marks a crossover, between the clear loss and win in brackets.")
    heading = Heading(wording.title(chart), legend_of(chart, series, request.kind), notes, request)
    labels = [] if _is_numeric(chart) else [_label(chart, x) for x in chart.places(chart.points)]
    is_turned = bool(labels) and not _fit_side_by_side(chart, labels)
    under = widest(labels) if is_turned else line_inches() * _most_lines(labels)
    height = (3.3 if count == 1 else 2.8 * math.ceil(count / columns)) + under * (count / columns)
    frame = ChartFrame(chart.view, heading, _page_width(chart), height, request.size)
    whole = _scale(chart, chart.drawn)
    grid = lay_out(
        frame,
        panels,
        whole.label if request.shares_axis else chart.measure.axis,
        Margins(whole.tick_inches, under),
        columns=None if request.size else columns,
        shares_axis=request.shares_axis,
    )
    for axes, points in zip(grid.axes, ordered.values(), strict=True):
        # Panels of a user's chart are there to be compared, so they also get the same x.
        on_axis = points if request.marks_crossovers else chart.points
        place_of = _set_x_axis(axes, chart, chart.places(on_axis), grid, is_turned)
        scale = whole if request.shares_axis else _scale(chart, points)
        _plot(axes, chart, points, series, place_of, grid, scale.bar_start)
        scale.apply(axes.yaxis, grid.height)
        axes.grid(axis="both" if request.kind in ("lines", "scatter") else "y")
        if chart.measure.is_ratio:
            draw_unity(axes)
    return frame


def _in_grid_order(chart: Arrangement, columns: int) -> dict[Key, list[Point]]:
    """Orders the panels for the grid.

    Where they fill the grid, a cell's panels stand one above the other, a line for each mode.
    """
    if len(chart.panel) != 2:
        return chart.panels
    across, down = (chart.traits.distinct([column]) for column in chart.panel)
    is_full = len(chart.panels) == len(across) * len(down)
    if not is_full or len(across) != columns or len(down) == columns:
        return chart.panels
    return {x + y: chart.panels[x + y] for y in down for x in across}


def _most_lines(labels: Sequence[str]) -> int:
    return 1 + max((label.count("\n") for label in labels), default=0)


def _scale(chart: Arrangement, points: Sequence[Point]) -> Scale:
    """Returns the y scale for these points, with room for any ideal line and values on bars."""
    figures, start = [point.figure for point in points if point.figure], chart.request.ideal_from
    if start:
        figures += [figures[0]._replace(value=point.x[0] / start) for point in points]
    scale = Scale.of_chart(chart, figures)
    if chart.request.kind != "bars":
        return scale
    # Room for the values beyond the longest bars.
    if scale.kind == "linear":
        return replace(scale, high=1.12 * scale.high)
    room = (scale.high / scale.low) ** 0.08
    low = scale.low / room if scale.low < scale.bar_start else scale.low
    return replace(scale, low=low, high=scale.high * room)


def _set_x_axis(
    axes: Axes, chart: Arrangement, keys: list[Key], grid: Grid, is_turned: bool
) -> Callable[[Key], float]:
    """Sets up the x axis, and returns the function from a point's x to its place."""
    labels = {key: _label(chart, key) for key in keys}

    def share(key: Key) -> float:
        label = labels[key]
        inches = line_inches() * _most_lines([label]) if is_turned else text_inches(label) + 0.06
        return inches / grid.width

    if not _is_numeric(chart):
        places = {key: float(number) for number, key in enumerate(keys)}
        shares = {key: place / len(keys) for key, place in places.items()}
        axes.set_xlim(-0.5, len(keys) - 0.5)
    else:
        places = {key: key[0] for key in keys}
        low, high = min(places.values()), max(places.values())
        if _has_round_ticks(chart):
            most = max(int(grid.width / 0.6), 2)
            log_axis(axes.xaxis, (low, high), most, "", lambda _: widest(["0.005"]) / grid.width)
            return places.__getitem__
        is_log = low > 0 and high >= _LOG_X_FROM * low
        scaled, unscaled = (math.log, math.exp) if is_log else (float, float)
        span = scaled(high) - scaled(low) or 1
        shares = {key: (scaled(x) - scaled(low)) / (1.14 * span) for key, x in places.items()}
        axes.set_xscale("log" if is_log else "linear")
        axes.set_xlim(unscaled(scaled(low) - 0.07 * span), unscaled(scaled(high) + 0.07 * span))
    ticks = spaced(shares, share)
    axes.set_xticks([places[x] for x in ticks], [labels[x] for x in ticks], rotation=90 * is_turned)
    axes.xaxis.set_minor_locator(NullLocator())
    return places.__getitem__


def _plot(
    axes: Axes,
    chart: Arrangement,
    points: Sequence[Point],
    series: dict[Key, Series],
    place_of: Callable[[Key], float],
    grid: Grid,
    bar_start: float,
) -> None:
    kind = chart.request.kind
    present = [key for key in series if any(point.series == key for point in points)]
    is_slotted = kind != "lines" and not _is_numeric(chart)
    stays_put = is_slotted or _has_round_ticks(chart)
    slot = 0.8 / len(present)
    for number, key in enumerate(present):
        from_middle = number - (len(present) - 1) / 2
        placed = [
            (place_of(x.x) + is_slotted * slot * from_middle, x.figure, x.is_estimate)
            for x in points
            if x.series == key and x.figure
        ]
        sidestep = 0 if stays_put else from_middle * min(font_size() / 4, 12 / len(present))
        marks = partial(
            draw_marks, axes, kind=kind, thickness=0.92 * slot, start=bar_start, sidestep=sidestep
        )
        if is_slotted and not chart.by:
            for point, one in zip((x for x in points if x.figure), placed, strict=True):
                marks([one], coloured(chart, series[key], point.row))
        else:
            marks(placed, series[key])
        if chart.request.marks_crossovers:
            measured = sorted((x, figure) for x, figure, is_estimate in placed if not is_estimate)
            rings = [each.near for each in crossovers(measured)]
            axes.plot(rings, [1] * len(rings), "o", ms=11, mfc="none", color=series[key].colour)
        if kind == "bars":
            inches = grid.width * slot / len(chart.places(chart.points))
            for place, figure, is_estimate in placed:
                text = "≈" * is_estimate + chart.measure.text(figure.value)
                if text_inches(text, small_size()) <= inches:
                    _write_at_end(axes, text, place, figure, figure.value < bar_start)
    if start := chart.request.ideal_from:
        xs = sorted({point.x[0] for point in points})
        axes.plot(xs, [x / start for x in xs], color=GREY, linestyle="--", linewidth=1)


def _write_at_end(axes: Axes, text: str, place: float, figure: Estimate, hangs: bool) -> None:
    """Writes a value beyond its bar and whisker. A loss hangs down from 1x."""
    end = (figure.low if hangs else figure.high) or figure.value
    style: dict[str, Any] = {"ha": "center", "va": "top" if hangs else "bottom"}
    offset = 0, -2 if hangs else 1.5
    axes.annotate(
        text, (place, end), offset, textcoords="offset points", size=small_size(), **style
    )


def _crossings(chart: Arrangement, points: Sequence[Point], series: dict[Key, Series]) -> str:
    """Returns the text under a panel that says where its lines cross 1x, if that is marked."""
    found = []
    for key, each in series.items() if chart.request.marks_crossovers else ():
        own = (x for x in points if x.series == key and not x.is_estimate)
        measured = sorted((x.x[0], x.figure) for x in own if x.figure)
        name = f"{each.label} " if len(series) > 1 else ""
        found += [name + crossover_text(each) for each in crossovers(measured)]
    more = f" and {len(found) - 2} more" if len(found) > 2 else ""
    return f"crossover: {', '.join(found[:2])}{more}" if found else ""
