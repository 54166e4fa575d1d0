"""One variant's speedup over two dimensions, in colours that diverge at 1x."""

import math

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from rnnbench.report.charts.frame import FONT_SIZE, ChartFrame
from rnnbench.report.charts.slices import coordinate, slice_order, slice_title, slices
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.units import figure, ratio_text
from rnnbench.workloads.charts import Heatmap

_MOST_PANELS = 12
_MOST_VALUES = 12
_COLOURS = "RdBu"


def _values(view: View, group: list[Row], axis: str) -> list[int]:
    return sorted({coordinate(view, row, axis) for row in group})


def draw(chart: Heatmap, view: View) -> ChartFrame | None:
    speedups = {
        id(x): got for x in view.rows if (got := view.speedup(x) or view.estimated_speedup(x))
    }
    rows, names = [x for x in view.rows if id(x) in speedups], (chart.across.name, chart.down.name)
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
    shown.sort(key=lambda group: slice_order(view, group[0], names))
    across, down = (
        max(min(len(_values(view, x, axis)), _MOST_VALUES) for x in shown) for axis in names
    )
    columns = min(len(shown), 2)
    width = columns * max(0.55 * across + 1.2, 3.6) + 1.2
    height = max(math.ceil(len(shown) / columns) * (0.36 * down + 1.2), 2.8)
    drawn = [row for group in shown for row in group]
    cells = sum(math.prod(len(_values(view, group, x)) for x in names) for group in shown)
    keys = {
        "Blue: faster.": any(speedups[id(row)].value > 1 for row in drawn),
        "Red: slower.": any(speedups[id(row)].value < 1 for row in drawn),
        "In brackets: no clear difference.": not all(_is_clear(speedups[id(x)]) for x in drawn),
        "Hollow, with ~: estimated.": any(row.estimated for row in drawn),
        "Grey: not measured.": cells > len(drawn),
    }
    note = " ".join(key for key, applies in keys.items() if applies)
    if len(shown) < len(groups):
        note += f" These are the fullest {len(shown)} of {len(groups)} maps."
    title = f"Speedup of {subject} over {view.baseline_name} by {' and '.join(names)}"
    frame = ChartFrame(view, title, width, height, [], note)
    logs = [math.log2(speedups[id(row)].value) for row in drawn]
    reach = max(math.ceil(max(map(abs, logs))), 1)
    scale = ScalarMappable(Normalize(-reach, reach), _COLOURS)
    panels = frame.grid(len(shown), columns)
    for axes, group in zip(panels, shown, strict=True):
        heading = slice_title(view, group[0], names) + (
            f", {group[0].label}" if len(labels) > 1 else ""
        )
        frame.title_panel(axes, heading, beside=1.2 / columns)
        _paint(axes, view, chart, [(row, speedups[id(row)]) for row in group], reach)
    bar = frame.figure.colorbar(scale, ax=panels, label="speedup (log scale)", aspect=8 * height)
    powers = sorted(
        {sign * n for n in range(0, reach + 1, math.ceil(reach / 3)) for sign in (1, -1)}
    )
    bar.set_ticks(powers, labels=[f"{2.0**power:.3g}x" for power in powers])
    return frame


def _is_clear(speedup: Estimate) -> bool:
    return speedup.verdict in ("faster", "slower")


def _paint(
    axes: Axes, view: View, chart: Heatmap, cells: list[tuple[Row, Estimate]], reach: int
) -> None:
    """A dense sweep is thinned to evenly spaced values, so that every cell can hold its figure."""
    names = chart.across.name, chart.down.name
    columns, lines = (
        values[:: math.ceil(len(values) / _MOST_VALUES)]
        for values in (_values(view, [row for row, _ in cells], axis) for axis in names)
    )
    grid = [[math.nan] * len(columns) for _ in lines]
    for row, speedup in cells:
        across, down = (coordinate(view, row, axis) for axis in names)
        if across in columns and down in lines:
            x, y = columns.index(across), lines.index(down)
            grid[y][x] = math.log2(speedup.value)
            text = f"~{figure(speedup.value, 2)}" if row.estimated else ratio_text(speedup.value)
            if row.estimated:
                axes.add_patch(Rectangle((x - 0.4, y - 0.34), 0.8, 0.68, color="white", zorder=2))
            axes.text(
                x,
                y,
                text if _is_clear(speedup) else f"({text})",
                ha="center",
                va="center",
                size=FONT_SIZE - 1,
                color="white" if abs(grid[y][x]) > 0.6 * reach and not row.estimated else "black",
            )
    axes.set_facecolor("#cccccc")
    axes.pcolormesh(
        range(len(columns)), range(len(lines)), grid, vmin=-reach, vmax=reach, cmap=_COLOURS
    )
    axes.set_xticks(range(len(columns)), map(str, columns))
    axes.set_yticks(range(len(lines)), map(str, lines))
    axes.set(xlabel=chart.across.label, ylabel=chart.down.label)
