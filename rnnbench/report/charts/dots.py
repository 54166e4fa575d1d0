"""A dot and its interval for every case and variant, in panels by group."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes

from rnnbench.report.charts.frame import (
    FONT_SIZE,
    GREY,
    MARGIN,
    ChartFrame,
    case_label,
    log_axis,
    shortened,
    text_inches,
)
from rnnbench.report.charts.series import HOLLOW, SeriesStyles, series_of
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.units import count_text, figure, ratio_text

_ABOVE, _BELOW = 0.34, 0.52
_COLUMN_INCHES = 11.0
_MOST_COLUMNS = 4
_ONE_PANEL_CASES = 20
_MOST_INCHES = 130.0
"""Of rows in all; beyond it, a group's cases share one row."""


@dataclass(frozen=True)
class _Quantity:
    title: str
    axis: str
    of: Callable[[Row], Estimate | None]
    is_ratio: bool = False
    estimated: Callable[[Row], Estimate | None] = lambda _: None

    def drawn(self, row: Row) -> Estimate | None:
        return self.of(row) or self.estimated(row)

    def text(self, value: float) -> str:
        return f"{ratio_text(value)}x" if self.is_ratio else figure(value)


class _Line(NamedTuple):
    label: str
    rows: list[Row]


class _Panel(NamedTuple):
    title: str
    lines: list[_Line]


def speedups(view: View) -> ChartFrame | None:
    rivals, baseline = [x for x in view.rows if not view.is_yardstick(x)], view.baseline_name
    if all(row.status == "unsupported" for row in rivals):
        return None
    axis = f"speedup over {shortened(baseline, 24)} (log scale)"
    title = f"Speedup over {baseline}"
    return _draw(view, _Quantity(title, axis, view.speedup, True, view.estimated_speedup), rivals)


def setting_speedups(view: View) -> ChartFrame | None:
    later = [row for row in view.rows if not row.at_first_setting or row.is_tuned]
    if not any(row.setting_speedup for row in later):
        return None
    first = view.rows[0].role.setting or "its default setting"
    title = f"Each variant's speedup over itself with {first}"
    axis = "speedup over the first setting (log scale)"
    return _draw(view, _Quantity(title, axis, lambda row: row.setting_speedup, True), later)


def _throughput(row: Row) -> Estimate | None:
    if row.status != "ok" or not row.time or not (samples := row.case.samples):
        return None
    value, low, high = (ms and 1000 * samples * row.contender.instances / ms for ms in row.time)
    return Estimate(value or 0, high, low)


def throughput(view: View) -> ChartFrame | None:
    quantity = _Quantity("Throughput", "samples/s (log scale)", _throughput)
    return _draw(view, quantity, view.rows) if any(map(_throughput, view.rows)) else None


def times(view: View) -> ChartFrame | None:
    """For cases that have no notion of a sample."""
    rows = [row for row in view.rows if not row.case.samples and row.status == "ok"]
    quantity = _Quantity("Time per call", "ms (log scale)", lambda row: row.time)
    return _draw(view, quantity, rows) if rows else None


def _label(row: Row) -> str:
    """The case's heading without what the panel's title says already."""
    title, group = row.case.title, row.case.group
    if title.startswith(group):
        return case_label(row, title.removeprefix(group).strip())
    return case_label(row, title.replace(f" {row.case.mode}", "", 1) if row.case.mode else title)


def _panels(
    view: View, rows: list[Row], estimated: set[str], pitch: float
) -> tuple[list[_Panel], bool]:
    timed = {row.case.id for row in view.rows if row.time and not row.case.alias_of} | estimated
    groups: dict[str, dict[str, list[Row]]] = {}
    for row in sorted(rows, key=lambda each: tuple(view.workload.sort_key(each.case))):
        if row.case.id in timed:
            groups.setdefault(row.case.group, {}).setdefault(row.case.id, []).append(row)
    groups = dict(sorted(groups.items()))
    if sum(map(len, groups.values())) * pitch > _MOST_INCHES:
        lines = [
            _Line(f"{name} ({len(cases)})", [row for case in cases.values() for row in case])
            for name, cases in groups.items()
        ]
        return [_Panel("one dot per case", lines)], True
    cases = [case for group in groups.values() for case in group.values()]
    if len(groups) > 2 and len(cases) <= _ONE_PANEL_CASES:
        return [_Panel("", [_Line(case_label(x[0]), x) for x in cases])], False
    panels = [
        _Panel(name, [_Line(_label(case[0]), case) for case in cases.values()])
        for name, cases in groups.items()
    ]
    return panels, False


def _flow(panels: list[_Panel], pitch: float) -> list[list[_Panel]]:
    """Lay the panels out in columns of about equal height, continuing a long one in the next."""
    frame = _ABOVE + _BELOW
    total = sum(frame + pitch * len(panel.lines) for panel in panels)
    count = min(math.ceil(total / _COLUMN_INCHES), _MOST_COLUMNS)
    columns: list[list[_Panel]] = [[]]
    height = room = total / count + frame
    for title, lines in panels:
        while lines:
            fit = len(lines) if len(columns) == count else int((room - frame) / pitch)
            if fit < min(len(lines), 3) and columns[-1]:
                columns.append([])
                room = height
                continue
            fit = len(lines) if len(lines) - fit < 3 else max(fit, 1)
            columns[-1].append(_Panel(title, lines[:fit]))
            room -= frame + pitch * len(lines[:fit])
            title, lines = title.removesuffix(", continued") + ", continued", lines[fit:]
    return columns


