"""`rnnbench chart`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.workloads.charts import KINDS, SCALES

_FIGURES = ("speedup", "throughput", "time", "gflops", "memory")
_COLUMNS = (
    *("batch", "steps", "tokens", "hidden", "shape"),
    *("cell", "mode", "variant", "threads", "run", "setting"),
)


@options.command(
    "chart RUN --where mode=inference --where hidden=1024 --x batch --by cell --output a.pdf",
    "chart RUN --kind bars --y throughput --where cell=lstm --output bars.png",
    "chart laptop server --by run --y time --size 3.3x2.5 --output machines.svg",
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(readable=False))
@options.option("--output", "FILE", "The chart's file: a PNG, SVG or PDF.", required=True)
@options.where_option()
@options.option(
    "--y", "NAME", f"The figure: {', '.join(_FIGURES)}. Default speedup.", offers=_FIGURES
)
@options.option(
    "--x",
    "COLUMN",
    "The axis: a column of results.csv, shape, or tokens (batch x steps).",
    offers=_COLUMNS,
)
@options.option("--by", "COLUMN", "What makes a series, or a map's other axis.", offers=_COLUMNS)
@options.option("--panel", "COLUMN", "What makes a panel.", offers=_COLUMNS)
@options.option(
    "--kind", "NAME", f"One of {', '.join(KINDS)}. Default: what suits the data.", offers=KINDS
)
@options.option("--title", "TEXT", "In the place of the title that rnnbench writes.")
@options.option("--caption", "TEXT", "In the place of rnnbench's caption. '' leaves none.")
@options.option(
    "--rename",
    "OLD=NEW",
    "Your text for a run, a variant, a value or an axis. Repeatable.",
    "unfused=cells",
    repeatable=True,
)
@options.option(
    "--scale", "NAME", "The figure's axis: log or linear. Default: what suits it.", offers=SCALES
)
@options.option("--size", "WxH", "In inches. Default: as large as the chart needs.", "3.3x2.5")
@options.baseline_option()
def chart(runs: tuple[str, ...], **values: Any) -> None:
    """Draw one chart from stored runs."""
    from rnnbench import api
    from rnnbench.report.content.view import printable

    figure = api.chart(*runs, **values)
    if values["caption"] is not None:
        click.echo(printable(f"Your caption replaces: {' '.join(figure.usual_caption)}"), err=True)
    click.echo(printable(f"Saved {values['output']}"))
