"""The axes that the user vouches for with `--free`, and why others stay fixed.

Both are kept as attributes of the inputs, so that they go along with every copy of a graph.
"""

from __future__ import annotations

from typing import Iterable

from .errors import ModelError
from .nodes import Axis, Graph
from .sizes import Sizes

_FREE, _FREED, _HELD = "__free_{}__", "__freed_{}__", "__held_{}__"
_MAY_DEPEND = "may depend on that"


def vouch_for(graph: Graph, given: Iterable[str]) -> None:
    """`given` are texts such as `data:1`. What a saved graph says of itself does not count."""
    variables, names = graph.variables(), graph.input_names()
    for name in names:
        for key in (x.format(n) for x in (_FREE, _FREED, _HELD) for n in range(8)):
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
    variables = graph.variables()
    return {
        (name, axis): variables[name].attrs[key.format(axis)]
        for name in graph.input_names()
        for axis in range(len(variables[name].out().shape))
        if key.format(axis) in variables[name].attrs
    }


def is_vouched_for(graph: Graph, axes: Iterable[Axis]) -> bool:
    return not _marked(graph, _FREE).keys().isdisjoint(axes)


def mark_asserted(graph: Graph, axis: Axis) -> None:
    graph.variables()[axis[0]].attrs[_FREED.format(axis[1])] = "True"


def mark_held(graph: Graph, axis: Axis, node: str) -> None:
    """The axis stays fixed, unless the user vouches for it."""
    mark_fixed(graph, axis, f"{node} {_MAY_DEPEND}")


def mark_fixed(graph: Graph, axis: Axis, reason: str) -> None:
    graph.variables()[axis[0]].attrs[_HELD.format(axis[1])] = reason


def size_notes(graph: Graph, sizes: Sizes, spelled: str = "--free {}") -> list[str]:
    """For a rewritten graph. Raises ModelError if an axis that was vouched for is still fixed."""
    free, held = sizes.free_axes(), _marked(graph, _HELD)
    for name, axis in (x for x in _marked(graph, _FREE) if x not in free):
        why = held.get((name, axis), "a weight's or a node's shape holds that size")
        raise ModelError(f"cannot free {name}:{axis}, since {why}")
    asserted = [
        f"That {name} may have any size on axis {axis} is asserted by you, and not proved."
        for name, axis in _marked(graph, _FREED)
    ]
    return asserted + [
        f"Axis {axis} of {name} stays at {sizes.size((name, axis))}, since {why}."
        + f" If it does not, add {spelled.format(f'{name}:{axis}')}." * why.endswith(_MAY_DEPEND)
        for (name, axis), why in held.items()
        if (name, axis) not in free
    ]
