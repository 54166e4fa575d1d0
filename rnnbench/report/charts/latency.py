"""Latency against throughput, with the limit and the frontier."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rnnbench.report.charts.frame import ChartFrame, Heading
from rnnbench.report.charts.scales import log_axis
from rnnbench.report.charts.series import RowStyles
from rnnbench.report.charts.style import GREY
from rnnbench.report.content.view import View
from rnnbench.results.latency import throughput
from rnnbench.results.rows import Row

_MOST_PANELS = 6
LIMIT: dict[str, Any] = {"color": "#B22222", "ls": "--", "lw": 1.2}
_FRONTIER: dict[str, Any] = {"color": GREY, "ls": ":", "lw": 1.2}
RING: dict[str, Any] = {"marker": "o", "ms": 13, "mfc": "none", "color": "black", "ls": ""}
_NOTE = (
    "Each marker is a typical call, with no queue. The dotted line joins those that nothing beats "
    "in both time and throughput, and their labels give the batch."
)
_P99_NOTE = " Where a p99 was sampled, a line rises to it, and a bar shows its 95% interval."


def draw(view: View) -> ChartFrame | None:
    if not view.networks or any(run.under_load for run in view.runs.values()):
        return None
    note = _NOTE + _P99_NOTE * any(row.p99 for _, ranked, _ in view.networks for row in ranked)
    title, keys = "Latency against throughput", {"frontier": _FRONTIER}
    return panels(view, view.networks, _draw_network, title, note, keys)


def panels(
    view: View,
    networks: Sequence[tuple[str, list[Row], float]],
    draw_one: Callable[[Axes, View, RowStyles, Sequence[Row], float], None],
    title: str,
    note: str,
    keys: dict[str, dict[str, Any]],
) -> ChartFrame:
    """Draws a panel for each of the first few networks. `keys` are further legend entries."""
    if len(networks) > _MOST_PANELS:
        note += f" The first {_MOST_PANELS} of {len(networks)} networks are shown."
    networks = networks[:_MOST_PANELS]
    styles = RowStyles(row for _, rows, _ in networks for row in rows)
    legend, columns = styles.legend(), min(len(networks), 2)
    keys = {"limit": LIMIT, **keys} | ({"recommended": RING} if view.recommended else {})
    legend += [Line2D([], [], label=label, **style) for label, style in keys.items()]
    size = 7.5 if columns == 1 else 11, 4 * math.ceil(len(networks) / columns)
    frame = ChartFrame(view, Heading(title, legend, [note]), *size)
    grid = frame.grid(len(networks), columns)
    for axes, (name, rows, limit_s) in zip(grid, networks, strict=True):
        draw_one(axes, view, styles, rows, 1000 * limit_s)
        frame.title_panel(axes, name)
    return frame


def _draw_network(
    axes: Axes, view: View, styles: RowStyles, ranked: Sequence[Row], limit_ms: float
) -> None:
    frontier: list[tuple[float, float]] = []
    extent = [limit_ms]
    for row in ranked:
        assert row.time is not None
        x, y, style = throughput(row), row.time.value, styles.of(row)
        axes.plot(x, y, ms=5, **style)
        extent += [y, *filter(None, row.p99 or ())]
        if p99 := row.p99:
            axes.vlines(x, y, p99.value, color=style["color"], lw=0.8)
            axes.vlines(x, p99.low or p99.value, p99.high or p99.value, color=style["color"], lw=3)
            axes.plot(x, p99.value, marker="_", ms=10, color=style["color"])
        if view.is_recommended(row):
            axes.plot(x, y, **RING)
        if not frontier or y < frontier[-1][1]:
            frontier.append((x, y))
            batch = str(row.case.samples or "")
            axes.annotate(batch, (x, y), (8, -9), textcoords="offset points", size=8, color=GREY)
    axes.plot(*zip(*frontier, strict=True), zorder=0, **_FRONTIER)
    axes.axhline(limit_ms, **LIMIT)
    log_axis(axes.xaxis, map(throughput, ranked))
    log_axis(axes.yaxis, extent)
    unit = "samples" if ranked[0].case.samples else "calls"
    axes.set(xlabel=f"{unit} per second (log scale)", ylabel="ms per call (log scale)")
    axes.grid()
