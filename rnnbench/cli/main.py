"""Defines the `rnnbench` command, which finds the subcommand and prints any error as a line."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

import click

from rnnbench import __version__
from rnnbench.base import values
from rnnbench.base.errors import UsageError, UsageErrorWithCode
from rnnbench.cli import (
    chart,
    compare,
    convert,
    doctor,
    merge,
    metrics,
    model,
    ops,
    original_script,
    report,
    run,
    shapes,
    tune,
)

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_EXAMPLES = """\b
Examples:
  rnnbench --cell lstm --shape 64,50,500     batch 64, 50 steps, 500 hidden
  rnnbench --preset quick                    five cases; fusion wins and loses
  rnnbench --preset deepbench --budget 1h    DeepBench, measured or estimated
  rnnbench model net-symbol.json --input data=1,50,128 --save faster
  rnnbench convert net-symbol.json --input data=1,50,128 --output out
  rnnbench tune --shape 1..64,25,256 --mode inference --latency-limit 20ms
  rnnbench chart RUN --where mode=inference --x batch --by cell --output a.pdf
  rnnbench compare OLD NEW --fail-slower 10%

`rnnbench run --help` lists the options."""


@contextlib.contextmanager
def _exit_on_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError as error:
        raise SystemExit(1) from error  # as rich does; click would hide the cause


class _RunByDefault(click.Group):
    """A command group that takes a command line that starts with an option as `run`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"):
            args = ["run", *args]
        with _exit_on_closed_pipe():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_on_closed_pipe():
            return super().invoke(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        if incomplete.startswith("-"):
            return run.run.shell_complete(ctx, incomplete)
        return super().shell_complete(ctx, incomplete)


@click.group(
    cls=_RunByDefault,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        run.run,
        run.explain,
        model.model,
        convert.convert,
        tune.tune,
        ops.ops,
        metrics.metrics,
        shapes.shapes,
        doctor.doctor,
        chart.chart,
        report.report,
        compare.compare,
        merge.merge,
    ],
)
@click.version_option(__version__, message="rnnbench %(version)s")
@click.pass_context
def rnnbench(ctx: click.Context) -> None:
    """How much faster are MXNet Gluon's fused RNN layers than stacked cells?"""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def _nearest_option(typed: str, names: list[str]) -> list[str]:
    """Finds the option that was probably meant. One that says the opposite is never offered."""
    is_negative = typed.startswith("--no-")
    alike = [x[2:] for x in names if x.startswith("--") and x.startswith("--no-") == is_negative]
    word = typed.lstrip("-")
    # Such as --cell-name for --cell.
    within = [name for name in alike if word.startswith(f"{name}-")]
    return [f"--{name}" for name in values.closest(word, alike) or within[:1]]


def _usage_line(error: click.UsageError) -> str:
    """Words one of click's usage errors as one line, with a hint at the fix."""
    command = error.ctx.command if error.ctx else run.run
    options = {name: each for each in command.params for name in each.opts if name[0] == "-"}
    message = error.format_message().rstrip(".")
    if isinstance(error, click.NoSuchOption):
        if advice := original_script.advice(error.option_name, sys.argv[1:], options):
            return advice
        message = f"no option {error.option_name}"
        if nearest := _nearest_option(error.option_name, list(options)):
            return f"{message}; did you mean {nearest[0]}?"
    elif isinstance(error, click.BadOptionUsage):
        example = getattr(options.get(error.option_name), "example", "")
        if example:
            return f"{message}, as in {error.option_name} {example}"
    return f"{message}; see `{error.ctx.command_path if error.ctx else 'rnnbench'} --help`"


class _Signals:
    """Turns a signal into one interruption.

    The first SIGINT, SIGTERM or SIGHUP interrupts; later ones must not cut the saving short.
    """

    received = 0

    def __init__(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            # Under nohup, a hang-up stays ignored.
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received = number
            raise KeyboardInterrupt


def main() -> None:
    signals = _Signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    status, problem = 2, ""
    code: list[str] = []
    try:
        status = rnnbench.main(prog_name="rnnbench", standalone_mode=False) or 0
    except (click.Abort, KeyboardInterrupt):
        status = 128 + signal.SIGINT
    except SystemExit as stop:
        # A closed pipe must not end with status 1, which is that of a tripped gate.
        if not isinstance(stop.__context__, BrokenPipeError):
            raise
        status = 128 + signal.SIGPIPE
        for stream in (sys.stdout, sys.stderr):  # or the last flush would fail again
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    except click.UsageError as error:
        problem = _usage_line(error)
    except UsageErrorWithCode as error:
        problem, *code = str(error).split("\n")
    except UsageError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename or 'input or output'}: {error.strerror or error}"
    if problem:
        for line in (f"rnnbench: {problem.strip()}", *code):
            click.echo("".join(c if c.isprintable() else " " for c in line).rstrip(), err=True)
    sys.exit(128 + signals.received if signals.received else status)
