"""Frees a batch size that a graph fixes only in `Reshape` constants and zero initial states."""

from __future__ import annotations

import itertools
from typing import Iterator, Mapping, NamedTuple

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import mx

from ..ir import asserted_sizes, attributes
from ..ir.inputs import state_names
from ..ir.nodes import Axis, Graph, Node, Program, Runner, Value, apply, upstream
from ..ir.places import Place, Places, is_open
from ..ir.sizes import Sizes, set_shapes
from .following import Obstacle, check_numbers, follow
from .fuse import fuse
from .guards import guard_input

_MOST_TRIES = 32


class FreeBatch(NamedTuple):
    """A graph that was rewritten to take any batch, with where its inputs and outputs have it."""

    graph: Graph
    batch: int
    """The original's batch size."""
    inputs: dict[str, int]
    """The batch's axis in each input that has it."""
    outputs: list[Place | None]

    def piece_by_piece(self, original: Runner) -> Runner:
        """Returns a function that runs the original on any batch, in pieces of its own size.

        The last piece is filled up with the first samples.
        """

        def run(given: Mapping[str, Array]) -> list[Array]:
            count, pieces = next(given[k].shape[n] for k, n in self.inputs.items()), []
            for start in range(0, count, self.batch):
                rows = range(start, start + self.batch)
                cut = {k: given[k].take(rows, n, mode="wrap") for k, n in self.inputs.items()}
                pieces.append(original({**given, **cut}))
            return [self._joined(*each, count) for each in zip(zip(*pieces), self.outputs)]

        return run

    def _joined(self, pieces: tuple[Array, ...], place: Place | None, count: int) -> Array:
        """Joins one output's pieces along the batch, and keeps the first `count` samples."""
        if place is None:
            return pieces[0]
        before, after = pieces[0].shape[: place.axis], pieces[0].shape[place.axis + 1 :]
        apart = [each.reshape(*before, -1, self.batch, place.inner, *after) for each in pieces]
        samples = np.concatenate(apart, place.axis + 1).take(range(count), place.axis + 1)
        return samples.reshape(*before, -1, *after)


def with_free_batch(original: Program, batch: int) -> FreeBatch | None:
    """Returns a copy of the graph that takes any batch, or None if that may be wrong.

    If a cause is found, it is recorded on the original's input.
    """
    graph, sizes = original.graph, Sizes(original.graph)
    cells = {x for part in fuse(graph, False)[1] if not part.reason for x in part.nodes}
    cells |= {x.node for node in cells for x in node.inputs if x.node.is_weight}
    causes = []
    for inputs in itertools.islice(_batch_axes(graph, sizes, batch), _MOST_TRIES):
        first = next(iter(inputs.items()))
        try:
            freed = _freed(original, sizes, batch, inputs)
        except Obstacle as obstacle:
            causes.append((first, str(obstacle)))
            continue
        if doubt := _doubt(graph, inputs, cells):
            if not asserted_sizes.is_asserted_free(graph, inputs.items()):
                asserted_sizes.mark_held(graph, first, doubt)
                return None
            asserted_sizes.mark_freed_by_user(freed.graph, first)
        return freed
    if causes:
        axis, node = causes[0]
        asserted_sizes.mark_fixed(graph, axis, f"{node} is not known to treat each sample alone")
    return None


def _doubt(graph: Graph, inputs: dict[str, int], cells: set[Node]) -> asserted_sizes.Doubt | None:
    """Returns why the graph may depend on its batch size though it keeps samples apart, or None."""
    if not asserted_sizes.read_by_python(graph).isdisjoint(inputs.items()):
        return asserted_sizes.READ_BY_PYTHON
    try:
        check_numbers(graph, cells)
    except Obstacle as obstacle:
        return asserted_sizes.Doubt(f"{obstacle} may depend on that", "it does not")
    return None


def _batch_axes(graph: Graph, sizes: Sizes, batch: int) -> Iterator[dict[str, int]]:
    """Yields each way to take a fixed axis of the batch's size from every input that has one."""
    states = state_names(graph)
    options: list[list[Axis]] = []
    for name, shape in sizes.example.items():
        axes = [len(shape) - 2] if name in states and len(shape) > 1 else range(len(shape))
        fixed = [(name, n) for n in axes if (name, n) not in sizes.free_axes()]
        options += filter(None, [[axis for axis in fixed if sizes.size(axis) == batch]])
    return map(dict, itertools.product(*options)) if options else iter(())


