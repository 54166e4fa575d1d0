"""`rnnbench shapes`."""

from dataclasses import replace
from typing import Any

import click

from rnnbench.base.options import declared, parse
from rnnbench.cli import options
from rnnbench.workloads.rnn.options import ListOptions
from rnnbench.workloads.rnn.own_cells import is_own, name_of

_ALWAYS = ("cell", "batch", "steps", "input", "hidden")
_LATER = ("application", "min_steps", "projection")


@click.command()
@options.from_declared(declared(ListOptions))
@options.format_option()
def shapes(**values: Any) -> None:
    """List the shapes of a preset or file; by default DeepBench's."""
    from rnnbench.cli import output
    from rnnbench.workloads.rnn.cases import cells_for, listed_shapes

    typed = options.typed(values)
    if "shapes" not in typed:
        typed.setdefault("preset", "deepbench")
    chosen = parse(ListOptions, typed)
    found, notes = listed_shapes(chosen)
    if any(map(is_own, chosen.cell)):
        found = [
            replace(x, cell=name_of(cell)) for x in found for cell in cells_for(x, chosen.cell)
        ]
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
