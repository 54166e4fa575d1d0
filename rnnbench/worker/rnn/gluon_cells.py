"""What the variants built from Gluon cells share."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from ..frameworks.mxnet_adapter import mx
from ..task import Array
from .gluon_task import GluonRnn

_CELL_PARAMETERS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")


class GluonCells(GluonRnn):
    @abstractmethod
    def stack(self, layers: list[list[Any]]) -> Any:
        """The block that runs these cells, given by layer and then direction."""

    def network(self) -> tuple[Any, dict[str, Any]]:
        spec = self.spec
        make = getattr(mx.gluon.rnn, spec.family + "Cell")
        options = {"activation": spec.activation} if spec.activation else {}
        cells = {name: make(spec.hidden, input_size=size, **options) for name, size in spec.cells()}
        parameters = {
            f"{name}_{role}": getattr(cell, role)
            for name, cell in cells.items()
            for role in _CELL_PARAMETERS
        }
        layers = [
            [cells[f"{direction}{layer}"] for direction in spec.directions]
            for layer in range(spec.layers)
        ]
        return self.stack(layers), parameters

    def split_states(self, stacked: list[Array]) -> list[Array]:
        return [state for of_cell in zip(*stacked) for state in of_cell]

    def stack_states(self, states: list[Array]) -> list[Array]:
        kinds = len(self.spec.state_names)
        return [np.stack(states[kind::kinds]) for kind in range(kinds)]

    def kernel(self, primitives: set[str]) -> str:
        return "cells"
