"""A copy of a graph that knows which of its sizes are free, in a form that is easier to write.

From here on the graph holds operators that MXNet lacks, so whoever makes a node gives its shape.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Sequence

from rnnbench.base.errors import Unsupported

from ...ir.attributes import permutation
from ...ir.equal_sizes import EqualSizes, Place
from ...ir.nodes import VARIABLE, Axis, Graph, Loop, Node, Value, resolved
from ...ir.operators import axis_of, is_sampler, lengths_of
from ...ir.shapes import annotate
from ...ir.sizes import Sizes, set_shapes
from ...rewrite.guards import without_guards

SIZE, ITEMS, LOOP, RECURRENT, CELL = "_size", "_items", "_loop", "_recurrent", "_cell"
"""An input's size on one axis; the items of a list; a `for` loop; a recurrent module; one step."""
MODULE_WEIGHTS = "module_weights"
"""The attribute that numbers a recurrent module's cells, by layer and then direction."""


class Free(int):
    """A size that depends on the inputs' sizes."""


def is_fixed(value: Value, axis: int) -> bool:
    return not isinstance(value.shape[axis], Free)


def made(op: str, inputs: Sequence[Value], shape: Iterable[int], /, **attrs: Any) -> Value:
    """Makes a node whose output has its first input's type."""
    node = Node(op, inputs[0].node.name, {k: str(x) for k, x in attrs.items()}, list(inputs))
    node.shapes[0], node.dtype = tuple(shape), inputs[0].dtype
    return node.out()


def resized(value: Value, axis: int, size: int) -> tuple[int, ...]:
    """Returns the value's shape with `size` on `axis`."""
    return (*value.shape[:axis], size, *value.shape[axis + 1 :])


def sliced(value: Value, axis: int, begin: int, end: int) -> Value:
    """Slices along an axis of a fixed size."""
    if (begin, end) == (0, value.shape[axis]):
        return value
    shape = resized(value, axis, end - begin)
    return made("slice_axis", [value], shape, axis=axis, begin=begin, end=end)


def joined(values: Sequence[Value], axis: int) -> Value:
    """Joins along an axis of fixed sizes."""
    shape = resized(values[0], axis, sum(each.shape[axis] for each in values))
    return made("Concat", values, shape, dim=axis) if len(values) > 1 else values[0]


def items(source: Value, count: int, item: Value, **attrs: Any) -> Node:
    """Returns a node with an output for each item of a list."""
    node = made(ITEMS, [source], item.shape, count=count, **attrs).node
    node.shapes = dict.fromkeys(range(count), item.shape)
    node.dtypes = dict.fromkeys(range(count), item.dtype)
    return node


@dataclass(eq=False)
class Body:
    """One step of a loop. The loop's inputs are each sequence's steps, the states and the rest.

    The loop's outputs are each head's last value, and then the list of each head's values.
    """

    graph: Graph
    """The step's graph, whose first heads are the next states."""
    sequences: list[Node]
    states: list[Node]
    shared: list[Node]
    steps: int
    """The number of steps, or 0 if each sequence is one input, to be taken along its first axis."""

    def outer(self, loop: Node) -> tuple[list[list[Value]], list[Value], list[Value]]:
        """Splits the loop node's inputs into its sequences, initial states and shared values."""
        width = self.steps or 1
        start = width * len(self.sequences)
        middle = start + len(self.states)
        sequences = [loop.inputs[n : n + width] for n in range(0, start, width)]
        return sequences, loop.inputs[start:middle], loop.inputs[middle:]

    def called_on(self, inputs: list[Value], name: str) -> Node:
        """Returns a loop node that runs this body on `inputs`."""
        node = Node(LOOP, name, {}, inputs)
        node.subgraphs = [self]
        for slot, head in enumerate(self.graph.heads * 2):
            node.shapes[slot], node.dtypes[slot] = head.shape, head.dtype
        return node


def rewrite_each(graph: Graph, new: Callable[[Node], dict[Value, Value]]) -> bool:
    """Replaces each node by what `new` makes of it, and returns whether any changed.

    It works in place and in order, so `new` sees inputs that are replaced already.
    """
    replacements: dict[Value, Value] = {}
    for node in graph.nodes():
        node.inputs = [resolved(each, replacements) for each in node.inputs]
        replacements.update(new(node))
    graph.replace(replacements)
    return bool(replacements)


def merge_equal(graph: Graph) -> None:
    """Merges nodes that must give the same value, in place."""
    seen: dict[Any, Node] = {}

    def earlier(node: Node) -> dict[Value, Value]:
        has_effects = is_sampler(node) or node.op == "Dropout" or "BatchNorm" in node.op
        drops = node.op == "RNN" and node.number("p")
        if node.op == VARIABLE or node.subgraphs or has_effects or drops:
            return {}
        first = seen.setdefault((node.op, *sorted(node.arguments.items()), *node.inputs), node)
        first.shapes.update(node.shapes)
        first.dtypes.update(node.dtypes)
        return {} if first is node else {node.out(n): first.out(n) for n in node.shapes}

    rewrite_each(graph, earlier)


def sized_copy(graph: Graph, sizes: Sizes, names: Mapping[Axis, str]) -> Graph:
    """Returns a simplified copy of the graph without guards, whose free sizes are `Free`."""
    graph = without_guards(graph)
    annotate(graph)
    twin, variables = set_shapes(graph.copy(), sizes.distinct), graph.variables()
    # Equal axes of the inputs are all read from the first, so that equal zeros can be merged.
    known: dict[Any, Value] = {}
    for group in ([x for x in each if x[0] in variables] for each in sizes.groups):
        for name, axis in (x for x in group if sizes.size(x) == sizes.size(group[0])):
            first = variables[group[0][0]].out()
            size = made(SIZE, [first], (1,), axis=group[0][1], title=names[group[0]])
            known[variables[name].out(), axis] = size
    _prepare(graph, twin, known)
    merge_equal(graph)
    return graph


