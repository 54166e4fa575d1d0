"""The charts of `rnnbench explain`: where a call's time goes, and how near the limit it is."""

import itertools
import math

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from rnnbench.base.units import figure
from rnnbench.report.charts.frame import ChartFrame, Heading
from rnnbench.report.charts.scales import log_axis
from rnnbench.report.charts.series import RowStyles
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import case_label, shortened
from rnnbench.report.content import explanation
from rnnbench.report.content.explanation import roofline
from rnnbench.report.content.view import View
from rnnbench.results.profile import OUTSIDE, Roofline
from rnnbench.results.rows import Row
from rnnbench.workloads.profiling import category_name, profile_categories

_MOST_PANELS = 12
# From Paul Tol's muted palette, so that no kind of work has a variant's colour.
_FILLS = ("#332288", "#44AA99", "#CC6677", "#DDCC77", "#882255", "#88CCEE", "#117733", "#999933")


def category_fills(view: View) -> dict[str, str]:
    names = (category_name(view.workload, each) for each in profile_categories(view.workload))
    return dict(zip(names, itertools.cycle(_FILLS)))


def _first_cases(cases: list[list[Row]]) -> tuple[list[list[Row]], str]:
    """Returns as many non-empty cases as get a panel, and a note if some are left out."""
    cases = [rows for rows in cases if rows]
    cut = f" These are the first {_MOST_PANELS} of {len(cases)} cases."
    return cases[:_MOST_PANELS], cut * (len(cases) > _MOST_PANELS)


def shares(view: View) -> ChartFrame | None:
    """Draws each profiled call as a bar divided by kind of work, or returns None if none was."""
    explained = [
        [x for x in rows if x.status == "ok" and explanation.shares(x)] for rows in view.cases
    ]
    cases, cut = _first_cases(explained)
    if not cases:
        return None
    columns = 1 if len(cases) <= 3 else 2
    height = math.ceil(len(cases) / columns) * (0.3 * max(map(len, cases)) + 1.0)
    fills = category_fills(view)
    fills[OUTSIDE] = "#DDDDDD"
    seen = {k for rows in cases for x in rows for k, v in explanation.shares(x).items() if v}
    legend = [Patch(color=fill, label=name) for name, fill in fills.items() if name in seen]
    note = (
        "A bar's length is the measured time of a call. Its parts are the profiler's shares." + cut
    )
    heading = Heading("Where a call's time goes", legend, [note])
    frame = ChartFrame(view, heading, 8.5 if columns == 1 else 13, height)
    for axes, rows in zip(frame.grid(len(cases), columns), cases, strict=True):
        wholes = [row.time.value for row in rows if row.time]
        starts = [0.0] * len(rows)
        for category, fill in fills.items():
            parts = [
                explanation.shares(x)[category] * ms for x, ms in zip(rows, wholes, strict=True)
            ]
            bars = axes.barh(range(len(rows)), parts, 0.7, starts, color=fill)
            starts = [start + part for start, part in zip(starts, parts, strict=True)]
        axes.bar_label(bars, list(map(figure, wholes)), padding=4)
        axes.set_yticks(range(len(rows)), [shortened(row.label, 30) for row in rows])
        axes.set(xlim=(0, 1.14 * max(wholes)), ylim=(len(rows) - 0.4, -0.6), xlabel="ms per call")
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= axes.get_xlim()[1]])
        frame.title_panel(axes, case_label(rows[0]), beside=1)
    return frame


def rooflines(view: View) -> ChartFrame | None:
    """Draws each row's GFLOP/s under the machine's roofline, or returns None if no row has one."""
    cases, cut = _first_cases([[row for row in rows if roofline(row)] for rows in view.cases])
    if not cases:
        return None
    styles = RowStyles(row for rows in cases for row in rows)
    columns = min(len(cases), 3)
    note = (
        "The line is the machine's limit, from its measured rate of matrix products and its memory "
        "bandwidth for weights of this size. All variants of a case count the same bytes." + cut
    )
    height = 3.0 * math.ceil(len(cases) / columns) + 0.6
    heading = Heading("How near the machine's limit", styles.legend(), [note])
    frame = ChartFrame(view, heading, 4.2 * columns, height)
    for axes, rows in zip(frame.grid(len(cases), columns), cases, strict=True):
        roofs = {roof for row in rows if (roof := roofline(row))}
        xs, ys = _plot_roofs(axes, roofs)
        for row in rows:
            if (roof := roofline(row)) and row.gflops:
                axes.plot(roof.intensity, row.gflops, markersize=7, **styles.of(row))
                ys.append(row.gflops)
        log_axis(axes.xaxis, xs, 6)
        log_axis(axes.yaxis, ys, 6)
        axes.grid()
        axes.set(xlabel="FLOP per byte moved (log scale)", ylabel="GFLOP/s (log scale)")
        frame.title_panel(axes, case_label(rows[0]))
    return frame


def _plot_roofs(axes: Axes, roofs: set[Roofline]) -> tuple[list[float], list[float]]:
    """Draws the rooflines, and returns the x and y values that the axes must cover."""
    marks = [x for roof in roofs for x in (roof.intensity, roof.peak_gflops / roof.bandwidth)]
    xs, ys = [min(marks) / 4, max(marks) * 4], []
    for roof in roofs:
        corners = [xs[0], roof.peak_gflops / roof.bandwidth, xs[1]]
        heights = [min(roof.peak_gflops, x * roof.bandwidth) for x in corners]
        axes.plot(corners, heights, color=GREY)
        ys += heights
    return xs, ys
