"""Keeps sequences whole: a split, one operator on each step and a stack become one operator."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Sequence

from ..ir.nodes import Graph, Node, Value, apply, resolved
from ..ir.operators import axis_of
from .guards import SOME_STEPS, guarded
from .operator_form import split_steps
from .patterns import Found, Rule, named, op, replacement_for, rewrite

_MOST_DEPTH = 16
_ELEMENTWISE = (
    *("Activation", "sigmoid", "tanh", "relu", "Cast", "BlockGrad", "add_n", "where", "ones_like"),
    *("elemwise_add", "elemwise_sub", "elemwise_mul", "_plus_scalar", "_mul_scalar"),
)
_BROADCASTING = ("broadcast_add", "broadcast_sub", "broadcast_mul")


class _Slice(NamedTuple):
    """One position along an axis of a tensor."""

    source: Value
    axis: int
    squeezed: bool
    position: int


@rewrite("keep sequences whole")
def keep_whole(graph: Graph) -> None:
    """Replaces work on split steps that are joined again by work on the sequence, in place."""
    joiner = _Joiner()
    for node in graph.nodes():
        if node.op in ("stack", "Concat") and (whole := joiner.joined(node)):
            joiner.replacements[node.out()] = whole
    graph.replace(joiner.replacements)
    values = [*graph.readers(), *graph.heads]
    graph.replace({x: simpler for x in values if (simpler := replacement_for(x, _SHORTCUTS))})


def _final_state(found: Found) -> Value | None:
    """Returns an RNN operator's final state to stand for the last step of its output, or None.

    With one layer and one direction the two are equal, and the final state needs no split.
    """
    step, operator = found["step"], found["sequence"].node
    single = operator.integer("num_layers") == 1 and not operator.flag("bidirectional")
    is_last = not _is_users(step) and step.slot == step.node.integer("num_outputs") - 1
    plain = operator.flag("state_outputs") and not operator.flag("use_sequence_length")
    return apply("squeeze", operator.out(1), axis=0) if single and is_last and plain else None


def _final_state_with_nan(found: Found) -> Value | None:
    """Does what `_final_state` does for a relu cell, to whose outputs 0 or NaN is added."""
    state = _final_state(found)
    if state is None:
        return None
    last = apply("slice_axis", found["marks"], axis=0, begin=-1, end=None)
    return apply("squeeze", apply("broadcast_add", state.inputs[0], last), axis=0)


def _stacked_zeros(found: Found) -> Value:
    """Returns the matched zeros with a new first axis of size 1."""
    zeros = found["zeros"].node
    return apply("_zeros", **{**zeros.arguments, "shape": (1, *zeros.integers("shape"))})


_SEQUENCE = named("sequence", op(["RNN"], where=lambda value: value.slot == 0))
_ZEROS = named("zeros", op(["_zeros"]))
_WITH_NAN = op(["broadcast_add"], _SEQUENCE, named("marks", op(["BlockGrad"])))
_SHORTCUTS = [
    Rule(named("step", op(["SliceChannel"], _WITH_NAN)), _final_state_with_nan),
    Rule(named("step", op(["SliceChannel"], _SEQUENCE)), _final_state),
    Rule(op(["expand_dims"], _ZEROS, where=lambda x: not x.node.integer("axis")), _stacked_zeros),
]


def _is_users(value: Value) -> bool:
    """Says whether the value comes from the user's graph, and was not put in by a rewrite."""
    return value.node.origin is not None


def _slice(value: Value) -> _Slice | None:
    """Describes a value that is one position along an axis, or returns None for any other."""
    node = value.node
    if node.op not in ("SliceChannel", "slice_axis") or not node.inputs[0].has_shape:
        return None
    source, axis = node.inputs[0], axis_of(node)
    if node.op == "slice_axis":
        position = node.integer("begin")
        is_one = position >= 0 and node.integers("end") == [position + 1]
        return _Slice(source, axis, False, position) if is_one else None
    if node.integer("num_outputs") != source.shape[axis] or len(source.shape) < 2:
        return None
    return _Slice(source, axis, node.flag("squeeze_axis"), value.slot)


def _moved(value: Value, rank: int, source: int, target: int) -> Value:
    """Moves the value's axis `source` to the place `target`."""
    axes = list(range(rank))
    axes.insert(target, axes.pop(source))
    return value if source == target else apply("transpose", value, axes=tuple(axes))


