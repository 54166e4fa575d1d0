"""Ways to fill an operator's input with valid values."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple, Tuple

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array

Shape = Tuple[int, ...]


class Draw(NamedTuple):
    """One input to fill."""

    seed: int
    name: str
    shape: Shape
    dtype: str
    data: Shape
    """The shape of the operator's first input."""
    params: dict[str, Array]

    def along(self, usual_axis: int) -> int:
        """Returns the data's size along the operator's axis."""
        return int(self.data[self.params.get("axis", usual_axis)])

    def uniform(self, low: float, high: float) -> Array:
        return seeded.uniform(self.seed, self.name, self.shape, self.dtype, low, high)


class Fill(NamedTuple):
    """A way to draw an input's values, and whether the input takes a gradient."""

    make: Callable[[Draw], Array]
    differentiable: bool = True


def between(low: float, high: float) -> Fill:
    return Fill(lambda draw: draw.uniform(low, high))


def indices(bound: Callable[[Draw], Array], low: int = 0) -> Fill:
    """Returns a fill of whole numbers below the bound, as floats, which `mx.nd` expects."""

    def make(draw: Draw) -> Array:
        whole = seeded.stream(draw.seed, draw.name).randint(low, bound(draw), draw.shape)
        return whole.astype("float32" if draw.dtype == "float16" else draw.dtype)

    return Fill(make, differentiable=False)


def as_int32(fill: Fill) -> Fill:
    return fill._replace(make=lambda draw: fill.make(draw).astype("int32"))


def _positive_definite(draw: Draw) -> Array:
    """Draws a positive definite matrix.

    It is near the identity, so that its inverse, factors and determinant are of moderate size.
    """
    side = draw.shape[-1]
    noise = draw.uniform(-0.25, 0.25) / side
    return noise + noise.swapaxes(-1, -2) + np.eye(side, dtype=draw.dtype)


def _simplex(draw: Draw) -> Array:
    """Draws positive values that sum to 1 along the last axis."""
    weights = draw.uniform(0.1, 1)
    return weights / weights.sum(axis=-1, keepdims=True)


def _regions(draw: Draw) -> Array:
    """Draws regions of interest: rows of image index, left, top, right, bottom."""
    images, _, height, width = draw.data
    corners = draw.uniform(0, 1) * [images, width / 2, height / 2, width / 2, height / 2]
    return np.floor(corners + np.array([0, 0, 0, width // 2, height // 2])).astype(draw.dtype)


def _distinct_places(draw: Draw) -> Array:
    """Draws indices that never point at the same element twice.

    Each column is one element's coordinates in an array of the operator's `shape` argument.
    Without that argument, the indices are a permutation of their own positions.
    """
    rows, count = math.prod(draw.shape[:-1]), draw.shape[-1]
    sizes = draw.params.get("shape", (count,))[:rows]
    order = seeded.stream(draw.seed, draw.name).permutation(math.prod(sizes))[:count]
    return np.array(np.unravel_index(order, sizes)).reshape(draw.shape).astype(draw.dtype)


def _distinct(draw: Draw) -> Array:
    """Draws evenly spaced values between -0.9 and 0.9, in a random order."""
    count = math.prod(draw.shape)
    places = seeded.stream(draw.seed, draw.name).permutation(count).reshape(draw.shape)
    return ((places + 0.25) * (1.8 / count) - 0.9).astype(draw.dtype)


def untied(fill: Fill) -> Fill:
    """Returns the fill, changed so that `lhs` never equals `rhs` and no `data` is like 2.5.

    Libraries treat such ties differently in `maximum` and `round`. So each value's lowest bit is
    set, except in an input named `rhs`, where it is cleared. Values in one input may still repeat.
    """

    def make(draw: Draw) -> Array:
        values = fill.make(draw)
        bits = values.view(f"u{values.itemsize}")
        bits |= 1
        bits ^= int(draw.name == "rhs")
        return values

    return Fill(make)


DISTINCT = Fill(_distinct)
"""Values that all differ, since libraries break ties differently."""
SIGNED = between(-0.9, 0.9)
POSITIVE = between(0.1, 0.9)
"""Values inside the domain of nearly every function, including logs and square roots."""
SMALL = between(-0.05, 0.05)
HALF = Fill(lambda draw: SIGNED.make(draw).astype("float16"))
CLASSES = indices(lambda draw: draw.along(1 if draw.params.get("multi_output") else -1))
ROWS = indices(lambda draw: draw.along(0))
LENGTHS = indices(lambda draw: draw.along(0) + 1, low=1)
SHORTER_LENGTHS = indices(lambda draw: max(draw.data[0], 2), low=1)
COUNTS = indices(lambda _: 10, low=1)
CHOICES = indices(lambda _: 2)
MASK = Fill(lambda draw: (draw.uniform(0, 1) < 0.8) | (np.arange(draw.shape[-1]) == 0), False)
NOTHING_MASKED = Fill(lambda draw: np.ones(draw.shape, bool), False)
POSITIVE_DEFINITE = Fill(_positive_definite)
LOWER_TRIANGULAR = Fill(lambda draw: np.tril(_positive_definite(draw)))
SIMPLEX = Fill(_simplex)
REGIONS = Fill(_regions, False)
DISTINCT_PLACES = Fill(_distinct_places, False)
