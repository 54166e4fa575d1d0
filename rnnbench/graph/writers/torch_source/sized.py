"""A copy of a graph that knows which of its sizes are free, in a form that is easier to write.

From here on the graph holds operators that MXNet lacks, so whoever makes a node gives its shape.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Sequence

from ...ir.errors import Unsupported
from ...ir.nodes import VARIABLE, Axis, Graph, Loop, Node, Value, resolved
from ...ir.operators import axis_of, is_sampler, lengths_of
from ...ir.shapes import annotate
from ...ir.sizes import Sizes, set_shapes
from ...rewrite.guards import without_guards
from ..attributes import growth, permutation

SIZE, ITEMS, LOOP, RECURRENT, CELL = "_size", "_items", "_loop", "_recurrent", "_cell"
"""An input's size on one axis; the items of a list; a `for` loop; a recurrent module; one step."""
MODULE_WEIGHTS = "module_weights"
"""The attribute that numbers a recurrent module's cells, by layer and then direction."""


class Free(int):
    """A size that depends on the inputs' sizes. `other` is its value at the distinct shapes."""

    other = 0


def free(size: int, other: int = 0) -> int:
    made = Free(size)
    made.other = other
    return made


def is_fixed(value: Value, axis: int) -> bool:
    return not isinstance(value.shape[axis], Free)


def made(op: str, inputs: Sequence[Value], shape: Iterable[int], /, **attrs: Any) -> Value:
    """Of its first input's type."""
    node = Node(op, inputs[0].node.name, {k: str(x) for k, x in attrs.items()}, list(inputs))
    node.shapes[0], node.dtype = tuple(shape), inputs[0].dtype
    return node.out()


def resized(value: Value, axis: int, size: int) -> tuple[int, ...]:
    return (*value.shape[:axis], size, *value.shape[axis + 1 :])


def sliced(value: Value, axis: int, begin: int, end: int) -> Value:
    """Along an axis of a fixed size."""
    if (begin, end) == (0, value.shape[axis]):
        return value
    shape = resized(value, axis, end - begin)
    return made("slice_axis", [value], shape, axis=axis, begin=begin, end=end)


def joined(values: Sequence[Value], axis: int) -> Value:
    """Along an axis of fixed sizes."""
    shape = resized(values[0], axis, sum(each.shape[axis] for each in values))
    return made("Concat", values, shape, dim=axis) if values[1:] else values[0]


def items(source: Value, count: int, item: Value, **attrs: Any) -> Node:
    """A node with an output for each item of a list."""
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
    """Its first heads are the next states."""
    sequences: list[Node]
    states: list[Node]
    shared: list[Node]
    steps: int
    """0 if each sequence is one input, to be taken along its first axis."""

    def outer(self, loop: Node) -> tuple[list[list[Value]], list[Value], list[Value]]:
        width = self.steps or 1
        start = width * len(self.sequences)
        middle = start + len(self.states)
        sequences = [loop.inputs[n : n + width] for n in range(0, start, width)]
        return sequences, loop.inputs[start:middle], loop.inputs[middle:]

    def called_on(self, inputs: list[Value], name: str) -> Node:
        node = Node(LOOP, name, {}, inputs)
        node.subgraphs = [self]
        for slot, head in enumerate(self.graph.heads * 2):
            node.shapes[slot], node.dtypes[slot] = head.shape, head.dtype
        return node


def rewrite_each(graph: Graph, new: Callable[[Node], dict[Value, Value]]) -> bool:
    """In place and in order, so `new` sees inputs that are replaced already."""
    replacements: dict[Value, Value] = {}
    for node in graph.nodes():
        node.inputs = [resolved(each, replacements) for each in node.inputs]
        replacements.update(new(node))
    graph.replace(replacements)
    return bool(replacements)


def merge_equal(graph: Graph) -> None:
    """Two nodes that must give the same value become one."""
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
    graph = without_guards(graph)
    annotate(graph)
    twin, variables = set_shapes(graph.copy(), sizes.distinct), graph.variables()
    lengths: dict[Any, Value] = {}
    for name, axis in (group[0] for group in sizes.groups if group[0][0] in variables):
        title = names[name, axis]
        lengths[name, axis] = made(SIZE, [variables[name].out()], (1,), axis=axis, title=title)
    _prepare(graph, twin, sizes, lengths)
    merge_equal(graph)
    return graph


