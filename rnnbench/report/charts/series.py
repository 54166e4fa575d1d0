"""How series are told apart: by colour, and without it by marker, dashes and hatching."""

import colorsys
import itertools
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from rnnbench.report.charts.arrangement import Arrangement, Key
from rnnbench.report.charts.measures import SPEEDUP
from rnnbench.report.charts.text import font_size, shortened
from rnnbench.results.rows import Row
from rnnbench.workloads.registry import WORKLOADS

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777", "#000000")
_MARKERS = "osD^vPX*<>ph"
_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (2, 1)), (0, (7, 1.5, 1, 1.5, 1, 1.5)))
_HATCHES = ("", "////", "....", "xxx", "\\\\\\\\", "|||", "ooo", "---", "+++", "//", "**", "\\\\")
_GOLDEN_RATIO = 0.618034
_OTHER_NETWORK = 0.55
"""The factor that darkens the colours of the variants that compute another cell."""
HOLLOW: dict[str, Any] = {"markerfacecolor": "white"}
"""How an estimate is told from a measurement."""


def colour(index: int) -> str:
    """Returns the colour of the series with this number.

    Past the palette, hues step by the golden ratio, which keeps them apart.
    """
    if index < len(_PALETTE):
        return _PALETTE[index]
    extra = index - len(_PALETTE)
    return to_hex(
        colorsys.hsv_to_rgb((0.76 + extra * _GOLDEN_RATIO) % 1, 0.8, 0.55 + extra % 2 / 5)
    )


def marker(index: int) -> str | tuple[int, int, int]:
    """Returns the marker of the series with this number.

    Past the named shapes come stars and asterisks with more and more points.
    """
    if index < len(_MARKERS):
        return _MARKERS[index]
    points, kind = divmod(index - len(_MARKERS), 2)
    return points + 3, kind + 1, 30


def variant_colour(row: Row) -> str:
    """Returns the colour of the row's variant, which is the same in every chart."""
    numbers = _variant_numbers()
    shade = colour(numbers.get(row.contender.plain_variant, len(numbers)))
    if not row.contender.is_against:
        return shade
    red, green, blue = (_OTHER_NETWORK * part for part in to_rgb(shade))
    return to_hex((red, green, blue))


@cache
def _variant_numbers() -> dict[str, int]:
    """Numbers the variants for their colours.

    Each takes the first colour that no other variant of its workload has.
    """
    numbers: dict[str, int] = {}
    for workload in WORKLOADS.values():
        names = [variant.name for variant in workload.variants]
        for name in (each for each in names if each not in numbers):
            taken = {numbers.get(each) for each in names}
            numbers[name] = next(n for n in itertools.count() if n not in taken)
    return numbers


class Series(NamedTuple):
    label: str
    colour: str
    number: int
    """Its place among the chart's series, which decides its marker, dashes and hatching."""

    @property
    def dots(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": marker(self.number), "ms": font_size() / 2}

    @property
    def line(self) -> dict[str, Any]:
        dashes = _DASHES[self.number % len(_DASHES)]
        return self.dots | {"linestyle": dashes, "linewidth": font_size() / 7}

    def bars(self, hollow: bool = False) -> dict[str, Any]:
        face, edge = ("white", self.colour) if hollow else (self.colour, "white")
        hatch = _HATCHES[self.number % len(_HATCHES)]
        return {"facecolor": face, "edgecolor": edge, "hatch": hatch, "linewidth": 0.8 * hollow}

    def marks(self, kind: str, hollow: bool = False) -> dict[str, Any]:
        """Gives the style of dots or a line."""
        if kind != "lines":
            return self.dots | {"linestyle": ""} | (HOLLOW if hollow else {})
        return self.line | HOLLOW | {"linestyle": ":"} if hollow else self.line

    def handle(self, kind: str, hollow: bool = False) -> Artist:
        """Returns the series' entry for a legend."""
        if kind == "bars":
            return Patch(label=self.label, **self.bars(hollow))
        return Line2D([], [], label=self.label, **self.marks(kind, hollow))


def series_of(chart: Arrangement) -> dict[Key, Series]:
    """Gives each series its label and style.

    Colour follows the first column that varies, so series that agree in it share a colour.
    """
    traits, rows = chart.traits, {point.series: point.row for point in chart.points}
    leading = next((column for column in chart.by if traits.varies(column)), "variant")
    order = [key[0] for key in traits.distinct([leading])]
    found = {}
    for number, key in enumerate(traits.distinct(chart.by)):
        if leading != "variant":
            shade = colour(order.index(traits.value(rows[key], leading)))
        elif "variant" in chart.by or not traits.varies("variant"):
            shade = variant_colour(rows[key])
        else:
            shade = colour(0)
        label = traits.words(chart.by, key) or ("default" if chart.by else "")
        label = label or traits.text(rows[key].contender.label)
        if "run" in chart.by and chart.measure is SPEEDUP and len(chart.view.baselines) > 1:
            label += f", over {traits.text(rows[key].run.procedure.baseline)}"
        found[key] = Series(label, shade, number)
    return found


def coloured(chart: Arrangement, series: Series, row: Row) -> Series:
    """Returns the series in the colour that this row is to have.

    Where the variants stand along the axis, each still has its own colour.
    """
    is_by_variant = chart.x == ("variant",) and not chart.by
    return series._replace(colour=variant_colour(row)) if is_by_variant else series


def legend_of(chart: Arrangement, series: dict[Key, Series], kind: str) -> list[Artist]:
    """Returns the legend's entries.

    A chart without `by` has none, unless a given title may leave its one variant unnamed.
    """
    is_needed = chart.by or (chart.request.title is not None and not chart.traits.varies("variant"))
    measured = {point.series for point in chart.points if not point.is_estimate}
    return [x.handle(kind, key not in measured) for key, x in series.items()] if is_needed else []


class RowStyles:
    """Gives each variant at each setting a style, in a special chart such as the roofline."""

    def __init__(self, rows: Iterable[Row]) -> None:
        labelled = {row.label: row for row in rows}
        self._series = {
            label: Series(shortened(label), variant_colour(row), number)
            for number, (label, row) in enumerate(labelled.items())
        }

    def of(self, row: Row) -> dict[str, Any]:
        """Returns the row's colour and marker, as arguments for `plot`."""
        return {key: x for key, x in self._series[row.label].dots.items() if key != "ms"}

    def legend(self) -> list[Artist]:
        return [each.handle("dots") for each in self._series.values()]
