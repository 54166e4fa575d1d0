"""Runs a cell's loop with MXNet's operators, as `hoist` does."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any, Callable, Iterator

from rnnbench.base.arrays import Array, Shape
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.ir.nodes import collector_paused
from rnnbench.graph.readers.copying import unhybridized_copy

from . import cell_graphs, cell_trials
from .cell_graphs import SEQUENCE, CompiledGraph, Rewritten, Unrolled, state_names
from .graph_cache import GraphCache
from .kept_values import StepsDiffer
from .one_step import OneStep

_CHUNK_STEPS = (16, 8, 4, 2, 1)


def _mode() -> tuple[bool, bool]:
    return mx.autograd.is_training(), mx.autograd.is_recording()


def _chunk_sizes(steps: int) -> Iterator[int]:
    for size in _CHUNK_STEPS:
        count, steps = divmod(steps, size)
        yield from [size] * count


def _run(graph: CompiledGraph, sequence: Any, states: list[Any]) -> list[Any]:
    names = [SEQUENCE, *state_names(len(states))]
    return graph(dict(zip(names, [sequence, *states])), sequence.context)


class OperatorLoop:
    """Runs a cell over a sequence of layout TNC.

    A frequent shape gets one graph of all its steps. Any other runs in chunks of a few lengths,
    whose graphs take every batch, since building a graph takes longer than it saves in one call.
    The graphs read the cell's own parameters, and hold its Python values as they were.
    """

    def __init__(
        self, cell: Any, rewrite: Callable[[Unrolled], Rewritten], flags: dict[str, Any]
    ) -> None:
        """Prepares to run the cell's graphs after `rewrite`. `flags` are those of `hybridize`."""
        self.note = ""
        self._cell, self._rewrite, self._flags = cell, rewrite, flags
        self._whole: dict[Any, GraphCache] = defaultdict(GraphCache)
        self._steps: dict[Any, OneStep | None] = {}
        self._chunks: dict[Any, CompiledGraph] = {}

    def __call__(
        self, sequence: Any, states: list[Any], lengths: Array | None = None
    ) -> tuple[Any, list[Any]]:
        key = sequence.shape, sequence.dtype, sequence.context, lengths is None
        make = functools.partial(self._whole_graph, sequence, states, lengths is not None)
        graph = self._whole[_mode()].get(key, make)
        if graph is None:
            return self.in_chunks(sequence, states, lengths)
        return _results(_run(graph, sequence, states), states, lengths)

    def as_a_whole(
        self, sequence: Any, states: list[Any], lengths: Array | None = None
    ) -> tuple[Any, list[Any]]:
        """Runs all steps in one graph, which is built for this call and not kept."""
        graph = self._whole_graph(sequence, states, lengths is not None)
        return _results(_run(graph, sequence, states), states, lengths)

    def in_chunks(
        self, sequence: Any, states: list[Any], lengths: Array | None = None
    ) -> tuple[Any, list[Any]]:
        """Runs the sequence in chunks of a few fixed lengths, if all the cell's steps are alike."""
        step = self._one_step(sequence)
        if step is None:
            return self._without_chunks(sequence, states, lengths)
        sizes, carried = list(_chunk_sizes(len(sequence))), step.all_states(sequence, states)
        starts = tuple(sum(sizes[:n]) for n in range(1, len(sizes)))
        by_step = []
        for size, chunk in zip(sizes, mx.nd.split_v2(sequence, starts) if starts else [sequence]):
            key = step, size, _mode(), sequence.context, lengths is None
            if key not in self._chunks:
                self._chunks[key] = self._compiled(step.unroll(size, lengths is not None), {})
            output, *results = _run(self._chunks[key], chunk, carried)
            carried, histories = results[: len(carried)], results[len(carried) :]
            by_step.append([output, *histories])
        output, *histories = (mx.nd.concat(*x, dim=0) if starts else x[0] for x in zip(*by_step))
        return _results([output, *carried[: len(states)], *histories], states, lengths)

    def _one_step(self, sequence: Any) -> OneStep | None:
        """Returns the cell as one repeating step for this input, or None if its steps differ."""
        key = sequence.shape[2:], sequence.dtype, mx.autograd.is_training()
        if key not in self._steps:
            try:
                self._steps[key] = step = OneStep(self._cell, *key[:2])
                step.unroll(1)
            except StepsDiffer:
                self._steps[key] = None
        return self._steps[key]

    def _without_chunks(
        self, sequence: Any, states: list[Any], lengths: Array | None
    ) -> tuple[Any, list[Any]]:
        """Runs a cell that cannot be chunked: step by step, or else as one whole graph.

        It uses the graph when recording with a frozen weight, since the cell's own steps would give
        that weight's bias a wrong gradient.
        """
        if mx.autograd.is_recording() and cell_trials.frozen_matrices(self._cell):
            return self.as_a_whole(sequence, states, lengths)
        return cell_trials.stepped(self._on_arrays, sequence, states, lengths)

    @functools.cached_property
    def _on_arrays(self) -> Any:
        """Returns an unhybridized copy of the cell that shares its parameters."""
        return unhybridized_copy(self._cell, own_parameters=False)

    @collector_paused()
    def _whole_graph(self, sequence: Any, states: list[Any], with_history: bool) -> CompiledGraph:
        shapes = [self._shape_to_unroll(sequence), *(each.shape for each in states)]
        unrolled = cell_graphs.unroll(self._cell, shapes, sequence.dtype, (), with_history)
        return self._compiled(unrolled, self._flags)

    def _shape_to_unroll(self, sequence: Any) -> Shape:
        return tuple(sequence.shape)

    def _compiled(self, unrolled: Unrolled, flags: dict[str, Any]) -> CompiledGraph:
        graph, self.note = self._rewrite(unrolled)
        return CompiledGraph(graph, self._cell, flags)


class ForeachLoop(OperatorLoop):
    """Runs a cell in MXNet's `foreach`, as `hoist`'s layer does inside a hybridized block.

    It is for the check. It cannot run in chunks, so give any second shape to `as_a_whole`.
    """

    def __init__(self, cell: Any, flags: dict[str, Any]) -> None:
        super().__init__(cell, cell_graphs.looped, flags)

    def _shape_to_unroll(self, sequence: Any) -> Shape:
        return (1, *sequence.shape[1:])


def _results(results: list[Any], first: list[Any], lengths: Array | None) -> tuple[Any, list[Any]]:
    """Returns a graph's results as the output and the last states, cut at any lengths.

    `results` has the output, the last states and, with lengths, each state at every step.
    """
    output, *states = results
    if lengths is None:
        return output, states
    return cell_trials.at_lengths(output, first, states[len(first) :], lengths)
