"""Merges recurrent modules: two directions into one, and layers into a stack."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, Sequence

from ...ir.nodes import Graph, Node, Value, upstream
from ...ir.operators import axis_of, lengths_of
from ...rewrite.single_steps import ONE_STEP
from .recurrent import packed_by, states_of, time_axis
from .sized import MODULE_WEIGHTS, RECURRENT, is_fixed, joined, made, resized, rewrite_each, sliced

APART = "directions_apart"
"""The attribute of a stack in which each direction reads only its own outputs."""
DROPS_BETWEEN = "drops_between_cells"
"""The attribute of a stack whose dropout was a node of the original."""

Readers = Mapping[Value, Sequence[Any]]


def merge_modules(graph: Graph) -> None:
    """Merges the graph's recurrent modules wherever that is possible, in place."""
    for find in (_both_directions, _stacks):
        while True:
            while rewrite_each(graph, _simpler):
                pass
            readers: dict[Value, list[Any]] = graph.readers()
            for head in graph.heads:
                readers.setdefault(head, []).append(None)
            modules = [node for node in graph.nodes() if _is_layer(node)]
            if not (replacements := next(find(modules, readers), None)):
                break
            graph.replace(replacements)


def _is_layer(node: Node) -> bool:
    """Says whether the node is a recurrent module over a sequence, and not over a single step."""
    return node.op == RECURRENT and not node.flag(ONE_STEP)


def _kind(node: Node) -> Any:
    """Returns the settings that two modules must share to be merged."""
    sizes = map(node.integer, ("state_size", "projection_size"))
    return (node.attrs["mode"], *sizes, time_axis(node), node.flag("bidirectional"), node.dtype)


def _can_merge(members: list[Node], outside: list[Value]) -> bool:
    """Says whether these modules can be one.

    One call needs all its inputs at once, so no state, length or value in `outside` may depend on a
    member. One module also holds each cell only once.
    """
    numbers = [n for node in members for n in node.integers(MODULE_WEIGHTS)]
    needed = [*outside, *(x for node in members for x in node.inputs[1:])]
    return len(set(numbers)) == len(numbers) and not set(upstream(needed)) & set(members)


def _merged(members: list[Node], top: Node, **attrs: Any) -> tuple[Node, dict[Value, Value]]:
    """Returns one module for all the members, and what replaces their final states.

    The members are in the order of their states.
    """
    states = [joined(each, 0) for each in zip(*map(states_of, members))]
    merged = top.copy([members[0].inputs[0], *states, *filter(None, [packed_by(top)])])
    attrs[MODULE_WEIGHTS] = [n for node in members for n in node.integers(MODULE_WEIGHTS)]
    merged.attrs.update({key: str(value) for key, value in attrs.items()})
    merged.name, found = members[0].name, {}
    for slot, state in enumerate(states, 1):
        merged.shapes[slot], start = state.shape, 0
        for node in members:
            end = start + node.out(slot).shape[0]
            found[node.out(slot)], start = sliced(merged.out(slot), 0, start, end), end
    return merged, found


def _above(node: Node, readers: Readers) -> tuple[Node, float] | None:
    """Returns the like module that alone reads this one's outputs, and the dropout rate between.

    Returns None if there is no such module.
    """
    value, rate = node.out(), 0.0
    [reader] = readers[value] if len(readers.get(value, ())) == 1 else [None]
    if reader and reader.op == "Dropout" and len(readers[reader.out()]) == 1:
        if reader.integers("axes") or reader.attrs["mode"] == "always":
            return None
        value, rate, [reader] = reader.out(), reader.number("p"), readers[reader.out()]
    if not reader or not _is_layer(reader) or reader.inputs[0] != value:
        return None
    return (reader, rate) if _kind(reader) == _kind(node) else None


def _is_single(node: Node) -> bool:
    """Says whether the module has one layer and one direction."""
    return len(node.integers(MODULE_WEIGHTS)) == 1


def _is_reversal(value: Value, module: Node) -> bool:
    """Says whether the value is a sequence reversed as the module's backward direction would."""
    node = value.node
    if node.op not in ("reverse", "SequenceReverse") or len(node.integers("axis")) > 1:
        return False
    return axis_of(node) == time_axis(module) and lengths_of(node) == packed_by(module)


def _both_directions(modules: list[Node], readers: Readers) -> Iterator[dict[Value, Value]]:
    """Yields the replacements that merge a forward and a backward module, for each such pair."""
    for backward in (x for x in modules if _is_single(x) and _is_reversal(x.inputs[0], x)):
        reversal, source = backward.inputs[0].node, backward.inputs[0].inputs[0]
        for forward in (x for x in modules if _is_single(x) and x.inputs[0] == source):
            if (_kind(forward), packed_by(forward)) != (_kind(backward), packed_by(backward)):
                continue
            members, rate = _stacked_pairs(forward, backward, readers)
            if not _can_merge(members, [source]):
                continue
            layers, width = len(members) // 2, forward.out().shape[2]
            options = {"num_layers": layers, "p": rate, APART: layers > 1, DROPS_BETWEEN: True}
            merged, found = _merged(members, forward, bidirectional=True, **options)
            merged.shapes[0] = resized(forward.out(), 2, 2 * width)
            turned = reversal.copy(
                [sliced(merged.out(), 2, width, 2 * width), *reversal.inputs[1:]]
            )
            turned.shapes[0] = forward.out().shape
            found[members[-2].out()] = sliced(merged.out(), 2, 0, width)
            yield {**found, members[-1].out(): turned.out()}


