"""`--where`: the rows whose columns have certain values. A condition is never run as code."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.report.content import records
from rnnbench.report.content.records import plain
from rnnbench.report.content.tuned import SETTING, has_defaults
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row

_FORM = re.compile(r"\s*([A-Za-z_][\w ]*?)\s*(!=|<=|>=|==?|<|>)(.*)", re.S)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MOST_LISTED = 30
_SYNONYMS = {"length": "steps", "seq_len": "steps", "machine": "run", "runtime": "variant"}


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    texts: tuple[str, ...]
    """The values to look for, or the one bound."""
    spelled: str
    whole: str | None = None
    """The typed list as one value, since a shape or a name may itself hold commas."""

    def holds(self, value: Any) -> bool:
        if self.relation not in _ORDERS:
            return any(self._names(text, value) for text in self.readings) == (self.relation == "=")
        if isinstance(value, str):
            raise UsageError(f"--where {quoted(self.spelled)}: {self.column} holds no numbers")
        return value is not None and _ORDERS[self.relation](value, float(self.texts[0]))

    @cached_property
    def readings(self) -> tuple[str, ...]:
        """Returns the texts that a value may match: the whole typed list, and each item."""
        return self.texts if self.whole is None else (self.whole, *self.texts)

    def _names(self, text: str, value: Any) -> bool:
        """Says whether the typed text stands for this value."""
        if self.column == "shape":
            return _with_commas(text) == _with_commas(plain(value))
        return _is_equal(value, text)

    def place_of(self, value: Any) -> int:
        """Returns where the value stands in the list, or the list's length."""
        places = (n for n, text in enumerate(self.texts) if self._names(text, value))
        return next(places, len(self.texts))

    def absent_from(self, found: Collection[Any]) -> list[str]:
        """Returns the values that it names, and that are not among those found."""
        if self.relation in _ORDERS:
            return []
        absent = [x for x in self.readings if not any(self._names(x, value) for value in found)]
        if self.whole is None:
            return absent
        if self.whole not in absent:
            return []
        # Where no part of the list is a value either, it may have been meant as one.
        return [self.whole] if len(absent) == len(self.readings) else absent[1:]


def _with_commas(shape: str) -> str:
    """Spells a shape with commas, since it may also be typed as in `64x50x500`."""
    return re.sub(r"(?<=\d)x(?=\d)", ",", shape)


def _is_equal(value: Any, text: str) -> bool:
    if isinstance(value, bool):
        return values.BOOLEANS.get(text.lower()) == value
    if isinstance(value, int | float):
        # A figure may have been copied from the CSV, which keeps six digits.
        return _number(text) in (value, float(plain(value)))
    return plain(value) == text


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def conditions(where: Any) -> list[Condition]:
    """Parses `--where`, given as one text, a list of texts, or a dict of values."""
    if where is None:
        return []
    if isinstance(where, Mapping):
        return [_of_values(str(column), wanted) for column, wanted in where.items()]
    return [_of_text(str(text)) for text in values.items(where)]


def _of_values(column: str, wanted: Any) -> Condition:
    """Makes the condition that a column has one of the values given from Python."""
    listed = values.items(wanted)
    if column == "shape":
        shapes = [listed] if all(map(values.is_whole, listed)) else listed
        listed = [",".join(values.words(each)) for each in shapes]
    texts = tuple(repr(float(x)) if isinstance(x, float) else plain(x) for x in listed)
    apart = [x.replace(",", "x") for x in texts] if column == "shape" and texts[1:] else texts
    spelled = f"{column}={','.join(apart)}"
    return Condition(column, "=", texts, spelled)


def _of_text(text: str) -> Condition:
    found = _FORM.fullmatch(text)
    if not found:
        raise UsageError(
            f"--where {quoted(text)} is not COLUMN=A,B or a comparison, as in --where 'batch<=8'; "
            "in a shell, < and > need quotes"
        )
    column, relation, wanted = found[1], found[2].replace("==", "="), found[3].strip()
    if relation in _ORDERS:
        if _number(wanted) is None:
            raise UsageError(f"--where {quoted(text)} needs one number after {relation}")
        return Condition(column, relation, (wanted,), text)
    return Condition(column, relation, tuple(values.words(wanted)), text, whole=wanted)


