"""How far one tensor is from another."""

import math
from typing import NamedTuple

import numpy as np

from ..ir.nodes import Array

TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
"""For a model. Even in float64, some of MXNet's kernels round through float32."""
_CHUNK = 2**18


class Difference(NamedTuple):
    gap: float
    """The largest. Infinite for another shape, or for a value that is not finite."""
    scale: float
    """The largest magnitude that was wanted."""

    @property
    def error(self) -> float:
        """The gap relative to the scale, and at most 1 unless it is infinite."""
        return self.gap / max(self.scale, self.gap) if 0 < self.gap < math.inf else self.gap


def difference(got: Array, wanted: Array, finite_only: bool = False) -> Difference:
    """With `finite_only`, places where `wanted` is not finite do not count."""
    if got.shape != wanted.shape:
        return Difference(math.inf, 0.0)
    got, wanted = got.ravel(), wanted.ravel()
    precision, gap, scale = np.result_type(got, wanted, np.float32), 0.0, 0.0
    for start in range(0, got.size, _CHUNK):  # a tensor may be a file of gigabytes
        a, b = (np.asarray(each[start : start + _CHUNK], precision) for each in (got, wanted))
        if finite_only:
            a, b = a[np.isfinite(b)], b[np.isfinite(b)]
        with np.errstate(all="ignore"):
            here = float(np.abs(a - b).max(initial=0))
        if not math.isfinite(here):
            return Difference(math.inf, scale)
        gap, scale = max(gap, here), max(scale, float(np.abs(b).max(initial=0)))
    return Difference(gap, scale)
