"""Many cases at a glance: a panel for each group.

Speedups are plotted against batch x steps where possible. Otherwise cases are in rising order.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from rnnbench.base.units import count_text
from rnnbench.findings import summaries
from rnnbench.findings.thresholds import Threshold
from rnnbench.findings.words import speedups
from rnnbench.report.charts import wording
from rnnbench.report.charts.arrangement import Arrangement, Key, Point
from rnnbench.report.charts.frame import ChartFrame, Heading, small_size
from rnnbench.report.charts.marks import draw_marks, draw_unity
from rnnbench.report.charts.measures import SPEEDUP
from rnnbench.report.charts.panels import Margins, Panel, lay_out, usual_columns
from rnnbench.report.charts.scales import Scale, log_axis
from rnnbench.report.charts.series import Series, legend_of, series_of
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import shortened, text_inches
from rnnbench.report.content.records import TOKENS

_SLIDE_WIDTH = 12.0
_FEWEST_SIZES = 3
_SHADE = "#FBE9DD"


def draw(chart: Arrangement) -> ChartFrame:
    series, count, size = series_of(chart), len(chart.panels), chart.request.size
    columns, tokens = usual_columns(count), _tokens(chart)
    is_roomy = not size or size[0] * size[1] >= 6 * count
    # Each mode gets a line of the grid, so that a cell's two panels stand one above the other.
    ordered = dict(sorted(chart.panels.items(), key=lambda item: item[1][0].row.case.mode))
    panels = [
        Panel(
            chart.panel_title(key),
            f"{chart.traits.name(TOKENS)} (log scale)" if tokens else _rank_label(points),
            _remarks(chart, key) if is_roomy else (),
        )
        for key, points in ordered.items()
    ]
    notes = wording.notes(chart)
    limit = wording.threshold_of(chart.view, [x.row for x in chart.points]) if tokens else None
    if limit:
        notes.append(f"The shade marks {speedups.TOKENS} of {limit.limit:,} or below.")
    if chart.measure is SPEEDUP and any(point.is_estimate for point in chart.points):
        notes.append("Counts and geometric means take in the estimates.")
    if not tokens and chart.measure is not SPEEDUP:
        notes.append(chart.view.workload.presentation.title_note)
    heading = Heading(wording.title(chart), legend_of(chart, series, "dots"), notes, chart.request)
    height = (2.85 if count > 3 else 4) * math.ceil(count / columns)
    frame = ChartFrame(chart.view, heading, min(5.0 * columns, _SLIDE_WIDTH), height, size)
    figures = [point.figure for point in chart.points if point.figure]
    scale = Scale.of_chart(chart, figures)
    if tokens and scale.kind == "stretched":
        scale = replace(scale, kind="log")
    margins = Margins(scale.tick_inches, 0.16 if tokens else 0)
    grid = lay_out(frame, panels, scale.label, margins, columns=None if size else columns)
    for axes, points in zip(grid.axes, ordered.values(), strict=True):
        if tokens:
            _plot_by_tokens(axes, chart, points, series)
            _set_tokens_axis(axes, tokens, limit, grid.width)
        else:
            _plot_by_rank(axes, points, series, grid.width)
        axes.grid(axis="y")
        scale.apply(axes.yaxis, grid.height)
        if chart.measure.is_ratio:
            draw_unity(axes)
    if tokens and is_roomy:
        _name_sides(grid.axes[0])
    return frame


def _tokens(chart: Arrangement) -> list[int]:
    """Returns the values of batch x steps, or none if they cannot be the axis."""
    found = {chart.traits.value(point.row, TOKENS) for point in chart.points}
    is_axis = chart.measure is SPEEDUP and None not in found and len(found) >= _FEWEST_SIZES
    return sorted(found) if is_axis else []


def _rank_label(points: Sequence[Point]) -> str:
    return f"{count_text(len({point.x for point in points}), 'case')}, in rising order"


def _remarks(chart: Arrangement, key: Key) -> list[str]:
    """Returns the lines under a panel's title, which sum up its figures if it has one series."""
    points = chart.panels[key]
    if len({point.series for point in points}) > 1:
        return []
    if chart.measure is SPEEDUP:
        lists = summaries.rivals(wording.rivals(chart, points, key))
        return speedups.panel_remarks(summaries.summarize(lists[0])) if len(lists) == 1 else []
    ranked = sorted(((x.figure.value, x.x) for x in points if x.figure), key=lambda each: each[0])
    ends = [
        f"{chart.measure.text(value)} at {shortened(chart.traits.words(chart.x, x, True), 30)}"
        for value, x in (ranked[0], ranked[-1])
    ]
    return [f"from {ends[0]} to {ends[1]}" if len(ranked) > 1 else ends[0]]


def _plot_by_tokens(
    axes: Axes, chart: Arrangement, points: Sequence[Point], series: dict[Key, Series]
) -> None:
    for key, each in series.items():
        placed = [
            (chart.traits.value(point.row, TOKENS), point.figure, point.is_estimate)
            for point in points
            if point.series == key and point.figure
        ]
        draw_marks(axes, placed, each, "dots", sidestep=2 * (each.number - (len(series) - 1) / 2))
    # A measurement is not hidden by the estimates that share its place.
    for line in axes.lines:
        line.set_zorder(2 if line.get_markerfacecolor() == "white" else 2.1)


def _set_tokens_axis(axes: Axes, tokens: list[int], limit: Threshold | None, inches: float) -> None:
    share = (text_inches("100k") + 0.07) / inches
    log_axis(axes.xaxis, tokens, max(int(inches / 0.5), 2), "", lambda _: share)
    if limit:
        start, end = axes.get_xlim()
        # The edge lies a little past the limit, so that the marks on it are inside.
        edge = min(math.sqrt(limit.limit * limit.next_size), 1.25 * limit.limit)
        axes.axvspan(start, edge, color=_SHADE, linewidth=0, zorder=0)
        axes.set_xlim(start, end)


def _name_sides(axes: Axes) -> None:
    """Labels which side of 1x is the faster."""
    note = partial(axes.annotate, xycoords="axes fraction", ha="right", color=GREY)
    low, high = axes.get_ylim()
    if high > 2:
        note("faster \N{UPWARDS ARROW}", (0.99, 0.99), va="top", size=small_size())
    if low < 0.5:
        note("slower \N{DOWNWARDS ARROW}", (0.99, 0.02), va="bottom", size=small_size())


def _plot_by_rank(
    axes: Axes, points: Sequence[Point], series: dict[Key, Series], inches: float
) -> None:
    # All of a case's series share one place, which is ranked by the figure of the first.
    firsts: dict[Key, float] = {}
    for point in sorted(points, key=lambda each: series[each.series].number):
        firsts.setdefault(point.x, point.figure.value if point.figure else 0)
    places = {key: place for place, key in enumerate(sorted(firsts, key=firsts.__getitem__))}
    for key, each in series.items():
        aside = 0.6 * (each.number - (len(series) - 1) / 2) / len(series)
        own = [x for x in points if x.series == key]
        placed = [(places[x.x] + aside, x.figure, x.is_estimate) for x in own if x.figure]
        draw_marks(axes, placed, each, "dots")
    # Crowded dots are made smaller, so that a hollow one does not cover its neighbours.
    for line in axes.lines:
        line.set_markersize(min(line.get_markersize(), max(72 * inches / len(points), 3)))
    room = 0.5 + 0.02 * len(places)
    axes.set(xticks=[], xlim=(-room, len(places) - 1 + room))
