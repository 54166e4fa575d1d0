"""Turns declared options into click's. Values stay text here; the API checks them."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click
import cloup

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import Option, declared, flag_of
from rnnbench.base.units import quoted
from rnnbench.measure.options import MeasuringOptions
from rnnbench.workloads.variant import Variant

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
FOR_NETWORKS = ("estimate", "latency_limit", "under_load")
"""The options for which operators and metrics have no use."""
FORMATS = ("table", "csv", "json", "markdown", "latex")
# In the help, the workload's own options come first, and then these groups in this order.
_GROUPS = {
    "Where to run": ("ctx", "threads", "python"),
    "Output": ("output", "format", "label"),
    "How to measure": ("precision", "warmup", "runs", "seed", "verify", "max_error"),
    "Long runs": ("budget", "estimate", "dry_run", "resume", "timeout", "max_memory", "shard"),
    "More settings to compare": ("hybridize", "instances", "env", "fail_slower", "strict"),
    "Choosing what to deploy": ("latency_limit", "under_load"),
}

_USUAL = ("shape", "input", "cell", "preset", "shapes", "mode", "variants", "save")
"""The options that come first in the help, among a workload's own."""


class _Option(click.Option):
    def __init__(self, *names: Any, example: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.example = example


def _only_value(flag: str, given: Sequence[str]) -> str | None:
    """Returns an option's one value, and refuses several.

    click would keep the last of several values, and drop the others without a word.
    """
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
    """Declares an option of click's whose value stays text.

    `example` is shown when the option is misused, and `offers` by shell completion.
    """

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
    """Combines option decorators into one, which lists the options in the given order."""

    def apply(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return apply


def _parameter(name: str, spec: Option, hidden: bool = False) -> Decorator:
    """Returns the decorator that adds a declared option as click's argument, flag or option."""
    spelled = flag_of(name, spec)
    if spec.form == "argument":
        count = -1 if spec.repeatable else 1
        return click.argument(name, metavar=spec.metavar, nargs=count, required=False)
    if spec.form == "switch":
        value = not spelled.startswith("--no-")
        return click.option(
            spelled, name, is_flag=True, flag_value=value, help=spec.help, hidden=hidden
        )
    return option(
        spelled,
        spec.metavar,
        spec.help,
        spec.example,
        spec.offers,
        name,
        repeatable=spec.repeatable,
        hidden=hidden,
    )


def from_declared(specs: dict[str, Option], hidden: Container[str] = ()) -> Decorator:
    """Returns a decorator that adds the declared options, except those only for the API."""
    shown = {name: x for name, x in specs.items() if x.form != "api"}
    return several(*(_parameter(name, spec, name in hidden) for name, spec in shown.items()))


def typed(values: dict[str, Any]) -> dict[str, Any]:
    """Keeps only the options that the user gave."""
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


def columns_option() -> Decorator:
    text = (
        "What a Markdown or LaTeX table holds: any of speedup, time, throughput, gflops and "
        "memory. Default time,speedup."
    )
    return option("--columns", "LIST", text, "speedup,time")


def baseline_option() -> Decorator:
    return option("--baseline", "NAME", "Compare the variants with this one instead.", "fused")


def _without_effect(variants: Sequence[Variant]) -> set[str]:
    """Names the shared options that none of these variants heeds."""
    heeded = {
        "max_error": any(each.approximate for each in variants),
        "hybridize": any(each.hybridizes for each in variants),
    }
    return {name for name, is_heeded in heeded.items() if not is_heeded}


def measuring(
    case_options: type,
    variants: Sequence[Variant],
    formats: Sequence[str] = FORMATS,
    hidden: Sequence[str] = (),
) -> Decorator:
    """Returns a decorator that adds a workload's options, and those of every measuring command.

    The help leaves out the options that none of the `variants` heeds, and those in `hidden`. They
    are still parsed, so that the run can say why it refuses one.
    """
    specs, names = declared(MeasuringOptions), [variant.name for variant in variants]
    text = f"The implementations to compare: {', '.join(names)}, or all."
    specs["variants"] = replace(specs["variants"], help=text, offers=[*names, "all"])
    specs["baseline"] = replace(specs["baseline"], offers=names)
    left_out = {*hidden, *_without_effect(variants)}
    own = declared(case_options)
    arguments = {name: own.pop(name) for name in list(own) if own[name].form == "argument"}
    own |= {name: specs.pop(name) for name in ("variants", "baseline")}
    first = [name for name in _USUAL if name in own]
    own = {name: own[name] for name in [*first, *own]}
    shared = {name: _parameter(name, spec, name in left_out) for name, spec in specs.items()}
    shared |= {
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
            "Continue the run stored there. Only its limits, such as --budget, --timeout and "
            "--max-memory, may be given again.",
        ),
        "format": format_option(formats),
    }
    groups = [
        cloup.option_group(title, *(shared[name] for name in members))
        for title, members in _GROUPS.items()
    ]
    return several(
        from_declared(arguments),
        cloup.option_group("What to measure", from_declared(own, left_out)),
        *groups,
    )


def command(*examples: str) -> Callable[[Command], click.Command]:
    """Makes a command whose help has its options in groups, and then these examples."""
    lines = [f"  rnnbench {each}" for each in examples]
    return cloup.command(epilog="\n".join(["\b", "Examples:", *lines]))
