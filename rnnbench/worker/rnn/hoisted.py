"""`hoisted`: each cell as `rnnbench.gluon.hoist` runs it."""

from __future__ import annotations

from typing import Any

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2
from rnnbench.gluon import cell_graphs
from rnnbench.gluon.hoisted_layer import HoistedLayer
from rnnbench.gluon.operator_loop import OperatorLoop

from .cell_layers import CellLayers
from .gluon_cells import GluonCells
from .stack import ArrayStack, with_numpy_lengths


class Hoisted(GluonCells):
    rewrite = staticmethod(cell_graphs.hoisted)
    on_mixed_shapes = "the layer that rnnbench.gluon.hoist gives, for each cell"

    def layer_for(self, cell: Any) -> Any:
        """Returns the cell's layer as `hoist` makes it, which handles a mixed case's shapes."""
        layer = HoistedLayer(cell, checks_itself=False)
        if self.job.hybridize == "dynamic":
            layer.hybridize(static_alloc=False, static_shape=False)
        return layer

    def stack(self, layers: list[list[Any]]) -> Any:
        if IS_V2:
            raise Unsupported("it needs MXNet 1")
        if self.job.hybridize == "off":
            raise Unsupported("it rewrites a graph, so it does not go with --hybridize off")
        if self.spec.mixed:
            return ArrayStack(self.spec, layers, CellLayers(self.layer_for))
        flags = dict.fromkeys(("static_alloc", "static_shape"), self.job.hybridize == "static")
        self._runners = runners = {
            cell: OperatorLoop(cell, self.rewrite, flags) for cells in layers for cell in cells
        }
        run_cell = with_numpy_lengths(lambda cell, *arrays: runners[cell](*arrays))
        return ArrayStack(self.spec, layers, run_cell)

    def note(self) -> str:
        return super().note() if self.spec.mixed else next(iter(self._runners.values())).note
