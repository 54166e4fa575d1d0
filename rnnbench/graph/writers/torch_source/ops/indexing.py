"""Operators that pick elements: by position, by index, or by a sequence's length."""

from __future__ import annotations

from rnnbench.base.errors import Unsupported

from ....ir import attributes
from ....ir.nodes import Node
from ....ir.operators import axis_of
from ..translator import Translator, index, number, translates


@translates("slice", "slice_axis")
def _slice(b: Translator, node: Node, x: str) -> str:
    spans = {}
    for axis, (begin, end, step) in attributes.slice_bounds(node).items():
        if step < 0:  # PyTorch's slices only go forward
            x, step = f"{x}.flip({axis})", -step
            begin, end = (None if each is None else -1 - each for each in (begin, end))
        if begin or end is not None or step != 1:
            stride = f":{step}" if step != 1 else ""
            spans[axis] = f"{begin or ''}:{'' if end is None else end}{stride}"
    return index(x, spans)


@translates("slice_like")
def _slice_like(b: Translator, node: Node, x: str, like: str) -> str:
    rank = len(node.inputs[0].shape)
    for axis in [n % rank for n in node.integers("axes")] or range(rank):
        x = b.let(f"{x}.narrow({axis}, 0, {like}.shape[{axis}])", b.role(node.out()))
    return x


def _within(b: Translator, node: Node, x: str, indices: str, axis: int) -> str:
    """Clips or wraps indices, as MXNet does. PyTorch would count -1 from the end, or refuse it."""
    mode = node.attrs.get("mode", "clip")
    if mode not in ("clip", "wrap"):
        raise Unsupported(f"its mode is {mode}")
    size = f"{x}.shape[{axis}]"
    within = f".remainder({size})" if mode == "wrap" else f".clamp(0, {size} - 1)"
    return b.let(f"{indices}.long(){within}", "indices")


@translates("Embedding")
def _embedding(b: Translator, node: Node, ids: str, table: str) -> str:
    rows, width = node.inputs[1].shape
    ids = b.let(f"{ids}.long().clamp(0, {rows - 1})", "tokens")
    layer = b.layers.holding(f"nn.Embedding({rows}, {width})", {"weight": node.inputs[1]})
    return f"{layer}({ids})" if layer else f"F.embedding({ids}, {table})"


@translates("take")
def _take(b: Translator, node: Node, x: str, indices: str) -> str:
    return index(x, {axis_of(node): _within(b, node, x, indices, axis_of(node))})


@translates("pick", "batch_take")
def _pick(b: Translator, node: Node, x: str, indices: str) -> str:
    rank = len(node.inputs[0].shape)
    axis = axis_of(node) if node.op == "pick" else rank - 1
    indices = _within(b, node, x, indices, axis)
    if len(node.inputs[1].shape) < rank:
        indices += f".unsqueeze({axis})"
    picked = f"{x}.gather({axis}, {indices})"
    return picked if node.flag("keepdims") or rank == 1 else f"{picked}.squeeze({axis})"


@translates("gather_nd")
def _gather_nd(b: Translator, node: Node, x: str, indices: str) -> str:
    rows = indices if node.inputs[1].shape[1:] else f"{indices}[:, None]"
    return f"{x}[{rows}.long().unbind()]"


@translates("one_hot")
def _one_hot(b: Translator, node: Node, ids: str) -> str:
    """Writes `one_hot`, in which an id outside the range matches no place."""
    places = b.let(f"torch.arange({node.integer('depth')}, device={ids}.device)", "positions")
    matches = b.let(f"{ids}.int()[..., None] == {places}", "mask")
    on, off = (number(node.number(each), node.dtype) for each in ("on_value", "off_value"))
    if (on, off) == ("1", "0"):
        return b.cast(matches, node.dtype)
    filled = b.new("full", f"{matches}.shape, {off}", node.dtype)
    return f"{filled}.masked_fill({matches}, {on})"


@translates("SequenceMask")
def _sequence_mask(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    value = f", {number(node.number('value'), node.dtype)}" if node.number("value") else ""
    return f"mask_padding({x}, {lengths}, {node.integer('axis')}{value})" if lengths else x


@translates("SequenceLast")
def _sequence_last(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    axis = node.integer("axis")
    return f"last_step({x}, {lengths}, {axis})" if lengths else index(x, {axis: "-1"})


@translates("SequenceReverse")
def _sequence_reverse(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    axis = node.integer("axis")
    return f"reverse_steps({x}, {lengths}, {axis})" if lengths else f"{x}.flip({axis})"
