"""The formats in which a model is handed over. Each is a class that follows `Writer`."""

from __future__ import annotations

import importlib
import json
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Sequence

from rnnbench.base.arrays import Array

from ..ir.nodes import Program, Runner

if TYPE_CHECKING:
    from ..ir.sizes import Sizes
    from ..runtime.network import Learner


class Interface(NamedTuple):
    """What every format takes and gives."""

    inputs: list[str]
    outputs: list[str]
    sizes: Sizes
    losses: tuple[str, ...] = ()
    """The operators of the original's loss, which the files do not have."""
    untrainable: str = ""
    """Why the written PyTorch module must refuse to be trained; empty if it may be."""


class Writer(Protocol):
    """Writes and runs one format. Its constructor takes MXNet's context."""

    runs_in_mxnet: bool
    """Whether MXNet runs it. It then refuses the shapes that the graph refuses, with no check."""

    trains: bool
    """Whether it is a `TrainingWriter`, and is given the graph as training needs it."""

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        """Returns the files' contents by name."""

    def lines(self, folder: str, names: list[str]) -> list[str]:
        """Returns lines of Python that load the files.

        They are shown to the user, and run for the check.
        """

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        """Runs the model, given the variables that `lines` made."""

    def in_memory(self, program: Program) -> Runner:
        """Returns a function that runs `program` in this format, without saving it."""


class TrainingWriter(Writer, Protocol):
    def trainer(self, program: Program | None) -> Learner:
        """Makes a trainer of `program`, or else of the written model with fixed dropout."""


class Format(NamedTuple):
    module: str
    writer: str
    files: tuple[str, ...]
    """The names of all files that it may write."""
    framework: str
    """What it needs beside MXNet, as `worker.frameworks` names it."""
    is_approximate: bool = False

    def load(self) -> Any:
        """Returns the writer's class. Its framework is imported only now."""
        return getattr(importlib.import_module(self.module, __package__), self.writer)


FORMATS = {
    "mxnet": Format(
        ".mxnet_files", "MxnetFiles", ("fused-symbol.json", "fused-0000.params"), "mxnet"
    ),
    "onnx": Format(".onnx_file", "OnnxFile", ("model.onnx", "model.onnx.data"), "onnxruntime"),
    "onnx-int8": Format(
        ".onnx_file",
        "OnnxInt8File",
        ("model-int8.onnx", "model-int8.onnx.data"),
        "onnxruntime",
        True,
    ),
    "torch": Format(".torch_files", "TorchFiles", ("model.py", "model.safetensors"), "torch"),
}
CHECK_FILES = ("check.md", "check.npz", "check.py")
IN_PROGRESS = ".in-progress"
"""A file that names the format being written. If a runtime crashes, it shows which was to blame."""
PREDICTOR_FOLDER, PREDICTOR_FILES = "predictor", ("predictor.py", "predictor.json")
"""A GluonTS predictor's folder for the `mxnet` format, and its files for any other."""


def literal(value: Any) -> str:
    """Returns a string, or a list of strings, as a Python literal."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else ascii(value)
