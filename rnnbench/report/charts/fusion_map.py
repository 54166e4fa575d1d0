"""Where fusion wins: speedup by batch and hidden size, diverging at 1x."""

import math

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from rnnbench.report.charts.sheet import FONT_SIZE, Sheet, baseline_of, wrapped
from rnnbench.report.charts.slices import coordinate, slice_title, slices
from rnnbench.report.view import View
from rnnbench.results.rows import Row
from rnnbench.units import ratio_text

_AXES = ("batch", "hidden")
_MOST_PANELS = 9
_MOST_VALUES = 12
_COLOURS = "RdBu"


def _values(group: list[Row], axis: str) -> list[int]:
    return sorted({coordinate(row, axis) for row in group})


def draw(view: View) -> Sheet | None:
    rows = [row for row in view.rows if row.speedup and not row.is_baseline]
    variants = [row.contender.variant for row in rows]
    if view.workload != "rnn" or not rows:
        return None
    subject = "fused" if "fused" in variants else variants[0]
    labels = dict.fromkeys(row.label for row in rows if row.contender.variant == subject)
    groups = [
        group
        for label in labels
        for group in slices((row for row in rows if row.label == label), _AXES)
        if all(len(_values(group, axis)) > 1 for axis in _AXES)
    ]
    shown = sorted(groups, key=len, reverse=True)[:_MOST_PANELS]
    if not shown:
        return None
    shown.sort(key=lambda group: group[0].case.group)
    across, down = (max(min(len(_values(x, axis)), _MOST_VALUES) for x in shown) for axis in _AXES)
    columns = min(len(shown), 2)
    width = columns * max(0.55 * across + 1.2, 3.6) + 1.2
    height = max(math.ceil(len(shown) / columns) * (0.36 * down + 1.2), 2.8)
    note = "Blue: faster. Red: slower. In brackets: no clear difference. Grey: not measured."
    if len(shown) < len(groups):
        note += f" These are the fullest {len(shown)} of {len(groups)} maps."
    title = f"Speedup of {subject} over {baseline_of(rows)} by batch and hidden size"
    sheet = Sheet(view, title, width, height, [], note)
    logs = [math.log2(row.speedup.value) for group in shown for row in group if row.speedup]
    reach = max(math.ceil(max(map(abs, logs))), 1)
    scale = ScalarMappable(Normalize(-reach, reach), _COLOURS)
    panels = sheet.grid(len(shown), columns)
    for axes, group in zip(panels, shown, strict=True):
        heading = slice_title(group[0], _AXES) + (f", {group[0].label}" if len(labels) > 1 else "")
        axes.set_title("\n".join(wrapped(heading, (sheet.width - 1.2) / columns - 1, 10)))
        _paint(axes, group, reach)
    bar = sheet.figure.colorbar(scale, ax=panels, label="speedup (log scale)", aspect=8 * height)
    powers = sorted(
        {sign * n for n in range(0, reach + 1, math.ceil(reach / 3)) for sign in (1, -1)}
    )
    bar.set_ticks(powers, labels=[f"{2.0**power:.3g}x" for power in powers])
    return sheet


def _paint(axes: Axes, group: list[Row], reach: int) -> None:
    """A dense sweep is thinned to evenly spaced values, so that every cell can hold its figure."""
    batches, hiddens = (
        values[:: math.ceil(len(values) / _MOST_VALUES)]
        for values in (_values(group, axis) for axis in _AXES)
    )
    grid = [[math.nan] * len(batches) for _ in hiddens]
    for row in group:
        batch, hidden = (coordinate(row, axis) for axis in _AXES)
        if row.speedup and batch in batches and hidden in hiddens:
            x, y = batches.index(batch), hiddens.index(hidden)
            grid[y][x] = math.log2(row.speedup.value)
            text = ratio_text(row.speedup.value)
            axes.text(
                x,
                y,
                text if row.verdict in ("faster", "slower") else f"({text})",
                ha="center",
                va="center",
                size=FONT_SIZE - 1,
                color="white" if abs(grid[y][x]) > 0.6 * reach else "black",
            )
    axes.set_facecolor("#cccccc")
    axes.pcolormesh(
        range(len(batches)), range(len(hiddens)), grid, vmin=-reach, vmax=reach, cmap=_COLOURS
    )
    axes.set_xticks(range(len(batches)), map(str, batches))
    axes.set_yticks(range(len(hiddens)), map(str, hiddens))
    axes.set(xlabel="batch (samples)", ylabel="hidden units")
