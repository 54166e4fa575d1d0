"""Random data that is the same in every worker, whatever its NumPy."""

from __future__ import annotations

import zlib

import numpy as np

from .task import Array

_CHUNK = 1 << 20


def stream(seed: int, name: str) -> np.random.RandomState:
    """One stream per tensor, so that the order of drawing does not matter."""
    return np.random.RandomState([seed, zlib.crc32(name.encode())])


def uniform(
    seed: int, name: str, shape: tuple[int, ...], dtype: str, low: float, high: float
) -> Array:
    array = np.empty(shape, dtype)
    flat, random = array.reshape(-1), stream(seed, name)
    # In chunks, since NumPy draws float64 and a layer's weights can fill gigabytes.
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        chunk[:] = random.uniform(low, high, chunk.size)
    return array
