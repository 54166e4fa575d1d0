"""Each case's time over three or more runs, in the order of their dates."""

import math

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rnnbench.report.charts.frame import (
    ChartFrame,
    case_label,
    log_axis,
    plot_line,
    shortened,
    sidesteps,
)
from rnnbench.report.charts.series import SeriesStyles
from rnnbench.report.content.view import View

FEWEST_RUNS = 3
_MOST_PANELS = 12
_MOST_TICKS = 12


def draw(view: View) -> ChartFrame | None:
    sound = ([x for x in rows if x.status == "ok" and not x.case.alias_of] for rows in view.cases)
    cases = [rows for rows in sound if len({row.source for row in rows}) >= FEWEST_RUNS]
    if not cases:
        return None
    shown = sorted(cases, key=len, reverse=True)[:_MOST_PANELS]
    order = sorted(view.runs, key=lambda name: view.runs[name].created)
    looks = SeriesStyles(view)
    styles = {x.role.label: looks.of(x.label) for rows in shown for x in reversed(rows)}
    legend = [Line2D([], [], label=shortened(name), **styles[name]) for name in sorted(styles)]
    note = "Bars are 95% intervals within a run. Whole runs drift by more than that."
    if len(shown) < len(cases):
        note += f" These are {len(shown)} of {len(cases)} cases."
    columns = min(len(shown), 2)
    size = max(5.0 * columns, 7), 3.9 * math.ceil(len(shown) / columns)
    frame = ChartFrame(view, "Time per call, run by run", *size, legend, note)
    for axes, rows in zip(frame.grid(len(shown), columns), shown, strict=True):
        for (name, style), share in zip(styles.items(), sidesteps(len(styles)), strict=True):
            mine = ((order.index(x.source), x.time) for x in rows if x.role.label == name)
            plot_line(axes, sorted((x + share * len(order), y) for x, y in mine if y), style)
        log_axis(axes.yaxis, [value for row in rows for value in row.time or () if value], 6)
        frame.title_panel(axes, case_label(rows[0]))
        _label_axes(axes, view, order)
    return frame


def _label_axes(axes: Axes, view: View, order: list[str]) -> None:
    places = range(len(order))[:: math.ceil(len(order) / _MOST_TICKS)]
    runs = [(shortened(order[place], 18), view.runs[order[place]]) for place in places]
    labels = [shortened(f"{x.created[:10]} {x.commit[:7]}") + f"\n{name}" for name, x in runs]
    axes.set_xticks(places, labels, rotation=90, size=8)
    low, high = axes.get_xlim()
    axes.set(xlim=(min(low, -0.4), max(high, len(order) - 0.6)), ylabel="ms per call (log scale)")
    axes.grid()
