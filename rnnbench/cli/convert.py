"""`rnnbench convert`."""

from dataclasses import replace
from typing import Any

import click

from rnnbench.base.options import declared
from rnnbench.cli import options
from rnnbench.measure.options import MachineOptions
from rnnbench.workloads.model.options import ConvertOptions


@options.command(
    "convert net-symbol.json --input data=1,50,128 --to onnx --output out",
    "convert net --data real-inputs.npz --to mxnet,onnx --output out",
)
@options.from_declared(
    declared(ConvertOptions)
    | {
        "python": replace(
            declared(MachineOptions)["python"],
            help="Use the MXNet, PyTorch and ONNX Runtime of this Python interpreter.",
        )
    }
)
def convert(**values: Any) -> int:
    """Write a saved model as ONNX, int8 or PyTorch, with its checks.

    SYMBOL.json is the graph that MXNet saved, such as net-symbol.json. Its prefix (net) or its
    folder will do too.
    """
    from rnnbench import conversion
    from rnnbench.report.content.view import printable

    done = conversion.convert(options.typed(values))
    for line in done.lines:
        click.echo(printable(line))
    for line in done.problems:
        click.echo(f"rnnbench: {printable(line)}", err=True)
    return 0 if done.ok else 1
