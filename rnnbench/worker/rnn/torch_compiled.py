"""`torch-compile`: PyTorch's cell step under `torch.compile`, in a Python loop."""

from __future__ import annotations

import os
import tempfile

import torch

from rnnbench.base.errors import Unsupported

from ..protocol import Job
from .torch_cells import TorchCells, step_cell

_CURES = {
    "No working C++ compiler": "a C++ compiler; install g++, or name one in CXX",
    "Python.h": "Python's headers; install them, as with `apt install python3-dev`",
    "working triton installation": "Triton on a GPU; run `pip install triton`",
}


class TorchCompiled(TorchCells):
    def __init__(self, job: Job) -> None:
        if job.spec.get("mixed"):
            raise Unsupported("it is compiled for one shape, so it does not go with --mixed")
        # With the user's own cache, only the first run's first call would include the compiling.
        if job.cache:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = job.cache
            # PyTorch puts its precompiled headers in the temporary folder whatever its cache is.
            os.environ["TMPDIR"] = tempfile.tempdir = job.cache
        # A pool of compiling processes would stay beside the timed calls.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        # After a few shapes in one process, PyTorch would stop compiling.
        torch.compiler.reset()
        self.step_cell = torch.compile(step_cell, fullgraph=True, dynamic=False)
        super().__init__(job)

    def call(self) -> None:
        try:
            super().call()
        except Exception as error:  # the types of these errors are private
            for symptom, cure in _CURES.items():
                if symptom in str(error):
                    raise Unsupported(f"torch.compile needs {cure}") from error
            raise

    def kernel(self, primitives: set[str]) -> str:
        return "compiled"
