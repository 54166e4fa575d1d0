"""Assigns a chart's rows to places on the x axis, to series and to panels.

Every trait in which the rows differ is shown in one of those three, so no two rows share a point,
and no line joins rows that differ in more than x. Only a scatter leaves cases' sizes unsaid.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rnnbench.base.errors import UsageError
from rnnbench.base.units import count_text
from rnnbench.report.charts.measures import MEASURES, SPEEDUP, THROUGHPUT, TIME, Measure
from rnnbench.report.charts.request import RANKED, ChartRequest
from rnnbench.report.charts.traits import GROUP, Traits
from rnnbench.report.content.records import TOKENS
from rnnbench.report.content.selection import listed_values
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

Key = tuple[Any, ...]

MOST_LISTED = 40
"""The most cases that are listed by default. More are ranked."""
_ONE_PANEL_CASES = 12
_EASY_SERIES, _MOST_SERIES = 8, 16
_MOST_PANELS = 16


class Point(NamedTuple):
    row: Row
    figure: Estimate | None
    """The figure, or None where a list shows why the row has none."""
    x: Key
    series: Key

    @property
    def is_estimate(self) -> bool:
        return self.row.status != "ok"


@dataclass(frozen=True)
class Arrangement:
    view: View
    request: ChartRequest
    """The request, with its kind chosen."""
    measure: Measure
    traits: Traits
    x: tuple[str, ...]
    """The columns that decide a row's place on the axis. `by` decides its series."""
    by: tuple[str, ...]
    panel: tuple[str, ...]
    panels: dict[Key, list[Point]]
    left_out: list[Row]
    """Selected rows that have no place in the chart."""

    @property
    def points(self) -> list[Point]:
        return [point for points in self.panels.values() for point in points]

    @property
    def drawn(self) -> list[Point]:
        """Returns the points that have a figure."""
        return [point for point in self.points if point.figure]

    def places(self, points: Sequence[Point]) -> list[Key]:
        """Lists the places that these points have on the axis, in order."""
        present = {point.x for point in points}
        labels = self.request.x_labels
        every = [(value,) for value in labels] if labels else self.traits.distinct(self.x)
        return [key for key in every if key in present]

    def panel_title(self, key: Key) -> str:
        return self.traits.words(self.panel, key)

    def axis_name(self, measure: Measure) -> str | None:
        """Returns the user's text for the measure's axis, if there is one."""
        renames = self.request.renames
        return next((renames[old] for old in _names(measure) if old in renames), None)

    @property
    def renamable(self) -> list[str]:
        """Lists the texts in this chart that `--rename` may change."""
        return [*_names(self.measure), *self.traits.renamable([*self.x, *self.by, *self.panel])]

    @property
    def unsaid(self) -> list[str]:
        """Returns the traits in which rows differ, and which no axis, series or panel shows."""
        return _left_to_show(self.traits, (*self.x, *self.by, *self.panel))


def _names(measure: Measure) -> list[str]:
    """Returns the measure's name for `--y`, if it has one, and its axis label."""
    return [*(name for name, each in MEASURES.items() if each is measure), measure.axis]


def arrange(view: View, request: ChartRequest) -> Arrangement:
    """Chooses the chart's measure and kind, and gives each row its x, series and panel."""
    measure = request.y or _suitable_measure(view.rows)
    selected = [row for row in view.rows if measure.applies(row)]
    rows = [row for row in selected if measure.of(row)]
    if not rows:
        raise UsageError(_why_nothing(view, measure))
    if placeless := _without_x(view, request, rows):
        selected, rows = ([x for x in each if id(x) not in placeless] for each in (selected, rows))
        note = f"Not shown: {count_text(len(placeless), 'row')} without {request.x}."
        request = replace(request, note=f"{request.note} {note}".strip())
    request = _with_kind(view, request, rows)
    if request.kind in ("bars", "dots", RANKED):
        rows = _in_shared_cases(rows, request)
    is_list = request.kind in ("bars", "dots") and request.x in ("", "shape")
    if is_list:
        # A list has room to say why a row beside the others has no figure.
        cases = {row.case.id for row in rows}
        rows = [
            row
            for row in selected
            if row.case.id in cases and (measure.of(row) or row.status not in ("ok", "not-run"))
        ]
    traits = Traits(view, rows, request.x, request.renames)
    x, by, panel = _assign(traits, request)
    panels: dict[Key, list[Point]] = {key: [] for key in traits.distinct(panel)}
    for row in traits.rows:
        point = Point(row, measure.of(row), traits.key(row, x), traits.key(row, by))
        panels[traits.key(row, panel)].append(point)
    placed = set(map(id, rows))
    left_out = [row for row in selected if id(row) not in placed]
    return Arrangement(view, request, measure, traits, x, by, panel, panels, left_out)


