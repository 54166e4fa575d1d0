"""The layer that `hoist` hands out."""

from __future__ import annotations

from typing import Any

from rnnbench.base.errors import ModelError
from rnnbench.graph.ir.shapes import symbol_of
from rnnbench.graph.rewrite.frozen import separate_biases

from . import cell_check, cell_graphs
from .cell_check import Loops
from .cell_graphs import SEQUENCE, hoisted, looped, unroll
from .cell_layer import CellLayer, shapes_for
from .operator_loop import OperatorLoop


class HoistedLayer(CellLayer):
    _function = "hoist"
    _told_static_shape = False
    """Whether `hybridize` was given `static_shape=True`, which a parent passes to its children."""

    def _loops_to_check(self) -> Loops:
        return cell_check.HOISTED

    def _new_loop(self, cell: Any, flags: dict[str, Any]) -> Any:
        return OperatorLoop(cell, hoisted, flags)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        self._told_static_shape = bool(active and flags.get("static_shape"))
        super().hybridize(active, **flags)

    def export(self, *arguments: Any, **options: Any) -> Any:
        raise ModelError(
            "a hoisted layer has no one graph; export a hybridized block that holds it"
        )

    def _check_traceable(self, lengths: Any) -> None:
        if self._told_static_shape:
            raise _no_loop("MXNet runs a loop wrongly under static_shape=True")
        if lengths is not None:
            raise _no_loop("that loop takes no lengths")

    def _on_symbols(self, cell: Any, sequence: Any, states: list[Any], lengths: None) -> Any:
        """Runs the cell in MXNet's `foreach`, and returns its output and last states.

        The cell cannot be unrolled, since a symbol does not tell its number of steps.
        """
        if obstacle := cell_graphs.why_not_loopable(cell):
            raise _no_loop(obstacle)
        step = self._trial_step(cell)
        self._check(cell, cell_check.LOOPED, step)
        if self._reads_sizes:
            raise _no_loop("the cell looks at the size of an array")
        graph = looped(unroll(cell, shapes_for(cell, step.shape), step.dtype)).graph
        separate_biases(graph, None)  # the parent keeps this graph, whatever is frozen later
        loop = symbol_of(graph)
        symbols = {name: each.var() for name, each in cell.collect_params().items()}
        symbols.update(zip([SEQUENCE, *cell_graphs.state_names(len(states))], [sequence, *states]))
        output, *finals = loop(**{name: symbols[name] for name in loop.list_inputs()})
        return output, finals


def _no_loop(obstacle: str) -> ModelError:
    """Returns the error for a hoisted layer that cannot run inside a hybridized block."""
    return ModelError(
        f"inside a hybridized block a hoisted layer is a loop, but {obstacle}; hybridize the "
        "block's other children, and not the block"
    )
