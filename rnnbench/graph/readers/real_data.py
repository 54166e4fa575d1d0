"""The user's real inputs, by name. There may be more of them than one call takes."""

from __future__ import annotations

import io
from typing import Iterator, Mapping

import numpy as np

from ..ir.errors import ModelError
from ..ir.nodes import Array, Shape

MOST_PIECES = 64


def read(content: bytes, path: str) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(content)) as archive:
            arrays = dict(archive)
    except Exception as error:  # NumPy and zipfile raise errors of many kinds
        raise ModelError(f"{path} is not a whole .npz file of numbers ({error})") from None
    for name, array in arrays.items():
        is_numeric = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        if not (is_numeric and array.size and array.ndim and np.isfinite(array).all()):
            raise ModelError(f"{name} in {path} is not an array of finite numbers")
    if not arrays:
        raise ModelError(f"{path} is empty")
    return arrays


def pieces(data: Mapping[str, Array], example: Mapping[str, Shape]) -> Iterator[dict[str, Array]]:
    """Cuts data that is larger than the example along one axis only into calls of that size."""
    axes: dict[str, list[int]] = {}
    for name, array in data.items():
        if array.ndim != len(example[name]):
            raise ModelError(
                f"{name} has shape {array.shape} in --data, and must be like {example[name]}"
            )
        axes[name] = [n for n, size in enumerate(example[name]) if size != array.shape[n]]
    cut = {name: each[0] for name, each in axes.items() if each}
    counts = {data[name].shape[n] // example[name][n] for name, n in cut.items()}
    if len(counts) != 1 or 0 in counts or any(each[1:] for each in axes.values()):
        yield from [dict(data)] if data else []
        return
    for number in range(min(counts.pop(), MOST_PIECES)):
        places = {
            k: range(number * example[k][n], (number + 1) * example[k][n]) for k, n in cut.items()
        }
        yield {k: x.take(places[k], cut[k]) if k in cut else x for k, x in data.items()}
