"""Finds the nodes that an unrolled loop repeats.

A series is one node of the loop's body, as it stands in each step. The search starts from one
series, the anchors, and follows their inputs and readers in step.
"""

from __future__ import annotations

import itertools
from collections import Counter, deque
from typing import Any, Iterator, Sequence

from ...ir.nodes import VARIABLE, Graph, Node, Value, inherited
from ...ir.operators import constant_nodes
from .sized import CELL, ITEMS, LOOP, RECURRENT, SIZE

LEAST_STEPS = 3
_LEAST_ALIKE = 4
"""The fewest alike steps that make a loop, if they carry no state.

Fewer may be a cell's gates, or a block's branches.
"""


class Repeats:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.readers = graph, graph.readers()
        self._constants = {x for x in constant_nodes(graph) if x.op not in (RECURRENT, CELL)}
        self._kinds = {node: self._kind(node) for node in graph.nodes()}

    def _kind(self, node: Node) -> Any:
        """Returns a key that is equal for two nodes that could be one node of a loop's body.

        It holds ranks and not sizes, since a size may grow from step to step.
        """
        if node.op in (VARIABLE, ITEMS, LOOP, SIZE) or node in self._constants or not node.inputs:
            return node
        inputs = [x if x.node in self._constants else (len(x.shape), x.dtype) for x in node.inputs]
        return (node.op, *sorted(node.arguments.items()), *inputs)

    def anchors(self) -> Iterator[list[Node]]:
        """Yields the series to start a loop from.

        Recurrences come first, and of those the longest.
        """
        alike: dict[Any, list[Node]] = {}
        for node in self.graph.nodes():
            if node.op in (RECURRENT, CELL) or any(x.node in self._constants for x in node.inputs):
                alike.setdefault(self._kinds[node], []).append(node)
        groups = (each for each in alike.values() if len(each) >= LEAST_STEPS)
        chains = [chain for each in groups for chain in self._chains(each)]
        yield from sorted((x for x in chains if len(x) >= LEAST_STEPS), key=len, reverse=True)
        for values in (*(node.inputs for node in self.graph.nodes()), self.graph.heads):
            for _, run in itertools.groupby(values, lambda x: (self._kinds[x.node], x.slot)):
                nodes = [value.node for value in run]
                if len(set(nodes)) == len(nodes) >= _LEAST_ALIKE:
                    yield from (nodes, nodes[::-1])

    def after(self, anchors: Sequence[Node]) -> dict[Node, int]:
        """Returns, for each node, a bit mask of the anchors that it is or depends on."""
        return inherited(self.graph.nodes(), {x: 1 << n for n, x in enumerate(anchors)})

    def _chains(self, nodes: list[Node]) -> Iterator[list[Node]]:
        """Yields runs of nodes that each depend on the one before.

        Each run is yielded whole, and then in pieces, cut where the work between its nodes changes.
        """
        after = self.after(nodes)
        ending_in: dict[int, list[int]] = {}
        for number, node in enumerate(nodes):
            before = (after[node] & ~(1 << number)).bit_length() - 1
            ending_in[number] = ending_in.pop(before, [])
            ending_in[number].append(number)
        for chain in ending_in.values():
            yield [nodes[n] for n in chain]
            links = list(zip(chain, chain[1:]))
            for _, run in itertools.groupby(
                links, lambda x: self._between(x[0], x[1], nodes, after)
            ):
                if len(cut := list(run)) < len(links):
                    yield [nodes[cut[0][0]], *(nodes[end] for _, end in cut)]

    def _between(self, start: int, end: int, nodes: list[Node], after: dict[Node, int]) -> Any:
        """Counts, by kind, the nodes on the paths from `nodes[start]` to `nodes[end]`."""
        found: set[Node] = set()
        pending = [nodes[end]]
        while pending:
            fresh = {x.node for x in pending.pop().inputs if after[x.node] >> start & 1} - found
            found |= fresh
            pending += fresh
        return Counter(self._kinds[node] for node in found)

    def series(self, anchors: list[Node]) -> list[dict[int, Node]]:
        """Returns each series' nodes by step. The anchors' is the first."""
        after, count = self.after(anchors), len(anchors)
        following = self._pairs(anchors, after)
        later, own = set(following.values()), set(anchors)
        found, steps = [dict(enumerate(anchors))], {x: n for n, x in enumerate(anchors)}
        for first in (x for x in self.graph.nodes()[::-1] if x in following and x not in later):
            nodes = [first]
            while nodes[-1] in following:
                nodes.append(following[nodes[-1]])
            # A series with a node for each step lines up with the anchors. Otherwise a node goes
            # into the first step that can compute it or, if every step can, into its reader's.
            shifts = itertools.chain(
                (after[x].bit_length() - 1 - n for n, x in enumerate(nodes) if after[x]),
                (
                    steps[reader] - n
                    for n, x in enumerate(nodes)
                    for reader in self.readers.get(x.out(), ())
                    if reader in steps
                ),
            )
            shift = 0 if len(nodes) == count else next(shifts, None)
            if shift is not None and own.isdisjoint(nodes):
                steps.update((x, n) for n, x in enumerate(nodes, shift))
                found.append({n: x for n, x in enumerate(nodes, shift) if 0 <= n < count})
        return list(filter(None, found))

    def _pairs(self, anchors: list[Node], after: dict[Node, int]) -> dict[Node, Node]:
        """Maps each node that is repeated to its repetition in the next step."""
        following: dict[Node, Node] = {}
        taken: set[Node] = set()
        pending = deque(zip(anchors, anchors[1:]))
        seeds = len(pending)
        while pending:
            a, b = pending.popleft()
            if a is b or a in following or b in taken or self._kinds[a] != self._kinds[b]:
                continue
            following[a], seeds = b, seeds - 1
            taken.add(b)
            # An input has only one counterpart, so those pairs are surer than pairs of readers.
            inputs = [(x.node, y.node) for x, y in zip(a.inputs, b.inputs) if x.slot == y.slot]
            (pending.extend if seeds > 0 else pending.extendleft)(inputs)
            for slot in a.shapes if after[a] else ():
                ours, theirs = self._sole_readers(a.out(slot)), self._sole_readers(b.out(slot))
                pending.extend((ours[key], theirs[key]) for key in ours if key in theirs)
        return following

    def _sole_readers(self, value: Value) -> dict[Any, Node]:
        """Returns the value's readers by kind and input position, where those are unique."""
        found: dict[Any, list[Node]] = {}
        for node in dict.fromkeys(self.readers.get(value, ())):
            found.setdefault((self._kinds[node], node.inputs.index(value)), []).append(node)
        return {key: nodes[0] for key, nodes in found.items() if len(nodes) == 1}
