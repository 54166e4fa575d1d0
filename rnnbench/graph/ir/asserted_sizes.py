"""The sizes that the user asserts to be free with `--free`, and why others stay fixed.

Both are kept as attributes of the inputs, so that they go along with every copy of a graph.
"""

from __future__ import annotations

from typing import Iterable, NamedTuple

from rnnbench.base.errors import ModelError

from .nodes import Axis, Graph, Node
from .sizes import Sizes, set_shapes

_FREE, _FREED, _HELD, _UNLESS = "__free_{}__", "__freed_{}__", "__held_{}__", "__unless_{}__"
_READ = "__read_{}__"
_HELD_BY_A_SHAPE = "a weight or a node has that size, or the graph still takes its steps one by one"


class Doubt(NamedTuple):
    """Why a size stays fixed, and what the user must know in order to free it."""

    reason: str
    unless: str


UNROLLED = Doubt(
    "the graph was unrolled for that many steps", "your code treats every length alike"
)
READ_BY_PYTHON = Doubt(
    "the block's own Python looks at that size", "it treats every size there alike"
)


def assert_free(graph: Graph, given: Iterable[str]) -> None:
    """Marks the axes that the user asserts to be free, given as texts such as `data:1`.

    Marks of free or fixed axes that came with a saved graph do not count, and are removed.
    """
    variables, names = graph.variables(), graph.input_names()
    for name in names:
        for key in (x.format(n) for x in (_FREE, _FREED, _HELD, _UNLESS) for n in range(8)):
            variables[name].attrs.pop(key, None)
    for text in given:
        name, _, axis = str(text).rpartition(":")
        if name not in names or axis not in map(str, range(len(variables[name].out().shape))):
            listed = ", ".join(f"{x} {variables[x].out().shape}" for x in names[:8])
            raise ModelError(
                f"cannot free {text}: give INPUT:AXIS, with axes counted from 0, for {listed}"
            )
        variables[name].attrs[_FREE.format(axis)] = "True"


def _marked(graph: Graph, key: str) -> dict[Axis, str]:
    """Returns the value of one kind of mark, for each input axis that has it."""
    variables = graph.variables()
    return {
        (name, axis): variables[name].attrs[key.format(axis)]
        for name in graph.input_names()
        for axis in range(len(variables[name].out().shape))
        if key.format(axis) in variables[name].attrs
    }


def is_asserted_free(graph: Graph, axes: Iterable[Axis]) -> bool:
    """Says whether the user asserted any of these axes to be free."""
    return not _marked(graph, _FREE).keys().isdisjoint(axes)


def mark_freed_by_user(graph: Graph, axis: Axis) -> None:
    """Records that an axis was freed only because the user asserted it to be free."""
    graph.variables()[axis[0]].attrs[_FREED.format(axis[1])] = "True"


def mark_held(graph: Graph, axis: Axis, doubt: Doubt) -> None:
    """Records why an axis stays fixed, and on what condition the user may free it."""
    mark_fixed(graph, axis, doubt.reason)
    graph.variables()[axis[0]].attrs[_UNLESS.format(axis[1])] = doubt.unless


def mark_read_by_python(graph: Graph, axes: Iterable[Axis]) -> None:
    """Notes the sizes that the block's own Python looks at. The mark is saved with the graph."""
    variables = graph.variables()
    for name, axis in (each for each in axes if each[0] in variables):
        variables[name].attrs[_READ.format(axis)] = "True"


def read_by_python(graph: Graph) -> set[Axis]:
    """Returns the axes whose sizes the block's own Python is marked as looking at."""
    return set(_marked(graph, _READ))


def mark_fixed(graph: Graph, axis: Axis, reason: str) -> None:
    graph.variables()[axis[0]].attrs[_HELD.format(axis[1])] = reason


def mark_written(graph: Graph, sizes: Sizes) -> None:
    """Marks as fixed each axis whose size is written in a reshape."""
    for axis, reshape in sizes.written.items():
        if axis[0] in graph.variables():
            mark_fixed(graph, axis, f"{reshape} (Reshape) has that size written in it")


def _unread_notes(graph: Graph, sizes: Sizes) -> list[str]:
    """Returns a note for each axis whose extra positions are dropped.

    An axis may look free only because a slice drops whatever lies past the example's size.
    """
    if not any(node.op == "slice_axis" for node in graph.nodes()):
        return []
    notes = []
    for group in sizes.groups:
        (name, axis), size = group[0], sizes.size(group[0])
        longer = sizes.resized(group, size + 1)
        if size == 1 or sizes.accepts(sizes.resized(group, size - 1)) or not sizes.accepts(longer):
            continue
        pairs = zip(graph.nodes(), set_shapes(graph.copy(), longer).nodes())
        if any(_drops_the_rest(node, twin) for node, twin in pairs):
            notes.append(
                f"Axis {axis} of {name} may be longer than {size}, but as in the original, a slice "
                "then drops the rest."
            )
    return notes


def _drops_the_rest(node: Node, longer: Node) -> bool:
    """Says whether a slice's result keeps its shape when its input grows, as in `longer`."""
    if node.op != "slice_axis" or node.integer("begin") < 0:
        return False
    return node.inputs[0].shape != longer.inputs[0].shape and node.out().shape == longer.out().shape


def size_notes(graph: Graph, sizes: Sizes, spelled: str = "--free {}") -> list[str]:
    """Returns notes on a rewritten graph's sizes: which stay fixed, and which the user freed.

    Raises ModelError if the user asserted a size to be free that stays fixed.
    """
    free, held = sizes.free_axes(), _marked(graph, _HELD)
    for name, axis in _marked(graph, _FREE):
        if (name, axis) not in free:
            why = held.get((name, axis), _HELD_BY_A_SHAPE)
            raise ModelError(f"cannot free {name}:{axis}, since {why}")
    notes = [
        f"That {name} may have any size on axis {axis} is asserted by you, and not checked."
        for name, axis in _marked(graph, _FREED)
    ]
    notes += _unread_notes(graph, sizes)
    for (name, axis), why in held.items():
        if (name, axis) not in free:
            note = f"Axis {axis} of {name} stays at {sizes.size((name, axis))}, since {why}."
            if unless := _marked(graph, _UNLESS).get((name, axis)):
                note += f" If {unless}, add {spelled.format(f'{name}:{axis}')}."
            notes.append(note)
    return notes
