"""Which RNN layers to measure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import option, switch
from rnnbench.base.units import quoted
from rnnbench.graph.ir.layout import GATES
from rnnbench.workloads.rnn import cell_arguments, own_cells
from rnnbench.workloads.rnn.own_cells import Cell
from rnnbench.workloads.shared_options import dtype_option, mode_option

PRESETS = ("deepbench", "deepbench-train", "deepbench-server", "deepbench-device", "gluon", "quick")
MAX_LAYERS = 1000
CELL_WORDS = {
    "lstm": "lstm",
    "gru": "gru",
    "rnntanh": "rnn-tanh",
    "tanh": "rnn-tanh",
    **dict.fromkeys(("rnnrelu", "relu", "vanilla", "vanillarnn"), "rnn-relu"),
}
_CELLS = (*GATES, "all")
_LAYOUTS = ("TNC", "NTC")
_SHAPE_FORM = "BATCH,STEPS,HIDDEN or BATCH,STEPS,INPUT,HIDDEN, as in --shape 64,50,500"
_MIN_DROPOUT = 0.001
_size = partial(values.whole, low=1, high=values.MAX_DIMENSION)


def squeezed(text: str) -> str:
    """Returns the text in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.lower())


def _cells(value: Any, flag: str) -> list[Cell]:
    """Parses a list of cells, stock or a user's own, and drops repeats."""
    given = [x for item in values.items(value) for x in _split(item)]
    found: list[Cell] = []
    for item in given or [""]:
        if callable(item) or ":" in item or item.endswith(".py"):
            found.append(own_cells.source_of(item, flag))
        else:
            name = values.choice(CELL_WORDS.get(squeezed(item), item), flag, _CELLS)
            found += GATES if name == "all" else [name]
    distinct = [cell for number, cell in enumerate(found) if cell not in found[:number]]
    names = list(map(own_cells.name_of, distinct))
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{flag} names two cells called {twice[0]}; give one with --against")
    return distinct


def _split(item: Any) -> list[Any]:
    return [item] if callable(item) else values.words(item)


def _one_cell(value: Any, flag: str) -> Cell:
    first, *others = _cells(value, flag)
    if others:
        raise UsageError(f"{flag} takes one cell; give the others with --cell")
    return first


def _dropout(value: float | str, flag: str) -> float:
    try:
        if float(value) == 0 or _MIN_DROPOUT <= float(value) < 1:
            return abs(float(value))
    except (ValueError, TypeError):
        pass
    raise UsageError(f"{flag} {quoted(value)} is not 0 or from {_MIN_DROPOUT} to below 1")


def _classes(value: int | str, flag: str) -> int | str:
    if str(value).strip().lower() == "input":
        return "input"
    try:
        return values.whole(value, flag, low=2, high=values.MAX_DIMENSION)
    except UsageError as error:
        raise UsageError(f"{error}; or give {flag} input") from None


@dataclass(frozen=True)
class ListOptions:
    preset: str | None = option(
        None,
        partial(values.choice, allowed=PRESETS),
        "NAME",
        f"A built-in list of shapes: {', '.join(PRESETS)}.",
        offers=PRESETS,
    )
    shapes: str | None = option(
        None,
        values.path,
        "FILE",
        "A CSV file with the columns batch, steps and hidden; - reads standard input.",
    )
    cell: Sequence[Cell] = option(
        (),
        _cells,
        "LIST",
        ", ".join(_CELLS)
        + ", or your own as FILE.py:NAME or MODULE:NAME. Default lstm. Of the cells that a preset "
        "or file lists, only those named are kept; your own takes the place of all.",
        offers=_CELLS,
        repeatable=True,
    )


@dataclass(frozen=True)
class RnnOptions(ListOptions):
    shape: Sequence[Sequence[Sequence[int]]] = option(
        (),
        partial(values.grids, lengths=(3, 4), form=_SHAPE_FORM),
        "B,T,[I,]H",
        "Batch size, time steps, input size (default: the hidden size) and hidden size. 1..128 "
        "means 1, 2, 4 and so on. Repeatable.",
        "64,50,500",
        repeatable=True,
    )
    cell_arg: Mapping[str, str] | None = option(
        None,
        cell_arguments.parse,
        "NAME=VALUE",
        "A keyword for the constructor of your own --cell: a Python literal, or else text. "
        "Repeatable.",
        "activation=relu",
        repeatable=True,
        spell=cell_arguments.as_words,
    )
    mixed: bool = switch(
        "Give each call another batch and length: any in the ranges of --shape, or those of the "
        "rows of --shapes, as often as they occur. The time is the mean call."
    )
    against: Cell | None = option(
        None,
        _one_cell,
        "CELL",
        "Also time this cell in the same rounds, as variants named like lstm/fused.",
        "lstm",
        offers=tuple(GATES),
    )
    mode: tuple[str, ...] = mode_option()
    layers: Sequence[int] = option(
        (1,),
        partial(values.wholes, high=MAX_LAYERS),
        "N[,N...]",
        "Stacked layers. Default 1.",
        "2",
        repeatable=True,
    )
    bidirectional: bool = switch("Both directions in every layer.")
    layout: Sequence[str] = option(
        ("TNC",),
        partial(values.choices, allowed=_LAYOUTS),
        "LIST",
        "The input's axes: TNC (time first, the default) or NTC (batch first).",
        offers=_LAYOUTS,
        repeatable=True,
    )
    dropout: float = option(
        0.0, _dropout, "P", "The dropout rate between layers, in training.", "0.5"
    )
    min_steps: int = option(
        0, _size, "N", "A padded batch, with lengths from N to the shape's steps.", "5"
    )
    projection: int = option(0, _size, "N", "Project an LSTM's output to N features.", "128")
    dtype: Sequence[str] = dtype_option()
    latency: bool = switch("Run every shape at batch 1.")
    full_step: bool = switch("Training includes a softmax head and an SGD update.")
    classes: int | str = option(
        0,
        _classes,
        "N|input",
        "The width of the head in --full-step: a number, or as wide as the input. Default 10.",
        "input",
        offers=("input",),
    )
    explain: bool = option(False, values.boolean, form="api")
