"""The formats in which a model is handed over. Each is a class that follows `Writer`."""

from __future__ import annotations

import importlib
import json
from typing import Any, NamedTuple, Protocol, Sequence

from ..nodes import Array, Axis, Program, Run


class Writer(Protocol):
    """Is made from MXNet's context, and the axes along which the user swept the inputs."""

    runs_in_mxnet: bool
    """If so, it refuses the shapes that the graph refuses, and that needs no check."""

    def contents(self, program: Program) -> dict[str, bytes]:
        """By file name."""

    def lines(self, folder: str, names: list[str]) -> list[str]:
        """Python that loads the files. It is shown to the user, and run for the check."""

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        """Runs the model, given the variables that `lines` made."""

    def in_memory(self, program: Program) -> Run:
        """Runs another graph in this format, without files."""

    def free_axes(self, free: list[Axis]) -> list[Axis]:
        """Those that the files leave free, given those that the graph does."""


class Format(NamedTuple):
    module: str
    writer: str
    files: tuple[str, ...]

    def load(self) -> Any:
        """The writer's class. Its framework is imported only now."""
        return getattr(importlib.import_module(self.module, __package__), self.writer)


FORMATS = {
    "mxnet": Format(".mxnet_files", "MxnetFiles", ("fused-symbol.json", "fused-0000.params")),
    "onnx": Format(".onnx_file", "OnnxFile", ("model.onnx",)),
}


def literal(value: Any) -> str:
    """Text, or a list of it, as Python reads it."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else ascii(value)
