"""`--rename`: the user's own text for a run, a variant, a value or an axis."""

from collections.abc import Mapping, Sequence
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.report.content.selection import listed_values
from rnnbench.report.content.view import printable


def read_renames(given: Any, known: Sequence[str]) -> dict[str, str]:
    """Reads a dict, or texts of the form OLD=NEW. `known` is all that the chart can rename."""
    if isinstance(given, Mapping):
        pairs = [(str(old), str(new)) for old, new in given.items()]
    else:
        pairs = [_split(str(text), known) for text in values.items(given)]
    renames: dict[str, str] = {}
    for old, new in pairs:
        if old not in known:
            nearest = values.closest(old, known)
            hint = f"did you mean {nearest[0]}?" if nearest else f"try {listed_values(known)}"
            raise UsageError(f"--rename: nothing in this chart is called {quoted(old)}; {hint}")
        if renames.setdefault(old, printable(new)) != printable(new):
            raise UsageError(f"--rename gives {quoted(old)} two different texts")
    return renames


def _split(text: str, known: Sequence[str]) -> tuple[str, str]:
    """Splits OLD=NEW after the longest known name, or else at the first equals sign.

    Either side may hold an equals sign, as a variable's setting does.
    """
    places = [place for place, character in enumerate(text) if character == "="]
    if not places:
        raise UsageError(f"--rename {quoted(text)} is not OLD=NEW, as in --rename unfused=cells")
    place = max((x for x in places if text[:x].strip() in known), default=places[0])
    return text[:place].strip(), text[place + 1 :].strip()


def with_subject_renamed(line: str, subjects: Mapping[str, str], separator: str) -> str:
    """Renames what a line of the caption opens with, such as the run before its machine."""
    for old, new in subjects.items():
        if line.startswith(old + separator):
            return new + line.removeprefix(old)
    return line
