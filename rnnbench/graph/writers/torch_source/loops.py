"""Rolls repeated steps up into loops, so that a cell or a decoder is written once."""

from __future__ import annotations

from typing import NamedTuple, Union

from ...ir.nodes import VARIABLE, Graph, Node, Value, inherited
from .repeats import LEAST_STEPS, Repeats
from .sized import CELL, Body, Free, items, split_into_items

_LEAST_FOR_ONE_NODE = 8


class _Inner(NamedTuple):
    """An output of a series.

    With an initial value, it is the output of the step before, and so a state of the loop.
    """

    series: int
    slot: int
    initial: Value | None = None


_Source = Union[_Inner, "tuple[Value, ...]"]
"""Where a node's input comes from: the loop itself, or a value from outside for each step."""


def roll_up(graph: Graph) -> None:
    """Replaces repeated steps by loops, in place."""
    split_into_items(graph, LEAST_STEPS)
    tried: set[tuple[Node, ...]] = set()
    while True:
        repeats = Repeats(graph)
        for anchors in repeats.anchors():
            if (key := tuple(anchors)) not in tried:
                tried.add(key)
                if plan := _best_plan(repeats, anchors):
                    graph.replace(plan.replacements())
                    break
        else:
            return


def _best_plan(repeats: Repeats, anchors: list[Node]) -> _Plan | None:
    """Returns the plan for the loop that replaces the most nodes, or None.

    The first step or the last may differ from the others, and then stays outside.
    """
    series, count = repeats.series(anchors), len(anchors)
    spans = (range(first, count - last) for first in (0, 1) for last in (0, 1))
    after = repeats.after(anchors)
    plans = [_Plan(repeats, series, x, after) for x in spans if len(x) >= LEAST_STEPS]
    return max(filter(lambda x: x.size, plans), key=lambda x: x.size, default=None)


