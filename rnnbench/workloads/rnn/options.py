"""Which RNN layers to measure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rnnbench import values
from rnnbench.errors import UsageError
from rnnbench.graph.ir.layout import GATES
from rnnbench.options import option, switch
from rnnbench.units import quoted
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
    """Without case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", text.lower())


def _cells(value: values.Words, flag: str) -> list[str]:
    spelled = [CELL_WORDS.get(squeezed(word), word) for word in values.words(value)]
    chosen = values.choices(spelled, flag, _CELLS)
    return list(GATES) if "all" in chosen else chosen


def _dropout(value: float | str, flag: str) -> float:
    try:
        if float(value) == 0 or _MIN_DROPOUT <= float(value) < 1:
            return abs(float(value))
    except (ValueError, TypeError):
        pass
    raise UsageError(f"{flag} {quoted(value)} is not 0 or from {_MIN_DROPOUT} to below 1")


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
    cell: Sequence[str] = option(
        (),
        _cells,
        "LIST",
        ", ".join(_CELLS)
        + ". Default lstm. If a preset or file names each shape's cell, only these are kept.",
        offers=_CELLS,
        repeatable=True,
    )


@dataclass(frozen=True)
class RnnOptions(ListOptions):
    shape: Sequence[tuple[int, ...]] = option(
        (),
        partial(values.shapes, lengths=(3, 4), form=_SHAPE_FORM),
        "B,T,[I,]H",
        "Batch size, time steps, input size (default: the hidden size) and hidden size. 1..128 "
        "means 1, 2, 4 and so on. Repeatable.",
        "64,50,500",
        repeatable=True,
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
    explain: bool = option(False, values.boolean, form="api")
