"""Operators that rearrange a whole array, or make one."""

from __future__ import annotations

import numpy as np

from rnnbench.base.errors import Unsupported

from ...ir import attributes
from ...ir.nodes import Node
from ...ir.operators import axis_of
from .translator import Translator, translates


@translates("Reshape")
def _reshape(b: Translator, node: Node, x: str) -> str:
    def computed(place: int, size: attributes.TargetSize) -> int | str:
        if isinstance(size, int):
            return size
        if size == (place,):
            return 0  # ONNX's code for the size at the same place
        if size[-1] < 0:
            return b.Div(b.size(x, size[0]), b.integers(-size[-1]))
        return b.Mul(*(b.size(x, axis) for axis in size)) if len(size) > 1 else b.size(x, size[0])

    return b.reshaped(x, *(computed(*each) for each in enumerate(attributes.target_sizes(node))))


@translates("reshape_like")
def _reshape_like(b: Translator, node: Node, *inputs: str) -> str:
    sizes = (b.size(inputs[side], axis) for side, axis in attributes.sizes_like(node))
    return b.reshaped(inputs[0], *sizes)


@translates("Flatten")
def _flatten(b: Translator, node: Node, x: str) -> str:
    return b.Flatten(x, axis=1)


@translates("transpose", "SwapAxis")
def _transpose(b: Translator, node: Node, x: str) -> str:
    return b.Transpose(x, perm=attributes.permutation(node))


@translates("expand_dims")
def _expand_dims(b: Translator, node: Node, x: str) -> str:
    return b.Unsqueeze(x, b.integers(node.integer("axis")))


@translates("squeeze")
def _squeeze(b: Translator, node: Node, x: str) -> str:
    axes = attributes.squeezed_axes(node, b.is_fixed)
    if len(axes) == len(node.inputs[0].shape):
        return b.reshaped(x, 1)
    return b.Squeeze(x, b.integers(*axes)) if axes else x


@translates("Concat", "_rnn_param_concat")
def _concat(b: Translator, node: Node, *inputs: str) -> str:
    return b.Concat(*inputs, axis=node.integer("dim"))


@translates("stack")
def _stack(b: Translator, node: Node, *inputs: str) -> str:
    axis = node.integer("axis")
    return b.Concat(*(b.Unsqueeze(x, b.integers(axis)) for x in inputs), axis=axis)


@translates("SliceChannel", "_split_v2")
def _split(b: Translator, node: Node, x: str) -> list[str]:
    axis, count = axis_of(node), node.integer("num_outputs") or node.integer("sections")
    if count:
        # As MXNet does, ONNX refuses an axis that does not divide.
        pieces = b.several("Split", [x], count, axis=axis)
    else:
        starts = node.integers("indices")
        pieces = [b.sliced(x, axis, *each) for each in zip(starts, [*starts[1:], None])]
    return [b.Squeeze(x, b.integers(axis)) for x in pieces] if node.flag("squeeze_axis") else pieces


@translates("reverse")
def _reverse(b: Translator, node: Node, x: str) -> str:
    for axis in node.integers("axis"):
        x = b.sliced(x, axis, None, None, -1)
    return x


@translates("tile")
def _tile(b: Translator, node: Node, x: str) -> str:
    repeats, rank = node.integers("reps"), len(node.inputs[0].shape)
    if len(repeats) > rank:
        x = b.Unsqueeze(x, b.integers(*range(len(repeats) - rank)))
    return b.Tile(x, b.integers(*[1] * (rank - len(repeats)), *repeats))


def _repeated(b: Translator, x: str, rank: int, axis: int, times: int) -> str:
    spread = b.Expand(
        b.Unsqueeze(x, b.integers(axis + 1)), b.integers(times, *[1] * (rank - axis - 1))
    )
    return b.reshaped(spread, *[0] * axis, -1, *(b.size(x, n) for n in range(axis + 1, rank)))


@translates("repeat")
def _repeat(b: Translator, node: Node, x: str) -> str:
    if not node.integers("axis"):
        return _repeated(b, b.reshaped(x, -1), 1, 0, node.integer("repeats"))
    return _repeated(b, x, len(node.inputs[0].shape), axis_of(node), node.integer("repeats"))


@translates("UpSampling")
def _up_sampling(b: Translator, node: Node, x: str, *others: str) -> str:
    if others:
        raise Unsupported("it is bilinear, or has several inputs")
    return _repeated(b, _repeated(b, x, 4, 2, node.integer("scale")), 4, 3, node.integer("scale"))


@translates("broadcast_axis", "broadcast_to", "broadcast_like")
def _broadcast(b: Translator, node: Node, x: str, like: str = "") -> str:
    return b.Expand(x, b.joined(attributes.broadcast_sizes(node, lambda n: b.size(like, n))))


@translates("Pad")
def _pad(b: Translator, node: Node, x: str) -> str:
    widths, value = node.integers("pad_width"), b.scalar(node.number("constant_value"), node.dtype)
    return b.Pad(x, b.integers(*widths[::2], *widths[1::2]), value, mode=node.attrs["mode"])


@translates("_zeros", "_ones", "_full", "zeros_like", "ones_like")
def _filled(b: Translator, node: Node, like: str = "") -> str:
    shape = b.Shape(like) if like else b.inferred_shape(node)
    return b.filled(shape, node.number("value", "ones" in node.op), node.dtype)


@translates("_arange", "_contrib_arange_like")
def _arange(b: Translator, node: Node, like: str = "") -> str:
    if not like:
        shape = b.inferred_shape(node)
    else:
        shape = b.size(like, axis_of(node)) if node.integers("axis") else b.Shape(like)
    places = b.Div(b.counting(b.ReduceProd(shape)), b.integers(node.integer("repeat")))
    numbers = attributes.arange_start(node), node.number("step")
    start, step = (b.scalar(x, node.dtype) for x in numbers)
    return b.Reshape(b.Add(b.Mul(b.cast(places, node.dtype), step), start), shape)


@translates("_eye")
def _eye(b: Translator, node: Node) -> str:
    rows, columns = node.out().shape
    return b.constant(np.eye(rows, columns, node.integer("k"), node.dtype))


@translates("shape_array", "size_array")
def _shape_array(b: Translator, node: Node, x: str) -> str:
    return b.Shape(x) if node.op == "shape_array" else b.ReduceProd(b.Shape(x))