class _Plan:
    """The series that can form one loop over these steps."""

    def __init__(
        self, repeats: Repeats, series: list[dict[int, Node]], steps: range, after: dict[Node, int]
    ) -> None:
        self._graph, self._readers, self._steps = repeats.graph, repeats.readers, steps
        self._after, self._heads = after, set(repeats.graph.heads)
        cut = ({n: each[n] for n in steps if n in each} for each in series)
        self._series = {number: x for number, x in enumerate(cut) if self._is_whole(x)}
        self._sources: dict[int, list[_Source]] = {}
        while 0 in self._series and not self._settled():
            pass
        sources = {x for number in self._series for x in self._sources.get(number, ())}
        sequences = sum(not isinstance(x, _Inner) and len(set(x)) > 1 for x in sources)
        # A short loop that needs a list for each of its nodes is no shorter than they are.
        is_small = len(self._series) <= max(sequences, 1) and len(steps) < _LEAST_FOR_ONE_NODE
        is_worth = 0 in self._series and (not is_small or series[0][0].op == CELL)
        self.size = sum(map(len, self._series.values())) if is_worth else 0
        """The number of nodes that the loop replaces."""

    def _is_whole(self, nodes: dict[int, Node]) -> bool:
        """Says whether a series has a node for every step, or for all but the last.

        The last step's node may be missing, since nothing read it. The loop computes it anyway,
        which rules out a batch norm.
        """
        missing = [n for n in self._steps if n not in nodes]
        if missing == [self._steps[-1]]:
            return "BatchNorm" not in nodes[self._steps[0]].op
        return not missing

    def _settled(self) -> bool:
        """Drops the series that do not fit the others, and returns True if none was dropped."""
        self._places = {x: (k, n) for k, each in self._series.items() for n, x in each.items()}
        self._inside = inherited(self._graph.nodes(), dict.fromkeys(self._places, 1))
        before = len(self._series)
        for number, nodes in list(self._series.items()):
            count = len(nodes[self._steps[0]].inputs)
            sources = [self._source(nodes, position) for position in range(count)]
            self._sources[number] = list(filter(None, sources))
            if None in sources or self._serves_others(nodes):
                del self._series[number]
        return len(self._series) == before

    def _serves_others(self, nodes: dict[int, Node]) -> bool:
        """Says whether a series depends on no anchor, and is also read outside the loop."""
        if any(self._after[node] for node in nodes.values()):
            return False
        values = [node.out(slot) for node in nodes.values() for slot in node.shapes]
        readers = (x for value in values for x in self._readers.get(value, ()))
        return not self._heads.isdisjoint(values) or any(x not in self._places for x in readers)

    def _source(self, nodes: dict[int, Node], position: int) -> _Source | None:
        """Returns where a series' input at `position` comes from, or None if that fits no loop."""
        values = {step: node.inputs[position] for step, node in nodes.items()}
        first, *later = values.values()
        inner = set()
        for step, value in values.items():
            series, its_step = self._places.get(value.node, (-1, step))
            inner.add((series, value.slot, step - its_step) if series >= 0 else None)
        if inner == {None}:
            is_known = len(values) == len(self._steps) or len({first, *later}) == 1
            is_outside = not any(self._inside[x.node] for x in values.values())
            return (first, *later) if is_known and is_outside else None
        [series, slot, lag], *others = filter(None, inner)
        if others or not all(x.node in self._places for x in later):
            return None
        if first.node in self._places:
            return _Inner(series, slot) if lag == 0 else None
        return _Inner(series, slot, first) if lag == 1 and not self._inside[first.node] else None

    def replacements(self) -> dict[Value, Value]:
        """Builds the loop, and returns the replacement for each value that is read outside it."""
        copies = {number: _representative(nodes) for number, nodes in self._series.items()}
        variables: dict[_Source, Node] = {}
        for number, copy in copies.items():
            for position, source in enumerate(self._sources[number]):
                if isinstance(source, _Inner) and not source.initial:
                    copy.inputs.append(copies[source.series].out(source.slot))
                    continue
                source = source if isinstance(source, _Inner) or len({*source}) > 1 else source[:1]
                values = [x.inputs[position] for x in self._series[number].values()]
                copy.inputs.append(variables.setdefault(source, _variable(values)).out())
        states = {k: x for k, x in variables.items() if isinstance(k, _Inner)}
        sequences = {k: x for k, x in variables.items() if k not in states and len(k) > 1}
        shared = {k: x for k, x in variables.items() if k not in states and not k[1:]}
        read = self._read_outside()
        heads = [copies[k.series].out(k.slot) for k in states]
        heads += [x for x in (copies[k].out(slot) for k, slot in read) if x not in heads]
        stepped = [*sequences.values()], [*states.values()]
        body = Body(Graph(heads), *stepped, [*shared.values()], len(self._steps))
        given = [*sequences, *((k.initial,) for k in states), *shared]
        inputs = [x for each in given for x in each if isinstance(x, Value)]
        loop, found = body.called_on(inputs, copies[0].name), {}
        for (number, slot), steps in read.items():
            head = heads.index(copies[number].out(slot))
            listed = items(loop.out(len(heads) + head), len(self._steps), heads[head])
            for step in steps:
                value, place = self._series[number][step].out(slot), self._steps.index(step)
                found[value] = loop.out(head) if steps == [self._steps[-1]] else listed.out(place)
                found[value].node.shapes[found[value].slot] = value.shape
        return found

    def _read_outside(self) -> dict[tuple[int, int], list[int]]:
        """Returns the steps at which each output of each series is read outside the loop."""
        found: dict[tuple[int, int], list[int]] = {}
        for node, (number, step) in self._places.items():
            for value in map(node.out, node.shapes):
                readers = self._readers.get(value, ())
                if value in self._heads or any(x not in self._places for x in readers):
                    found.setdefault((number, value.slot), []).append(step)
        return found


def _common_shape(values: list[Value]) -> tuple[int, ...]:
    """Returns the shape that the values share. A size that changes between steps counts as free."""
    return tuple(
        Free(sizes[0]) if len(set(sizes)) > 1 or Free in map(type, sizes) else sizes[0]
        for sizes in zip(*(x.shape for x in values if x.shape))
    )


def _representative(nodes: dict[int, Node]) -> Node:
    """Returns a node without inputs that stands for a whole series in the loop's body."""
    copy = next(iter(nodes.values())).copy([])
    for slot in {slot for node in nodes.values() for slot in node.shapes}:
        copy.shapes[slot] = _common_shape([node.out(slot) for node in nodes.values()])
    return copy


def _variable(values: list[Value]) -> Node:
    """Returns a variable of the loop's body that takes these values, one at each step."""
    node = Node(VARIABLE, "", {}, [])
    node.shapes[0], node.dtype = _common_shape(values), values[0].dtype
    return node
