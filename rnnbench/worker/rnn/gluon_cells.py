"""Holds what the variants built from Gluon cells share."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import IS_V2, mx

from ..task import Tensors
from .gluon_task import GluonRnn


class GluonCells(GluonRnn):
    @abstractmethod
    def stack(self, layers: list[list[Any]]) -> Any:
        """Returns the block that runs these cells, given by layer and then direction."""

    def network(self) -> tuple[Any, dict[str, Any]]:
        spec = self.spec
        make = getattr(mx.gluon.rnn, spec.family + "Cell")
        options: dict[str, Any] = {"activation": spec.activation} if spec.activation else {}
        if spec.projection:
            make = (mx.gluon if IS_V2 else mx.gluon.contrib).rnn.LSTMPCell
            options["projection_size"] = spec.projection
        cells = {name: make(spec.hidden, input_size=size, **options) for name, size in spec.cells()}
        places = {name: name.split("_", 1) for name in spec.weight_shapes()}
        parameters = {name: getattr(cells[cell], role) for name, (cell, role) in places.items()}
        layers = [
            [cells[f"{direction}{layer}"] for direction in spec.directions]
            for layer in range(spec.layers)
        ]
        return self.stack(layers), parameters

    def first_states(self) -> list[Array]:
        return [state for of_cell in zip(*self._data.states()) for state in of_cell]

    def named_states(self, states: list[Array]) -> Tensors:
        names = self.spec.state_names
        return ((name, np.stack(states[kind :: len(names)])) for kind, name in enumerate(names))

    def kernel(self, primitives: set[str]) -> str:
        return "cells"
