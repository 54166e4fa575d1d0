"""`rnnbench compare`."""

import click

from rnnbench.cli import options


@click.command()
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
@options.option(
    "--fail-slower",
    "PERCENT",
    "Exit 1 if the new run is slower by more than this, or lacks a result that the old one has.",
    "10%",
)
@options.option(
    "--on",
    "NAME",
    "What to compare: time (default) or speedup.",
    offers=("time", "speedup"),
    default="time",
)
@options.option(
    "--drift",
    "PERCENT",
    "How much identical runs differ on this machine, as a standard deviation. Default 6%, or 2% "
    "with --on speedup.",
    "6%",
)
@options.flag("--strict", "Also exit 1 if such a slowdown cannot be ruled out.")
@options.where_option()
@options.format_option()
def compare(
    old: str,
    new: str,
    fail_slower: str | None,
    on: str,
    drift: str | None,
    strict: bool,
    where: tuple[str, ...],
    format: str,
) -> int:
    """Show what changed between two runs.

    OLD and NEW are the folders of stored runs, or folders that hold several.
    """
    from rnnbench import api
    from rnnbench.cli import output
    from rnnbench.report.content.changes import headings, lines, preface, summary
    from rnnbench.report.formats import changes, terminal
    from rnnbench.report.formats.latex import latex_table

    comparison = api.compare(
        old, new, on=on, fail_slower=fail_slower, drift=drift, strict=bool(strict), where=where
    )
    if format == "table":
        changes.print_comparison(terminal.console_on(), comparison)
    elif format == "markdown":
        click.echo(changes.comparison_markdown(comparison), nl=False)
    else:
        records = comparison.records()
        output.warn(preface(comparison))
        if format == "latex":
            click.echo(latex_table(headings(comparison), lines(comparison)), nl=False)
        else:
            output.print_records(list(records[0]) if records else [], records, format)
        output.warn(summary(comparison))
    return int(comparison.tripped)
