"""A cell as one step that repeats, for any batch and any length."""

from __future__ import annotations

import itertools
from typing import Any, Mapping

import numpy as np

from rnnbench.base.arrays import Shape
from rnnbench.base.errors import summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.ir.nodes import Graph, Node, Value, apply, variable

from . import cell_graphs
from .cell_graphs import SEQUENCE, CompiledGraph, Unrolled, state_names
from .kept_values import FILLED_LIKE, StepsDiffer

_ROWS = "rnnbench_rows"
_BATCHES = (1009, 1013, 1019, 1021, 1031)
"""The primes at which a cell is traced. One that divides no other size shows where the batch is."""


class OneStep:
    """A cell's step as a graph that repeats. Raises StepsDiffer if there is none.

    What the cell keeps in its attributes counts among its states. It holds for the mode, training
    or inference, in which it was made.
    """

    def __init__(self, cell: Any, features: Shape, dtype: Any) -> None:
        self._cell, self._features, self._dtype = cell, features, dtype
        kept = cell_graphs.kept_by(cell)
        shapes = [
            features,
            *(each["shape"] for each in cell.state_info(1)),
            *(each.shape or () for each in cell.collect_params().values()),
        ]
        sizes = set(itertools.chain(*shapes)) - {0}
        self.batch = next(x for x in _BATCHES if all(size % x for size in sizes))
        self._places = kept.places
        self._state_shapes = [tuple(each["shape"]) for each in cell.state_info(self.batch)]
        self._first_values = None
        if kept.places:
            self._annotated(
                cell_graphs.annotate_for, kept.first_values, cell, self._shapes(1), dtype
            )
            self._state_shapes += [each.shape for each in kept.first_values.heads]
            self._first_values = CompiledGraph(self._from_shapes(kept.first_values), cell, {})

    def _shapes(self, steps: int) -> list[Shape]:
        return [(steps, self.batch, *self._features), *self._state_shapes]

    def _annotated(self, function: Any, *arguments: Any) -> Any:
        """Calls a function that infers shapes, and turns MXNet's error into StepsDiffer."""
        try:
            return function(*arguments)
        except mx.MXNetError as error:
            raise StepsDiffer(f"it does not take every batch size ({summarize(error)})") from None

    def unroll(self, steps: int, with_history: bool = False) -> Unrolled:
        arguments = self._cell, self._shapes(steps), self._dtype, self._places, with_history
        unrolled: Unrolled = self._annotated(cell_graphs.unroll, *arguments)
        return unrolled

    def state(self, name: str, variables: Mapping[str, Node]) -> Value:
        """Returns a state's variable in a traced graph, or a new one if the cell ignores it."""
        if name in variables:
            return variables[name].out()
        shapes = dict(zip(state_names(len(self._state_shapes)), self._state_shapes))
        return variable(name, shapes[name], np.dtype(self._dtype).name)

    def _from_shapes(self, graph: Graph) -> Graph:
        """Rewrites `zeros_like` and `ones_like` in the graph to need only the batch size.

        Otherwise a step would be computed just for its shape.
        """
        rows, replacements = variable(_ROWS, (), ""), {}
        for node in graph.nodes():
            shape = node.out().shape
            if node.op in FILLED_LIKE and shape[:1] == (self.batch,):
                column = apply("Reshape", rows, shape=(0, *[1] * len(shape[1:])))
                typed = apply("Cast", apply(node.op, column), dtype=node.dtype)
                replacements[node.out()] = apply("broadcast_to", typed, shape=(0, *shape[1:]))
        graph.replace(replacements)
        return graph

    def all_states(self, sequence: Any, states: list[Any]) -> list[Any]:
        """Returns the states, followed by the first values of what the cell keeps beside them."""
        if self._first_values is None:
            return states
        given = dict(zip(state_names(len(states)), states))
        given[_ROWS] = mx.nd.zeros(sequence.shape[1], sequence.context)
        if SEQUENCE in self._first_values.names:
            given[SEQUENCE] = sequence.slice_axis(0, 0, 1)
        return [*states, *self._first_values(given, sequence.context)]
