"""Draws the weights, inputs, states and head gradient that every variant of a case is given."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array

from ..protocol import Job
from .spec import RnnSpec

_KINK_DISTANCE = 8.0
_WHOLE_IN_FLOAT16 = 2048
"""The bound on labels in float16, which Gluon takes them in. Larger ones would be rounded."""


class RnnData:
    """A case's seeded weights and inputs.

    Draws each tensor when asked, so that no copy stays behind to count as memory.
    """

    def __init__(self, job: Job) -> None:
        self.spec = RnnSpec(**job.spec)
        self._seed = job.seed

    def resize(self, batch: int, steps: int) -> None:
        self.spec = replace(self.spec, batch=batch, steps=steps)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns each weight's shape, by name. The weights of a user's cell are left out."""
        stock = {} if self.spec.source else self.spec.weight_shapes()
        return {**stock, **self.spec.head_shapes()}

    def _uniform(self, name: str, shape: tuple[int, ...], bound: float = 1.0) -> Array:
        return seeded.symmetric(self._seed, name, shape, self.spec.dtype, bound)

    def weight(self, name: str) -> Array:
        spec, shape = self.spec, self.shapes[name]
        # At a larger scale, wide layers amplify rounding until correct variants disagree.
        bound = 1 / math.sqrt(spec.hidden)
        if spec.clear_of_kink:
            if name.endswith("i2h_bias"):
                signs = seeded.stream(self._seed, name).permutation(np.resize([1, -1], shape))
                return (signs * _KINK_DISTANCE).astype(spec.dtype)
            bound = self._kink_bound(name, bound)
        return self._uniform(name, shape, bound)

    def _kink_bound(self, name: str, bound: float) -> float:
        """Returns the bound on a relu cell's weight that keeps each unit's input away from zero.

        The weights are small enough that their sums do not cancel a unit's large bias.
        """
        if name.endswith("h2h_weight"):
            return bound / 4
        if name.endswith("i2h_weight"):
            fed_by_relus = name[1:] != "0_i2h_weight"
            return 1 / math.sqrt(self.shapes[name][1]) / (_KINK_DISTANCE if fed_by_relus else 1)
        return bound

    def input(self) -> Array:
        return self._uniform("input", self.spec.sequence_shape(self.spec.input))

    def states(self) -> list[Array]:
        shapes = self.spec.state_shapes(self.spec.batch)
        return [self._uniform(name, shape) for name, shape in zip(self.spec.state_names, shapes)]

    def lengths(self) -> Array:
        """Draws each sequence's length.

        The input's padding is random too, so a kernel that reads it gives a wrong result.
        """
        spec, random = self.spec, seeded.stream(self._seed, "lengths")
        lengths = random.randint(spec.min_steps or spec.steps, spec.steps + 1, spec.batch)
        if spec.min_steps and spec.batch > 1:
            lengths[:2] = spec.steps, spec.min_steps
        return random.permutation(lengths).astype("int32")

    def head_gradient(self) -> Array:
        return self._uniform("head_gradient", self.spec.sequence_shape(self.spec.width))

    def labels(self) -> Array:
        classes = self.spec.head_width
        if self.spec.dtype == "float16":
            classes = min(classes, _WHOLE_IN_FLOAT16)
        return seeded.stream(self._seed, "labels").randint(
            classes, size=self.spec.sequence_shape(), dtype="int64"
        )
