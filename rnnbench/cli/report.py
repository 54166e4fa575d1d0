"""`rnnbench report`."""

import click

from rnnbench.cli import options


@click.command()
@click.argument("runs", metavar="DIR...", nargs=-1, required=True, type=click.Path(readable=False))
@options.option(
    "--output",
    "DIR",
    "Where to write. Default: the run's own folder, or a new one for several runs or --where.",
)
@options.baseline_option()
@options.where_option()
@options.columns_option()
@options.format_option()
def report(
    runs: tuple[str, ...],
    output: str | None,
    baseline: str | None,
    where: tuple[str, ...],
    columns: str | None,
    format: str,
) -> None:
    """Rebuild a run's report, or overlay several runs."""
    from rnnbench import api
    from rnnbench.cli.output import print_line, print_view
    from rnnbench.report.content.case_table import chosen_columns
    from rnnbench.report.files import write_report

    loaded = list(map(api.load, runs))
    view = api.overlay(*loaded, baseline=baseline, where=where)
    chosen = chosen_columns(view, columns)
    folder = api.report_folder(loaded, view, output)
    write_report(view, folder, chosen)
    print_view(view, format, chosen)
    print_line(f"Saved in {folder}", format)
