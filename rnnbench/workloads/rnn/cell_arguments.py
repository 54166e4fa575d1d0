"""`--cell-arg`: keywords for the constructor of a user's cell. No value is ever run as code."""

import ast
import hashlib
import warnings
from collections.abc import Mapping
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.results import privacy

_LONGEST, _LONGEST_SHOWN = 1000, 40
_NO_LITERAL = object()


def _value(text: str) -> Any:
    """Returns the value of a Python literal, or `_NO_LITERAL` if the text is not one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of some texts that are no literals
            return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return _NO_LITERAL


def _literal(text: str) -> str:
    """Spells a value in one way, so that `0.50` and `.5` make the same case."""
    value = _value(text)
    if value is _NO_LITERAL:
        return repr(text)
    # A set prints in another order in each process, and infinity does not print as a literal.
    return text.strip() if "{" in text or _value(repr(value)) != value else repr(value)


def as_words(given: Any, flag: str) -> list[str]:
    """Returns `NAME=VALUE` for each keyword. From Python, they may also come as a dict."""
    if not isinstance(given, Mapping):
        return list(map(str, values.items(given)))
    for name, value in given.items():
        if _value(repr(value)) is _NO_LITERAL:
            raise UsageError(
                f"{flag} {quoted(name)} is not a Python literal; to pass another object, give as "
                "the cell a function that makes it"
            )
    return [f"{name}={value!r}" for name, value in given.items()]


def parse(given: Any, flag: str) -> dict[str, str]:
    """Returns each keyword's value as a Python literal, in the order of their names."""
    found: dict[str, str] = {}
    for word in as_words(given, flag):
        name, equals, text = word.partition("=")
        if not (equals and name.isidentifier() and text.isprintable()):
            raise UsageError(
                f"{flag} {quoted(word)} is not NAME=VALUE on one line, as in {flag} activation=relu"
            )
        if len(text) > _LONGEST:
            raise UsageError(f"{flag} {name} is longer than {_LONGEST:,} characters")
        if name == "input_size":
            raise UsageError(f"{flag} cannot set input_size; give it in the shape, as B,T,INPUT,H")
        if found.setdefault(name, _literal(text)) != _literal(text):
            raise UsageError(f"{flag} gives {name} two values; give one in each run")
    return dict(sorted(found.items()))


def shown(arguments: Mapping[str, str]) -> str:
    """Spells the keywords as results show them, with private values hidden."""
    words = []
    for name, literal in arguments.items():
        value = _value(literal)
        is_plain = isinstance(value, str) and value.isidentifier() and _literal(value) == literal
        words.append(privacy.hidden_keyword(f"{name}={value if is_plain else literal}", {}))
    return " ".join(words)


def in_id(text: str) -> str:
    """Returns the digest that stands for the keywords in a case's id."""
    return f"args-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def in_title(text: str) -> str:
    """Returns the keywords for a case's title, with long ones cut short and given a digest."""
    is_long = len(text) > 2 * _LONGEST_SHOWN
    return f"{text[:_LONGEST_SHOWN]}... {in_id(text)}" if is_long else text
