"""A figure over two columns, as coloured cells that hold their values."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from rnnbench.base.errors import UsageError
from rnnbench.base.units import figure, ratio_text
from rnnbench.report.charts import wording
from rnnbench.report.charts.arrangement import Arrangement, Key, Point
from rnnbench.report.charts.frame import ChartFrame, DoesNotFit, Heading, margin, small_size
from rnnbench.report.charts.panels import Grid, Margins, Panel, lay_out, widest
from rnnbench.report.charts.scales import number_text, spaced
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import line_inches, shortened, text_inches, wrapped

_MOST_NUMBERED = 24
"""The most tiles across or down in a map whose tiles all hold their numbers."""
_SIZED_FOR_IF_DENSE = 12
_STRONGEST = 8
"""The ratio that gets the colour of the key's end, so that outliers do not pale the rest."""


def draw(chart: Arrangement) -> ChartFrame:
    size, count = chart.request.size, len(chart.panels)
    across = [_label(chart, key) for key in chart.places(chart.points)]
    down = [_label(chart, key) for key in chart.traits.distinct(chart.by)]
    cells = [min(x, _SIZED_FOR_IF_DENSE) if _is_dense(chart) else x for x in _most_tiles(chart)]
    columns, key_inches = min(count, 2), text_inches("0.125x") + 0.45
    is_turned = widest(across) > 0.7
    under = widest(across) if is_turned else line_inches()
    width = columns * max(0.8 * cells[0] + widest(down) + 0.6, 3.4) + key_inches
    height = math.ceil(count / columns) * (max(0.42 * cells[1], 1) + 0.75 + under)
    notes = [*_key_notes(chart), *wording.notes(chart)]
    heading = Heading(wording.title(chart), [], notes, chart.request)
    frame = ChartFrame(chart.view, heading, width, height, size)
    length = min(frame.height - 0.5, 3)
    name = chart.axis_name(chart.measure)
    key_label = wrapped(name, max(length, 0.3)) if name else []
    key_inches += len(key_label) * line_inches()
    grid = lay_out(
        frame,
        [Panel(chart.panel_title(key), chart.traits.name(chart.x[0])) for key in chart.panels],
        chart.traits.name(chart.by[0]),
        Margins(widest(down), under),
        columns=None if size else columns,
        shares_axis=False,
        kept_right=key_inches,
    )
    colours = _colours(chart)
    for axes, points in zip(grid.axes, chart.panels.values(), strict=True):
        _paint(axes, chart, points, colours, grid, is_turned)
    key = frame.place(
        frame.width - key_inches + margin() / 2, 0.2, 0.12, length, label="<colorbar>"
    )
    _draw_key(key, chart, colours, length)
    key.set_ylabel("\n".join(key_label))
    return frame


def _most_tiles(chart: Arrangement) -> tuple[int, int]:
    """Returns the most tiles that a panel has, across and down."""
    panels = chart.panels.values()
    across = max(len({point.x for point in points}) for points in panels)
    return across, max(len({point.series for point in points}) for points in panels)


def _is_dense(chart: Arrangement) -> bool:
    """Says whether a panel has too many tiles to write numbers in them."""
    return max(_most_tiles(chart)) > _MOST_NUMBERED


def _label(chart: Arrangement, key: Key) -> str:
    return shortened(chart.traits.text(key[0]), 30)


def _is_unclear(chart: Arrangement, point: Point) -> bool:
    """Says whether the point is a ratio that is neither clearly faster nor clearly slower."""
    verdict = point.figure.verdict if point.figure else ""
    return chart.measure.is_ratio and verdict not in ("faster", "slower")


def _key_notes(chart: Arrangement) -> list[str]:
    """Returns the caption's sentences on how to read the colours and the tiles."""
    notes = [
        "Blue: faster. Red: slower." if chart.measure.is_ratio else f"In {chart.measure.axis}."
    ]
    if _is_dense(chart):
        return [*notes, "There are too many tiles for numbers. Grey: no figure."]
    if any(_is_unclear(chart, point) for point in chart.points):
        notes.append("In brackets: no clear difference.")
    if any(point.figure and point.figure.low for point in chart.points):
        notes.append("Ranges are 95% intervals, where there is room.")
    has_gaps = any(
        len(points) < len({x.x for x in points}) * len({x.series for x in points})
        for points in chart.panels.values()
    )
    return notes + ["Grey: no figure."] * has_gaps