def _draw(view: View, quantity: _Quantity, rows: list[Row]) -> ChartFrame | None:
    series = series_of(row for row in rows if quantity.drawn(row)) or series_of(rows)
    cases = len({row.case.id for row in rows if row.time})
    estimated = {row.case.id for row in rows if quantity.estimated(row)}
    annotated = (cases + len(estimated)) * len(series) <= 40
    pitch = 0.17 * len(series) + 0.14 if annotated else 0.075 * len(series) + 0.1
    panels, pooled = _panels(view, rows, estimated, pitch)
    if not panels:
        return None
    pitch = 0.2 * len(series) + 0.1 if pooled else pitch
    columns = _flow(panels, pitch)
    labels = max(text_inches(line.label) for panel in panels for line in panel.lines) + 0.15
    plot = max(6.5 - labels, 4.0) if len(columns) == 1 else 3.1
    height = max(sum(_ABOVE + _BELOW + pitch * len(x.lines) for x in column) for column in columns)
    styles = SeriesStyles(view)
    note = count_text(cases, "case")
    note += f" measured, and {len(estimated):,} estimated (hollow)." if estimated else "."
    has_bars = not pooled and any(x.low for x in map(quantity.drawn, rows) if x)
    note += " Bars are 95% intervals." if has_bars else ""
    note += "" if pooled else f" {view.workload.title_note}"
    width = MARGIN + len(columns) * (labels + plot + 0.3)
    frame = ChartFrame(view, quantity.title, width, height, styles.legend(series), note)
    estimates = [estimate for row in rows if (estimate := quantity.drawn(row))]
    extent = [value for each in estimates for value in each if value]
    if quantity.is_ratio:
        extent.append(1.0)
    if annotated:
        room = 0.4 if any(row.error_text for row in rows) else 0.16  # for the dots' text
        extent.append(max(extent) * max(max(extent) / min(extent), 1.5) ** room)
    for index, column in enumerate(columns):
        top = 0.0
        for panel in column:
            left = MARGIN + labels + index * (labels + plot + 0.3)
            axes = frame.place(left, top + _ABOVE, plot, pitch * len(panel.lines))
            log_axis(axes.xaxis, extent, int(plot * 2), "x" if quantity.is_ratio else "")
            _label_axes(axes, panel, quantity)
            for label in series:
                _plot_series(axes, panel, quantity, label, series, styles, annotated, pooled)
            top += _ABOVE + _BELOW + pitch * len(panel.lines)
    return frame


def _label_axes(axes: Axes, panel: _Panel, quantity: _Quantity) -> None:
    axes.set_title(shortened(panel.title, 40), weight="bold")
    axes.set_xlabel(quantity.axis, color=GREY)
    axes.set_yticks(range(len(panel.lines)), [line.label for line in panel.lines])
    axes.set_ylim(len(panel.lines) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    if quantity.is_ratio:
        axes.axvline(1, color="black", linewidth=1)
    for y, line in enumerate(panel.lines):
        if y % 2:
            axes.axhspan(y - 0.5, y + 0.5, color="#f5f5f5", zorder=0, linewidth=0)
        if not any(map(quantity.drawn, line.rows)):
            statuses = dict.fromkeys(row.status for row in line.rows if row.status != "ok")
            why = ", ".join(statuses) or "the baseline has no valid result"
            where = axes.get_yaxis_transform()
            backing = {"color": "white", "pad": 0}
            axes.text(0.02, y, f"no figure: {why}", transform=where, va="center", bbox=backing)


def _plot_series(
    axes: Axes,
    panel: _Panel,
    quantity: _Quantity,
    label: str,
    series: list[str],
    styles: SeriesStyles,
    annotated: bool,
    pooled: bool,
) -> None:
    offset = (series.index(label) - (len(series) - 1) / 2) / (len(series) + 0.6)
    rows = [(y + offset, x) for y, line in enumerate(panel.lines) for x in line.rows]
    for of, is_estimate in ((quantity.of, False), (quantity.estimated, True)):
        points = [(y, got) for y, row in rows if row.label == label and (got := of(row))]
        if not points:
            continue
        style, ys = styles.of(label) | (HOLLOW if is_estimate else {}), [y for y, _ in points]
        values = [each.value for _, each in points]
        axes.plot(values, ys, ls="", markersize=4.5, alpha=0.3 if pooled else 1, **style)
        highs = [each.high or each.value for _, each in points]
        if not pooled:
            lows = [each.low or each.value for _, each in points]
            width = 0.6 if is_estimate else 1.4
            axes.hlines(ys, lows, highs, color=style["color"], linewidth=width, zorder=1.9)
        errors = {
            y: f", error {x.error_text}" for y, x in rows if x.label == label and x.error_text
        }
        for y, value, high in zip(ys, values, highs, strict=True) if annotated else ():
            axes.annotate(
                ("~" if is_estimate else "") + quantity.text(value) + errors.get(y, ""),
                (high, y),
                (6, 0),
                textcoords="offset points",
                va="center",
                size=FONT_SIZE - 1,
                bbox={"color": "#f5f5f5" if round(y) % 2 else "white", "pad": 0},
            )