def known_columns(view: View) -> list[str]:
    """Returns the CSV's columns, `shape`, any other trait of the cases, and their `tokens`."""
    of_cases = view.workload.traits(view.rows[0].case) if view.rows else {}
    known = [*records.column_names(view.workload), "shape", *of_cases]
    if any(records.tokens(view, row) for row in view.rows):
        known.append(records.TOKENS)
    if has_defaults(view.whole):
        known.append(SETTING)
    return list(dict.fromkeys(known))


def check_column(column: str, option: str, known: Sequence[str]) -> None:
    if column not in known:
        nearest = values.closest(_SYNONYMS.get(column, column), known)
        hint = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(known)}"
        raise UsageError(f"{option}: no column is called {quoted(column)}; {hint}")


def _check_values(views: Sequence[View], condition: Condition) -> None:
    """Refuses a condition that names a value which no row has.

    A mistyped value would leave rows out of a chart or a gate without a word.

    Values are looked for in the whole runs, so the order of the conditions does not matter.
    """
    found: dict[Any, None] = {}
    for view in views:
        found |= dict.fromkeys(map(records.reader(view.whole, condition.column), view.whole.rows))
    if absent := condition.absent_from(found):
        column = condition.column
        named = quoted(f"{column}={','.join(absent)}")
        raise UsageError(f"no row has {named}; {column} is {listed_values(found)}")


def matching_rows(views: Sequence[View], wanted: Iterable[Condition]) -> list[list[Row]]:
    """Selects the rows of each view.

    Raises UsageError, with the values that exist, if a value is in no row, or if no row is left.
    """
    known = list(dict.fromkeys(name for view in views for name in known_columns(view)))
    kept = [view.rows for view in views]
    earlier: list[str] = []
    for condition in wanted:
        check_column(condition.column, "--where", known)
        _check_values(views, condition)
        readers = [records.reader(view, condition.column) for view in views]
        found = [list(map(read, rows)) for read, rows in zip(readers, kept, strict=True)]
        kept = [
            [row for row, value in zip(rows, its, strict=True) if condition.holds(value)]
            for rows, its in zip(kept, found, strict=True)
        ]
        if not any(kept):
            among = f"where {' and '.join(earlier)}, " if earlier else ""
            existing = listed_values(value for its in found for value in its)
            raise UsageError(
                f"no row has {quoted(condition.spelled)}; {among}{condition.column} is {existing}"
            )
        earlier.append(condition.spelled)
    return kept


def select(view: View, wanted: Sequence[Condition]) -> View:
    if not wanted:
        return view
    part = view.keeping(matching_rows([view], wanted)[0])
    part.selection = [*view.selection, *((each.column, each.spelled) for each in wanted)]
    return part


def in_given_order(view: View, column: str, found: Iterable[Any]) -> list[Any]:
    """Sorts a column's values as the last `--where COLUMN=A,B` of the view listed them."""
    given = conditions([text for name, text in view.selection if name == column and "," in text])
    lists = [each for each in given if each.relation == "="]
    return sorted(found, key=lists[-1].place_of) if lists else list(found)


def listed_values(found: Iterable[Any]) -> str:
    """Words the distinct values for an error message, as in `1, 8 or 64`."""
    distinct = [each for each in dict.fromkeys(found) if each is not None]
    if not distinct:
        return "empty"
    if not any(isinstance(each, str) for each in distinct):
        distinct.sort()
        if len(distinct) > _MOST_LISTED:
            return f"from {plain(distinct[0])} to {plain(distinct[-1])}"
    texts = list(map(plain, distinct[:_MOST_LISTED]))
    if len(distinct) > _MOST_LISTED:
        texts.append(f"one of {len(distinct) - _MOST_LISTED:,} more")
    comma = "; " if any("," in text for text in texts) else ", "
    return " or ".join(filter(None, [comma.join(texts[:-1]), texts[-1]]))
