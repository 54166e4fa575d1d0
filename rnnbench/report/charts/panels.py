"""Lays out a grid of equal panels, with room for their titles, ticks and labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from rnnbench.report.charts.frame import ChartFrame, DoesNotFit, margin, small_size
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import line_inches, text_inches, wrapped

_TICK_MARKS = 0.11
"""The inches that tick marks take, with the gap to their labels."""
_LEAST_PLOT = 0.9, 0.55
_PLEASING_ASPECT = 1.5


class Panel(NamedTuple):
    title: str
    x_label: str
    remarks: Sequence[str] = ()
    """Plain lines under the title."""


class Margins(NamedTuple):
    """The inches that tick labels take on each side of a plot."""

    left: float
    bottom: float
    right: float = 0.15


class Grid(NamedTuple):
    axes: list[Axes]
    width: float
    """The width of each plot. `height` is each plot's too."""
    height: float


def usual_columns(count: int) -> int:
    """Returns the default number of grid columns for this many panels."""
    return count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4


def lay_out(
    frame: ChartFrame,
    panels: Sequence[Panel],
    y_label: str,
    margins: Margins,
    *,
    columns: int | None = None,
    shares_axis: bool = True,
    kept_right: float = 0.0,
) -> Grid:
    """Arranges the panels in a grid.

    Without `columns`, takes the number that leaves the best plots. `kept_right` is for a key.
    """
    width = frame.width - kept_right
    layouts = [
        _Layout(width, frame.height, count, panels, y_label, margins)
        for count in ([columns] if columns else range(1, len(panels) + 1))
    ]
    best = max(layouts, key=lambda each: min(each.width / _PLEASING_ASPECT, each.height))
    if best.width < _LEAST_PLOT[0] or best.height < _LEAST_PLOT[1]:
        raise DoesNotFit
    made: list[Axes] = []
    for number, panel in enumerate(panels):
        line, column = divmod(number, best.columns)
        left, top = best.left + column * best.step_x, best.top + line * best.step_y
        shared = {"sharey": made[0]} if made and shares_axis else {}
        made.append(frame.place(left, top, best.width, best.height, **shared))
        best.label(made[-1], panel, is_first=column == 0)
    return Grid(made, best.width, best.height)


class _Layout:
    def __init__(
        self,
        width: float,
        height: float,
        columns: int,
        panels: Sequence[Panel],
        y_label: str,
        margins: Margins,
    ) -> None:
        self.columns = columns
        ticks, line = margins.left + _TICK_MARKS, line_inches()
        # The y label's length is not known yet. Text is wrapped as if it took two lines.
        self._text_inches = max((width - 2 * margin() - 2 * line) / columns - ticks - 0.05, 0.3)
        self.top = max(self._heading_inches(panel) for panel in panels) + 0.08
        x_lines = max(len(self._lines(panel.x_label)) for panel in panels)
        self.step_y = height / math.ceil(len(panels) / columns)
        self.height = self.step_y - self.top - margins.bottom - _TICK_MARKS - x_lines * line - 0.06
        self._y_lines = wrapped(y_label, max(self.height + 0.2, 0.3))
        start = margin() + len(self._y_lines) * line
        self.left, self.step_x = start + ticks, (width - start) / columns
        self.width = self.step_x - ticks - margins.right
        if len(self._y_lines) > 2:
            self.height = 0

    def _lines(self, text: str, size: float | None = None, weight: str = "normal") -> list[str]:
        parts = filter(None, text.split("\n"))
        return [line for part in parts for line in wrapped(part, self._text_inches, size, weight)]

    def _remarks(self, panel: Panel) -> list[str]:
        return self._lines("\n".join(panel.remarks), small_size())

    def _heading_inches(self, panel: Panel) -> float:
        titles = self._lines(panel.title, weight="bold")
        return len(titles) * line_inches() + len(self._remarks(panel)) * line_inches(small_size())

    def label(self, axes: Axes, panel: Panel, is_first: bool) -> None:
        """Writes a panel's title, remarks and axis labels. `is_first` means the leftmost column."""
        remarks = self._remarks(panel)
        if remarks:
            axes.annotate(
                "\n".join(remarks),
                (0, 1),
                (0, 4),
                xycoords="axes fraction",
                textcoords="offset points",
                va="bottom",
                size=small_size(),
                color=GREY,
            )
        lift = 4 + 72 * (self.top - 0.08 - self._heading_inches(panel._replace(remarks=())))
        # A given y spares matplotlib from measuring every label, which is most of its time.
        title = "\n".join(self._lines(panel.title, weight="bold"))
        axes.set_title(title, y=1, pad=lift + 2 if remarks else 5)
        axes.set_xlabel("\n".join(self._lines(panel.x_label)))
        axes.set_ylabel("\n".join(self._y_lines) if is_first else "")


def widest(texts: Sequence[str]) -> float:
    """Returns the width in inches of the widest text."""
    return max(map(text_inches, texts), default=0.0)
