"""Which operators to measure, and on what."""

import ast
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import option
from rnnbench.base.units import quoted
from rnnbench.workloads.shared_options import dtype_option, mode_option

_MAX_LITERAL = 1000
_PROFILERS = ("native", "python")


def is_plain(value: Any) -> bool:
    """Says whether the value is None, a text, a finite number, or a list or tuple of such."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    )


def parse_param(text: str) -> tuple[str, Any]:
    """Reads a text such as `kernel=(3,3)` or `act_type=relu`.

    The value is read as a literal or a word, never run.
    """
    name, _, written = (part.strip() for part in text.partition("="))
    value: Any = {"true": True, "false": False}.get(written, written)
    if not written.replace("-", "_").isidentifier() or written in ("True", "False", "None"):
        try:
            value = ast.literal_eval(written) if len(written) <= _MAX_LITERAL else ...
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ...
    if not name.isidentifier() or not is_plain(value):
        raise UsageError(
            f"--param {quoted(text)} is not NAME=LITERAL, as in --param 'kernel=(3,3)'"
        )
    return name, value


def _params(value: Any, flag: str) -> list[dict[str, Any]]:
    """Reads `--param` as a dict of arguments for each combination of the values given."""
    if isinstance(value, Mapping):
        return [dict(value)]
    by_name: dict[str, list[Any]] = {}
    for name, literal in (parse_param(str(text)) for text in values.items(value)):
        by_name.setdefault(name, []).append(literal)
    values.check_count(math.prod(map(len, by_name.values())))
    return [dict(zip(by_name, x, strict=True)) for x in itertools.product(*by_name.values())]


def _inputs(value: Any, flag: str) -> list[Mapping[str, Any]]:
    listed = [value] if isinstance(value, Mapping) else values.items(value)
    if not all(isinstance(each, Mapping) for each in listed):
        raise UsageError("inputs is not a list of dicts, one for each case")
    return listed


def _words(value: values.Words, flag: str) -> list[str]:
    return values.words(value)


@dataclass(frozen=True)
class OpsOptions:
    names: Sequence[str] = option((), _words, "[NAME]...", form="argument", repeatable=True)
    category: Sequence[str] = option(
        (),
        _words,
        "LIST",
        "Only operators of these kinds, such as unary or optimizer. --list shows each one's kind.",
        "unary",
        repeatable=True,
    )
    preset: str | None = option(
        None,
        partial(values.choice, allowed=("core",)),
        "NAME",
        "core: ten operators at three sizes.",
        offers=("core",),
    )
    shape: Sequence[tuple[int, ...]] = option(
        (),
        partial(values.shapes, lengths=range(1, 9), form="a shape, as in --shape 1024,1024"),
        "D,D,...",
        "The shape of the main input; the others are inferred. Repeatable.",
        "1024,1024",
        repeatable=True,
    )
    param: Sequence[Mapping[str, Any]] = option(
        (),
        _params,
        "K=V",
        "An argument of the operator, such as axis=0. Giving a name again adds a case with that "
        "value.",
        "axis=0",
        repeatable=True,
    )
    inputs: Sequence[Mapping[str, Any]] = option((), _inputs, form="api")
    mode: tuple[str, ...] = mode_option()
    dtype: Sequence[str] = dtype_option(())
    """The types. By default, that of the arrays in `inputs`, or else float32."""
    profiler: str = option(
        "python",
        partial(values.choice, allowed=_PROFILERS),
        "NAME",
        "python (default), or native, which also reports the times of MXNet's own profiler.",
        offers=_PROFILERS,
    )
