"""`rnnbench run` and `rnnbench explain`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.cli.options import flag, option
from rnnbench.worker.variants import VARIANTS

_rnn_options = options.several(
    option(
        "--shape",
        "B,T,[I,]H",
        "Batch, steps, input and hidden size; 1..128 doubles. Repeatable.",
        "64,50,500",
        multiple=True,
    ),
    options.lists,
    options.mode,
    option("--layers", "N", "Default 1.", "2"),
    flag("--bidirectional", "Both directions in every layer."),
    option("--layout", "LIST", "TNC (default) or NTC.", offers=("TNC", "NTC"), multiple=True),
    option("--dropout", "P", "Between layers, in training.", "0.5"),
    options.dtype,
    flag("--latency", "Build and run every shape at batch 1."),
    flag("--full-step", "Training includes a softmax head and an SGD update."),
    option(
        "--hybridize",
        "MODE",
        "static (default), dynamic or off.",
        offers=("static", "dynamic", "off"),
    ),
    options.engine([variant.name for variant in VARIANTS["rnn"]]),
)


def _benchmark(values: dict[str, Any], explain: bool) -> int:
    from rnnbench.cli.benchmark import benchmark
    from rnnbench.requests import rnn_request

    return benchmark(
        values, lambda typed, output: rnn_request({**typed, "explain": explain}, output)
    )


@click.command()
@_rnn_options
def run(**values: Any) -> int:
    """Benchmark RNN layers (the default command)."""
    return _benchmark(values, explain=False)


@click.command()
@_rnn_options
def explain(**values: Any) -> int:
    """Benchmark, and show where the time goes."""
    return _benchmark(values, explain=True)
