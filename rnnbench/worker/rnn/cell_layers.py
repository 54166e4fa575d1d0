"""Runs each cell of a stack through a layer that `rnnbench.gluon` makes of it, as users do."""

from __future__ import annotations

from typing import Any, Callable

from rnnbench.graph.ir.errors import Unsupported


class CellLayers:
    """A `RunCell` for `ArrayStack`.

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
        output, finals = self._layers[cell](sequence, [x.expand_dims(0) for x in states], *lengths)
        return output, [each.squeeze(axis=0) for each in finals]
