"""A generated PyTorch module as plain values: its source, and where its weights came from."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from rnnbench.base.arrays import Array


class Parameter(NamedTuple):
    """One tensor of the module."""

    values: Array
    sources: tuple[str, ...] = ()
    """The original's weights that it is made of. It is empty for a constant."""
    places: Array = None
    """Each element's place in the sources laid end to end, counted from 1.

    Negative where the sign is flipped, and 0 for a constant. None if it is its source unchanged.
    """


class Generated(NamedTuple):
    source: str
    """The Python source, which defines `Model` and imports no more than PyTorch."""
    parameters: dict[str, Parameter]
    """The tensors, by their keys in the `state_dict`."""
    dropping_as_cells: list[str]
    """The recurrent layers whose dropout was a node of the original."""


def in_sources(
    parameter: Parameter, array: Array, weights: Mapping[str, Array]
) -> dict[str, Array]:
    """Lays out an array of the parameter's shape, such as its gradient, as the sources are."""
    names, places = parameter.sources, parameter.places
    if places is None:
        return {name: array.reshape(weights[name].shape) for name in names}
    ends = np.cumsum([1, *(weights[name].size for name in names)])
    flat = np.zeros(ends[-1], array.dtype)
    flat[np.abs(places)] = array * np.sign(places)
    return {k: flat[a:b].reshape(weights[k].shape) for k, a, b in zip(names, ends, ends[1:])}
