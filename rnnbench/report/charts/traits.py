"""What tells a chart's rows apart, and how that is put in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from rnnbench.base.units import figure
from rnnbench.report.content import records
from rnnbench.report.content.records import TOKENS, plain
from rnnbench.report.content.selection import in_given_order
from rnnbench.report.content.tuned import SETTING, has_defaults
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.settings import varying

GROUP = "group"
"""A case's group, such as `lstm training`. The CSV has no such column."""
_SETTINGS = ("threads", "instances", "hybridize", "env")
# The columns whose values are written alone. Any other value follows its column's name.
SELF_EVIDENT = (
    *("name", "cell", "mode", "shape", "dtype", "layout", "case_id", "params", GROUP),
    *("variant", "run", "env", "ctx", "verdict", "status", "kernel", SETTING),
)


class Traits:
    """The columns in which a chart's rows differ, with their values and words.

    `x` is the chart's axis. Where two twin traits are equal, the one on that axis is kept.
    """

    def __init__(
        self, view: View, rows: Sequence[Row], x: str = "", renames: Mapping[str, str] | None = None
    ) -> None:
        self._renames = renames or {}
        self._view, self._workload, self._x = view, view.workload, x
        self._readers: dict[str, records.Reader] = {GROUP: lambda row: row.case.group}
        self._places: dict[str, dict[Any, int]] = {}
        self.rows = sorted(rows, key=lambda row: tuple(view.workload.sort_key(row.case)))
        self.kinds = list(view.workload.presentation.kind_columns)
        self.of_cases = [*self.kinds, *view.workload.traits(rows[0].case)]
        # A tuned variant has another setting on each case, and is still one series.
        runs = [run for run in view.runs.values() if not run.tuning]
        settings = [x for x in _SETTINGS if any(x in varying(run.contenders) for run in runs)]
        self.of_contenders = ["variant", *settings, *[SETTING] * has_defaults(view), "run"]
        cases = {row.case.id: row for row in rows}.values()
        for column in ("shape", "case_id"):
            if len({self.key(row, self.of_cases) for row in cases}) < len(cases):
                self.of_cases.append(column)

    def value(self, row: Row, column: str) -> Any:
        if column not in self._readers:
            self._readers[column] = records.reader(self._view, column)
        value = self._readers[column](row)
        # A mixed case shows its range, since its mean would pass for a fixed case's size.
        if row.case.is_mixed and column in self._workload.presentation.shape_traits:
            value = self._view.case_columns(row.case).get(f"mixed_{column}", value)
        # Where the input is as wide as the hidden state, only one of the two is named.
        for follower, leader in self._workload.presentation.twin_traits:
            if column == (leader if self._x == follower else follower):
                columns = self._view.case_columns(row.case)
                return None if columns.get(follower) == columns.get(leader) else value
        return value

    def key(self, row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
        return tuple(self.value(row, column) for column in columns)

    def distinct(self, columns: Sequence[str]) -> list[tuple[Any, ...]]:
        """Returns the keys that the rows have, in the order to show them."""
        keys = {self.key(row, columns) for row in self.rows}
        places = [self._order(column) for column in columns]
        return sorted(keys, key=lambda key: [x[y] for x, y in zip(places, key, strict=True)])

    def _order(self, column: str) -> dict[Any, int]:
        """Maps each of the column's values to its place in the order of display."""
        if column not in self._places:
            rows = self.rows
            if column == "run":
                rows = sorted(rows, key=lambda row: list(self._view.runs).index(row.source))
            elif column in self.of_contenders:
                rows = sorted(rows, key=lambda row: row.index)
            found = list(dict.fromkeys(self.value(row, column) for row in rows))
            if column in (*self.kinds, GROUP, SETTING) or not any(type(x) is str for x in found):
                found.sort(key=lambda value: (value is not None, value))
            if column == GROUP:
                kinds, own = self.distinct(self.kinds), {x.case.group: x for x in rows}
                found.sort(key=lambda group: kinds.index(self.key(own[group], self.kinds)))
            found = in_given_order(self._view, column, found)
            self._places[column] = {value: place for place, value in enumerate(found)}
        return self._places[column]

    def varies(self, column: str) -> bool:
        return len(self._order(column)) > 1

    def is_numeric(self, column: str) -> bool:
        found = self._order(column)
        return all(isinstance(x, int | float) and not isinstance(x, bool) for x in found)

    def is_measured(self, column: str) -> bool:
        """Says whether the column is the x axis and a measured figure such as `time_ms`."""
        if column != self._x or column in self.of_cases or not self.is_numeric(column):
            return False
        return any(isinstance(value, float) for value in self._order(column))

    def implied_by(self, column: str) -> list[str]:
        """Returns the traits that need no mention where this column is shown."""
        if column == "case_id":
            return self.of_cases
        if column in ("shape", "params"):
            return ["shape", *self._workload.presentation.shape_traits]
        if column == GROUP:
            return [
                kind
                for kind in self.kinds
                if all(str(self.value(row, kind)) in row.case.group.split() for row in self.rows)
            ]
        return [column]

    def shown_by(self, columns: Sequence[str]) -> set[str]:
        """Returns the traits that need no mention where all these columns are shown."""
        shown = {trait for column in columns for trait in self.implied_by(column)}
        if TOKENS in shown:
            # Either factor follows from the product and the other.
            shown.add("steps" if "batch" in shown or not self.varies("batch") else "batch")
        return shown

    def name(self, column: str) -> str:
        """Words a column for an axis, a title or a legend."""
        return self._renames.get(column, self.text(_column_text(column)))

    def text(self, value: Any) -> str:
        """Words a value, such as a run's or a variant's name, as the user renamed it."""
        text = _value_text(value)
        return self._renames.get(text, text)

    def renamable(self, columns: Sequence[str]) -> list[str]:
        """Lists the texts that a chart with these columns may show, and `--rename` may change."""
        others = (*self.of_contenders, *self.of_cases)
        unusual = [x for x in others if not all(self.is_usual(x, y) for y in self._order(x))]
        every = [*columns, *unusual]
        found = [*filter(None, self._view.runs), *self._view.baselines]
        found += [text for column in every for text in (column, _column_text(column))]
        found += [_value_text(value) for column in every for value in self._order(column)]
        return list(dict.fromkeys([*found, *filter(None, (row.case.name for row in self.rows))]))

    def is_usual(self, column: str, value: Any) -> bool:
        """Says whether the value is empty or a default, such as float32, that labels omit."""
        return value is None or value == self._workload.presentation.usual_traits.get(column)

    def words(self, columns: Sequence[str], key: Sequence[Any], briefly: bool = False) -> str:
        """Words the values of some columns, as in `lstm inference, hidden 512`.

        `briefly` leaves out what goes without saying.
        """
        text = ""
        for column, value in zip(columns, key, strict=True):
            word = "" if briefly and self.is_usual(column, value) else self._word(column, value)
            # A shape holds commas of its own, and follows its cell and mode as in a case's title.
            joiner = " " if column in (*self.kinds, "shape") else ", "
            text += (joiner if text and word else "") + word
        return text

    def _word(self, column: str, value: Any) -> str:
        name = self.name(column)
        if value is None:
            return ""
        if isinstance(value, bool):
            return name if value else f"not {name}"
        if column == GROUP and value not in self._renames:
            return " ".join(map(self.text, value.split()))
        return self.text(value) if column in SELF_EVIDENT else f"{name} {self.text(value)}".strip()


def _column_text(column: str) -> str:
    return "batch x steps" if column == TOKENS else column.replace("_", " ")


def _value_text(value: Any) -> str:
    if isinstance(value, float) and value != round(value, 3):
        return figure(value)
    return "none" if value is None else plain(value)
