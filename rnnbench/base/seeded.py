"""Random data that is the same in every worker, whatever its NumPy."""

from __future__ import annotations

import math
import zlib

import numpy as np

from .arrays import Array

_CHUNK = 1 << 16


def _key(seed: int, name: str) -> list[int]:
    """Returns the key of one tensor's random stream.

    Each tensor has its own stream, so that the order of drawing does not matter.
    """
    return [seed, zlib.crc32(name.encode())]


def stream(seed: int, name: str) -> np.random.RandomState:
    """Returns the random generator of the tensor with this name."""
    return np.random.RandomState(_key(seed, name))


def uniform(
    seed: int, name: str, shape: tuple[int, ...], dtype: str, low: float, high: float
) -> Array:
    array = np.empty(shape, dtype)
    flat, random = array.reshape(-1), stream(seed, name)
    # In chunks, since NumPy draws float64 and a tensor can fill gigabytes.
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        chunk[:] = random.uniform(low, high, chunk.size)
    return array


def symmetric(seed: int, name: str, shape: tuple[int, ...], dtype: str, bound: float) -> Array:
    """Draws values that are uniform between `-bound` and `bound`.

    It scales raw random bits, which is far quicker than `uniform`.
    """
    size = math.prod(shape)
    array, bits = np.empty(size, dtype), np.random.SFC64(_key(seed, name))
    scale = np.result_type(dtype, np.float32).type(bound / 2**31)
    for start in range(0, size, _CHUNK):
        chunk = array[start : start + _CHUNK]
        integers = bits.random_raw(_CHUNK // 2).view(np.int32)[: chunk.size]
        np.multiply(integers.astype(scale.dtype), scale, out=chunk)
    return array.reshape(shape)