def _colours(chart: Arrangement) -> ScalarMappable:
    found = [point.figure.value for point in chart.points if point.figure]
    asked = chart.request.scale
    if chart.measure.is_ratio and asked == "linear":
        raise UsageError("a map's colours show a loss and a gain alike only with --scale log")
    if chart.measure.is_ratio:
        widest_ratio = max(max(found), 1 / min(found), 2)
        reach = min(2.0 ** math.ceil(math.log2(widest_ratio)), _STRONGEST)
        return ScalarMappable(LogNorm(1 / reach, reach), matplotlib.colormaps["RdBu"])
    is_log = asked == "log" if asked else 20 * min(found) < max(found)
    is_log = is_log and 0 < min(found) < max(found)
    norm = LogNorm(min(found), max(found)) if is_log else Normalize(0, max(found) or 1)
    return ScalarMappable(norm, matplotlib.colormaps["YlGnBu"])


def _draw_key(axes: Axes, chart: Arrangement, colours: ScalarMappable, inches: float) -> None:
    is_ratio, norm = chart.measure.is_ratio, colours.norm
    key = axes.figure.colorbar(colours, cax=axes, extend="both" if is_ratio else "neither")
    ticks = [2.0**power for power in (0, 3, -3, 2, -2, 1, -1)] if is_ratio else key.get_ticks()
    places = {tick: float(norm(tick)) for tick in ticks}
    shown = spaced(places, lambda _: 1.5 * line_inches() / inches)
    key.set_ticks(shown, labels=[number_text(tick) + "x" * is_ratio for tick in shown])
    axes.yaxis.set_minor_locator(NullLocator())


def _paint(
    axes: Axes,
    chart: Arrangement,
    points: Sequence[Point],
    colours: ScalarMappable,
    grid: Grid,
    is_turned: bool,
) -> None:
    """Draws one panel's tiles, their numbers and its tick labels."""
    across, present = chart.places(points), {point.series for point in points}
    down = [key for key in chart.traits.distinct(chart.by) if key in present]
    room = grid.width / len(across), grid.height / len(down)
    cells, is_numbered = [[math.nan] * len(across) for _ in down], not _is_dense(chart)
    for point in points:
        assert point.figure is not None
        x, y = across.index(point.x), down.index(point.series)
        cells[y][x] = point.figure.value
        red, green, blue, _ = colours.cmap(colours.norm(point.figure.value))
        is_dark = 0.3 * red + 0.59 * green + 0.11 * blue < 0.45 and not point.is_estimate
        if point.is_estimate:
            # The outline sets it apart from a measured tile near 1x, which is white too.
            hollow: dict[str, Any] = {"fc": "white", "ec": GREY, "lw": 0.5, "ls": ":", "zorder": 2}
            axes.add_patch(Rectangle((x - 0.47, y - 0.42), 0.94, 0.84, **hollow))
        if is_numbered:
            text, shade = _cell_text(chart, point, *room), "white" if is_dark else "black"
            axes.text(x, y, text, ha="center", va="center", size=small_size(), color=shade)
    axes.set_facecolor("#cccccc")
    edges = ([n - 0.5 for n in range(len(keys) + 1)] for keys in (across, down))
    axes.pcolormesh(*edges, cells, norm=colours.norm, cmap=colours.cmap)
    widths = line_inches() if is_turned else widest([_label(chart, x) for x in across]) + 0.05
    for axis, keys, gap in ((axes.xaxis, across, widths / room[0]), (axes.yaxis, down, None)):
        shown = range(0, len(keys), math.ceil(gap or line_inches() / room[1]))
        axis.set_ticks(shown, [_label(chart, keys[n]) for n in shown])
    axes.tick_params(axis="x", labelrotation=90 * is_turned)


def _cell_text(chart: Arrangement, point: Point, width: float, height: float) -> str:
    """Returns as much as fits: the value with its interval, the value, or two digits of it."""
    assert point.figure is not None
    value, low, high = point.figure
    form = ("({})" if _is_unclear(chart, point) else "{}").format
    written = ratio_text if chart.measure.is_ratio else figure
    text = form("≈" * point.is_estimate + written(value))
    choices = [f"{text}\n{figure(low, 2)}-{figure(high, 2)}"] if low and high else []
    # A hollow tile still shows that the value is an estimate.
    for choice in (*choices, text, form(written(value)), form(figure(value, 2))):
        lines = 1 + choice.count("\n")
        is_low_enough = lines * line_inches(small_size()) <= height
        if is_low_enough and text_inches(choice, small_size()) <= 0.95 * width:
            return choice
    raise DoesNotFit
