"""`rnnbench run` and `rnnbench explain`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.rnn.variants import VARIANTS


@click.command()
@options.measuring(RnnOptions, VARIANTS)
def run(**values: Any) -> int:
    """Benchmark RNN layers (the default command)."""
    from rnnbench.cli.benchmark import benchmark

    return benchmark("rnn", values)


@click.command()
@options.measuring(RnnOptions, VARIANTS)
def explain(**values: Any) -> int:
    """Benchmark, and show where the time goes."""
    from rnnbench.cli.benchmark import benchmark

    return benchmark("rnn", values, explain=True)
