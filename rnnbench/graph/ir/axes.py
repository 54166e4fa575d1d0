"""Names the free sizes of a graph's inputs, and finds their limits."""

from __future__ import annotations

from typing import Iterator

from .nodes import Axis, Graph, Loop
from .sizes import Group, Sizes, set_shapes

BATCH, STEPS = "batch", "steps"
_MOST_TRIES = 64
_LARGEST = 2**20


def axis_names(graph: Graph, sizes: Sizes) -> dict[Axis, str]:
    """Names each free axis.

    Axes that must be equal share a name. The recurrent parts show which are batch and steps.
    """
    roles: dict[str, list[tuple[int, int]]] = {BATCH: [], STEPS: []}
    for node, twin in zip(graph.nodes(), set_shapes(graph.copy(), sizes.distinct).nodes()):
        if node.op in ("RNN", "_foreach"):
            pairs = list(zip(node.inputs[0].shape, twin.inputs[0].shape))
            roles[STEPS] += pairs[:1]
            if node.op == "RNN" or Loop(node).states:
                roles[BATCH] += pairs[1:2]
    titles: dict[int, str] = {}
    for role, pairs in roles.items():
        for index, (first, *_) in enumerate(sizes.groups):
            size, other = sizes.size(first), sizes.size(first, sizes.distinct)
            # A convolution may shorten the steps, so they need only grow in step with the input.
            slack = 2 * other if role == STEPS else 0
            fits = any(a != b and abs(a * other - b * size) <= slack for a, b in pairs)
            if fits and role not in titles.values():
                titles.setdefault(index, role)
    if sizes.groups and not roles[BATCH]:
        titles.setdefault(0, BATCH)
    names = {axis: f"{axis[0]}_{axis[1]}" for axis in sizes.free_axes()}
    for index, group in enumerate(sizes.groups):
        equal = [axis for axis in group if sizes.size(axis) == sizes.size(group[0])]
        names.update(dict.fromkeys(equal, titles.get(index, names[group[0]])))
    return names


def size_limits(sizes: Sizes) -> Iterator[tuple[Group, int, int | None]]:
    """Yields each group that has limits, with its smallest size and its largest or None."""
    for group in sizes.groups:
        low = _smallest(sizes, group)
        high = _largest(sizes, group) if sizes.is_limited(group[0]) else None
        if low > 1 or high:
            yield group, low, high


def _may_take(sizes: Sizes, group: Group, size: int) -> bool:
    """Says whether the graph takes this size for the group.

    What one size may be can depend on another, so this tries the others at several sizes.
    """
    others = [sizes.example, sizes.distinct]
    rest = [each for each in sizes.groups if each is not group]
    others += [sizes.resized(each, n) for each in rest for n in (size, 1, 4 * size)]
    return any(sizes.accepts(sizes.resized(group, size, each)) for each in others)


def _smallest(sizes: Sizes, group: Group) -> int:
    """Returns the smallest size that the graph takes for the group.

    Small sizes are tried one by one, since a graph may take only multiples.
    """
    taken = sizes.size(group[0])
    tried = range(1, min(taken, _MOST_TRIES) + 1)
    if found := next((n for n in tried if _may_take(sizes, group, n)), 0):
        return found
    refused = tried[-1]
    if taken > refused and not _may_take(sizes, group, taken + 1):
        return refused  # with gaps between the sizes that it takes, halving could skip one
    while taken - refused > 1:
        middle = (taken + refused) // 2
        refused, taken = (refused, middle) if _may_take(sizes, group, middle) else (middle, taken)
    return taken


def _largest(sizes: Sizes, group: Group) -> int | None:
    """Returns the largest size that the graph takes for the group, or None if it finds no limit."""
    taken, refused = sizes.size(group[0]), _LARGEST
    while refused - taken > 1:
        middle = min(2 * taken, (taken + refused) // 2)
        if _may_take(sizes, group, middle):
            taken = middle
        else:
            refused = middle
    return taken if refused < _LARGEST else None
