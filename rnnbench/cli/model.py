"""`rnnbench model`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.workloads.model.options import ModelOptions
from rnnbench.workloads.model.variants import VARIANTS


@click.command()
@options.measuring(ModelOptions, VARIANTS)
def model(**values: Any) -> int:
    """Fuse your own saved model, and measure the gain.

    SYMBOL.json is the graph, its prefix or its folder.
    """
    from rnnbench.cli.benchmark import benchmark

    return benchmark("model", values)
