"""A chart's page: its title, legend and caption, and the room that they leave for the axes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from rnnbench.report.charts.renames import with_subject_renamed
from rnnbench.report.charts.request import ChartRequest
from rnnbench.report.charts.style import GREY, ChartFigure
from rnnbench.report.charts.text import font_size, line_inches, text_inches, wrapped
from rnnbench.report.content import evidence
from rnnbench.report.content.view import View

SMALLEST_FONT_SIZE = 7.0
LEAST_WIDTH = 7.0
"""The least width in inches of a chart for which no size was asked."""


class DoesNotFit(Exception):
    """The chart cannot be legible at the size that was asked for, in this size of type."""


def margin() -> float:
    """Returns the page's margin in inches, which grows with the font size."""
    return 0.8 * font_size() / 72


def small_size() -> float:
    """Returns the font size in points for captions and values."""
    return max(font_size() - 1, SMALLEST_FONT_SIZE)


class Heading(NamedTuple):
    title: str
    legend: Sequence[Artist]
    notes: Sequence[str]
    request: ChartRequest = ChartRequest()
    """The request, which may hold the user's own caption, or names to use in ours."""


def _our_caption(view: View, heading: Heading) -> list[str]:
    """Returns the default caption's paragraphs: notes, approximation errors and machines."""
    renames = heading.request.renames
    errors = [with_subject_renamed(x, renames, " ") for x in evidence.approximations(view)]
    machines = [with_subject_renamed(x, renames, ": ") for x in view.machines(briefly=True)]
    return list(filter(None, [" ".join(heading.notes), *errors, *machines]))


class ChartFrame:
    """A figure with its title, legend and caption, around a body for the axes.

    Its body is `width` by `height` inches, unless `size` fixes that of the whole figure.
    """

    def __init__(
        self,
        view: View,
        heading: Heading,
        width: float,
        height: float,
        size: tuple[float, float] | None = None,
    ) -> None:
        self.title = heading.title
        self.width = size[0] if size else max(width, LEAST_WIDTH)
        inner, title_size = self.width - 2 * margin(), 1.2 * font_size()
        titles = wrapped(heading.title, inner, title_size, "bold") if heading.title else []
        ours, users = _our_caption(view, heading), heading.request.caption
        paragraphs = ours if users is None else users.strip().splitlines()
        captions = [line for x in paragraphs if x for line in wrapped(x, inner, small_size())]
        labels, columns, legend_height = _legend_layout(heading.legend, inner)
        title_height = margin() + line_inches(title_size) * len(titles) + 0.04
        self._top = title_height + legend_height + 0.04
        bottom = margin() + line_inches(small_size()) * len(captions) + 0.04 if captions else 0.02
        self.height = size[1] - self._top - bottom if size else height
        self._total = total = size[1] if size else self._top + height + bottom
        if self.height <= 0:
            raise DoesNotFit
        self._body, self._columns = (0, bottom / total, 1, self.height / total), 1
        self.figure = ChartFigure(figsize=(self.width, total))
        self.figure.usual_caption = ours
        left = margin() / self.width
        bold: dict[str, Any] = {"size": title_size, "weight": "bold", "va": "top"}
        self.figure.text(left, 1 - margin() / total, "\n".join(titles), **bold)
        small: dict[str, Any] = {"size": small_size(), "color": GREY, "va": "bottom"}
        self.figure.text(left, margin() / total, "\n".join(captions), **small)
        if labels:
            self.figure.legend(
                heading.legend,
                labels,
                loc="upper left",
                bbox_to_anchor=(left, 1 - title_height / total),
                ncols=columns,
                frameon=False,
                borderaxespad=0,
                borderpad=0,
                handlelength=_HANDLE_EMS,
                handletextpad=0.5,
                columnspacing=1,
                labelspacing=0.25,
            )

    def place(self, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
        """Adds axes at a position in inches from the body's top left corner."""
        bottom = 1 - (self._top + top + height) / self._total
        rectangle = (left / self.width, bottom, width / self.width, height / self._total)
        return self.figure.add_axes(rectangle, **options)

    def grid(self, count: int, columns: int) -> list[Axes]:
        """Adds `count` axes in a grid that matplotlib spaces, for charts such as the roofline."""
        self.figure.set_layout_engine("constrained", rect=self._body, w_pad=0.14, h_pad=0.08)
        rows, self._columns = math.ceil(count / columns), columns
        return [self.figure.add_subplot(rows, columns, index + 1) for index in range(count)]

    def title_panel(self, axes: Axes, text: str, beside: float = 0) -> None:
        """Titles a panel of the grid.

        `beside` is the extra width in inches that long tick labels take from the title.
        """
        inches = self.width / self._columns - 1 - beside
        axes.set_title("\n".join(wrapped(text, inches, weight="bold")))


_HANDLE_EMS = 2.6


def _legend_layout(handles: Sequence[Artist], inches: float) -> tuple[list[str], int, float]:
    """Returns the labels, the number of columns, and the height."""
    if not handles:
        return [], 1, 0.0
    around = (_HANDLE_EMS + 1.5) * font_size() / 72
    labels = ["\n".join(wrapped(str(each.get_label()), inches - around)) for each in handles]
    widths = [text_inches(label) + around for label in labels]
    columns = len(labels) if sum(widths) <= inches else max(1, int(inches / max(widths)))
    lines = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
    return labels, columns, lines * 1.35 * font_size() / 72
