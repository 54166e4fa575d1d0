"""`numpy`: the operator's counterpart in NumPy."""

from __future__ import annotations

from functools import partial

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from .. import memory
from ..frameworks.numpy_adapter import NumpyTask
from ..protocol import Job
from ..task import Tensors
from .counterparts_numpy import TABLE
from .library_call import LibraryCall


class InNumpy(memory.AddedMemory, NumpyTask):
    def __init__(self, job: Job) -> None:
        if job.on_gpu:
            raise Unsupported("NumPy has no GPU")
        self.note_memory()
        self._call = LibraryCall(job, "NumPy", TABLE, partial(np.array, order="C"))
        self.arrays = self._call.values()
        self._outputs: list[Array] = []

    def restore(self) -> None:
        self._outputs = []

    def call(self) -> None:
        self._outputs = self._call(self.arrays)

    def tensors(self) -> Tensors:
        for index, output in enumerate(self._outputs):
            yield f"output {index}", self._call.inputs.comparable(np.asarray(output))
