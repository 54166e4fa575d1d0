"""A colour for each variant and a marker for each setting, the same in every chart and run."""

import colorsys
from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from rnnbench.report.charts.frame import shortened
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777", "#000000")
_MARKERS = "osD^vPX*<>ph"
_GOLDEN_RATIO = 0.618034
HOLLOW: dict[str, Any] = {"markerfacecolor": "white"}
"""How an estimate is told from a measurement."""


def colour(index: int) -> str:
    """Past the palette, each hue falls in the widest gap that the earlier ones left."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    extra = index - len(_PALETTE)
    return to_hex(
        colorsys.hsv_to_rgb((0.76 + extra * _GOLDEN_RATIO) % 1, 0.8, 0.55 + extra % 2 / 5)
    )


def marker(index: int) -> str | tuple[int, int, int]:
    """Past the named shapes come stars and asterisks with more and more points."""
    if index < len(_MARKERS):
        return _MARKERS[index]
    points, kind = divmod(index - len(_MARKERS), 2)
    return points + 3, kind + 1, 30


class SeriesStyles:
    def __init__(self, view: View) -> None:
        series = {row.label: row for row in view.rows}
        variants = [variant.name for variant in view.workload.variants]
        variants += [row.contender.variant for row in series.values()]
        colours = {name: colour(index) for index, name in enumerate(dict.fromkeys(variants))}
        settings = dict.fromkeys((row.source, row.role.setting) for row in series.values())
        markers = {setting: marker(index) for index, setting in enumerate(settings)}
        self._styles = {
            label: {
                "color": colours[row.contender.variant],
                "marker": markers[row.source, row.role.setting],
            }
            for label, row in series.items()
        }

    def of(self, label: str) -> dict[str, Any]:
        return self._styles[label]

    def legend(self, labels: Iterable[str]) -> list[Artist]:
        return [Line2D([], [], ls="", label=shortened(x), **self.of(x)) for x in labels]


def series_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(row.label for row in rows))