def _without_x(view: View, request: ChartRequest, rows: list[Row]) -> set[int]:
    """Returns the ids of the rows that have no x, where x is a measured figure such as a time."""
    traits = Traits(view, rows, request.x)
    lacking = {id(row) for row in rows if request.x and traits.value(row, request.x) is None}
    others = [row for row in rows if id(row) not in lacking]
    is_measured = lacking and others and Traits(view, others, request.x).is_measured(request.x)
    return lacking if is_measured else set()


def _suitable_measure(rows: Sequence[Row]) -> Measure:
    return next((x for x in (SPEEDUP, THROUGHPUT) if any(map(x.of, rows))), TIME)


def _why_nothing(view: View, measure: Measure) -> str:
    others = [name for name, each in MEASURES.items() if any(map(each.of, view.rows))]
    if others:
        return f"these rows have no {measure.title.lower()}; --y can be {listed_values(others)}"
    statuses = listed_values(row.status for row in view.rows)
    return f"none of these rows has a figure to draw: their status is {statuses}"


def _in_shared_cases(rows: list[Row], request: ChartRequest) -> list[Row]:
    """Keeps the rows of the cases that several runs have, or all rows if there are none."""
    if request.by not in ((), ("run",)) or "run" in request.panel:
        return rows
    sources: dict[str, set[str]] = {}
    for row in rows:
        sources.setdefault(row.case.id, set()).add(row.source)
    return [row for row in rows if len(sources[row.case.id]) > 1] or rows


def _with_kind(view: View, request: ChartRequest, rows: list[Row]) -> ChartRequest:
    """Completes the request with the kind of chart, and if needed the x, that suit the rows."""
    traits = Traits(view, rows, request.x)
    taken = (request.x, *request.by, *request.panel)
    sizes = [x for x in traits.of_cases if traits.varies(x) and x not in (*traits.kinds, *taken)]
    numeric = [column for column in sizes if traits.is_numeric(column)]
    if request.x and traits.is_measured(request.x):
        if request.kind in ("bars", "map"):
            raise UsageError(f"--x {request.x} is a measured figure, which only a scatter can show")
        return replace(request, kind="scatter")
    if request.x == TOKENS and not request.kind and not {*sizes} <= {"batch", "steps"}:
        return replace(request, kind="scatter")
    if request.kind == "scatter" and not request.x and TOKENS not in taken:
        has_tokens = traits.is_numeric(TOKENS) and traits.varies(TOKENS)
        request = replace(request, x=TOKENS if has_tokens else "")
    if request.kind == "map":
        return _with_map_axes(request, traits, numeric)
    if request.x:
        is_sweep = traits.is_numeric(request.x) and traits.varies(request.x)
        return replace(request, kind=request.kind or ("lines" if is_sweep else "dots"))
    if request.kind in ("lines", "scatter"):
        swept = [*numeric, *(x for x in ("threads",) if x not in taken and traits.varies(x))]
        longest = max(swept, key=lambda x: len(traits.distinct([x])), default="shape")
        return replace(request, x=longest)
    if request.kind:
        return request
    if len(sizes) == len(numeric) == 1 and len(traits.distinct(numeric)) > 2:
        return replace(request, kind="lines", x=numeric[0])
    cases = {row.case.id for row in _in_shared_cases(rows, request)}
    return replace(request, kind=RANKED if len(cases) > MOST_LISTED else "dots")


