"""The charts. Each is drawn only where the data supports it."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from rnnbench.report.charts import breakdown, curve, dots, fusion_map, metric_curves
from rnnbench.report.charts.sheet import Sheet, house_style
from rnnbench.report.view import View

_CHARTS = {
    "speedup": dots.speedups,
    "throughput": dots.throughput,
    "time": dots.times,
    "map": fusion_map.draw,
    **{f"curve-{axis}": curve.along(axis) for axis in curve.AXES},
    "metrics": metric_curves.draw,
    "breakdown": breakdown.shares,
    "roofline": breakdown.rooflines,
}


class Rendered(NamedTuple):
    name: str
    title: str
    png: bytes
    svg: bytes


def sheets(view: View) -> Iterator[tuple[str, Sheet]]:
    for name, draw in _CHARTS.items():
        with house_style():
            sheet = draw(view)
        if sheet:
            yield name, sheet


def rendered_charts(view: View) -> Iterator[Rendered]:
    for name, sheet in sheets(view):
        png, svg = io.BytesIO(), io.BytesIO()
        with house_style():
            sheet.figure.savefig(png, format="png")
            sheet.figure.set_layout_engine("none")
            sheet.figure.savefig(svg, format="svg", metadata={"Date": None})
        yield Rendered(name, sheet.title, png.getvalue(), svg.getvalue())
