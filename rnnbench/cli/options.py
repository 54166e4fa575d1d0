"""The options that commands share. Values stay text here; the API checks them."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from rnnbench.workloads import PRESETS

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
FORMATS = ("table", "csv", "json", "markdown")


class _Option(click.Option):
    def __init__(self, *names: Any, example: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.example = example


def option(
    name: str,
    metavar: str,
    text: str,
    example: str = "",
    offers: Sequence[str] = (),
    **settings: Any,
) -> Decorator:
    """`example` is shown when the option is misused, and `offers` by shell completion."""
    if metavar in ("DIR", "FILE", "[NAME=]PATH"):
        settings["type"] = click.Path(readable=False, allow_dash=True)
    elif offers:
        settings["shell_complete"] = lambda _, __, typed: [x for x in offers if x.startswith(typed)]
    example = example or (offers[0] if offers else metavar)
    return click.option(name, cls=_Option, metavar=metavar, help=text, example=example, **settings)


def flag(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=text)


def several(*options: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return apply


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Those that the user typed, under the API's names."""
    typed = {name: value for name, value in values.items() if value not in (None, (), False)}
    return typed | {"verify": False} if typed.pop("no_verify", False) else typed


def format_option(formats: Sequence[str] = FORMATS) -> Decorator:
    def check(_: click.Context, __: click.Parameter, value: str) -> str:
        from rnnbench.workloads.values import choice

        return choice(value, formats, "--format")

    text = f"What goes to stdout: {', '.join(formats)}."
    return option("--format", "NAME", text, offers=formats, default="table", callback=check)


_CELLS = ("lstm", "gru", "rnn-relu", "rnn-tanh", "all")

lists: Decorator = several(
    option("--preset", "NAME", ", ".join(PRESETS) + ".", offers=PRESETS),
    option("--shapes", "FILE", "A table of shapes; - for standard input."),
    option(
        "--cell",
        "LIST",
        ", ".join(_CELLS) + ". Default lstm; filters a list.",
        offers=_CELLS,
        multiple=True,
    ),
)
mode: Decorator = option(
    "--mode",
    "NAME",
    "inference, training or both.",
    offers=("inference", "training", "both"),
    multiple=True,
)
dtype: Decorator = option(
    "--dtype",
    "LIST",
    "float32 (default), float64, or float16 on a GPU.",
    offers=("float32", "float64", "float16"),
    multiple=True,
)
python: Decorator = option(
    "--python",
    "[NAME=]PATH",
    "Measure that interpreter's frameworks. Repeatable.",
    "ENV/bin/python",
    multiple=True,
)
ctx: Decorator = option(
    "--ctx", "CTX", "cpu (default), cpu:N, gpu or gpu:N.", offers=("cpu", "gpu")
)
threads: Decorator = option(
    "--threads",
    "N[,N...]",
    "Default: OMP_NUM_THREADS, else the physical cores.",
    "1,2",
    multiple=True,
)


def engine(variants: Sequence[str], formats: Sequence[str] = FORMATS) -> Decorator:
    """The options of every command that measures."""
    names = [*variants, "all"]
    return several(
        option("--variants", "LIST", ", ".join(names) + ".", offers=names, multiple=True),
        option("--baseline", "NAME", "The variant that speedups are taken over.", offers=variants),
        python,
        ctx,
        threads,
        option("--budget", "TIME", "For the whole run, or none. Default 15m.", "15m"),
        option("--timeout", "TIME", "For one variant in one pass, building included.", "10m"),
        option("--max-memory", "SIZE", "Keep the workers under this, as in 8GB.", "8GB"),
        option("--precision", "PERCENT", "Size the run for intervals this narrow.", "2%"),
        option("--warmup", "N", "Exactly this many warm-up steps in each pass.", "25"),
        option("--runs", "N", "Exactly this many timed steps in each pass.", "100"),
        option("--shard", "K/N", "Take the Kth of N shares of the cases.", "1/4"),
        option("--seed", "N", "For the data and the order of rounds. Default 0.", "1"),
        flag("--no-verify", "Skip the proof that variants compute the same thing."),
        flag("--dry-run", "Show the plan and its estimated time."),
        option("--output", "DIR", "Default: a new folder under rnnbench-results/."),
        option("--resume", "DIR", "Go on with that run; takes new limits only."),
        format_option(formats),
    )
