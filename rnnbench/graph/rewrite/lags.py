"""Rewrites a decoder that appends each sample to its history, and reads lagged values from that.

Every step copies the whole history, once for each sample path. These rules read the few values
that are needed from where they came.
"""

from __future__ import annotations

import itertools
from typing import Any, Sequence

from ..ir.nodes import Graph, Node, Value, apply
from ..ir.operators import axis_of
from ..ir.sizes import Sizes, set_shapes
from .patterns import rewrite


@rewrite("read lags from their source")
def shorten_lags(graph: Graph, sizes: Sizes) -> Graph:
    """Returns a copy of the graph that reads stacked lags from their sources, not the history.

    It takes the same shapes, and may take more.
    """
    graph = set_shapes(graph.copy(), sizes.example)
    twins = dict(zip(graph.nodes(), set_shapes(graph.copy(), sizes.distinct).nodes()))
    # The stacks are collected first, since the rules read the graph as it was.
    stacks = [x for x in graph.nodes() if x.op == "stack" and all(map(_is_lag, x.inputs))]
    replacements = {}
    for node in stacks:
        found = [_source(each, twins) for each in node.inputs]
        if any(x != y.inputs[0] or x.op == "repeat" for (x, _), y in zip(found, node.inputs)):
            replacements[node.out()] = _gathered(node, found)
    graph.replace(replacements)
    return set_shapes(graph, sizes.example)


def _is_lag(value: Value) -> bool:
    """Says whether the value takes one position, counted from the end."""
    if value.op != "slice_axis" or not value.inputs[0].has_shape:
        return False
    begin = value.node.integer("begin")
    return begin < 0 and value.node.optional("end") == (begin + 1 or None)


def _source(lag: Value, twins: dict[Node, Node]) -> tuple[Value, int]:
    """Returns the piece of a joined history that holds the position, and the place in it."""
    source, axis, place = lag.inputs[0], axis_of(lag.node), lag.node.integer("begin")
    while source.op == "Concat" and axis_of(source.node) == axis:
        pieces = source.inputs[::-1]
        ends = list(itertools.accumulate(each.shape[axis] for each in pieces))
        count = next(n for n, end in enumerate(ends) if end >= -place)
        # Each piece that is passed must have the same size at any shapes, and so must the one
        # that is taken, unless nothing stands before it.
        needed = pieces[: count + (count + 1 < len(pieces))]
        if any(x.shape[axis] != twins[x.node].out(x.slot).shape[axis] for x in needed):
            break
        source, place = pieces[count], place + (ends[count - 1] if count else 0)
    return source, place


def _gathered(stack: Node, found: Sequence[tuple[Value, int]]) -> Value:
    """Returns a stack of lags, read from their sources.

    Neighbours from one repeated source are stacked first, and repeated together.
    """
    axes, new_axis = [axis_of(x.node) for x in stack.inputs], stack.integer("axis")
    new_axis %= len(stack.out().shape)
    runs = []

    def kind(item: tuple[tuple[Value, int], int]) -> Any:
        (source, _), axis = item
        is_rows = source.op == "repeat" and source.node.integers("axis") == [0]
        return source if is_rows and axis and new_axis else None

    for repeated, run in itertools.groupby(zip(found, axes), kind):
        pieces = [
            _position(repeated.inputs[0] if repeated else source, axis, place)
            for (source, place), axis in run
        ]
        stacked = apply("stack", *pieces, num_args=len(pieces), axis=new_axis)
        runs.append(repeated.node.copy([stacked]).out() if repeated else stacked)
    return apply("Concat", *runs, num_args=len(runs), dim=new_axis) if len(runs) > 1 else runs[0]


def _position(value: Value, axis: int, place: int) -> Value:
    """Slices the one position `place`, counted from the end, along `axis`."""
    return apply("slice_axis", value, axis=axis, begin=place, end=place + 1 or None)
