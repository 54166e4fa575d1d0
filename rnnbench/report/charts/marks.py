"""Draws one series' figures, with their intervals. The artists hold the figures unchanged."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from rnnbench.report.charts.series import Series
from rnnbench.report.charts.text import font_size
from rnnbench.results.stats import Estimate

Placed = tuple[float, Estimate, bool]
"""A place along the axis, the figure there, and whether it is an estimate."""


def draw_marks(
    axes: Axes,
    placed: Sequence[Placed],
    series: Series,
    kind: str,
    *,
    is_horizontal: bool = False,
    thickness: float = 0.8,
    start: float = 0.0,
    sidestep: float = 0.0,
) -> None:
    """Draws a series as bars, dots or a line.

    `thickness` and `start` are a bar's. `sidestep` moves the marks aside, in points.
    """
    moved = ScaledTranslation(sidestep / 72, 0, axes.figure.dpi_scale_trans)
    transform = axes.transData + moved if sidestep else axes.transData
    on_bar = "#999999" if series.colour == "#000000" else "black"
    for is_estimate in (False, True):
        own = sorted((x[:2] for x in placed if x[2] == is_estimate), key=lambda each: each[0])
        if not own:
            continue
        places, figures = [place for place, _ in own], [figure.value for _, figure in own]
        label = series.label + (" (estimated)" if is_estimate else "")
        if kind == "bars":
            bars = axes.barh if is_horizontal else axes.bar
            lengths = [figure - start for figure in figures]
            bars(places, lengths, thickness, start, label=label, **series.bars(is_estimate))
        else:
            style = series.marks(kind, is_estimate)
            coordinates = (figures, places) if is_horizontal else (places, figures)
            # An estimate never hides a measurement.
            depth = 2 if is_estimate else 2.1
            axes.plot(*coordinates, label=label, transform=transform, zorder=depth, **style)
        if ends := [(place, x.low, x.high) for place, x in own if x.low and x.high]:
            whiskers = axes.hlines if is_horizontal else axes.vlines
            whiskers(
                *zip(*ends, strict=True),
                color=on_bar if kind == "bars" else series.colour,
                linewidth=font_size() / (16 if is_estimate else 8),
                zorder=1.9,
                transform=transform,
            )


def draw_unity(axes: Axes, is_horizontal: bool = False) -> None:
    """Draws the line on which a ratio is 1."""
    line = axes.axvline if is_horizontal else axes.axhline
    line(1, color="black", linewidth=0.8, zorder=1.8)
