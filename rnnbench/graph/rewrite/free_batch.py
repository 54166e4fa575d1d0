"""Frees a batch size that a graph fixes only in `Reshape` constants and zero initial states."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Iterator, Sequence

import numpy as np

from ..checks.compare import TOLERANCES, difference
from ..checks.randomness import make_repeatable
from ..ir.mxnet_api import mx
from ..ir.nodes import Array, Graph, Node, Program, apply
from ..ir.operators import constant_nodes
from ..ir.shapes import annotate
from ..ir.sizes import Group, Sizes, input_shapes
from ..readers.loading import Model
from ..runtime.network import Network
from .guards import guard_input

_MOST_TRIES = 24
_BATCHES = 3


def with_free_batch(model: Model, batch: int, ctx: Any) -> tuple[Model, str] | None:
    """The model at any batch, and a note on what changed. None if that cannot be proved."""
    known = Sizes(model.graph).free_axes()
    for graph, changed in itertools.islice(_candidates(model, batch), _MOST_TRIES):
        try:
            annotate(graph)
        except mx.MXNetError:
            continue
        sizes, freed = Sizes(graph), replace(model, graph=graph)
        for group in (x for x in sizes.groups if x[0] not in known):
            is_batch = all(sizes.size(axis) == batch for axis in group)
            if is_batch and _same_for_each_sample(model, freed, group, ctx):
                # An open size would also take up a change of any other, as if it were more samples.
                for name, axis in (x for x in sizes.free_axes() if x not in (*known, *group)):
                    guard_input(graph, graph.variables()[name], axis)
                annotate(graph)
                more = f" and {len(changed) - 1} more" if changed[1:] else ""
                return freed, (
                    f"The graph fixed its batch at {batch} in {changed[0]}{more}. It is now free, "
                    "and each sample was shown to get the original's result at other batches."
                )
    return None


def _candidates(model: Model, batch: int) -> Iterator[tuple[Graph, list[str]]]:
    """Each with the names of the nodes that were changed. Alike nodes are changed alike."""
    nodes, constants = model.graph.nodes(), constant_nodes(model.graph)
    alike: dict[Any, list[Node]] = {}
    for node in nodes:
        is_zero = node.op == "_zeros" or (node.is_weight and not model.weights[node.name].any())
        if (node.op == "Reshape" and node not in constants) or (is_zero and node.out().shape[1:]):
            sources = tuple(each.shape for each in node.inputs)
            alike.setdefault((node.attrs.get("shape"), sources, node.out().shape), []).append(node)
    options = [_new_shapes(each[0], batch) for each in alike.values()]
    for shapes in itertools.product(*options):
        graph = model.graph.copy()
        copies, replacements, changed = dict(zip(nodes, graph.nodes())), {}, []
        for members, shape in zip(alike.values(), shapes):
            for node in map(copies.__getitem__, members if shape else ()):
                changed.append(node.name)
                if node.op == "Reshape":
                    node.attrs.update(shape=str(shape), reverse="False")
                else:
                    replacements[node.out()] = apply("_zeros", shape=shape, dtype=node.dtype)
        graph.replace(replacements)
        if changed:
            yield graph, changed


def _new_shapes(node: Node, batch: int) -> Sequence[tuple[int, ...] | None]:
    """The ways to leave one size open, the likeliest first. None leaves the node as it is."""
    shape, is_reshape = node.out().shape, node.op == "Reshape"
    written = [size for size in node.integers("shape") if size > 0] if not node.is_weight else shape
    axes = [n for n, size in enumerate(shape) if size in written and size % batch == 0]
    axes = [n for n in axes if is_reshape or shape[n] == batch]
    axes.sort(key=lambda axis: shape[axis] != batch)
    opened = [(*shape[:n], -1 if is_reshape else 0, *shape[n + 1 :]) for n in axes]
    is_open = (-1 if is_reshape else 0) in node.integers("shape")
    # Where a size is open already, a constant that is no batch of its own is seldom the batch.
    if is_open and (batch == 1 or not any(shape[n] == batch for n in axes)):
        return [None, *(x for x, n in zip(opened, axes) if shape[n] == batch)]
    return [*opened, None]


def _same_for_each_sample(model: Model, freed: Model, group: Group, ctx: Any) -> bool:
    """Runs the original on several batches, and the freed graph on some of their samples."""

    def runner(each: Model) -> Any:
        graph = each.graph.copy()
        make_repeatable(graph, False)
        return Network(Program(graph, each.weights), ctx, False).run

    original, run, axes = runner(model), runner(freed), dict(group)
    batch = input_shapes(model.graph)[group[0][0]][group[0][1]]
    draws = [replace(model, arrays={}).inputs(draw) for draw in range(_BATCHES)]
    draws = [{k: x[k] if k in axes else draws[0][k] for k in x} for x in draws]
    wanted = list(zip(*map(original, draws)))

    def first(count: int) -> Sequence[Array]:
        joined = {
            k: np.concatenate([x[k] for x in draws], n).take(range(count), n)
            for k, n in axes.items()
        }
        return list(run({**draws[0], **joined}))

    try:
        results = {count: first(count) for count in (1, batch + 1, _BATCHES * batch)}
    except mx.MXNetError:
        return False
    return all(
        _holds_the_samples(
            {count: x[index] for count, x in results.items()}, right, batch, TOLERANCES[model.dtype]
        )
        for index, right in enumerate(wanted)
    )


def _holds_the_samples(
    got: dict[int, Array], batches: Sequence[Array], batch: int, tolerance: float
) -> bool:
    """An output may interleave its samples with steps in any way, but must keep to that way."""
    size = batches[0].size
    if size % batch or any(x.size != size // batch * count for count, x in got.items()):
        return False
    for outer in (n for n in range(1, size // batch + 1) if size // batch % n == 0):
        right = np.concatenate([each.reshape(outer, batch, -1) for each in batches], 1)
        found = [difference(x.reshape(outer, n, -1), right[:, :n], True) for n, x in got.items()]
        if all(gap <= tolerance * scale for gap, scale in found):
            return True
    return False