def _freed(original: Program, sizes: Sizes, batch: int, inputs: dict[str, int]) -> FreeBatch:
    """Returns a copy of the graph with a free batch on the axes in `inputs`, or raises Obstacle."""
    graph = original.graph.copy()
    twins = dict(zip(graph.nodes(), set_shapes(graph.copy(), sizes.distinct).nodes()))
    zeros = _zero_states(graph, original.weights, batch)
    axes = {graph.variables()[name]: axis for name, axis in inputs.items()}
    starts = {node: frozenset([Place(axis)]) for node, axis in {**axes, **zeros}.items()}
    places = follow(graph, starts, batch)
    outputs = [min(places.get(head, ()), default=None) for head in graph.heads]
    opened = {node.out(): _open_zeros(node, axis) for node, axis in zeros.items()}
    for node in (x for x in twins if x.op in ("Reshape", "Flatten") and x.out() in places):
        _open_reshape(node, twins[node], places)
    graph.replace(opened)
    # MXNet's own inference must agree, also about the sizes that were free before.
    try:
        freed = Sizes(set_shapes(graph, sizes.example))
    except mx.MXNetError:
        raise Obstacle(graph.heads[0].node) from None
    if not {*inputs.items(), *sizes.free_axes()} <= set(freed.free_axes()):
        raise Obstacle(graph.heads[0].node)
    # A reshape's -1 would also absorb a change in any other size, as if it were more samples.
    for name, axis in freed.free_axes():
        if (name, axis) not in (*inputs.items(), *sizes.free_axes()):
            guard_input(graph, graph.variables()[name], axis)
    return FreeBatch(set_shapes(graph, sizes.example), batch, inputs, outputs)


def _zero_states(graph: Graph, weights: Mapping[str, Array], batch: int) -> dict[Node, int]:
    """Returns the batch's axis in each zero state, which is the axis before its units."""
    states, found = state_names(graph), {}
    layout = set(upstream(node.inputs[1] for node in graph.nodes() if node.op == "RNN"))
    for node in (each for each in graph.nodes() if each not in layout):
        is_stored = node.is_weight and node.name in states and not weights[node.name].any()
        # Gluon gives each parameter an `lr_mult`. Unless that is 0, training learns the state.
        is_stored = is_stored and not node.number("__lr_mult__")
        if (node.op == "_zeros" or is_stored) and node.out().shape[-2:-1] == (batch,):
            found[node] = len(node.out().shape) - 2
    return found


def _open_zeros(node: Node, axis: int) -> Value:
    """Returns zeros of the node's shape, with the size on `axis` left for MXNet to infer."""
    shape = list(node.out().shape) if node.is_weight else node.integers("shape")
    shape[axis] = 0
    return apply("_zeros", shape=tuple(shape), dtype=node.dtype)


def _open_reshape(node: Node, twin: Node, places: Mapping[Value, Places]) -> None:
    """Changes a reshape, in place, so that it takes any batch.

    Only one size can be left open, so the others must be fixed or copied.
    """
    [before], [after] = places[node.inputs[0]], places[node.out()]
    if is_open(node, before, after):
        return
    written = attributes.target_sizes(node) if node.op == "Reshape" else [(0,), -1]
    is_plain = (
        node.op == "Reshape" and not node.flag("reverse") and min(node.integers("shape")) >= -1
    )
    sizes_there = {value.shape[after.axis :][:1] for value in (node.inputs[0], node.out())}
    if is_plain and before == after and len(sizes_there) == 1:
        # The batch stays on its axis, so it is copied, and a -1 remains for the length.
        codes = [0 if n == after.axis else x for n, x in enumerate(node.integers("shape"))]
        node.attrs = {"shape": str(tuple(codes))}
        return
    shape = []
    for axis, (size, other) in enumerate(zip(node.out().shape, twin.out().shape)):
        if axis != after.axis and size != other and written[axis] != (axis,):
            raise Obstacle(node)
        shape.append(-1 if axis == after.axis else 0 if written[axis] == (axis,) else size)
    node.op, node.attrs = "Reshape", {"shape": str(tuple(shape))}
