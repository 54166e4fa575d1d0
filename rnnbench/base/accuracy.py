"""Measures how far one tensor is from another, and says how far is allowed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .arrays import Array

TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
"""The largest error of a model, by type. Even in float64, some kernels round through float32."""
GRADIENT_TOLERANCE = 5e-3
"""The largest error of a gradient between two frameworks.

A ReLU whose input rounds to the other side of 0 changes a gradient.
"""
LARGE_VALUE_TOLERANCE = 2e-2
"""The limit for a cell on values in the thousands, which magnify rounding."""
DEFAULT_MAX_ERROR = 0.05
"""The largest error that an approximate format or variant may have by default."""
_CHUNK = 2**18
_APART = 6
"""Values from 2**6 up are outliers if 6 empty powers of two part them from smaller values."""


class Difference(NamedTuple):
    gap: float
    """The largest difference. It is infinite for another shape, or a value that is not finite."""
    scale: float
    """The largest magnitude in the expected array, without its outliers."""

    @property
    def error(self) -> float:
        """The gap relative to the scale, and at most 1 unless it is infinite."""
        return self.gap / max(self.scale, self.gap) if 0 < self.gap < math.inf else self.gap


def _chunks(array: Array, dtype: Array) -> Iterator[Array]:
    flat = array.ravel()  # a tensor may be a file of gigabytes
    return (np.asarray(flat[n : n + _CHUNK], dtype) for n in range(0, flat.size, _CHUNK))


def ordinary_scale(array: Array) -> float:
    """Returns the largest finite magnitude, leaving out huge outliers such as a mask's -1e9."""
    largest: dict[int, float] = {}
    """The largest magnitude below each power of two."""
    for chunk in _chunks(array, np.result_type(array, np.float32)):
        sizes = np.abs(chunk[np.isfinite(chunk)])
        while top := float(sizes.max(initial=0)):
            power = math.frexp(top)[1]
            largest[power] = max(largest.get(power, 0), top)
            if power <= _APART:
                break
            sizes = sizes[sizes < 2.0 ** (power - 1)]
    powers = sorted(largest)
    below = (x for x, y in zip(powers, powers[1:]) if y > _APART and y - x > _APART)
    return largest[next(below, powers[-1])] if powers else 0.0


def difference(got: Array, wanted: Array, finite_only: bool = False) -> Difference:
    """Returns the largest difference between two arrays, with the scale to judge it by.

    A value past the ordinary scale is judged by its own size, so that it hides no other's error.

    With `finite_only`, places where `wanted` is not finite do not count.
    """
    if got.shape != wanted.shape:
        return Difference(math.inf, 0.0)
    precision, gap, scale = np.result_type(got, wanted, np.float32), 0.0, ordinary_scale(wanted)
    for a, b in zip(_chunks(got, precision), _chunks(wanted, precision)):
        if finite_only:
            a, b = a[np.isfinite(b)], b[np.isfinite(b)]
        with np.errstate(all="ignore"):
            here = float((np.abs(a - b) / np.maximum(np.abs(b) / (scale or 1), 1)).max(initial=0))
        if not math.isfinite(here):
            return Difference(math.inf, scale)
        gap = max(gap, here)
    return Difference(gap, scale)


def error_text(share: float) -> str:
    """Writes a relative error as a percentage. It never reads as 0, which would look exact."""
    percent = 100 * share
    if percent < 0.001:
        return "<0.001%"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"
