"""Makes a rewritten graph refuse the sizes at which it is not known to be right.

Unrolled cells take one length, and the RNN operator takes any. So a guard stands wherever a split
into steps was removed. It is dropped only where the user frees the length. No graph can show that
this is safe: `outputs[-10:]` or a reset every 24 steps leaves no node in a graph of 8 steps.
"""

from __future__ import annotations

from typing import Iterator

from ..ir import asserted_sizes
from ..ir.nodes import Graph, Node, Value, apply
from ..ir.sizes import Group, Sizes, set_shapes
from .patterns import rewrite

_MARK = "__guard__"
SOME_STEPS = "__some_steps__"
"""The attribute of a slice that stands for some of a split's steps."""


def guarded(value: Value, axis: int) -> Value:
    """Returns the same value behind a guard, which fixes its size along `axis`.

    MXNet refuses any other size along `axis`, and names the node.
    """
    size, rank = value.shape[axis], len(value.shape)
    before, after = (0,) * axis, (0,) * (rank - axis - 1)
    name = f"{value.node.name}_must_have_size_{size}_on_axis_{axis}"
    # Of Reshape's forms, only a split of one axis in two (code -4) is checked.
    split = apply("Reshape", value, name=name, shape=(*before, -4, size, 1, *after))
    guard = apply("Reshape", split, name=f"{name}_done", shape=(*before, -3, *after))
    guard.node.attrs[_MARK], guard.node.shapes[0] = str(axis), value.shape
    return guard


def with_counted_reshapes(graph: Graph) -> Graph:
    """Makes a copy in which a reshape with a -1 refuses an input that does not divide evenly.

    Reshape would round the -1 down and mix up the samples. reshape_like counts its elements.
    """
    copy = graph.copy()
    counted = {}
    for node in (x for x in copy.nodes() if x.op == "Reshape" and -1 in x.integers("shape")):
        shaped = node.copy(list(node.inputs)).out()
        name = f"{node.name}_must_divide_evenly"
        counted[node.out()] = apply("reshape_like", node.inputs[0], shaped, name=name)
    copy.replace(counted)
    return copy


def _guards(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes() if _MARK in node.attrs]


def _remove(graph: Graph, guards: list[Node]) -> None:
    graph.replace({guard.out(): guard.inputs[0].inputs[0] for guard in guards})


def without_guards(graph: Graph) -> Graph:
    """Makes a copy without guards, for a format that checks its inputs' sizes in another way."""
    copy = graph.copy()
    reshapes = (node for node in copy.nodes() if node.op == "Reshape")
    _remove(copy, [x for x in reshapes if _is_guard(x)])
    return copy


def _is_guard(node: Node) -> bool:
    split = node.inputs[0].node
    is_named = "_must_have_size_" in split.name and node.name == f"{split.name}_done"
    return is_named and split.op == "Reshape" and split.inputs[0].shape == node.out().shape


def _new_sizes(graph: Graph, sizes: Sizes, original: Sizes) -> Iterator[tuple[Group, Graph]]:
    """Yields each group of axes that only the new graph can resize, with a resized copy."""
    for group in sizes.groups:
        shapes = sizes.resized(group, sizes.size(group[0], sizes.distinct))
        if sizes.accepts(shapes) and not original.accepts(shapes):
            yield group, set_shapes(graph.copy(), shapes)


@rewrite("guard sizes")
def settle_guards(graph: Graph, original: Sizes) -> None:
    """Keeps or drops each guard, in place, and marks the sizes that stay fixed.

    The graph must be annotated at the example's shapes.
    """
    guards, unguarded = _guards(graph), graph.copy()
    _remove(unguarded, _guards(unguarded))
    needless: set[Node] = set()
    needed: set[Node] = set()
    axes = [axis for axis in original.unchecked if axis[0] in graph.variables()]
    sizes = Sizes(unguarded)
    asserted_sizes.mark_written(graph, sizes)
    axes += list(sizes.written)
    picks_steps = any(SOME_STEPS in node.attrs for node in graph.nodes())
    for group, longer in _new_sizes(unguarded, sizes, original):
        acting = _acting(guards, longer)
        if picks_steps:
            why = "the graph takes some steps, and cannot say which it would at another length"
            asserted_sizes.mark_fixed(graph, group[0], why)
        elif asserted_sizes.is_asserted_free(graph, group):
            asserted_sizes.mark_freed_by_user(graph, group[0])
            needless.update(acting)
            continue
        else:
            asserted_sizes.mark_held(graph, group[0], asserted_sizes.UNROLLED)
        needed.update(acting)
        axes += [] if acting else group[:1]
    _remove(graph, list(needless - needed))
    for guard in guards:
        del guard.attrs[_MARK]
    for name, axis in dict.fromkeys(axes):
        guard_input(graph, graph.variables()[name], axis)


def guard_sizes_read(graph: Graph, original: Sizes) -> None:
    """Guards the sizes that the block's own Python reads, in place, unless the user freed them."""
    read = asserted_sizes.read_by_python(graph)
    for group in [*original.groups, *([axis] for axis in original.broadcast)]:
        axes = [axis for axis in group if axis in read]
        if axes and asserted_sizes.is_asserted_free(graph, group):
            asserted_sizes.mark_freed_by_user(graph, axes[0])
        elif axes:
            asserted_sizes.mark_held(graph, axes[0], asserted_sizes.READ_BY_PYTHON)
            guard_input(graph, graph.variables()[axes[0][0]], axes[0][1])


def _acting(guards: list[Node], longer: Graph) -> list[Node]:
    """Returns the guards that would refuse the shapes of `longer`.

    `longer` must be a copy of a copy of the guards' graph.
    """
    resized = {node.origin.origin: node for node in longer.nodes() if node.origin}
    found = []
    for guard in guards:
        value, axis = guard.inputs[0].inputs[0], guard.integer(_MARK)
        while _MARK in value.node.attrs:
            value = value.inputs[0].inputs[0]
        if resized[value.node].out(value.slot).shape[axis] != value.shape[axis]:
            found.append(guard)
    return found


def guard_input(graph: Graph, variable: Node, axis: int) -> None:
    """Puts a guard behind an input, in place, which fixes its size along `axis`."""
    # The guard reads a copy, since `replace` would also replace the guard's own input.
    guard = guarded(variable.copy([]).out(), axis)
    del guard.node.attrs[_MARK]
    graph.replace({variable.out(): guard})