def _with_map_axes(request: ChartRequest, traits: Traits, numeric: list[str]) -> ChartRequest:
    """Completes a map's request with its two axes.

    A map's vertical axis is stored in `by`, so each series is one line of tiles.
    """
    most_values = sorted(numeric, key=lambda column: -len(traits.distinct([column])))
    wanted = (not request.x) + (not request.by)
    spare = sorted(most_values[:wanted], key=numeric.index)
    taken = (request.x, *request.by, *request.panel)
    spare += [x for x in ("shape", "variant", "mode", "run") if x not in taken]
    x = request.x or spare.pop(0)
    return replace(request, x=x, by=request.by or (spare.pop(0),))


def _left_to_show(traits: Traits, columns: Sequence[str]) -> list[str]:
    """Returns the traits in which the rows differ, and which these columns do not show."""
    shown = traits.shown_by(columns)
    every = (*traits.of_cases, *traits.of_contenders)
    return [column for column in every if column not in shown and traits.varies(column)]


def _assign(traits: Traits, request: ChartRequest) -> tuple[tuple[str, ...], ...]:
    """Returns the columns of the axis, of a series and of a panel."""
    x, by, panel = (request.x or "shape",), request.by, request.panel
    lists_cases = x == ("shape",) and request.kind in ("bars", "dots", RANKED)
    is_long = len({row.case.id for row in traits.rows}) > _ONE_PANEL_CASES
    if lists_cases and is_long and not panel and not set(by) & set(traits.kinds):
        panel = (GROUP,) if traits.varies(GROUP) else ()
    left = _left_to_show(traits, (*x, *by, *panel))
    if request.kind == "scatter":
        few_kinds = traits.kinds if len(traits.distinct(traits.kinds)) <= _MOST_PANELS else []
        left = [column for column in left if column in (*few_kinds, *traits.of_contenders)]
    if lists_cases:
        kinds = [column for column in left if column in traits.kinds]
        others = [column for column in left if column in traits.of_cases and column not in kinds]
        # Where each case is of one run, the run belongs to the case's label.
        if "run" in left and len(traits.distinct(["case_id", "run"])) == len(
            traits.distinct(["case_id"])
        ):
            left.remove("run")
            others.append("run")
        # In a list every series has a line of its own, so any number can be told apart.
        return (*kinds, *x, *others), (*by, *(x for x in left if x in traits.of_contenders)), panel
    return (x, *_divide(traits, request, left))


def _divide(traits: Traits, request: ChartRequest, left: list[str]) -> tuple[tuple[str, ...], ...]:
    """Assigns each trait in `left` to the series or the panels, and returns the columns of both."""
    is_map, choices = request.kind == "map", []
    for in_panel in itertools.product((True,) if is_map else (False, True), repeat=len(left)):
        moved = [column for column, chosen in zip(left, in_panel, strict=True) if chosen]
        by = (*request.by, *(column for column in left if column not in moved))
        panel = (*request.panel, *moved)
        series, panels = len(traits.distinct(by)), len(traits.distinct(panel))
        # The user's own --by or --panel may exceed the limits, but then gets no further trait.
        is_drawable = (series <= _MOST_SERIES or by == request.by) and (
            panels <= _MOST_PANELS or panel == request.panel
        )
        if is_drawable:
            unusual = sum((x in moved) != _suits_a_panel(x, traits, request) for x in left)
            choices.append(((series > _EASY_SERIES, unusual, panels), by, panel))
        if choices and len(left) > 8:
            break  # there are too many ways to weigh them all
    if not choices:
        differences = [
            f"{column} ({listed_values(key[0] for key in traits.distinct([column]))})"
            for column in left
        ]
        raise UsageError(
            f"these rows would need too many lines and panels, since besides {request.x} they "
            f"differ in {' and '.join(differences)}; fix some of those with --where"
        )
    return min(choices, key=lambda choice: choice[0])[1:]


def _suits_a_panel(column: str, traits: Traits, request: ChartRequest) -> bool:
    if request.panel:
        return False
    return column in traits.kinds or (column in traits.of_contenders and bool(request.by))
