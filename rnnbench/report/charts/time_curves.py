"""Time along one dimension: a panel for each group, and a line for each other kind of case."""

import math

from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from rnnbench.report.charts.frame import ChartFrame, log_axis, plot_line
from rnnbench.report.charts.series import SeriesStyles, series_of
from rnnbench.report.charts.slices import coordinate, slices
from rnnbench.report.content.view import View
from rnnbench.workloads.charts import TimeCurves

_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))


def draw(chart: TimeCurves, view: View) -> ChartFrame | None:
    axis, rows = chart.along.name, [row for row in view.rows if row.status == "ok"]
    xs = sorted({coordinate(view, row, axis) for row in rows})
    kind_of = {row.case.id: view.workload.describe(row.case, [axis]) for row in rows}
    kinds = list(dict.fromkeys(kind_of.values()))
    if len(xs) < 2 or len(kinds) > len(_DASHES):
        return None
    groups = list(dict.fromkeys(row.case.group for row in rows))
    styles, labels = SeriesStyles(view), series_of(rows)
    dashes = dict(zip(kinds, _DASHES, strict=False))
    legend = styles.legend(labels)
    legend += [Line2D([], [], c="k", ls=dashes[kind], label=kind) for kind in kinds if kind]
    columns = min(len(groups), 5 if len(groups) > 8 else 4)
    size = 2.7 * columns, 2.6 * math.ceil(len(groups) / columns) + 0.4
    frame = ChartFrame(view, chart.title, *size, legend, "Bars are 95% intervals.")
    extent = [value for row in rows for value in row.time or () if value]
    for axes, group in zip(frame.grid(len(groups), columns), groups, strict=True):
        for label in labels:
            mine = (row for row in rows if (row.case.group, row.label) == (group, label))
            for line in slices(view, mine, (axis,)):
                points = sorted((coordinate(view, x, axis), x.time) for x in line if x.time)
                dash = dashes[kind_of[line[0].case.id]]
                plot_line(axes, points, {**styles.of(label), "ls": dash})
        log_axis(axes.yaxis, extent, 6)
        axes.set(xscale="log", xlabel=chart.along.label, ylabel=f"{chart.unit} (log scale)")
        ticks = xs[:: math.ceil(len(xs) / 4)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_title(group, weight="bold")
        axes.grid()
    return frame
