"""Results go to stdout in the chosen format; everything else goes to stderr."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import click
from click.core import ParameterSource

from rnnbench.base.errors import UsageError
from rnnbench.report import files
from rnnbench.report.content import summary
from rnnbench.report.content.records import plain
from rnnbench.report.content.records import records as view_records
from rnnbench.report.content.view import View, printable
from rnnbench.report.formats import tabular, terminal
from rnnbench.report.formats.latex import latex_report, latex_table
from rnnbench.report.formats.markdown import markdown_report

_REST = "Every row is in results.csv, and `rnnbench report DIR --format table` prints them."


def _is_format_typed() -> bool:
    """Says whether the user typed `--format`.

    `table` is also the default, under which a large run prints only its summary.
    """
    context = click.get_current_context(silent=True)
    return not context or context.get_parameter_source("format") is not ParameterSource.DEFAULT


def warn(sentences: Iterable[str]) -> None:
    console = terminal.console_on(stderr=True)
    for sentence in sentences:
        terminal.say(console, sentence, "yellow")


def print_line(line: str, format_name: str) -> None:
    """Prints a line unwrapped, so that it can be copied: to stdout for `table`, else stderr."""
    click.echo(printable(line), err=format_name != "table")


def print_records(
    columns: Sequence[str], records: Sequence[tabular.Record], format_name: str
) -> None:
    lines = [[plain(record[column]) for column in columns] for record in records]
    if format_name == "table":
        terminal.print_grid(terminal.console_on(), columns, lines)
    elif format_name == "csv":
        click.echo(tabular.csv_text(columns, records), nl=False)
    elif format_name == "markdown":
        click.echo(tabular.markdown_table(columns, lines), nl=False)
    elif format_name == "latex":
        click.echo(latex_table(columns, lines), nl=False)
    else:
        click.echo(tabular.json_text(records), nl=False)


def print_view(view: View, format_name: str, columns: Sequence[str] = ()) -> None:
    warn(summary.warnings(view))
    if format_name == "table":
        terminal.print_results(terminal.console_on(), view, "" if _is_format_typed() else _REST)
        return
    writers: dict[str, Callable[[View], str]] = {
        "csv": files.results_csv,
        "markdown": partial(markdown_report, columns=columns),
        "latex": partial(latex_report, columns=columns),
        "json": lambda view: tabular.json_text(view_records(view)),
    }
    writers |= {
        name: partial(files.export_json, name=name) for name in view.workload.presentation.exports
    }
    if format_name not in writers:
        raise UsageError(f"this run has no {format_name} format; try --format json")
    click.echo(writers[format_name](view), nl=False)
