"""Patterns over a graph, rules that replace them, and the naming of a rewrite that fails."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Container, Dict, Iterable, Iterator, NamedTuple, Union

from rnnbench.base.errors import ModelError, Unsupported, summarize

from ..ir.nodes import Value
from ..ir.operators import activation

Found = Dict[str, Any]
Pattern = Union[str, Callable[[Value, Found], Iterator[Found]]]
"""A name matches any value. Where it stands twice, both must be the same value."""


def matches(pattern: Pattern, value: Value, found: Found | None = None) -> Iterator[Found]:
    """Yields each way in which `value` fits, as the values of the pattern's names."""
    if not isinstance(pattern, str):
        return pattern(value, found or {})
    return bind(pattern, value, found or {})


def bind(name: str, value: Any, found: Found) -> Iterator[Found]:
    """Yields `found` with `name` set to `value`, or nothing if the name has another value."""
    if found.get(name, value) == value:
        yield {**found, name: value}


def op(ops: Container[str], *inputs: Pattern, where: Callable[[Value], Any] = bool) -> Pattern:
    """Matches one of these operators, whose first inputs fit `inputs`."""

    def match(value: Value, found: Found) -> Iterator[Found]:
        ways = [found] if value.op in ops and where(value) else []
        for pattern, operand in zip(inputs, value.inputs):
            ways = [more for way in ways for more in matches(pattern, operand, way)]
        return iter(ways)

    return match


def any_of(*patterns: Pattern) -> Pattern:
    return lambda value, found: (x for each in patterns for x in matches(each, value, found))


def named(name: str, pattern: Pattern) -> Pattern:
    """Matches what `pattern` matches, and gives the matched value a name."""
    return lambda value, found: (
        more for way in matches(pattern, value, found) for more in bind(name, value, way)
    )


def activated(kind: str, inner: Pattern) -> Pattern:
    """Matches the activation `kind`, whose input fits `inner`."""
    return op((kind, "Activation"), inner, where=lambda value: activation(value) == kind)


class Rule(NamedTuple):
    pattern: Pattern
    replacement: Callable[[Found], Value | None]
    """Returns the new value for a match, or None to leave it as it is."""


def replacement_for(value: Value, rules: Iterable[Rule]) -> Value | None:
    """Returns the first replacement that any of the rules makes for the value, or None."""
    made = (rule.replacement(x) for rule in rules for x in matches(rule.pattern, value))
    return next(filter(None, made), None)


@contextlib.contextmanager
def rewrite(name: str) -> Iterator[None]:
    """Decorates a rewrite, so that an error in it says which one failed."""
    try:
        yield
    except (ModelError, Unsupported, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f'the rewrite "{name}" failed: {summarize(error)}') from error
