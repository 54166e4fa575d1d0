"""Says where the positions of an input's axis lie in later values, even on a merged axis."""

from __future__ import annotations

import math
from typing import FrozenSet, Iterable, NamedTuple

from . import attributes
from .axis_rules import AxisRule, rules_for_inputs
from .nodes import Axis, Graph, Node
from .operators import axis_of


class Place(NamedTuple):
    """Where a followed size lies in a value, whose axis may be merged from several."""

    axis: int
    inner: int = 1
    """How many neighbouring elements on that axis belong to one position."""


Places = FrozenSet[Place]


def routes_through(node: Node, places: Places, size: int) -> list[AxisRule] | None:
    """Returns the node's axis rules, for a size that lies at `places` in its first input."""
    routes = rules_for_inputs(node)
    if routes is not None and _joins_or_cuts_whole(node, places, size):
        return [AxisRule({n: n for n in range(len(x.shape))}) for x in node.inputs]
    return routes


def _joins_or_cuts_whole(node: Node, places: Places, size: int) -> bool:
    """Says whether a Concat or a split only joins or cuts blocks that each have all positions."""
    if node.op not in ("Concat", "SliceChannel") or node.flag("squeeze_axis"):
        return False
    axis = axis_of(node)
    return all(node.out().shape[axis] % (size * x.inner) == 0 for x in places if x.axis == axis)


def reshaped(node: Node, place: Place, size: int) -> Place | None:
    """Returns where the size lies after a reshape, or None if it is no longer in one axis.

    A reshape moves no element, so the positions stay as far apart as they were.
    """
    stride, shape = (
        place.inner * math.prod(node.inputs[0].shape[place.axis + 1 :]),
        node.out().shape,
    )
    fitting = []
    for axis, length in enumerate(shape):
        inner, rest = divmod(stride, math.prod(shape[axis + 1 :]))
        if not rest and length % (size * inner) == 0:
            fitting.append(Place(axis, inner))
    # A size of 1 fits in several. Any is right if the rest of the graph takes it.
    return min(fitting, key=lambda x: (not is_open(node, place, x), x.inner), default=None)


def is_open(reshape: Node, before: Place, after: Place) -> bool:
    """Says whether the reshape, as written, lets any size pass from `before` to `after`."""
    if reshape.op == "Flatten":
        return min(before.axis, 1) == after.axis
    sizes = attributes.target_sizes(reshape)
    reading = [n for n, x in enumerate(sizes) if isinstance(x, tuple) and before.axis in x]
    return reading == [after.axis] or (not reading and sizes[after.axis] == -1)


def reshape_that_holds(graph: Graph, axes: Iterable[Axis], size: int) -> Node | None:
    """Finds a reshape in which the size of these axes is written, as 4 is in `(4, -1, 3)`.

    MXNet takes any other size there, since the -1 makes up for it. That mixes up the positions.
    """
    variables, found = graph.variables(), {}
    for name, axis in axes:
        found[variables[name].out()] = frozenset([Place(axis)])
    for node in graph.nodes():
        given = [found.get(each, frozenset()) for each in node.inputs]
        if not any(given) or not all(each.has_shape for each in (*node.inputs, node.out())):
            continue
        if node.op in ("Reshape", "Flatten"):
            moved = {reshaped(node, place, size) for place in given[0]}
            places = frozenset(place for place in moved if place is not None)
            if node.op == "Reshape" and any(_is_written(node, place) for place in places):
                return node
        else:
            routes = routes_through(node, given[0], size) or []
            places = frozenset(
                place._replace(axis=route.to[place.axis])
                for its, route in zip(given, routes)
                for place in its
                if place.axis in route.to
            )
        for slot in node.shapes:
            found[node.out(slot)] = in_output(node, slot, places)
    return None


def in_output(node: Node, slot: int, places: Places) -> Places:
    """Returns where the size lies in one output of the node.

    The RNN operator's final states have its batch, and not its steps.
    """
    is_state = node.op == "RNN" and slot > 0
    return frozenset(place for place in places if not is_state or place.axis == 1)


def _is_written(reshape: Node, place: Place) -> bool:
    """Says whether the reshape gives the size of the place's axis as a fixed number."""
    sizes = attributes.target_sizes(reshape)
    written = sizes[place.axis] if sizes else -1
    return isinstance(written, int) and written > 0
