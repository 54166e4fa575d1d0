"""`rnnbench metrics`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.worker.variants import VARIANTS


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.option("--batch", "N[,N...]", "Default 16,64,256,1024.", "64", multiple=True)
@options.option("--classes", "N[,N...]", "Default 128,1024,8192.", "128", multiple=True)
@options.dtype
@options.engine([variant.name for variant in VARIANTS["metrics"]])
def metrics(**values: Any) -> int:
    """Benchmark metric updates; by default all."""
    from rnnbench.cli.benchmark import benchmark
    from rnnbench.requests import metrics_request

    return benchmark(values, metrics_request)
