"""`compiled`: each cell as `rnnbench.gluon.compile_cell` runs it."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2
from rnnbench.gluon.compiled_layer import CompiledLayer
from rnnbench.kernel.build import NoCompiler
from rnnbench.kernel.lowering import CannotCompile

from .cell_layers import CellLayers
from .gluon_cells import GluonCells
from .stack import ArrayStack


class Compiled(GluonCells):
    on_mixed_shapes = "the layer that rnnbench.gluon.compile_cell gives, for each cell"

    def stack(self, layers: list[list[Any]]) -> Any:
        spec = self.spec
        if IS_V2:
            raise Unsupported("it needs MXNet 1")
        if self.job.on_gpu:
            raise Unsupported("its kernel runs only on a CPU; on a GPU, use hoisted")
        # Each case has a cache of its own, so that its first call includes the compiling.
        if self.job.cache:
            case = f"{spec.mode}-{spec.batch}-{spec.steps}"
            os.environ["XDG_CACHE_HOME"] = os.path.join(self.job.cache, case)
        return ArrayStack(spec, layers, CellLayers(partial(CompiledLayer, checks_itself=False)))

    def call(self) -> None:
        try:
            super().call()
        except (CannotCompile, NoCompiler) as error:
            raise Unsupported(str(error)) from error

    def kernel(self, primitives: set[str]) -> str:
        return "generated"
