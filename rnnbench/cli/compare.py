"""`rnnbench compare`."""

import click

from rnnbench.cli import options


@click.command()
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
@options.option("--fail-slower", "PERCENT", "Exit 1 for a supported slowdown beyond this.", "10%")
@options.option(
    "--on", "NAME", "time (default) or speedup.", offers=("time", "speedup"), default="time"
)
@options.option("--drift", "PERCENT", "The sd between whole runs. Default 6%; 2% on speedup.", "6%")
@options.flag("--strict", "Also exit 1 for a row that is unchecked or inconclusive.")
@options.format_option()
def compare(
    old: str,
    new: str,
    fail_slower: str | None,
    on: str,
    drift: str | None,
    strict: bool,
    format: str,
) -> int:
    """Show what changed between two runs."""
    from rnnbench import api
    from rnnbench.cli import output
    from rnnbench.report.content.changes import preface, summary
    from rnnbench.report.formats import changes, terminal

    comparison = api.compare(
        old, new, on=on, fail_slower=fail_slower, drift=drift, strict=bool(strict)
    )
    if format == "table":
        changes.print_comparison(terminal.console_on(), comparison)
    elif format == "markdown":
        click.echo(changes.comparison_markdown(comparison), nl=False)
    else:
        records = comparison.records()
        output.warn(preface(comparison))
        output.print_records(list(records[0]), records, format)
        output.warn(summary(comparison))
    return int(comparison.tripped)