def _prepare(graph: Graph, twin: Graph, sizes: Sizes, lengths: dict[Any, Value]) -> None:
    twins, loops = dict(zip(graph.nodes(), twin.nodes())), {}
    for node, other in twins.items():
        if node.op == "_foreach" and all(each.has_shape for each in node.inputs):
            loops[node] = Loop(node), Loop(other)
            for each in loops[node]:
                annotate(each.body)
    for node, other in twins.items():
        for slot, shape in node.shapes.items():
            pairs = zip(shape, other.shapes.get(slot) or [0] * len(shape))
            node.shapes[slot] = tuple(a if a == b else free(a, b) for a, b in pairs)

    masks = {x.inputs[0].node for x in twins if x.op == "Dropout" and x.inputs[0].op == "ones_like"}
    splits = {x.inputs[0]: x for x in twins if x.op == "SliceChannel" and x.flag("squeeze_axis")}

    def simpler(node: Node) -> dict[Value, Value]:
        if node in loops:
            return _as_loop(node, *loops[node], sizes, lengths)
        if last := _last_step(node, splits):
            return {node.out(): last}
        if node.op == "SwapAxis":
            node.op, node.attrs = "transpose", {"axes": str(permutation(node))}
        elif node.op == "slice":
            _name_the_axis(node)
        elif node.op != VARIABLE and (not node.inputs or node.op == "zeros_like" or node in masks):
            with contextlib.suppress(Unsupported):  # its translation reports that
                _spell_out_shape(node, sizes, lengths)
        is_copy = node.op == "_copy" or (node.op == "Concat" and not node.inputs[1:])
        return {node.out(): node.inputs[0]} if is_copy else {}

    rewrite_each(graph, simpler)


def _last_step(node: Node, splits: dict[Value, Node]) -> Value | None:
    """A layer's final state as the last of its outputs, where those are taken one by one."""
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
    bounds = list(zip(*map(node.optionals, ("begin", "end"))))
    cut = [axis for axis, (begin, end) in enumerate(bounds) if begin or end is not None]
    if len(cut) == 1 and set(node.integers("step")) <= {1}:
        begin, end = bounds[cut[0]]
        node.op = "slice_axis"
        node.attrs = {"axis": str(cut[0]), "begin": str(begin or 0), "end": str(end)}


def _spell_out_shape(node: Node, sizes: Sizes, lengths: dict[Any, Value]) -> None:
    """MXNet infers the open sizes of `zeros` from its readers. Here they become inputs."""
    inputs: list[Value] = []
    texts = []
    for size in node.out().shape:
        factor, axes = growth(sizes, size, size.other if isinstance(size, Free) else size)
        terms = [f"{{{len(inputs) + n}}}" for n in range(len(axes))]
        if factor.numerator != 1 or not terms:
            terms.append(str(factor.numerator))
        divisor = f" // {factor.denominator}" if factor.denominator != 1 else ""
        texts.append(" * ".join(terms) + divisor)
        inputs += [lengths[axis] for axis in axes]
    if texts:
        if node.op in ("zeros_like", "ones_like"):
            node.op, node.attrs = f"_{node.op[:-5]}", {"dtype": node.dtype}
        node.inputs, node.attrs["sizes"] = inputs, ", ".join(texts)


def _as_loop(
    node: Node, loop: Loop, twin: Loop, sizes: Sizes, lengths: dict[Any, Value]
) -> dict[Value, Value]:
    inner = {axis: Node(VARIABLE, "", {}, []).out() for axis in lengths}
    for each in inner.values():
        each.node.shapes[0] = (1,)
    _prepare(loop.body, twin.body, sizes, inner)
    used, count = set(loop.body.nodes()), len(loop.states)
    more = {inner[axis].node: x for axis, x in lengths.items() if inner[axis].node in used}
    heads = loop.body.heads[loop.outputs :] + loop.body.heads[: loop.outputs]
    body = Body(Graph(heads), list(loop.data), list(loop.states), [*loop.shared, *more], 0)
    called = body.called_on([*node.inputs, *more.values()], node.name)
    found = {node.out(loop.outputs + n): called.out(n) for n in range(count)}
    for slot in range(loop.outputs):
        steps = called.out(len(heads) + count + slot)
        found[node.out(slot)] = made("stack", [steps], node.out(slot).shape, axis=0, of_list=True)
    return found


def split_into_items(graph: Graph, least: int) -> None:
    """Slices that each take one position of an axis become the items of one list."""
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
