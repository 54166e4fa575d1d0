"""`rnnbench ops`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.cli.options import flag, option
from rnnbench.worker.variants import VARIANTS


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@option(
    "--category", "LIST", "Such as unary or optimizer; --list shows them.", "unary", multiple=True
)
@option("--preset", "NAME", "core: ten operators at three sizes.", offers=("core",))
@option("--shape", "D,D,...", "The data shape. Repeatable.", "1024,1024", multiple=True)
@option("--param", "K=V", "An argument, as a literal. Repeatable.", "axis=0", multiple=True)
@options.mode
@options.dtype
@option("--profiler", "NAME", "native adds the engine's own times.", offers=("native", "python"))
@flag("--list", "Show the operators, and whether each is covered.")
@options.engine([variant.name for variant in VARIANTS["ops"]], (*options.FORMATS, "opperf"))
def ops(**values: Any) -> int:
    """Benchmark operators, by name or glob; by default all."""
    from rnnbench import requests
    from rnnbench.cli import output
    from rnnbench.cli.benchmark import benchmark

    if not values.pop("list"):
        return benchmark(values, requests.ops_request)
    records = requests.operator_records(options.given(values))
    output.print_records(list(records[0]), records, values["format"])
    covered = sum(record["covered"] for record in records)
    output.tell(f"{covered} of {len(records)} operators are covered.", values["format"])
    return 0
