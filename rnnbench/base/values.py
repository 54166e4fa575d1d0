"""Option values, from the command line or from Python, as checked types."""

import difflib
import itertools
import math
import os
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted

MODES = ("inference", "training")
DTYPES = ("float32", "float64", "float16")
ITEM_BYTES = {"float16": 2, "float32": 4, "float64": 8}
MAX_DIMENSION = 10_000_000
MAX_SHARDS = 10_000
MAX_CASES = 20_000
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "on", "x"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "off"), False),
}

Words = str | Iterable[str]
Numbers = int | str | Iterable[int | str]
ShapeText = str | Sequence[int]


def check_count(count: int) -> None:
    """Refuses a number of cases that is over the limit for one run."""
    if count > MAX_CASES:
        raise UsageError(f"that makes more than {MAX_CASES:,} cases, the limit for one run")


def is_whole(value: object) -> bool:
    return isinstance(value, Integral)


def boolean(value: object, option: str) -> bool:
    """Reads a truth value. Text counts by what it says, so `"false"` is false."""
    word = str(value).strip().lower() or "false"
    if word not in BOOLEANS:
        raise UsageError(f"{option} {quoted(value)} is not true or false")
    return BOOLEANS[word]


def path(value: object, option: str) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fspath(value):
        raise UsageError(f"{option} {quoted(value)} is not a path")
    return str(os.fspath(value))


def stored_path(path: str | os.PathLike[str]) -> str:
    """Returns the absolute form of a path that a run keeps, to open it again."""
    whole = os.path.abspath(os.path.expanduser(path))
    try:
        whole.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(whole).decode(errors="backslashreplace")
        raise UsageError(
            f"the path {shown} is not UTF-8, which MXNet and results.json need; rename it, or "
            "reach it through a link with a plain name"
        ) from None
    return whole


def function_name(function: Any) -> str:
    """Names a class or a function, which `functools.partial` may wrap. A lambda is `lambda`."""
    named = getattr(function, "func", function)
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")


def items(value: object) -> list[Any]:
    """Returns an iterable's items as a list. A text or any other single value is one item."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def words(value: Words | Numbers) -> list[str]:
    """Returns the items of `a,b`, or of a list of such texts."""
    return [word.strip() for item in items(value) for word in str(item).split(",") if word.strip()]


def choice(value: str, option: str, allowed: Sequence[str]) -> str:
    """Returns the allowed name that the value matches in any case, or raises UsageError."""
    for each in allowed:
        if each.lower() == str(value).strip().lower():
            return each
    if len(allowed) <= 12:
        hints = [f"the choices are {', '.join(allowed)}"]
    else:
        hints = [f"did you mean {near}?" for near in closest(str(value), allowed)]
    raise UsageError("; ".join([f"{option} {quoted(value)} is not known", *hints]))


def closest(typed: str, allowed: Iterable[str]) -> list[str]:
    """Returns a list of the one allowed name that `typed` begins or misspells, or an empty list."""
    typed, names = typed.strip().lower()[:100], {name.lower(): name for name in allowed}
    begun = sorted((x for x in names if len(typed) > 2 and x.startswith(typed)), key=len)
    return [names[x] for x in begun[:1] or difflib.get_close_matches(typed, names, 1, 0.7)]


def dtypes(value: Words, option: str) -> list[str]:
    for word in words(value) or [""]:
        if word.lower() not in DTYPES:
            raise UsageError(
                f"{option} {quoted(word)} is not supported; a CPU runs float32 and float64, and a "
                "GPU float16 too"
            )
    return choices(value, option, DTYPES)


def choices(value: Words, option: str, allowed: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(choice(word, option, allowed) for word in words(value) or [""]))


def modes(value: Words, option: str) -> tuple[str, ...]:
    chosen = choices(value, option, (*MODES, "both"))
    return tuple(mode for mode in MODES if mode in chosen or "both" in chosen)


def whole(value: int | str, option: str, low: int, high: int) -> int:
    """Reads a whole number from `low` to `high`, or raises UsageError."""
    if re.fullmatch(r"\s*[0-9]{1,18}\s*", str(value)) and low <= int(value) <= high:
        return int(value)
    raise UsageError(f"{option} {quoted(value)} is not a whole number from {low} to {high:,}")


def wholes(value: Numbers, option: str, high: int = MAX_DIMENSION) -> list[int]:
    """Reads a list of whole numbers such as `1,2,4`. A range doubles, so `1..4` means the same."""
    found = [n for word in words(value) or [""] for n in _doublings(word, option, high)]
    return list(dict.fromkeys(found))


def _doublings(text: str, option: str, high: int) -> list[int]:
    """Reads one number, or expands a range by doubling: `2..12` gives 2, 4, 8 and 12."""
    start, dots, end = text.partition("..")
    first = whole(start, option, 1, high)
    last = whole(end, option, first, high) if dots else first
    doubled = (first << shift for shift in itertools.count())
    return [*itertools.takewhile(lambda value: value < last, doubled), last]


def shapes(
    value: ShapeText | Iterable[ShapeText], option: str, lengths: Sequence[int], form: str
) -> list[tuple[int, ...]]:
    """Returns every shape that one or several values stand for."""
    return [x for sizes in grids(value, option, lengths, form) for x in itertools.product(*sizes)]


def grids(
    value: ShapeText | Iterable[ShapeText], option: str, lengths: Sequence[int], form: str
) -> list[list[list[int]]]:
    """Returns the sizes along each axis, for each of one or several values."""
    listed = items(value)
    if listed and all(map(is_whole, listed)):
        listed = [listed]
    found, count = [], 0
    for item in listed:
        text = ",".join(words(item)) if not isinstance(item, str) else item
        found.append(axes(text, option, lengths, form))
        count += math.prod(map(len, found[-1]))
        check_count(count)
    return found


def axes(text: str, option: str, lengths: Sequence[int], form: str) -> list[list[int]]:
    """Returns the sizes along each axis of one shape."""
    tight = "..".join(part.strip() for part in text.strip().strip("()[] ").split(".."))
    parts = re.split(r" ?[,xX\u00d7] ?| ", " ".join(tight.split()))
    # 16,25,1,024 would otherwise pass as input 1 and hidden 24.
    sized = all(re.fullmatch(r"[1-9][0-9]*(\.\.[1-9][0-9]*)?", part) for part in parts)
    if len(parts) not in lengths or not sized:
        raise UsageError(f"{option} {quoted(text)} is not {form}")
    try:
        return [_doublings(part, option, MAX_DIMENSION) for part in parts]
    except UsageError:
        raise UsageError(
            f"{option} {quoted(text)} needs sizes up to {MAX_DIMENSION:,} and ranges that rise, "
            f"as in {option} 1..128,25,512"
        ) from None


def is_gpu(ctx: str | None) -> bool:
    return ctx is not None and ctx.startswith("gpu")


def gpu_index(ctx: str | None) -> int | None:
    """Gives the number of the GPU that `--ctx` names, or None for a CPU."""
    return int(ctx.partition(":")[2] or 0) if ctx and is_gpu(ctx) else None
