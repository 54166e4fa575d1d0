"""Option values, from the command line or from Python, as checked types."""

import difflib
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.results.specs import MAX_DIMENSION
from rnnbench.units import quoted
from rnnbench.workloads.base import check_count

MODES = ("inference", "training")

Words = str | Iterable[str]
Numbers = int | str | Iterable[int | str]
ShapeText = str | Sequence[int]


def _items(value: object) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def words(value: Words | Numbers) -> list[str]:
    """The items of `a,b`, or of a list of such texts."""
    return [word.strip() for item in _items(value) for word in str(item).split(",") if word.strip()]


def choice(value: str, allowed: Sequence[str], option: str) -> str:
    for each in allowed:
        if each.lower() == str(value).strip().lower():
            return each
    nearest = difflib.get_close_matches(str(value)[:100], allowed, 1) or allowed
    listed = f" (one of {', '.join(allowed)})" if len(allowed) <= 12 else ""
    raise UsageError(f"{option} {quoted(value)} is not known; try {option} {nearest[0]}{listed}")


def choices(value: Words, allowed: Sequence[str], option: str) -> list[str]:
    return list(dict.fromkeys(choice(word, allowed, option) for word in words(value) or [""]))


def modes(value: Words | None) -> tuple[str, ...]:
    """None of them where the option was not given."""
    chosen = [] if value is None else choices(value, (*MODES, "both"), "--mode")
    return tuple(mode for mode in MODES if mode in chosen or "both" in chosen)


def dtypes(value: Words | None) -> list[str]:
    return choices(
        "float32" if value is None else value, ("float32", "float64", "float16"), "--dtype"
    )


def whole(value: int | str, option: str, low: int, high: int) -> int:
    if re.fullmatch(r"\s*[0-9]{1,18}\s*", str(value)) and low <= int(value) <= high:
        return int(value)
    raise UsageError(
        f"{option} {quoted(value)} is not a whole number from {low} to {high:,}; "
        f"try {option} {low + 1}"
    )


def wholes(value: Numbers, option: str, high: int = MAX_DIMENSION) -> list[int]:
    """`1,2,4`, where `1..4` stands for the doublings."""
    found = [n for word in words(value) or [""] for n in _doublings(word, option, high)]
    return list(dict.fromkeys(found))


def _doublings(text: str, option: str, high: int) -> list[int]:
    start, dots, end = text.partition("..")
    first = whole(start, option, 1, high)
    last = whole(end, option, first, high) if dots else first
    doubled = (first << shift for shift in itertools.count())
    return [*itertools.takewhile(lambda value: value < last, doubled), last]


def shapes(
    value: ShapeText | Iterable[ShapeText], lengths: Sequence[int], form: str
) -> list[tuple[int, ...]]:
    """Every shape that one or several `--shape` values stand for."""
    items = _items(value)
    if items and all(isinstance(item, Integral) for item in items):
        items = [items]
    found: list[tuple[int, ...]] = []
    for item in items:
        text = ",".join(words(item)) if not isinstance(item, str) else item
        axes = _axes(text, lengths, form)
        check_count(len(found) + math.prod(map(len, axes)))
        found += itertools.product(*axes)
    return found


def _axes(text: str, lengths: Sequence[int], form: str) -> list[list[int]]:
    tight = "..".join(part.strip() for part in text.strip().strip("()[] ").split(".."))
    parts = re.split(r" ?[,xX\u00d7] ?| ", " ".join(tight.split()))
    # 16,25,1,024 would otherwise pass as input 1 and hidden 24.
    sized = all(re.fullmatch(r"[1-9][0-9]*(\.\.[1-9][0-9]*)?", part) for part in parts)
    if len(parts) not in lengths or not sized:
        raise UsageError(f"--shape {quoted(text)} is not {form}")
    try:
        return [_doublings(part, "--shape", MAX_DIMENSION) for part in parts]
    except UsageError:
        raise UsageError(
            f"--shape {quoted(text)} needs sizes up to {MAX_DIMENSION:,} and ranges that rise; "
            "try --shape 1..128,25,512"
        ) from None