def _prepare(graph: Graph, twin: Graph, known: dict[Any, Value]) -> None:
    """Marks the sizes that differ in `twin` as `Free`, and simplifies the graph, in place."""
    twins, loops, equal = dict(zip(graph.nodes(), twin.nodes())), {}, EqualSizes(graph, twin)
    for node, other in twins.items():
        if node.op == "_foreach" and all(each.has_shape for each in node.inputs):
            loops[node] = Loop(node), Loop(other)
            for each in loops[node]:
                annotate(each.body)
    for node, other in twins.items():
        for slot, shape in node.shapes.items():
            pairs = zip(shape, other.shapes.get(slot) or [0] * len(shape))
            node.shapes[slot] = tuple(a if a == b else Free(a) for a, b in pairs)

    masks = {x.inputs[0].node for x in twins if x.op == "Dropout" and x.inputs[0].op == "ones_like"}
    splits = {x.inputs[0]: x for x in twins if x.op == "SliceChannel" and x.flag("squeeze_axis")}
    for node in twins:
        if node in equal.open or node.op == "zeros_like" or node in masks:
            with contextlib.suppress(Unsupported):  # its translation reports that
                _spell_out_shape(node, equal.shape_of(node), known)
    graph.forget_order()

    def simpler(node: Node) -> dict[Value, Value]:
        if node in loops:
            return _as_loop(node, *loops[node])
        if last := _last_step(node, splits):
            return {node.out(): last}
        if node.op == "SwapAxis":
            node.op, node.attrs = "transpose", {"axes": str(permutation(node))}
        elif node.op == "slice":
            _name_the_axis(node)
        is_copy = node.op == "_copy" or (node.op == "Concat" and not node.inputs[1:])
        return {node.out(): node.inputs[0]} if is_copy else {}

    rewrite_each(graph, simpler)


def _last_step(node: Node, splits: dict[Value, Node]) -> Value | None:
    """Returns the last step of a layer's split output, if the node is that layer's final state."""
    if node.op != "squeeze" or (node.inputs[0].op, node.inputs[0].slot) != ("RNN", 1):
        return None
    operator = node.inputs[0].node
    split = splits.get(operator.out())
    if not split or axis_of(split) or node.integers("axis") != [0] or lengths_of(operator):
        return None
    last = split.out(split.integer("num_outputs") - 1)
    split.shapes[last.slot], split.dtypes[last.slot] = node.out().shape, node.dtype
    return last


def _name_the_axis(node: Node) -> None:
    """Turns a `slice` that cuts only one axis into a `slice_axis`, in place."""
    bounds = list(zip(*map(node.optionals, ("begin", "end"))))
    cut = [axis for axis, (begin, end) in enumerate(bounds) if begin or end is not None]
    if len(cut) == 1 and set(node.integers("step")) <= {1}:
        begin, end = bounds[cut[0]]
        node.op = "slice_axis"
        node.attrs = {"axis": str(cut[0]), "begin": str(begin or 0), "end": str(end)}


def _spell_out_shape(node: Node, shape: Sequence[int | Place], known: dict[Any, Value]) -> None:
    """Gives a node such as `zeros` its free sizes as inputs.

    MXNet infers the open sizes of `zeros` from its readers. Here they become inputs.
    """
    places = [each for each in shape if not isinstance(each, int)]
    if node.inputs:
        if any(value.op != VARIABLE for value, _ in places):
            return
        node.op, node.attrs = f"_{node.op[:-5]}", {"dtype": node.dtype}
    node.inputs = [known.get(x) or made(SIZE, x[:1], (1,), axis=x[1], title="size") for x in places]
    texts = (int(x) if isinstance(x, int) else f"{{{places.index(x)}}}" for x in shape)
    node.attrs["sizes"] = ", ".join(map(str, texts))


def _as_loop(node: Node, loop: Loop, twin: Loop) -> dict[Value, Value]:
    """Returns the replacements that turn a `_foreach` node into a `LOOP` node."""
    _prepare(loop.body, twin.body, {})
    count = len(loop.states)
    heads = loop.body.heads[loop.outputs :] + loop.body.heads[: loop.outputs]
    body = Body(Graph(heads), list(loop.data), list(loop.states), list(loop.shared), 0)
    called = body.called_on(node.inputs, node.name)
    found = {node.out(loop.outputs + n): called.out(n) for n in range(count)}
    for slot in range(loop.outputs):
        steps = called.out(len(heads) + count + slot)
        found[node.out(slot)] = made("stack", [steps], node.out(slot).shape, axis=0, of_list=True)
    return found


def split_into_items(graph: Graph, least: int) -> None:
    """Turns `least` or more one-position slices of an axis into the items of one list, in place."""
    by_source: dict[tuple[Value, int], dict[int, Node]] = {}
    for node in graph.nodes():
        if node.op == "slice_axis" and node.integers("end") == [node.integer("begin") + 1]:
            places = by_source.setdefault((node.inputs[0], axis_of(node)), {})
            places.update({node.integer("begin"): node} if node.integer("begin") >= 0 else {})
    replacements = {}
    for (source, axis), places in by_source.items():
        if len(places) >= least:
            count, first = max(places) + 1, next(iter(places.values()))
            has_more = count < source.shape[axis] or not is_fixed(source, axis)
            listed = items(source, count, first.out(), axis=axis, has_more=has_more)
            replacements.update({node.out(): listed.out(n) for n, node in places.items()})
    graph.replace(replacements)
