"""The p99 of each setting against the rate of requests, with the limit."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from rnnbench.report.charts.frame import ChartFrame
from rnnbench.report.charts.latency import LIMIT, RING, panels
from rnnbench.report.charts.scales import log_axis
from rnnbench.report.charts.series import HOLLOW, RowStyles
from rnnbench.report.content.view import View
from rnnbench.results import load
from rnnbench.results.rows import Row

_NOTE = (
    "Requests arrive at random, and their latency includes waiting. Hollow markers are short trial "
    "runs, which end early once clearly over the limit. Filled markers are the longer runs that "
    "confirm a rate, with a 95% interval. Variants too slow to win were not tried."
)


def draw(view: View) -> ChartFrame | None:
    tried = (
        (name, [x for x in rows if x.measurement.search], s) for name, rows, s in view.networks
    )
    networks = [each for each in tried if each[1]]
    return (
        panels(view, networks, _draw_network, "Latency under load", _NOTE, {}) if networks else None
    )


def _draw_network(
    axes: Axes, view: View, styles: RowStyles, rows: Sequence[Row], limit_ms: float
) -> None:
    extent = [limit_ms]
    for row in rows:
        style = styles.of(row)
        points = sorted((x.rate, load.percentile_ms(x, 99)) for x in row.measurement.search)
        axes.plot(*zip(*points, strict=True), lw=1, ms=5, **style, **HOLLOW)
        extent += [ms for _, ms in points]
        for test in row.measurement.confirmation:
            value, low, high = load.p99(test)
            axes.plot(test.rate, value, ms=6, **style)
            axes.vlines(test.rate, low or value, high or value, color=style["color"], lw=2)
            extent += [low or value, high or value]
            if view.is_recommended(row) and test.rate == row.requests_per_s:
                axes.plot(test.rate, value, **RING)
        if len({each.case.id for each in rows}) > 1:
            axes.annotate(
                f"batch {row.case.samples}", points[0], (6, -10), textcoords="offset points", size=8
            )
    axes.axhline(limit_ms, **LIMIT)
    log_axis(axes.yaxis, extent)
    axes.set(xlabel="requests per second", ylabel="p99 in ms (log scale)", xlim=(0, None))
    axes.grid()
