"""Turns declared options into click's. Values stay text here; the API checks them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click
import cloup

from rnnbench import values
from rnnbench.errors import UsageError
from rnnbench.measure.options import RunOptions
from rnnbench.options import Option, declared, flag_of
from rnnbench.units import quoted
from rnnbench.workloads.variant import Variant

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
FORMATS = ("table", "csv", "json", "markdown", "latex")
# For the help. A shared option that is not listed goes under "How to measure".
_GROUPS = {
    "Settings to compare": (
        "python",
        "ctx",
        "threads",
        "instances",
        "hybridize",
        "env",
        "fail_slower",
        "strict",
    ),
    "Long runs": ("budget", "estimate", "dry_run", "resume", "timeout", "max_memory", "shard"),
    "Output": ("output", "label", "format"),
}


class _Option(click.Option):
    def __init__(self, *names: Any, example: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.example = example


def _only_value(flag: str, given: Sequence[str]) -> str | None:
    """click would keep the last of several values, and drop the others without a word."""
    distinct = list(dict.fromkeys(given))
    if len(distinct) > 1:
        first, second = map(quoted, distinct[:2])
        raise UsageError(f"{flag} takes one value, and was given both {first} and {second}")
    return distinct[0] if distinct else None


def option(
    flag: str,
    metavar: str,
    text: str,
    example: str = "",
    offers: Sequence[str] = (),
    name: str = "",
    *,
    repeatable: bool = False,
    default: str | None = None,
    check: Callable[[str], str] = str,
    **settings: Any,
) -> Decorator:
    """`example` is shown when the option is misused, and `offers` by shell completion."""

    def one_value(_: click.Context, __: click.Parameter, given: Sequence[str]) -> str | None:
        value = _only_value(flag, given)
        return default if value is None else check(value)

    settings |= {"multiple": True, "callback": None if repeatable else one_value}
    if metavar in ("DIR", "FILE", "[NAME=]PATH"):
        settings["type"] = click.Path(readable=False, allow_dash=True)
    elif offers:
        settings["shell_complete"] = lambda _, __, typed: [x for x in offers if x.startswith(typed)]
    example = example or (offers[0] if offers else metavar)
    names = filter(None, (flag, name))
    return click.option(
        *names, cls=_Option, metavar=metavar, help=text, example=example, **settings
    )


def flag(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=text)


def several(*options: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return apply


def _parameter(name: str, spec: Option) -> Decorator:
    spelled = flag_of(name, spec)
    if spec.form == "argument":
        count = -1 if spec.repeatable else 1
        return click.argument(name, metavar=spec.metavar, nargs=count, required=False)
    if spec.form == "switch":
        value = not spelled.startswith("--no-")
        return click.option(spelled, name, is_flag=True, flag_value=value, help=spec.help)
    return option(
        spelled,
        spec.metavar,
        spec.help,
        spec.example,
        spec.offers,
        name,
        repeatable=spec.repeatable,
    )


def from_declared(specs: dict[str, Option]) -> Decorator:
    shown = {name: x for name, x in specs.items() if x.form != "api"}
    return several(*(_parameter(name, spec) for name, spec in shown.items()))


def typed(values: dict[str, Any]) -> dict[str, Any]:
    """Those that the user gave."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in values.items()
        if source(name) != click.core.ParameterSource.DEFAULT and value not in (None, ())
    }


def format_option(formats: Sequence[str] = FORMATS) -> Decorator:
    check = partial(values.choice, option="--format", allowed=formats)
    return option(
        "--format",
        "NAME",
        f"What goes to stdout: {', '.join(formats)}.",
        offers=formats,
        default="table",
        check=check,
    )


def where_option() -> Decorator:
    text = (
        "Only the rows whose column in results.csv has one of these values. Also !=, <, <=, > and "
        ">=. Repeatable."
    )
    return option("--where", "COLUMN=A,B", text, "cell=lstm", repeatable=True)


def baseline_option() -> Decorator:
    return option("--baseline", "NAME", "Compare the variants with this one instead.", "fused")


def measuring(
    what: type, variants: Sequence[Variant], formats: Sequence[str] = FORMATS
) -> Decorator:
    """The options of a command that measures: the workload's, then those that all share."""
    names, how = [variant.name for variant in variants], declared(RunOptions)
    text = f"The implementations to compare: {', '.join(names)}, or all."
    listed = replace(how.pop("variants"), help=text, offers=[*names, "all"])
    first = {"variants": listed, "baseline": replace(how.pop("baseline"), offers=names)}
    own = declared(what) | first
    arguments = {name: own.pop(name) for name in list(own) if own[name].form == "argument"}
    shared = {name: _parameter(name, spec) for name, spec in how.items() if spec.form != "api"} | {
        "dry_run": flag(
            "--dry-run", "Show which cases would run and how long they would take, and stop."
        ),
        "output": option(
            "--output",
            "DIR",
            "The folder for results and charts. Default: a new one under rnnbench-results/.",
        ),
        "resume": option(
            "--resume",
            "DIR",
            "Continue the run stored there. Only --budget, --timeout, --max-memory and "
            "--no-estimate may be given with it.",
        ),
        "format": format_option(formats),
    }
    groups = [cloup.option_group(x, *map(shared.pop, _GROUPS[x])) for x in _GROUPS]
    return several(
        from_declared(arguments),
        cloup.option_group("What to measure", from_declared(own)),
        cloup.option_group("How to measure", *shared.values()),
        *groups,
    )


def command(*examples: str) -> Callable[[Command], click.Command]:
    """One whose help has its options in groups, and then these examples."""
    lines = [f"  rnnbench {each}" for each in examples]
    return cloup.command(epilog="\n".join(["\b", "Examples:", *lines]))
