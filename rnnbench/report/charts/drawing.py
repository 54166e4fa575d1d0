"""Turns rows into a chart: arranges them, and draws them in a font size that fits the page."""

import contextlib
from dataclasses import replace
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import count_text, quoted
from rnnbench.report.charts import heatmap, listing, ranking, upright
from rnnbench.report.charts.arrangement import Arrangement, arrange
from rnnbench.report.charts.frame import SMALLEST_FONT_SIZE, ChartFrame, DoesNotFit
from rnnbench.report.charts.renames import read_renames
from rnnbench.report.charts.request import RANKED, ChartRequest
from rnnbench.report.charts.style import USUAL_FONT_SIZE, house_style
from rnnbench.report.content.view import View

_LARGEST_FONT_SIZE = 13
_MOST_PANELS = 64
_PHONE_INCHES = 3.4
"""A chart's width on a phone. Across 390 pixels, the smallest type is then 11 pixels high."""
_PHONE_PANEL_INCHES = 1.9


def draw(view: View, request: ChartRequest) -> ChartFrame:
    chart = arrange(view, request)
    if len(chart.panels) > _MOST_PANELS:
        raise UsageError(
            f"{' and '.join(chart.panel)} would make {len(chart.panels):,} panels, and the limit "
            f"is {_MOST_PANELS}; choose some rows with --where"
        )
    if frame := _fitted(chart):
        return frame
    raise UsageError(_why_too_small(chart))


def draw_narrow(view: View, request: ChartRequest) -> ChartFrame | None:
    """Draws a chart again at a phone's width, with its panels one above the other."""
    if request.beside:
        # Two plots have no room side by side, and the title is about the second.
        request = replace(request, y=request.beside, beside=None, kind="dots")
    chart = arrange(view, replace(request, size=(_PHONE_INCHES, _PHONE_INCHES)))
    body = _PHONE_PANEL_INCHES * len(chart.panels)
    if chart.request.kind in ("bars", "dots") and not upright.suits(chart):
        with house_style(SMALLEST_FONT_SIZE):
            body = listing.column_inches(chart)
    for heading in (1.8, 3, 3 + body / 2):
        size = _PHONE_INCHES, body + heading
        if frame := _fitted(replace(chart, request=replace(chart.request, size=size))):
            return frame
    return None


def _fitted(chart: Arrangement) -> ChartFrame | None:
    """Draws the chart in the largest font size that fits, or returns None if none does."""
    for font_size in _font_sizes(chart.request.size):
        with house_style(font_size), contextlib.suppress(DoesNotFit):
            return _draw(chart)
    return None


def with_renames(view: View, request: ChartRequest, given: Any) -> ChartRequest:
    """Adds `--rename` to the request. Raises UsageError if two values would get one name."""
    if not given:
        return request
    plain = arrange(view, request)
    request = replace(request, renames=read_renames(given, plain.renamable))
    traits = arrange(view, request).traits
    for column in (*plain.x, *plain.by, *plain.panel):
        seen: dict[str, str] = {}
        for (value,) in traits.distinct([column]):
            old, new = plain.traits.text(value), traits.text(value)
            if seen.setdefault(new, old) != old:
                raise UsageError(f"--rename would call both {seen[new]} and {old} {quoted(new)}")
    return request


def _draw(chart: Arrangement) -> ChartFrame:
    if chart.request.kind == "map":
        return heatmap.draw(chart)
    if chart.request.kind == RANKED:
        return ranking.draw(chart)
    return upright.draw(chart) if upright.suits(chart) else listing.draw(chart)


def _font_sizes(size: tuple[float, float] | None) -> list[float]:
    """Lists the sizes of type to try, the largest first.

    A slide gets larger type than a paper's column. The smaller sizes are for a crowded page.
    """
    largest = USUAL_FONT_SIZE
    if size:
        largest = min(round(5.2 + 0.55 * min(size[0], 1.8 * size[1])), _LARGEST_FONT_SIZE)
    return [*range(int(largest), int(SMALLEST_FONT_SIZE), -1), SMALLEST_FONT_SIZE]


def _why_too_small(chart: Arrangement) -> str:
    contents = f"{count_text(len(chart.points), 'row')} in {count_text(len(chart.panels), 'panel')}"
    if not chart.request.size:
        return f"{contents} cannot be drawn legibly; choose fewer with --where"
    roomy = draw(chart.view, replace(chart.request, size=None)).figure.get_size_inches()
    return (
        "{} are not legible at {:g}x{:g} inches, and would take {:.1f}x{:.1f} without --size; "
        "give a larger one, or choose fewer rows with --where"
    ).format(contents, *chart.request.size, *roomy)
