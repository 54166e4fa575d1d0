"""The one way from rows to a figure: arrange them, and draw them in type that fits the page."""

from dataclasses import replace
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.report.charts import heatmap, listing, ranking, upright
from rnnbench.report.charts.arrangement import Arrangement, arrange
from rnnbench.report.charts.frame import SMALLEST_FONT_SIZE, ChartFrame, DoesNotFit
from rnnbench.report.charts.renames import read_renames
from rnnbench.report.charts.request import RANKED, ChartRequest
from rnnbench.report.charts.style import USUAL_FONT_SIZE, house_style
from rnnbench.report.content.view import View
from rnnbench.units import count_text, quoted

_LARGEST_FONT_SIZE = 13
_MOST_PANELS = 64


def draw(view: View, request: ChartRequest) -> ChartFrame:
    chart = arrange(view, request)
    if len(chart.panels) > _MOST_PANELS:
        raise UsageError(
            f"{' and '.join(chart.panel)} would make {len(chart.panels):,} panels, and the limit "
            f"is {_MOST_PANELS}; choose some rows with --where"
        )
    for font_size in _font_sizes(request.size):
        with house_style(font_size):
            try:
                return _draw(chart)
            except DoesNotFit:
                continue
    raise UsageError(_why_too_small(chart))


def with_renames(view: View, request: ChartRequest, given: Any) -> ChartRequest:
    """Adds the user's `--rename`, unless it would make two things in the chart look alike."""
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
    """A slide gets larger type than a paper's column. The smaller sizes are for a crowded page."""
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
