"""`rnnbench report`."""

import click

from rnnbench.cli import options


@click.command()
@click.argument("runs", metavar="DIR...", nargs=-1, required=True, type=click.Path(readable=False))
@options.option("--output", "DIR", "Default: a single run's own folder, else a new one.")
@options.option("--baseline", "NAME", "Take the speedups over this variant instead.", "fused")
@options.format_option()
def report(runs: tuple[str, ...], output: str | None, baseline: str | None, format: str) -> None:
    """Rebuild a run's report, or overlay several runs."""
    from rnnbench import api
    from rnnbench.cli.output import print_view, tell

    loaded = list(map(api.load, runs))
    written = api.plot(*loaded, output=output, baseline=baseline)
    print_view(api.overlay(*loaded, baseline=baseline), format)
    tell(f"Saved in {written[0].parent}", format)
