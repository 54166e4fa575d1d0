"""Measures how much the original magnifies rounding, which limits how closely it can be matched."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, Mapping

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.accuracy import difference
from rnnbench.base.arrays import Array

from ..ir.nodes import Program

NOISE_MARGIN = 10
"""How many times the original's own noise a difference may be."""
_NUDGES = {"float16": 2e-3, "float32": 1e-6, "float64": 1e-7}
"""A relative change that is about what rounding does."""
_FOR_GRADIENTS = 10
"""How much larger the nudge is in training.

Rounding flips only a few ReLUs, and a gradient jumps at each. A larger change meets some too.
"""


def noises(
    program: Program, dtype: str, results: Callable[[Program], Mapping[str, Array]], training: bool
) -> Iterator[dict[str, float]]:
    """Yields, for a few tries, how far each result moves when the weights' last digits change."""
    plain = results(program)
    for seed, sign in itertools.product(range(2), (1, -1)):
        nudge = sign * _NUDGES[dtype] * (_FOR_GRADIENTS if training and dtype != "float16" else 1)
        weights = {k: _nudged(k, x, seed, nudge) for k, x in program.weights.items()}
        moved = results(Program(program.graph, weights))
        yield {name: difference(moved[name], plain[name], finite_only=True).gap for name in plain}


def _nudged(name: str, weight: Array, seed: int, nudge: float) -> Array:
    """Returns the array with random relative changes of about `nudge`, unless all are integers."""
    if np.array_equal(weight, weight.round(), equal_nan=True):
        return weight  # it may hold indices
    factors = 1 + nudge * seeded.uniform(seed, name, weight.shape, "float64", -2, 2)
    return (weight * factors).astype(weight.dtype)


def input_noises(
    inputs: Mapping[str, Array], results: Callable[[Mapping[str, Array]], Mapping[str, Array]]
) -> Iterator[dict[str, float]]:
    """Yields, for two tries, how far each result moves when the inputs' last digit changes.

    A model that subtracts the mean from values such as 30,000 ± 20 magnifies their rounding.
    """
    plain = results(inputs)
    for seed in range(2):
        nudged = {
            name: _nudged(name, x, seed, float(np.finfo(x.dtype).eps))
            for name, x in inputs.items()
            if x.dtype.kind == "f"
        }
        moved = results({**inputs, **nudged})
        yield {name: difference(moved[name], plain[name], finite_only=True).gap for name in plain}
