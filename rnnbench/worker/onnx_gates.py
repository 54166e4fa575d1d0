"""ONNX orders a cell's gates otherwise than MXNet does."""

from __future__ import annotations

import numpy as np

from .task import Array

_ORDER = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2], "rnn": [0]}


def reordered(weight: Array, family: str) -> Array:
    gates = np.split(weight, len(_ORDER[family]))
    return np.concatenate([gates[index] for index in _ORDER[family]])
