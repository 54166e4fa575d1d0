"""The charts. Each is drawn only where the data supports it."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from rnnbench.report.charts import (
    breakdown,
    curve,
    dots,
    heatmap,
    latency,
    load,
    time_curves,
    trend,
)
from rnnbench.report.charts.frame import ChartFrame, house_style
from rnnbench.report.content.view import View
from rnnbench.workloads.charts import COMMON_CHARTS, Curve, Heatmap, TimeCurves

Drawing = Callable[[View], ChartFrame | None]

_COMMON: dict[str, Drawing] = {
    "trend": trend.draw,
    "latency": latency.draw,
    "load": load.draw,
    "speedup": dots.speedups,
    "settings": dots.setting_speedups,
    "scaling": curve.scaling,
    "throughput": dots.throughput,
    "time": dots.times,
    "breakdown": breakdown.shares,
    "roofline": breakdown.rooflines,
}
_BY_KIND: dict[type, Callable[[Any, View], ChartFrame | None]] = {
    Curve: curve.draw,
    Heatmap: heatmap.draw,
    TimeCurves: time_curves.draw,
}


class Rendered(NamedTuple):
    name: str
    title: str
    png: bytes
    svg: bytes


def frames(view: View) -> Iterator[tuple[str, ChartFrame]]:
    drawings = {name: _COMMON[name] for name in COMMON_CHARTS}
    drawings |= {x.name: partial(_BY_KIND[type(x)], x) for x in view.workload.charts}
    for name, draw in drawings.items():
        with house_style():
            frame = draw(view)
        if frame:
            yield name, frame


def rendered_charts(view: View) -> Iterator[Rendered]:
    for name, frame in frames(view):
        png, svg = io.BytesIO(), io.BytesIO()
        with house_style():
            frame.figure.savefig(png, format="png")
            frame.figure.set_layout_engine("none")
            frame.figure.savefig(svg, format="svg", metadata={"Date": None})
        yield Rendered(name, frame.title, png.getvalue(), svg.getvalue())
