"""What all charts share: the style, and a title, legend and caption that fit."""

import contextlib
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import NullLocator

from rnnbench.report.content import evidence
from rnnbench.report.content.view import View, printable
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

Points = Sequence[tuple[float, Estimate]]

GREY = "#555555"
FONT_SIZE = 9
MARGIN = 0.2
_LINE_INCHES = 0.17
_SIDESTEP = 0.012
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's `$` is a dollar sign
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 1,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "figure.dpi": 120,
    "svg.hashsalt": "rnnbench",
}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Ours alone for the length of the block, whatever the user's matplotlibrc says."""
    defaults: dict[Any, Any] = {
        k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"
    }
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@cache
def _glyph_inches(character: str) -> float:
    font = FontProperties(size=100)
    widths = [
        text_to_path.get_text_width_height_descent(f"|{x}|", font, False)[0]
        for x in (character, "")
    ]
    return (widths[0] - widths[1]) / 7200


def text_inches(text: str, size: float = FONT_SIZE) -> float:
    return 1.04 * size * sum(map(_glyph_inches, text))


def shortened(text: str, length: int = 60) -> str:
    """Cut in the middle, since both a label and the shape after it tell rows apart."""
    text = printable(text)
    return text if len(text) <= length else text[: length // 2 - 1] + "…" + text[-(length // 2) :]


def case_label(row: Row, title: str | None = None) -> str:
    """A long name gives way to the title, which holds the shape."""
    title = shortened(row.case.title if title is None else title, 70)
    return shortened(row.heading.removesuffix(row.case.title), max(50 - len(title), 16)) + title


def wrapped(text: str, inches: float, size: float = FONT_SIZE) -> list[str]:
    """A number stays on one line with the word before it, as in `hidden 512`."""
    lines = [""]
    for word in map(shortened, re.findall(r"\S+(?: \d\S*)?", " ".join(text.split()))):
        if lines[-1] and text_inches(f"{lines[-1]} {word}", size) > inches:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines


class ChartFrame:
    """A figure whose body, `width` by `height` inches, is left clear for the axes."""

    def __init__(
        self,
        view: View,
        title: str,
        width: float,
        height: float,
        legend: Sequence[Artist],
        note: str,
    ) -> None:
        self.title, self._columns = title, 1
        self.width = width = max(width, 7.0)
        inner = width - 2 * MARGIN
        titles = wrapped(title, inner / 1.15, FONT_SIZE + 3)
        captions = [
            line
            for text in (note, *evidence.approximations(view), *view.machines(briefly=True))
            for line in wrapped(text, inner, 8)
        ]
        labels = [str(handle.get_label()) for handle in legend]
        entry = max(map(text_inches, labels), default=0) + 0.6
        columns = max(1, min(len(labels), int(inner / entry)))
        title_height = MARGIN + 0.23 * len(titles)
        self._top = title_height + 0.2 * math.ceil(len(labels) / columns) + 0.08
        bottom = _LINE_INCHES * len(captions) + 0.2
        self._height = total = self._top + height + bottom
        self._body = (0, bottom / total, 1, height / total)
        self.figure = Figure(figsize=(width, total))
        left = MARGIN / width
        heading: dict[str, Any] = {"size": FONT_SIZE + 3, "weight": "bold", "va": "top"}
        self.figure.text(left, 1 - 0.14 / total, "\n".join(titles), **heading)
        self.figure.text(left, 0.1 / total, "\n".join(captions), size=8, color=GREY, va="bottom")
        if legend:
            self.figure.legend(
                legend,
                labels,
                loc="upper left",
                bbox_to_anchor=(left, 1 - title_height / total),
                ncols=columns,
                frameon=False,
                borderaxespad=0,
                borderpad=0,
                handlelength=2,
                columnspacing=1.4,
            )

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        """Axes at a position in inches from the body's top left corner."""
        bottom = 1 - (self._top + top + height) / self._height
        rectangle = (left / self.width, bottom, width / self.width, height / self._height)
        return self.figure.add_axes(rectangle)

    def grid(self, count: int, columns: int) -> list[Axes]:
        self.figure.set_layout_engine("constrained", rect=self._body, w_pad=0.14, h_pad=0.08)
        rows, self._columns = math.ceil(count / columns), columns
        return [self.figure.add_subplot(rows, columns, index + 1) for index in range(count)]

    @property
    def panel_inches(self) -> float:
        """The width of a panel of the grid, less its y axis."""
        return self.width / self._columns - 1

    def title_panel(self, axes: Axes, text: str, beside: float = 0) -> None:
        """`beside` is the inches that labels or a colour bar take from the panel."""
        axes.set_title("\n".join(wrapped(text, self.panel_inches - beside, FONT_SIZE + 1)))


def sidesteps(count: int) -> list[float]:
    """Shares of the x axis to move each series by, so that no interval hides another."""
    return [_SIDESTEP * (number - (count - 1) / 2) for number in range(count)]


def plot_line(axes: Axes, points: Points, style: dict[str, Any]) -> None:
    """Estimates joined by a line, each with its interval."""
    xs = [x for x, _ in points]
    axes.plot(xs, [each.value for _, each in points], markersize=4.5, **style)
    lows = [each.low or each.value for _, each in points]
    highs = [each.high or each.value for _, each in points]
    axes.vlines(xs, lows, highs, color=style["color"], linewidth=1, zorder=1.9)


def _tick_text(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:.6f}".rstrip("0").rstrip(".")


def log_axis(axis: Axis, values: Iterable[float], most_ticks: int = 7, suffix: str = "") -> None:
    """A log scale that takes in all `values`, with round and plainly written ticks."""
    found = list(values)
    room = max((max(found) / min(found)) ** 0.06, 1.12)
    low, high = min(found) / room, max(found) * room
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    fine = [step / 10 for step in range(10, 20)] + [step / 2 for step in range(4, 20)]
    for steps in (fine, (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [
            s * 10.0**decade for decade in decades for s in steps if low <= s * 10.0**decade <= high
        ]
        if len(ticks) <= most_ticks:
            break
    ticks = ticks[:: math.ceil(len(ticks) / most_ticks) or 1]
    name = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
    axis.set_ticks(ticks, [f"{x:g}{suffix}" if suffix else _tick_text(x) for x in ticks])
    axis.set_minor_locator(NullLocator())