class _Joiner:
    """Rebuilds a `stack` or a `Concat` of steps from operators on the whole sequence."""

    def __init__(self) -> None:
        self.replacements: dict[Value, Value] = {}
        self._guarded = lru_cache(maxsize=None)(guarded)

    def joined(self, node: Node) -> Value | None:
        """Returns the result of a `stack` or a `Concat`, computed without the steps."""
        values, rank = node.inputs, len(node.out().shape)
        if len(values) < 2 or not node.out().has_shape:
            return None
        axis = node.integer("axis" if node.op == "stack" else "dim") % rank
        expanded = all(x.op == "expand_dims" and x.node.integer("axis") == axis for x in values)
        if node.op == "stack" or expanded:
            whole = self._stacked(values if node.op == "stack" else [x.inputs[0] for x in values])
            return whole and _moved(whole, rank, 0, axis)
        whole = self._stacked(values) if rank == 2 else None
        shape = (0, -1) if axis else (-3, 0)
        return whole and apply("Reshape", _moved(whole, 3, 0, axis), shape=shape)

    def _stacked(self, given: Sequence[Value], depth: int = 0) -> Value | None:
        """Returns the values along a new first axis without a `stack`, or None if it cannot."""
        values = [resolved(value, self.replacements) for value in given]
        first = values[0]
        if len(set(values)) < len(values) or not first.has_shape or depth > _MOST_DEPTH:
            return None
        if _slice(first):
            return self._unsplit(values)
        kind = (first.op, first.node.arguments, first.shape, len(first.inputs), 0)
        if any((x.op, x.node.arguments, x.shape, len(x.inputs), x.slot) != kind for x in values):
            return None
        whole = self._at_once(first, list(zip(*(x.inputs for x in values))), depth)
        if whole:
            # Other readers take their steps from it too, so no work or dropout mask is doubled.
            whole.node.shapes[0] = (len(values), *first.shape)
            steps = split_steps(whole, len(values))
            steps[0].node.shapes = dict.fromkeys(range(len(values)), first.shape)
            self.replacements.update(zip(values, steps))
        return whole

    def _at_once(self, first: Value, operands: list[Sequence[Value]], depth: int) -> Value | None:
        """Applies one step's operator to the whole sequence."""
        shared = [len(set(each)) == 1 for each in operands]
        form = _over_time(first, shared)
        if form is None:
            return None
        inputs = [x[0] if one else self._stacked(x, depth + 1) for x, one in zip(operands, shared)]
        if None in inputs:
            return None
        return Node(form[0], first.node.name, form[1], list(filter(None, inputs))).out()

    def _unsplit(self, values: list[Value]) -> Value | None:
        """Rejoins consecutive slices of one tensor, in either direction."""
        pieces = [piece for piece in map(_slice, values) if piece]
        source, axis, squeezed, start = pieces[0]
        positions = [each.position for each in pieces if each[:3] == (source, axis, squeezed)]
        low, count = min(positions), len(values)
        if list(range(low, low + count)) not in (positions, positions[::-1]):
            return None
        splits = [value for value in values if value.op == "SliceChannel"]
        if any(map(_is_users, splits)):
            source = self._guarded(source, axis)
        whole = _moved(source, len(source.shape), axis, 0)
        # Only a split shows that there are no more steps than those that are read.
        if not splits or count < source.shape[axis]:
            whole = apply("slice_axis", whole, axis=0, begin=low, end=low + count)
            if splits:
                whole.node.attrs[SOME_STEPS] = "True"
        whole = whole if start == low else apply("reverse", whole, axis=0)
        return whole if squeezed else apply("expand_dims", whole, axis=axis + 1)


def _over_time(step: Value, shared: list[bool]) -> tuple[str, dict[str, str]] | None:
    """Returns the operator and arguments that do for a sequence what `step` does, or None.

    Time is the sequence's first axis. `shared` says which inputs are the same at every step.
    """
    node, op, arguments, rank = step.node, step.op, step.node.arguments, len(step.shape)
    if op in _BROADCASTING:
        ranks = [len(x.shape) for x, one in zip(node.inputs, shared) if not one]
        return (op, arguments) if set(ranks) == {rank} else None
    if op in ("FullyConnected", "Embedding"):
        if shared[0] or not all(shared[1:]):
            return None
        if op == "Embedding":
            return op, arguments
        return (op, {**arguments, "flatten": "False"}) if len(node.inputs[0].shape) == 2 else None
    if any(shared) or not shared:
        return None
    if op in _ELEMENTWISE or (op == "Dropout" and not node.integers("axes")):
        same_shape = all(each.shape == step.shape for each in node.inputs)
        return (op, arguments) if same_shape else None
    if op == "Flatten":
        return "Reshape", {"shape": "(0, 0, -1)"}
    if op == "Reshape" and node.integers("shape") and not node.flag("reverse"):
        return op, {"shape": str((0, *node.integers("shape")))}
    if op == "squeeze" and len(node.integers("axis")) == 1 and len(node.inputs[0].shape) > rank:
        return op, {"axis": str(axis_of(node) + 1)}
    if op in ("Concat", "softmax", "log_softmax") and len(node.inputs[0].shape) == rank:
        return op, {**arguments, "dim" if op == "Concat" else "axis": str(axis_of(node) + 1)}
    return None
