"""Declares options. One field of a dataclass gives the API's keyword, the flag and its help."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from rnnbench.base import values

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Parser = Callable[[Any, str], Any]
"""Checks a value as a user gave it. It also gets the option's name, for messages."""


@dataclass(frozen=True)
class Option:
    parse: Parser
    metavar: str = ""
    help: str = ""
    example: str = ""
    """A valid value, to show when the option is misused."""
    offers: Sequence[str] = ()
    """The values that shell completion offers."""
    repeatable: bool = False
    form: Literal["value", "switch", "argument", "api"] = "value"
    """How the command line takes it. With `api`, it does not."""
    flag: str = ""
    """The flag, where that is not the field's name.

    A switch named `--no-...` turns its field off.
    """
    spell: Parser | None = None
    """Turns a value from Python into the command line's texts, where `str` would change it."""


def option(default: Any, parse: Parser, *details: Any, **more: Any) -> Any:
    """Returns a dataclass field that declares an option. Further arguments go to `Option`."""
    return field(default=default, metadata={"option": Option(parse, *details, **more)})


def switch(text: str, default: bool = False, flag: str = "") -> Any:
    """Returns a dataclass field that declares an on-or-off option, with `text` as its help."""
    return option(default, values.boolean, help=text, form="switch", flag=flag)


def declared(*classes: type) -> dict[str, Option]:
    """Returns the options that these dataclasses declare, by field name."""
    return {each.name: each.metadata["option"] for kind in classes for each in fields(kind)}


def flag_of(name: str, spec: Option) -> str:
    return spec.flag or "--" + name.replace("_", "-")


def lists_options(*classes: type) -> Callable[[F], F]:
    """Makes a decorator that lists these options in a function's docstring.

    Python's `help` would otherwise show only `**options`.
    """

    def with_options(function: F) -> F:
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
        for name, spec in declared(*classes).items():
            if spec.help:
                is_off_switch = flag_of(name, spec).startswith("--no-")
                value = spec.metavar or ("False" if is_off_switch else "True")
                entry = f"{name}={value}: {spec.help}"
                lines += textwrap.wrap(entry, 96, initial_indent="  ", subsequent_indent=" " * 6)
        function.__doc__ = "\n".join(lines)
        return function

    return with_options


def given(options: Mapping[str, Any], *classes: type) -> dict[str, Any]:
    """Returns the options that are not None, and raises TypeError for an undeclared one.

    Iterators are read into lists, since each option is both parsed and spelled as a command.
    """
    if unknown := options.keys() - declared(*classes).keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
        if value is not None
    }


def parse(kind: type[T], options: Mapping[str, Any]) -> T:
    """Checks the options that `kind` declares, and returns them as an instance of it."""
    return kind(
        **{
            name: spec.parse(options[name], flag_of(name, spec))
            for name, spec in declared(kind).items()
            if name in options
        }
    )


def command_words(options: Mapping[str, Any], *classes: type) -> list[str]:
    """Returns the arguments that repeat these options on the command line."""
    specs, words = declared(*classes), []
    for name, value in options.items():
        spec = specs[name]
        flag = flag_of(name, spec)
        if spec.form == "argument":
            words += _texts(value)
        elif spec.form == "switch":
            if values.boolean(value, flag) != flag.startswith("--no-"):
                words.append(flag)
        elif spec.form == "value":
            texts = spec.spell(value, flag) if spec.spell else _texts(value)
            numbers = isinstance(value, list | tuple) and all(map(values.is_whole, value))
            joined = [",".join(texts)] if numbers or not spec.repeatable else texts
            words += [f"{flag}={text}" for text in joined]
    return [word.encode(errors="replace").decode() for word in words]


def _texts(value: Any) -> list[str]:
    """Spells an option's value for the command line, as one text for each of its items."""
    if isinstance(value, Mapping):
        return [f"{key}={_one_text(item)}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [_one_text(value) if callable(value) else str(value)]
    return [_one_text(item) for item in value]


def _one_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_one_text, value))
    if callable(value):
        return f"{getattr(value, '__module__', '')}:{values.function_name(value)}"
    return str(value) if not hasattr(value, "shape") else ",".join(map(str, value.shape))
