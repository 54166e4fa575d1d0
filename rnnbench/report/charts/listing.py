"""Bars or dots listed downwards, with their labels on the left and their values on the right."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from rnnbench.base.errors import UsageError
from rnnbench.base.units import speedup_text
from rnnbench.report.charts import wording
from rnnbench.report.charts.arrangement import Arrangement, Key, Point
from rnnbench.report.charts.frame import (
    LEAST_WIDTH,
    ChartFrame,
    DoesNotFit,
    Heading,
    margin,
    small_size,
)
from rnnbench.report.charts.marks import Placed, draw_marks, draw_unity
from rnnbench.report.charts.measures import Measure
from rnnbench.report.charts.scales import Scale
from rnnbench.report.charts.series import Series, coloured, legend_of, series_of
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import line_inches, shortened, text_inches, wrapped

MOST_POINTS = 800
_COLUMN_INCHES, _MOST_COLUMNS = 11.0, 4
_WITH_INTERVALS = 24
"""The most speedups that have their intervals written out too."""
_ROOMY_INCHES = 2.4
"""The height below which a list gets taller lines."""
_LEAST_PLOT, _USUAL_PLOT = 1.0, 2.6


class _Line(NamedTuple):
    label: str
    points: list[Point]


class _Part(NamedTuple):
    """A panel, or as much of one as fits in a column."""

    title: str
    lines: list[_Line]


def draw(chart: Arrangement) -> ChartFrame:
    if len(chart.points) > MOST_POINTS:
        raise UsageError(
            f"{len(chart.points):,} rows are too many to list; the limit is {MOST_POINTS}. "
            "Choose some with --where, or leave out --kind and --x to see them ranked"
        )
    if not chart.request.size:
        listing = _Listing(chart, "full")
        columns = min(math.ceil(listing.inches(listing.parts) / _COLUMN_INCHES), _MOST_COLUMNS)
        return listing.draw(columns)
    # On a small page, the intervals' numbers give way first, and then the values.
    for detail in ("full", "values", "none"):
        for columns in range(1, _MOST_COLUMNS + 1):
            try:
                return _Listing(chart, detail).draw(columns)
            except DoesNotFit:
                continue
    raise DoesNotFit


def column_inches(chart: Arrangement) -> float:
    """Returns the height of the whole list in one column, with room for its values."""
    listing = _Listing(chart, "full")
    return listing.inches(listing.parts)


class _Listing:
    def __init__(self, chart: Arrangement, detail: str) -> None:
        self._chart, self._detail, self._series = chart, detail, series_of(chart)
        self._measures = {chart.measure: chart.request.kind}
        if chart.request.beside:
            self._measures[chart.request.beside] = "dots"
        self.parts = [_Part(chart.panel_title(x), self._lines(y)) for x, y in chart.panels.items()]
        self._slots = max(len(line.points) for part in self.parts for line in part.lines)
        slot = line_inches(small_size()) if detail != "none" else line_inches() / 2
        self._label_lines = max(x.label.count("\n") + 1 for y in self.parts for x in y.lines)
        self._pitch = max(self._slots * slot + slot / 3, self._label_lines * line_inches())
        self._above = line_inches() + 0.08 if chart.panel else 0.03
        self._below = line_inches() + 0.13

    def _lines(self, points: list[Point]) -> list[_Line]:
        by_place: dict[Key, list[Point]] = {key: [] for key in self._chart.places(points)}
        for point in sorted(points, key=lambda each: self._series[each.series].number):
            by_place[point.x].append(point)
        return [_Line(self._label(key, own[0]), own) for key, own in by_place.items()]

    def _label(self, key: Key, point: Point) -> str:
        chart, name = self._chart, point.row.case.name
        if "shape" not in chart.x:
            text = chart.traits.words(chart.x, key) or chart.traits.text(None)
        else:
            text = chart.traits.words(chart.x, key, briefly=True)
            # Where the name is no trait, it is the user's own label for the shape.
            if name and "name" not in (*chart.traits.of_cases, *chart.by, *chart.panel):
                text = f"{shortened(chart.traits.text(name), 24)}: {text}"
        widest = 0.35 * chart.request.size[0] if chart.request.size else 3.5
        return "\n".join(wrapped(shortened(text, 90), widest))

    def inches(self, parts: Sequence[_Part]) -> float:
        """Returns the height of a column that holds these parts."""
        frames = len(parts) * (self._above + self._below)
        return frames + self._pitch * sum(len(part.lines) for part in parts)

    def _flow(self, count: int) -> list[list[_Part]]:
        """Divides the list into columns of about equal height. A long panel goes on in the next."""
        height = self.inches(self.parts) / count + self._above + self._below
        columns: list[list[_Part]] = [[]]
        for title, lines in self.parts:
            while lines:
                room = height - self.inches([*columns[-1], _Part(title, [])])
                fit = len(lines) if len(columns) == count else int(room / self._pitch)
                if fit < min(len(lines), 3) and columns[-1]:
                    columns.append([])
                    continue
                fit = len(lines) if len(lines) - fit < 3 else max(fit, 1)
                columns[-1].append(_Part(title, lines[:fit]))
                lines = lines[fit:]
                title = title and title.removesuffix(", continued") + ", continued"
        return columns

    def _value(self, measure: Measure, point: Point) -> str:
        """Returns the text beside a point: its figure, or why it has none."""
        figure, row = measure.of(point.row), point.row
        if figure is None:
            return row.status if row.status != "ok" else "baseline" if row.is_baseline else ""
        is_full = self._detail == "full" and len(self._chart.points) <= _WITH_INTERVALS
        text = speedup_text(figure) if measure.is_ratio and is_full else measure.text(figure.value)
        is_last = measure is list(self._measures)[-1]
        if row.error_text and is_last:
            text += ", stayed in float32" if row.stays_float32 else f", error {row.error_text}"
        return "≈" * point.is_estimate + text

    def _value_inches(self, measure: Measure) -> float:
        """Returns the width to leave for the values on the right of a plot."""
        if self._detail == "none":
            return 0.2
        texts = (self._value(measure, point) for point in self._chart.points)
        return max(text_inches(text, small_size()) for text in texts) + 0.25

    def draw(self, count: int) -> ChartFrame:
        """Draws the list in at most `count` columns, or raises DoesNotFit."""
        chart, columns = self._chart, self._flow(count)
        labels = max(text_inches(x.label) for part in self.parts for x in part.lines) + 0.1
        values = {measure: self._value_inches(measure) for measure in self._measures}
        around = labels + sum(values.values())
        width = margin() + len(columns) * (around + _USUAL_PLOT * len(values))
        legend = legend_of(chart, self._series, chart.request.kind)
        heading = Heading(wording.title(chart), legend, wording.notes(chart), chart.request)
        tallest = max(map(self.inches, columns))
        width = chart.request.size[0] if chart.request.size else max(width, LEAST_WIDTH)
        step = (width - margin()) / len(columns)
        plot = (step - around) / len(values)
        scales = {measure: self._scale(measure) for measure in self._measures}
        axis_labels = {x: wrapped(y.label, max(plot + 0.3, 0.3)) for x, y in scales.items()}
        under = max(map(len, axis_labels.values())) * line_inches() + 0.04
        height = max(tallest, min(1.6 * tallest, _ROOMY_INCHES)) + under
        frame = ChartFrame(chart.view, heading, width, height, chart.request.size)
        titles = [text_inches(x.title, weight="bold") for column in columns for x in column]
        if plot < _LEAST_PLOT or tallest + under > frame.height + 1e-6:
            raise DoesNotFit
        if chart.request.size and max(titles) > step - labels:
            raise DoesNotFit
        # A page that is taller than needed is filled by taller lines.
        stretch = min(
            (frame.height - under - self.inches([x._replace(lines=[]) for x in column]))
            / (self._pitch * sum(len(part.lines) for part in column))
            for column in columns
        )
        for number, column in enumerate(columns):
            top = self._above
            for part in column:
                left, height = margin() + number * step + labels, self._pitch * len(part.lines)
                for measure, scale in scales.items():
                    axes = frame.place(left, top, plot, stretch * height)
                    self._plot(axes, part, scale, plot)
                    scale.apply(axes.xaxis, plot)
                    if part is column[-1]:
                        axes.set_xlabel("\n".join(axis_labels[measure]))
                    left += plot + values[measure]
                top += stretch * height + self._above + self._below
        return frame

    def _scale(self, measure: Measure) -> Scale:
        figures = [figure for x in self._chart.points if (figure := measure.of(x.row))]
        return Scale.of_chart(self._chart, figures, measure)

    def _plot(self, axes: Axes, part: _Part, scale: Scale, inches: float) -> None:
        measure, slot = scale.measure, 1 / (self._slots + 1 / 3)
        placed = [
            (y + slot * (number - (len(line.points) - 1) / 2), point)
            for y, line in enumerate(part.lines)
            for number, point in enumerate(line.points)
        ]
        by_series: dict[Series, list[Placed]] = {}
        for y, point in placed:
            if figure := measure.of(point.row):
                series = coloured(self._chart, self._series[point.series], point.row)
                by_series.setdefault(series, []).append((y, figure, point.is_estimate))
        for series, drawn in by_series.items():
            kind, start = self._measures[measure], scale.bar_start
            draw_marks(
                axes, drawn, series, kind, is_horizontal=True, thickness=0.9 * slot, start=start
            )
        across = axes.get_yaxis_transform()
        for y, point in placed if self._detail != "none" else ():
            shade = "black" if point.row.status == "ok" and measure.applies(point.row) else GREY
            text, x = self._value(measure, point), 1 + 0.06 / inches
            axes.text(x, y, text, transform=across, va="center", size=small_size(), color=shade)
        # Stripes lead the eye from a label to its mark and its value.
        corners = ((0, -0.5), (1, -0.5), (1, 0.5), (0, 0.5))
        stripes = [[(x, y + up) for x, up in corners] for y in range(1, len(part.lines), 2)]
        axes.add_collection(
            PolyCollection(stripes, transform=across, facecolor="#f3f3f3", zorder=0), autolim=False
        )
        is_first = measure is self._chart.measure
        labels = [line.label for line in part.lines] if is_first else []
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(part.lines) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        axes.set_title(shortened(part.title, 40) if is_first else "", y=1)
        if measure.is_ratio:
            draw_unity(axes, is_horizontal=True)
