"""Finds how long a sequence int8 may take, since its error can build up from step to step."""

from __future__ import annotations

from typing import Callable, Iterator, Mapping

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array

from ..ir.axes import BATCH, axis_names
from ..ir.inputs import LENGTHS, valid_ranges
from ..ir.nodes import Axis, Graph
from ..ir.sizes import Shapes, Sizes, set_shapes
from ..runtime.memory import count_values

_LONGEST = 2048
_MOST_VALUES = 2**28
"""The most elements in a call that is tried. More would take gigabytes."""


def longest_sizes(
    graph: Graph,
    judged: list[Mapping[str, Array]],
    meets_limit: Callable[[Mapping[str, Array]], bool],
) -> dict[Axis, int]:
    """Returns the largest tried size within the limit, for each free size but the batch.

    `judged` are the inputs that are known to be within it.
    """
    sizes = Sizes(graph)
    roles, found = axis_names(graph, sizes), {}
    batches = [each for each in sizes.groups if roles[each[0]] == BATCH]
    two_samples = sizes.resized(batches[0], 2) if batches else sizes.example
    base = two_samples if sizes.accepts(two_samples) else sizes.example
    for group in (each for each in sizes.groups if each not in batches):
        name, axis = group[0]
        found[name, axis] = max(inputs[name].shape[axis] for inputs in judged)
        for size in _longer(found[name, axis]):
            shapes = sizes.resized(group, size, base)
            if not sizes.accepts(shapes):
                break
            resized = set_shapes(graph.copy(), shapes)
            if count_values(resized) > _MOST_VALUES:
                break
            if not meets_limit(_stretched(judged[0], resized, shapes)):
                break
            found[name, axis] = size
    return found


def _longer(size: int) -> Iterator[int]:
    """Yields the size doubled again and again, at least once, until it reaches `_LONGEST`."""
    while True:
        size *= 2
        yield size
        if size >= _LONGEST:
            return


def _stretched(inputs: Mapping[str, Array], graph: Graph, shapes: Shapes) -> dict[str, Array]:
    """Makes inputs of these shapes from the given ones' own steps, in a random order."""
    valid, found = valid_ranges(graph), {}
    for name, shape in shapes.items():
        array = inputs[name]
        for axis, (have, wanted) in enumerate(zip(array.shape, shape)):
            if have != wanted:
                array = array.take(seeded.stream(0, "steps").randint(have, size=wanted), axis)
        is_length = name in valid and valid[name].meaning == LENGTHS
        found[name] = np.full_like(array, valid[name].high) if is_length else array
    return found
