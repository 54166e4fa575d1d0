"""Each metric's time per update by batch, with a line for each number of classes."""

import math

from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from rnnbench.report.charts.sheet import Looks, Sheet, log_axis, plot_line, series_of
from rnnbench.report.charts.slices import coordinate, slices
from rnnbench.report.view import View
from rnnbench.results.rows import Row

_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))


def _kind(row: Row) -> str:
    extras = row.case.title.split()[2:]
    return " ".join([f"{row.case.spec['params']['classes']} classes", *extras])


def draw(view: View) -> Sheet | None:
    rows = [row for row in view.rows if row.status == "ok" and view.workload == "metrics"]
    batches = sorted({coordinate(row, "batch") for row in rows})
    kinds = list(dict.fromkeys(map(_kind, rows)))
    if len(batches) < 2 or len(kinds) > len(_DASHES):
        return None
    names = list(dict.fromkeys(row.case.name for row in rows))
    looks, labels = Looks(view), series_of(rows)
    dashes = dict(zip(kinds, _DASHES, strict=False))
    legend = looks.legend(labels) + [Line2D([], [], c="k", ls=dashes[x], label=x) for x in kinds]
    columns = min(len(names), 5 if len(names) > 8 else 4)
    size = 2.7 * columns, 2.6 * math.ceil(len(names) / columns) + 0.4
    sheet = Sheet(view, "Time per metric update", *size, legend, "Bars are 95% intervals.")
    extent = [value for row in rows for value in row.time or () if value]
    for axes, name in zip(sheet.grid(len(names), columns), names, strict=True):
        for label in labels:
            mine = (row for row in rows if (row.case.name, row.label) == (name, label))
            for line in slices(mine, ("batch",)):
                points = sorted((coordinate(row, "batch"), row.time) for row in line if row.time)
                plot_line(axes, points, {**looks.of(label), "ls": dashes[_kind(line[0])]})
        log_axis(axes.yaxis, extent, 6)
        axes.set(xscale="log", xlabel="batch (samples)", ylabel="ms per update (log scale)")
        ticks = batches[:: math.ceil(len(batches) / 4)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_title(name, weight="bold")
        axes.grid()
    return sheet
