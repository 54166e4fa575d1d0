"""One variant's speedup over two dimensions, in colours that diverge at 1x."""

import math

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from rnnbench.report.charts.frame import FONT_SIZE, ChartFrame, wrapped
from rnnbench.report.charts.slices import coordinate, slice_title, slices
from rnnbench.report.view import View
from rnnbench.results.rows import Row
from rnnbench.units import ratio_text
from rnnbench.workloads.charts import Heatmap

_MOST_PANELS = 9
_MOST_VALUES = 12
_COLOURS = "RdBu"


def _values(view: View, group: list[Row], axis: str) -> list[int]:
    return sorted({coordinate(view, row, axis) for row in group})


def draw(chart: Heatmap, view: View) -> ChartFrame | None:
    rows, names = [x for x in view.rows if view.speedup(x)], (chart.across.name, chart.down.name)
    variants = [row.contender.variant for row in rows]
    if not rows:
        return None
    subject = chart.subject if chart.subject in variants else variants[0]
    labels = dict.fromkeys(row.label for row in rows if row.contender.variant == subject)
    groups = [
        group
        for label in labels
        for group in slices(view, (row for row in rows if row.label == label), names)
        if all(len(_values(view, group, axis)) > 1 for axis in names)
    ]
    shown = sorted(groups, key=len, reverse=True)[:_MOST_PANELS]
    if not shown:
        return None
    shown.sort(key=lambda group: group[0].case.group)
    across, down = (
        max(min(len(_values(view, x, axis)), _MOST_VALUES) for x in shown) for axis in names
    )
    columns = min(len(shown), 2)
    width = columns * max(0.55 * across + 1.2, 3.6) + 1.2
    height = max(math.ceil(len(shown) / columns) * (0.36 * down + 1.2), 2.8)
    note = "Blue: faster. Red: slower. In brackets: no clear difference. Grey: not measured."
    if len(shown) < len(groups):
        note += f" These are the fullest {len(shown)} of {len(groups)} maps."
    title = f"Speedup of {subject} over {view.baseline_name} by {' and '.join(names)}"
    frame = ChartFrame(view, title, width, height, [], note)
    logs = [math.log2(x.value) for group in shown for x in map(view.speedup, group) if x]
    reach = max(math.ceil(max(map(abs, logs))), 1)
    scale = ScalarMappable(Normalize(-reach, reach), _COLOURS)
    panels = frame.grid(len(shown), columns)
    for axes, group in zip(panels, shown, strict=True):
        heading = slice_title(view, group[0], names) + (
            f", {group[0].label}" if len(labels) > 1 else ""
        )
        axes.set_title("\n".join(wrapped(heading, (frame.width - 1.2) / columns - 1, 10)))
        _paint(axes, view, chart, group, reach)
    bar = frame.figure.colorbar(scale, ax=panels, label="speedup (log scale)", aspect=8 * height)
    powers = sorted(
        {sign * n for n in range(0, reach + 1, math.ceil(reach / 3)) for sign in (1, -1)}
    )
    bar.set_ticks(powers, labels=[f"{2.0**power:.3g}x" for power in powers])
    return frame


def _paint(axes: Axes, view: View, chart: Heatmap, group: list[Row], reach: int) -> None:
    """A dense sweep is thinned to evenly spaced values, so that every cell can hold its figure."""
    names = chart.across.name, chart.down.name
    columns, lines = (
        values[:: math.ceil(len(values) / _MOST_VALUES)]
        for values in (_values(view, group, axis) for axis in names)
    )
    grid = [[math.nan] * len(columns) for _ in lines]
    for row in group:
        across, down = (coordinate(view, row, axis) for axis in names)
        if (speedup := view.speedup(row)) and across in columns and down in lines:
            x, y = columns.index(across), lines.index(down)
            grid[y][x] = math.log2(speedup.value)
            text = ratio_text(speedup.value)
            axes.text(
                x,
                y,
                text if speedup.verdict in ("faster", "slower") else f"({text})",
                ha="center",
                va="center",
                size=FONT_SIZE - 1,
                color="white" if abs(grid[y][x]) > 0.6 * reach else "black",
            )
    axes.set_facecolor("#cccccc")
    axes.pcolormesh(
        range(len(columns)), range(len(lines)), grid, vmin=-reach, vmax=reach, cmap=_COLOURS
    )
    axes.set_xticks(range(len(columns)), map(str, columns))
    axes.set_yticks(range(len(lines)), map(str, lines))
    axes.set(xlabel=chart.across.label, ylabel=chart.down.label)
