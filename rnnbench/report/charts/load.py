"""The p99 of each setting against the rate of requests, with the limit."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rnnbench.report.charts.frame import ChartFrame, log_axis
from rnnbench.report.charts.latency import LIMIT, MOST_PANELS, RING
from rnnbench.report.charts.series import HOLLOW, SeriesStyles, series_of
from rnnbench.report.content.view import View
from rnnbench.results import load
from rnnbench.results.rows import Row

_NOTE = (
    "Requests arrive at random, and their latency includes waiting. Hollow markers are short runs "
    "of the search; one that clearly passed the limit was ended early. Filled ones are fresh runs, "
    "with a 95% interval. Slow rows were not tried."
)


def draw(view: View) -> ChartFrame | None:
    tried = (
        (name, [x for x in rows if x.measurement.search], s) for name, rows, s in view.networks
    )
    networks = [each for each in tried if each[1]][:MOST_PANELS]
    if not networks:
        return None
    styles, columns = SeriesStyles(view), min(len(networks), 2)
    legend = styles.legend(series_of(row for _, rows, _ in networks for row in rows))
    keys = {"limit": LIMIT} | ({"recommended": RING} if view.recommended else {})
    legend += [Line2D([], [], label=label, **style) for label, style in keys.items()]
    size = 7.5 if columns == 1 else 11, 4 * math.ceil(len(networks) / columns)
    frame = ChartFrame(view, "Latency under load", *size, legend, _NOTE)
    for axes, (name, rows, limit_s) in zip(
        frame.grid(len(networks), columns), networks, strict=True
    ):
        _draw_network(axes, view, styles, rows, 1000 * limit_s)
        frame.title_panel(axes, name)
    return frame


def _draw_network(
    axes: Axes, view: View, styles: SeriesStyles, rows: Sequence[Row], limit_ms: float
) -> None:
    extent = [limit_ms]
    for row in rows:
        style = styles.of(row.label)
        points = sorted((x.rate, load.percentile_ms(x, 99)) for x in row.measurement.search)
        axes.plot(*zip(*points, strict=True), lw=1, ms=5, **style, **HOLLOW)
        extent += [ms for _, ms in points]
        for offered in row.measurement.confirmation:
            value, low, high = load.p99(offered)
            axes.plot(offered.rate, value, ms=6, **style)
            axes.vlines(offered.rate, low or value, high or value, color=style["color"], lw=2)
            extent += [low or value, high or value]
            if view.is_recommended(row) and offered.rate == row.requests_per_s:
                axes.plot(offered.rate, value, **RING)
        if len({each.case.id for each in rows}) > 1:
            axes.annotate(
                f"batch {row.case.samples}", points[0], (6, -10), textcoords="offset points", size=8
            )
    axes.axhline(limit_ms, **LIMIT)
    log_axis(axes.yaxis, extent)
    axes.set(xlabel="requests per second", ylabel="p99 in ms (log scale)", xlim=(0, None))
    axes.grid()
