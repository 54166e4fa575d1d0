"""Runs each cell of a stack through a layer that `rnnbench.gluon` makes of it, as users do."""

from __future__ import annotations

from typing import Any, Callable

from rnnbench.base.errors import Unsupported


class CellLayers:
    """Runs a cell through the layer that `make_layer` makes of it.

    A layer is made in its cell's first call, since the weights are loaded only after stacking.
    """

    def __init__(self, make_layer: Callable[[Any], Any]) -> None:
        self._make_layer = make_layer
        self._layers: dict[Any, Any] = {}

    def __call__(
        self, cell: Any, sequence: Any, states: list[Any], *lengths: Any
    ) -> tuple[Any, list[Any]]:
        if cell not in self._layers:
            try:
                self._layers[cell] = self._make_layer(cell)
            except ValueError as refusal:
                raise Unsupported(str(refusal)) from refusal
        # An array's `reshape` runs no operator, so it adds next to nothing to the timed call.
        first = [each.reshape((1, *each.shape)) for each in states]
        output, finals = self._layers[cell](sequence, first, *lengths)
        return output, [each.reshape(each.shape[1:]) for each in finals]
