"""The values of a step's graph, as one row of the batch sees them."""

from __future__ import annotations

import math
from typing import Callable, Sequence

import numpy as np

from rnnbench.base.arrays import Array, Shape
from rnnbench.graph.ir.nodes import Graph, Value
from rnnbench.graph.ir.operators import constant_nodes

from .terms import Term, gathered, given

MIXES_ROWS = "mixes the rows of a batch"


class NoRule(Exception):
    """An operator cannot be lowered. The text says what it does that a kernel cannot."""


def broadcast_term(term: Term, shape: Sequence[int], wanted: Sequence[int]) -> Term:
    return gathered(term, np.broadcast_to(np.arange(term.width).reshape(shape), wanted))


class Row:
    """Maps each value of the graph to its term, which is what one row of the batch has of it."""

    def __init__(self, graph: Graph, batch: int) -> None:
        self._batch, self._constants = batch, constant_nodes(graph)
        self.terms: dict[Value, Term] = {}
        self.sources: dict[Term, Value] = {}
        """The value behind each term that is given."""

    def is_constant(self, value: Value) -> bool:
        return value.node in self._constants

    def shape(self, value: Value) -> Shape:
        """Returns the shape of one row's part of the value."""
        first, *others = value.shape
        return value.shape if self.is_constant(value) else (first // self._batch, *others)

    def term(self, value: Value) -> Term:
        """Returns a value's term. One that has none yet becomes an input or weight of the step."""
        if value not in self.terms:
            self.terms[value] = given(math.prod(self.shape(value)))
            self.sources[self.terms[value]] = value
        return self.terms[value]

    def positions(self, value: Value) -> Array:
        """Returns the index of each feature in the value's term, in the shape of one row."""
        return np.arange(self.term(value).width).reshape(self.shape(value))

    def moved(self, value: Value, move: Callable[[Array], Array]) -> Term:
        """Returns the value's term, rearranged as the NumPy function `move` rearranges an array."""
        return gathered(self.term(value), move(self.positions(value)))

    def broadcast(self, value: Value, like: Value) -> Term:
        """Returns the value's term broadcast to the shape of `like`, unless that mixes rows."""
        if self.is_constant(value):
            has_rows = len(value.shape) == len(like.shape) and value.shape[0] > 1
        else:
            has_rows = len(value.shape) != len(like.shape)
        if has_rows:
            raise NoRule(MIXES_ROWS)
        return broadcast_term(self.term(value), self.shape(value), self.shape(like))

    def axes(self, value: Value, axes: Sequence[int]) -> list[int]:
        """Returns the axes as non-negative numbers, and raises NoRule if one is the batch's."""
        found = [axis % len(value.shape) for axis in axes]
        if 0 in found:
            raise NoRule(MIXES_ROWS)
        return found
