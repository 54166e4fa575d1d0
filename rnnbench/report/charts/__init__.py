"""The charts.

    runs -> rows -> selection -> x, series, panels -> Figure -> a file, the page or a notebook

A user's chart and a report's charts all take this path, which begins in `drawing.py`. The few
special charts, such as the roofline, have modules of their own and share the style.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rnnbench.base.errors import UsageError
from rnnbench.report.charts import breakdown, gap, latency, load, of_report
from rnnbench.report.charts.drawing import draw, draw_narrow
from rnnbench.report.charts.frame import ChartFrame
from rnnbench.report.charts.measures import Measure
from rnnbench.report.charts.request import ChartRequest
from rnnbench.report.charts.style import house_style
from rnnbench.report.content.view import View


class Rendered(NamedTuple):
    name: str
    title: str
    png: bytes
    svg: bytes
    inches: float
    """The chart's width."""
    narrow_svg: bytes | None
    """The chart drawn again for a phone, or None if it is special, a repeat or does not fit."""
    is_repeat: bool
    """Whether an earlier chart shows the same figures, so that the page leaves it out."""


class _Drawn(NamedTuple):
    name: str
    frame: ChartFrame
    view: View
    request: ChartRequest | None = None


def frames(view: View) -> Iterator[tuple[str, ChartFrame]]:
    """Yields a report's charts by name, with the most telling first."""
    return ((chart.name, chart.frame) for chart in _charts(view))


def _charts(view: View) -> Iterator[_Drawn]:
    # An alias shares another case's measurement, and would only repeat it.
    view = view.keeping([row for row in view.rows if not row.case.alias_of] or view.rows)
    yield from _of_rows(of_report.trend(view))
    yield from _of_their_own(view, {"latency": latency.draw, "load": load.draw})
    yield from _of_rows(of_report.answers(view))
    yield from _of_their_own(view, {"why": gap.draw})
    yield from _of_rows(of_report.scaling(view))
    yield from _of_their_own(view, {"breakdown": breakdown.shares, "roofline": breakdown.rooflines})
    for chart in view.workload.presentation.charts:
        yield from _of_rows(of_report.of_workload(view, chart))


def _of_rows(wanted: of_report.Wanted) -> Iterator[_Drawn]:
    """Draws each requested chart, and skips any that cannot be drawn."""
    for name, view, request in wanted:
        try:
            yield _Drawn(name, draw(view, request), view, request)
        except UsageError:
            continue  # too crowded to be legible, which must not cost a run its report


def _of_their_own(
    view: View, drawings: dict[str, Callable[[View], ChartFrame | None]]
) -> Iterator[_Drawn]:
    """Draws the special charts, such as the roofline, that the view has data for."""
    for name, draw_one in drawings.items():
        with house_style():
            frame = draw_one(view)
        if frame:
            yield _Drawn(name, frame, view)


def rendered_charts(view: View) -> Iterator[Rendered]:
    shown_beside: list[Measure | None] = []
    for name, frame, part, request in _charts(view):
        png = frame.figure.file_content("png")
        frame.figure.set_layout_engine("none")  # the first drawing has settled the layout
        svg = frame.figure.file_content("svg")
        is_repeat = bool(request and not request.x and request.y in shown_beside)
        if request and request.beside:
            shown_beside.append(request.y)
        narrow = draw_narrow(part, request) if request and not is_repeat else None
        narrow_svg = narrow.figure.file_content("svg") if narrow else None
        yield Rendered(name, frame.title, png, svg, frame.width, narrow_svg, is_repeat)
