"""Which model to measure, and on what inputs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import option, switch
from rnnbench.base.units import quoted
from rnnbench.graph.writers import FORMATS
from rnnbench.workloads.shared_options import max_error_option, mode_option

Input = list[list[int]] | str
"""The sizes along each axis, or the path of an array."""

_FORM = "NAME=D,D,... or NAME=FILE.npy, as in --input data=1,50,128"
_MOST_AXES = 8


def _inputs(given: Any, flag: str) -> dict[str, Input]:
    pairs = given.items() if isinstance(given, Mapping) else map(_pair, values.items(given))
    found: dict[str, Input] = {}
    for name, value in pairs:
        if name in found:
            raise UsageError(f"{flag} gives {quoted(name)} twice; sweep a size with 1..64")
        is_text = isinstance(value, str)
        if isinstance(value, os.PathLike) or (is_text and re.search(r"[/\\]|\.[a-zA-Z]", value)):
            found[str(name)] = values.path(value, flag)
        else:
            text = value if is_text else ",".join(values.words(value))
            found[str(name)] = values.axes(text, flag, range(1, _MOST_AXES + 1), _FORM)
    return found


def _pair(text: object) -> tuple[str, str]:
    """Splits one `--input` into its name, and its shape or path."""
    # A name may hold "=", and so may a path.
    is_shape = re.search(r"=[\d\s.,]+$", str(text))
    name, _, value = str(text).rpartition("=") if is_shape else str(text).partition("=")
    if not name or not value:
        raise UsageError(f"--input {quoted(text)} is not {_FORM}")
    return name, value


def _nodes(value: Any, flag: str) -> list[str]:
    return list(dict.fromkeys(map(str, values.items(value))))


@dataclass(frozen=True)
class SourceOptions:
    """What `model` and `convert` both take."""

    model: str | None = option(None, values.path, "SYMBOL.json", form="argument")
    params: str | None = option(
        None, values.path, "FILE", "The weights. Default: the last epoch beside the graph."
    )
    inputs: Mapping[str, Input] | None = option(
        None,
        _inputs,
        "NAME=SHAPE",
        "An input's shape, such as data=1,40, or a .npy file with its values. 1..64 means 1, 2, 4 "
        "and so on. NAME may be a glob. Repeatable.",
        "data=1,50,128",
        repeatable=True,
        flag="--input",
    )
    head: Sequence[str] = option(
        (), _nodes, "NODE", "Use this node as the model's output. Repeatable.", repeatable=True
    )
    free: Sequence[str] = option(
        (),
        _nodes,
        "INPUT:AXIS",
        "Assert that your code treats every size of this axis alike, as in data:1. Repeatable.",
        repeatable=True,
    )
    data: str | None = option(
        None,
        values.path,
        "FILE",
        "Also check the model on your real inputs: an .npz file with an array for each input's "
        "name, or one input's .npy file.",
    )


@dataclass(frozen=True)
class ModelOptions(SourceOptions):
    mode: tuple[str, ...] = mode_option("inference (default), training or both.")
    save: str | None = option(
        None,
        values.path,
        "DIR",
        "Write the faster model into this folder, if it passes every check.",
    )
    explain: bool = switch(
        "Show where the time goes, and how much of it the recurrent layers take."
    )


@dataclass(frozen=True)
class ConvertOptions(SourceOptions):
    to: Sequence[str] = option(
        ("onnx",),
        partial(values.choices, allowed=tuple(FORMATS)),
        "LIST",
        f"The formats: {', '.join(FORMATS)}. Default onnx.",
        offers=tuple(FORMATS),
        repeatable=True,
    )
    max_error: float = max_error_option()
    output: str | None = option(None, values.path, "DIR", "Where to write. Nothing is overwritten.")