def _stacked_pairs(forward: Node, backward: Node, readers: Readers) -> tuple[list[Node], float]:
    """Returns the two modules with the pairs stacked on them, and the dropout rate between.

    Each direction must be a stack of its own.
    """
    members = [forward, backward]
    rates: set[float] = set()
    while all(pair := [_above(each, readers) for each in members[-2:]]):
        nodes, more = zip(*filter(None, pair))
        fit = all(_is_single(x) and packed_by(x) == packed_by(forward) for x in nodes)
        if not fit or len(rates | {*more}) > 1 or not _can_merge([*members, *nodes], []):
            break
        members, rates = [*members, *nodes], {*more}
    return members, max(rates, default=0.0)


def _stacks(modules: list[Node], readers: Readers) -> Iterator[dict[Value, Value]]:
    """Yields the replacements that merge a module with the one above it, for each such pair."""
    for lower in modules:
        if not (above := _above(lower, readers)):
            continue
        (upper, rate), lengths = above, packed_by(above[0])
        members = [lower, upper]
        stacks = [x for x in members if x.integer("num_layers") > 1]
        if any(x.flag(APART) or x.number("p") != rate for x in stacks):
            continue
        if rate and not all(x.flag(DROPS_BETWEEN) for x in stacks):
            continue
        # A forward layer whose padding is never read may as well be packed.
        is_free = not lower.flag("bidirectional") and not {lower.out(1), lower.out(2)} & {*readers}
        fits = packed_by(lower) == lengths or (is_free and not packed_by(lower))
        if fits and _can_merge(members, []):
            layers = sum(x.integer("num_layers") for x in members)
            merged, found = _merged(members, upper, num_layers=layers, p=rate, **{DROPS_BETWEEN: 1})
            yield {**found, upper.out(): merged.out()}


def _span(value: Value) -> tuple[Value, int, int, int] | None:
    """Returns the source, axis, start and end of a slice along a fixed axis."""
    if value.op != "slice_axis" or not is_fixed(value.inputs[0], axis := axis_of(value.node)):
        return None
    bounds = slice(value.node.optional("begin"), value.node.optional("end"))
    return (value.inputs[0], axis, *bounds.indices(value.inputs[0].shape[axis])[:2])


def _simpler(node: Node) -> dict[Value, Value]:
    """Returns a simpler replacement for a node that merging has left, if there is one.

    Examples are a slice of a slice, two reversals, and a mask of masked values.
    """
    if not node.inputs or not all(each.has_shape for each in node.inputs):
        return {}
    first, found = node.inputs[0], None
    if node.op in ("reverse", "SequenceReverse") and first.op == node.op:
        is_same = (node.arguments, node.inputs[1:]) == (first.node.arguments, first.inputs[1:])
        found = first.inputs[0] if is_same else None
    elif node.op == "SequenceMask" and (first.op, first.slot) == (RECURRENT, 0):
        is_same = node.integer("axis") == time_axis(first.node) and not node.number("value")
        found = first if is_same and lengths_of(node) == packed_by(first.node) else None
    elif (outer := _span(node.out())) and (inner := _span(first)) and outer[1] == inner[1]:
        found = sliced(*inner[:2], inner[2] + outer[2], inner[2] + outer[3])
    elif node.op == "Concat":
        found = _simpler_concat(node)
    return {node.out(): found} if found else {}


def _spares(reversal: Node, axis: int) -> bool:
    """Says whether the reversal leaves `axis` as it is."""
    return axis not in (n % len(reversal.out().shape) for n in reversal.integers("axis"))


def _simpler_concat(node: Node) -> Value | None:
    """Returns a simpler form of a `Concat` of slices, reversals or stacks, or None."""
    axis, inputs, shape = axis_of(node), node.inputs, node.out().shape
    spans = list(filter(None, map(_span, inputs)))
    of_one = len(spans) == len(inputs) and {x[:2] for x in spans} == {(spans[0][0], axis)}
    if of_one and all(before[3] == after[2] for before, after in zip(spans, spans[1:])):
        return sliced(spans[0][0], axis, spans[0][2], spans[-1][3])
    turns = {(x.op, *x.node.arguments.values(), *x.inputs[1:]) for x in inputs}
    if len(turns) == 1 and inputs[0].op == "reverse" and _spares(inputs[0].node, axis):
        whole = made("Concat", [x.inputs[0] for x in inputs], shape, dim=axis)
        return made("reverse", [whole], shape, **inputs[0].node.arguments)
    adding = ("stack", "expand_dims")
    if all(x.op in adding and x.node.arguments == {"axis": str(axis)} for x in inputs):
        return made("stack", [x for each in inputs for x in each.inputs], shape, axis=axis)
    return None
