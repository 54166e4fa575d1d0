"""The layer that `compile_cell` hands out."""

from __future__ import annotations

from typing import Any

from rnnbench.base.errors import ModelError
from rnnbench.graph.readers.users_code import CALLS
from rnnbench.kernel import source

from . import cell_check
from .cell_check import Loops
from .cell_layer import CellLayer, takes_width
from .kernel_loop import KernelLoop, LoweredCell, check_can_run
from .stacking import inner_cells


class CompiledLayer(CellLayer):
    _function = "compile_cell"

    @property
    def source(self) -> str:
        """The generated C. A cell that is made of several kinds of cell has a program for each."""
        with CALLS:
            steps = (self._lowered(x, self._trial_step(x)).step for x in inner_cells(self.cell))
            return "\n".join(dict.fromkeys(source.write(step).source for step in steps))

    def _lowered(self, cell: Any, sequence: Any) -> LoweredCell:
        """Returns the cell's step as the kernel's terms, or raises CannotCompile."""
        check_can_run(sequence.context, sequence.dtype)
        return LoweredCell(cell, sequence.shape[2:], sequence.dtype)

    def _try(self, cell: Any, sequence: Any) -> None:
        """Refuses a cell that cannot be compiled, and checks it if its width is certain.

        A kernel is for one width of input, so none is compiled for a guess.
        """
        self._lowered(cell, sequence)
        if not takes_width(cell, sequence.shape[2] * 2, sequence.dtype):
            super()._try(cell, sequence)

    def _loops_to_check(self) -> Loops:
        return cell_check.COMPILED

    def _new_loop(self, cell: Any, flags: dict[str, Any]) -> Any:
        return KernelLoop(cell)

    def export(self, *arguments: Any, **options: Any) -> Any:
        raise ModelError(
            "a compiled layer has no graph to export; put rnnbench.gluon.hoist(layer.cell) in its "
            "place, and export a hybridized block that holds that"
        )

    def _check_traceable(self, lengths: Any) -> None:
        raise ModelError(
            "a compiled layer cannot run inside a hybridized block; make that block a gluon.Block, "
            "or hybridize its other children and not the block itself"
        )
