"""Operators that pick elements: by position, by index, or by a sequence's length."""

from __future__ import annotations

from rnnbench.base.errors import Unsupported

from ...ir import attributes
from ...ir.nodes import Node
from ...ir.operators import axis_of
from .translator import Translator, translates


@translates("slice", "slice_axis")
def _slice(b: Translator, node: Node, x: str) -> str:
    for axis, bounds in attributes.slice_bounds(node).items():
        x = b.sliced(x, axis, *bounds)
    return x


@translates("slice_like")
def _slice_like(b: Translator, node: Node, x: str, like: str) -> str:
    rank = len(node.inputs[0].shape)
    for axis in [n % rank for n in node.integers("axes")] or range(rank):
        size = b.size(like, axis)
        # MXNet refuses an array that is too short. Slice would not.
        x = b.guarded(x, rank, size, b.Min(size, b.size(x, axis)))
        x = b.Slice(x, b.integers(0), size, b.integers(axis))
    return x


def _within(b: Translator, indices: str, size: str, mode: str) -> str:
    """Clips or wraps indices, as MXNet does.

    ONNX would count -1 from the end, and refuse a large one.
    """
    size, indices = b.Squeeze(size), b.whole(indices)
    if mode == "wrap":
        return b.Mod(indices, size)
    if mode != "clip":
        raise Unsupported(f"its mode is {mode}")
    return b.Clip(indices, b.scalar(0, "int64"), b.Sub(size, b.scalar(1, "int64")))


@translates("Embedding")
def _embedding(b: Translator, node: Node, ids: str, table: str) -> str:
    return b.Gather(table, _within(b, ids, b.integers(node.integer("input_dim")), "clip"))


@translates("take")
def _take(b: Translator, node: Node, x: str, indices: str) -> str:
    axis = axis_of(node)
    return b.Gather(x, _within(b, indices, b.size(x, axis), node.attrs["mode"]), axis=axis)


@translates("pick", "batch_take")
def _pick(b: Translator, node: Node, x: str, indices: str) -> str:
    rank = len(node.inputs[0].shape)
    axis = axis_of(node) if node.op == "pick" else rank - 1
    indices = _within(b, indices, b.size(x, axis), node.attrs.get("mode", "clip"))
    indices = b.reshaped(indices, *(1 if n == axis else b.size(x, n) for n in range(rank)))
    picked = b.GatherElements(x, indices, axis=axis)
    return picked if node.flag("keepdims") or rank == 1 else b.Squeeze(picked, b.integers(axis))


@translates("gather_nd")
def _gather_nd(b: Translator, node: Node, x: str, indices: str) -> str:
    rank = len(node.inputs[1].shape)
    if rank == 1:
        indices, rank = b.Unsqueeze(indices, b.integers(1)), 2
    return b.GatherND(x, b.Transpose(b.whole(indices), perm=[*range(1, rank), 0]))


@translates("one_hot")
def _one_hot(b: Translator, node: Node, ids: str) -> str:
    """Writes `one_hot`, in which an id outside the range matches no place."""
    places = b.counting(b.integers(node.integer("depth")))
    matches = b.Equal(b.Unsqueeze(b.whole(b.cast(ids, "int32")), b.integers(-1)), places)
    values = (node.number("on_value"), node.number("off_value"))
    return b.Where(matches, *(b.scalar(x, node.dtype) for x in values))


@translates("SequenceMask")
def _sequence_mask(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    if not lengths:
        return x
    axis, rank = node.integer("axis"), len(node.inputs[0].shape)
    steps = b.reshaped(b.counting(b.size(x, axis)), -1, *[1] * (rank - axis - 1))
    lengths = b.reshaped(b.whole(lengths), -1, *[1] * (rank - 2 + axis))
    return b.Where(b.Less(steps, lengths), x, b.scalar(node.number("value"), node.dtype))


@translates("SequenceLast")
def _sequence_last(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    axis, rank = node.integer("axis"), len(node.inputs[0].shape)
    if not lengths:
        return b.Gather(x, b.scalar(-1, "int64"), axis=axis)
    by_batch = x if axis else b.Transpose(x, perm=[1, 0, *range(2, rank)])
    places = b.reshaped(b.Sub(b.whole(lengths), b.integers(1)), -1, 1)
    return b.GatherND(by_batch, places, batch_dims=1)


@translates("SequenceReverse")
def _sequence_reverse(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    if not lengths:
        return b.sliced(x, 0, None, None, -1)
    return b.ReverseSequence(x, b.whole(lengths), time_axis=0, batch_axis=1)
