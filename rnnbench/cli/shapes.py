"""`rnnbench shapes`."""

from typing import Any

import click

from rnnbench.cli import options
from rnnbench.options import declared, parse
from rnnbench.workloads.rnn.options import ListOptions

_ALWAYS = ("cell", "batch", "steps", "input", "hidden")
_LATER = ("application", "min_steps", "projection")


@click.command()
@options.from_declared(declared(ListOptions))
@options.format_option()
def shapes(**values: Any) -> None:
    """List the shapes of a preset or file; by default DeepBench's."""
    from rnnbench.cli import output
    from rnnbench.workloads.rnn.cases import listed_shapes

    typed = options.typed(values)
    if "shapes" not in typed:
        typed.setdefault("preset", "deepbench")
    found, notes = listed_shapes(parse(ListOptions, typed))
    records = [
        {**vars(shape), "mode": "both" if len(shape.modes) > 1 else "".join(shape.modes)}
        for shape in found
    ]
    columns = [
        column
        for column in ("name", "set", *_ALWAYS, "mode", "layers", "bidirectional", *_LATER)
        if column in _ALWAYS or any(record[column] not in (None, "") for record in records)
    ]
    output.warn(notes)
    output.print_records(
        columns, [{x: record[x] for x in columns} for record in records], values["format"]
    )
