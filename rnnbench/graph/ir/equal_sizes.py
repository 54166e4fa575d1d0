"""Finds where a model can read, as it runs, a size that MXNet infers from a node's readers."""

from __future__ import annotations

from typing import Tuple

from rnnbench.base.errors import Unsupported

from .axis_rules import rules_for_inputs
from .nodes import VARIABLE, Graph, Loop, Node, Value, inherited
from .shapes import annotate

Place = Tuple[Value, int]
"""A value, and one of its axes."""


class EqualSizes:
    """Groups the axes in a graph that must have the same size.

    `twin` is a copy of `graph` at other sizes, which shows the axes that are free.
    """

    def __init__(self, graph: Graph, twin: Graph) -> None:
        self._twins = dict(zip(graph.nodes(), twin.nodes()))
        self._parents: dict[Place, Place] = {}
        for node in self._twins:
            self._join_through(node)
        self._members: dict[Place, list[Place]] = {}
        # The inputs come first, since they are there from the start.
        for node in sorted(self._twins, key=lambda each: each.op != VARIABLE):
            for slot, shape in node.shapes.items():
                for place in ((node.out(slot), axis) for axis in range(len(shape))):
                    self._members.setdefault(self._root(place), []).append(place)
        self.open = [x for x in self._twins if x.op != VARIABLE and not x.inputs]
        """The nodes that are made from a shape alone."""
        self._bits = {node: 1 << n for n, node in enumerate(self.open)}
        self._after = inherited(self._twins, self._bits)

    def _twin_size(self, place: Place) -> int:
        """Returns the axis's size in the twin graph, or 0 if its shape there is not known."""
        shape = self._twins[place[0].node].out(place[0].slot).shape
        return shape[place[1]] if place[1] < len(shape) else 0

    def _root(self, place: Place) -> Place:
        """Returns the axis that stands for this axis's whole group."""
        while place in self._parents:
            parent = self._parents[place]
            self._parents[place] = self._parents.get(parent, parent)
            place = parent
        return place

    def _join(self, first: Place, second: Place) -> None:
        """Records that two axes have the same size, unless one of them is only broadcast."""
        if self._twin_size(first) == self._twin_size(second):
            roots = self._root(first), self._root(second)
            if roots[0] != roots[1]:
                self._parents[roots[1]] = roots[0]

    def _join_through(self, node: Node) -> None:
        """Groups the axes of a node's inputs with the axes of its outputs that they become."""
        if node.op == "_foreach" and all(each.has_shape for each in node.inputs):
            self._join_through_loop(Loop(node), Loop(self._twins[node]))
        for value, rule in zip(node.inputs, rules_for_inputs(node) or ()):
            for axis, result_axis in rule.to.items():
                is_of_all = node.op != "RNN" or result_axis == 1
                for slot in node.shapes if is_of_all else (0,):
                    self._join((value, axis), (node.out(slot), result_axis))

    def _join_through_loop(self, loop: Loop, twin: Loop) -> None:
        """Groups the axes of a loop's inputs that its body needs to be equal."""
        for each in (loop, twin):
            annotate(each.body)
        inside = EqualSizes(loop.body, twin.body)
        firsts: dict[Place, Place] = {}
        for inner, outer in loop.bound.items():
            for axis in range(len(inner.out().shape)):
                place = outer, axis + (inner in loop.data)
                self._join(firsts.setdefault(inside._root((inner.out(), axis)), place), place)

    def shape_of(self, node: Node) -> list[int | Place]:
        """Returns each of the node's sizes as a number, or as another value's axis that has it."""
        if not node.out().has_shape:
            raise Unsupported("its shape is not known")
        found: list[int | Place] = []
        for axis, size in enumerate(node.out().shape):
            is_written = not node.inputs and 0 not in node.integers("shape")[axis : axis + 1]
            if is_written and not node.flag("infer_range"):
                found.append(size)
                continue
            equal = self._members[self._root((node.out(), axis))]
            earlier = (x for x in equal if not self._after[x[0].node] & self._bits.get(node, 0))
            place = next(earlier, None)
            if size == self._twin_size((node.out(), axis)) and (not place or _is_given(place)):
                found.append(size)
            elif place:
                found.append(place)
            else:
                raise Unsupported("no earlier value is known to have its size")
        return found


def _is_given(place: Place) -> bool:
    """Says whether the axis belongs to a variable, or to a node that has no inputs.

    Only there is a size that did not change in the twin known to be fixed.
    """
    node = place[0].node
    return node.op == VARIABLE or not node.inputs
