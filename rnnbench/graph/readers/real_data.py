"""The user's real inputs, by name. There may be more of them than one call takes."""

from __future__ import annotations

import io
import math
from typing import Iterator, Mapping, Sequence, cast

import numpy as np

from rnnbench.base.arrays import Array, Shape
from rnnbench.base.errors import ModelError

from ..ir.inputs import state_names
from ..ir.nodes import Graph
from .weights import likely_weights

MOST_PIECES = 64


def read(content: bytes, path: str) -> Mapping[str, Array]:
    """Reads the arrays of a .npz or .npy file.

    Each array is unpacked only when it is used. The lone one of a .npy file has no name.
    """
    try:
        found = np.load(io.BytesIO(content))
    except Exception as error:  # NumPy and zipfile raise errors of many kinds
        raise ModelError(f"{path} is not a whole .npz or .npy file of numbers ({error})") from None
    if not len(found := {"": found} if isinstance(found, np.ndarray) else found):
        raise ModelError(f"{path} is empty")
    return cast(Mapping[str, Array], found)


def for_inputs(
    data: Mapping[str, Array], graph: Graph, names: set[str], notes: list[str]
) -> dict[str, Array]:
    """Returns the arrays that are named as inputs. `names` are all that the saved graph has."""
    others = likely_weights(graph) | state_names(graph)
    listed = [name for name in graph.variables() if name not in others]
    if list(data) == [""] and len(listed) == 1:
        data = {listed[0]: data[""]}
    if not (keys := [key for key in data if key in names]):
        has = "one array without a name" if list(data) == [""] else ", ".join(list(data)[:8])
        raise ModelError(f"--data holds {has}, and the inputs are {', '.join(listed[:12])}")
    if extra := [key for key in data if key not in keys]:
        notes.append(f"The graph has no input for {', '.join(extra[:8])} in --data.")
    found = {}
    for key in (each for each in keys if each in graph.variables()):
        try:
            array = found[key] = data[key]
        except Exception as error:  # NumPy and zipfile raise errors of many kinds
            raise ModelError(f"{key} in --data is not a whole array of numbers ({error})") from None
        is_numeric = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        if not (is_numeric and array.size and array.ndim):
            raise ModelError(f"{key} in --data is not an array of numbers")
    return found


def shapes_of_one_call(
    data: Mapping[str, Array], typed: Mapping[str, Sequence[int]]
) -> dict[str, Shape]:
    """Returns each array's shape in one call.

    Where `--input` gives one array a smaller batch than it has, the others follow it.
    """
    batches: dict[int, int] = {}
    for name in data.keys() & typed.keys():
        differing = [(a, b) for a, b in zip(data[name].shape, typed[name]) if a != b]
        if len(differing) == 1:
            batches.update(differing)
    shapes = {}
    for name, array in data.items():
        shape = list(array.shape)
        for axis, size in enumerate(array.shape):
            if size in batches:
                shape[axis] = batches[size]
                break
        shapes[name] = tuple(shape)
    return shapes


def _cuts(data: Mapping[str, Array], example: Mapping[str, Shape]) -> dict[str, int]:
    """Returns the axis along which to cut each array.

    It is empty unless each array that differs is larger on one axis only, all by the same factor.
    """
    axes: dict[str, list[int]] = {}
    for name, array in data.items():
        if array.ndim != len(example[name]):
            raise ModelError(
                f"{name} has shape {array.shape} in --data, and must be like {example[name]}"
            )
        axes[name] = [n for n, size in enumerate(example[name]) if size != array.shape[n]]
    cut = {name: each[0] for name, each in axes.items() if each}
    ratios = {data[name].shape[n] / example[name][n] for name, n in cut.items()}
    is_larger = len(ratios) == 1 and min(ratios) > 1 and not any(x[1:] for x in axes.values())
    return cut if is_larger else {}


def piece_count(data: Mapping[str, Array], example: Mapping[str, Shape]) -> int:
    """Returns how many calls of the example's size it takes to cover the data."""
    counts = (math.ceil(data[k].shape[n] / example[k][n]) for k, n in _cuts(data, example).items())
    return next(counts, int(bool(data)))


def pieces(data: Mapping[str, Array], example: Mapping[str, Shape]) -> Iterator[dict[str, Array]]:
    """Yields the data cut into calls of the example's size, at most `MOST_PIECES` of them.

    The last may overlap the one before.
    """
    cut = _cuts(data, example)
    for number in range(min(piece_count(data, example), MOST_PIECES)):
        piece = dict(data)
        for name, axis in cut.items():
            end = min((number + 1) * example[name][axis], data[name].shape[axis])
            piece[name] = data[name].take(range(end - example[name][axis], end), axis)
        yield piece
