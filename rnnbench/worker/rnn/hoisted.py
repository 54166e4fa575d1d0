"""`hoisted`: each cell as `rnnbench.gluon.hoist` runs it."""

from __future__ import annotations

from typing import Any

from rnnbench.gluon import cell_graphs
from rnnbench.gluon.operator_loop import OperatorLoop
from rnnbench.graph.ir.errors import Unsupported
from rnnbench.graph.ir.mxnet_api import IS_V2

from .gluon_cells import GluonCells
from .stack import ArrayStack


class Hoisted(GluonCells):
    rewrite = staticmethod(cell_graphs.hoisted)

    def stack(self, layers: list[list[Any]]) -> Any:
        if IS_V2:
            raise Unsupported("it needs MXNet 1")
        if self.job.hybridize == "off":
            raise Unsupported("it rewrites a graph, so it does not go with --hybridize off")
        flags = dict.fromkeys(("static_alloc", "static_shape"), self.job.hybridize == "static")
        self._runners = runners = {
            cell: OperatorLoop(cell, self.rewrite, flags) for cells in layers for cell in cells
        }
        return ArrayStack(self.spec, layers, lambda cell, *arrays: runners[cell](*arrays))

    def note(self) -> str:
        return next(iter(self._runners.values())).note
