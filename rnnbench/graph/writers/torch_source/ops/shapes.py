"""Operators that rearrange a whole array, or make one."""

from __future__ import annotations

from rnnbench.base.errors import Unsupported

from ....ir import attributes
from ....ir.nodes import Node
from ....ir.operators import axis_of
from ..layers import LIKE
from ..sized import ITEMS, SIZE, is_fixed
from ..translator import Translator, axes_text, index, is_list, listed, number, translates


def shape_of(node: Node, sizes: tuple[str, ...]) -> str:
    """Writes the shape of a node such as `zeros`, whose inputs are the free sizes in that shape."""
    if "sizes" not in node.attrs:
        raise Unsupported("no earlier value is known to have its shape")
    return node.attrs["sizes"].format(*sizes)


def as_tuple(sizes: str) -> str:
    return f"({sizes})" if "," in sizes else f"[{sizes}]"


@translates(SIZE)
def _size(b: Translator, node: Node, x: str) -> str:
    return f"{x}.shape[{node.integer('axis')}]"


@translates("Reshape")
def _reshape(b: Translator, node: Node, x: str) -> str:
    sizes, rank = attributes.target_sizes(node), len(node.inputs[0].shape)
    for first in range(len(sizes) if len(sizes) < rank else 0):
        last = first + rank - len(sizes)
        kept = [(n,) for n in range(rank) if not first <= n <= last]
        is_merged = sizes[first] in (-1, (first, last), (last, first))
        if is_merged and sizes[:first] + sizes[first + 1 :] == kept:
            return f"{x}.flatten({first if last == rank - 1 else f'{first}, {last}'})"

    def spelled(size: attributes.TargetSize) -> object:
        if isinstance(size, int):
            return size
        if size[-1] < 0:
            return f"{x}.shape[{size[0]}] // {-size[-1]}"
        return " * ".join(f"{x}.shape[{axis}]" for axis in size)

    return f"{x}.reshape({listed(map(spelled, sizes))})"


@translates("reshape_like")
def _reshape_like(b: Translator, node: Node, x: str, like: str) -> str:
    sizes = attributes.sizes_like(node)
    if sizes == [(1, axis) for axis in range(len(node.inputs[1].shape))]:
        return f"{x}.reshape_as({like})"
    return f"{x}.reshape({listed(f'{(x, like)[side]}.shape[{axis}]' for side, axis in sizes)})"


def flattened(x: str, rank: int) -> str:
    return {1: f"{x}[:, None]", 2: x}.get(rank, f"{x}.flatten(1)")


@translates("Flatten")
def _flatten(b: Translator, node: Node, x: str) -> str:
    return flattened(x, len(node.inputs[0].shape))


@translates("transpose", "SwapAxis")
def _transpose(b: Translator, node: Node, x: str) -> str:
    order = attributes.permutation(node)
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if len(moved) > 2:
        return f"{x}.permute({listed(order)})"
    return f"{x}.transpose({listed(moved)})" if moved else x


@translates("expand_dims")
def _expand_dims(b: Translator, node: Node, x: str) -> str:
    return f"{x}.unsqueeze({node.integer('axis')})"


@translates("squeeze")
def _squeeze(b: Translator, node: Node, x: str) -> str:
    axes = attributes.squeezed_axes(node, is_fixed)
    if len(axes) == len(node.inputs[0].shape):
        return f"{x}.reshape(1)"
    return f"{x}.squeeze({axes_text(axes)})" if axes else x


@translates("Concat", "_rnn_param_concat", "stack")
def _join(b: Translator, node: Node, *inputs: str) -> str:
    name, axis = ("stack", "axis") if node.op == "stack" else ("cat", "dim")
    values = inputs[0] if node.flag("of_list") else b.sequence(node.inputs)
    return f"torch.{name}({listed([values, *filter(None, [node.integer(axis)])])})"


@translates("SliceChannel", "_split_v2")
def _split(b: Translator, node: Node, x: str) -> list[str]:
    axis, count = axis_of(node), node.integer("num_outputs") or node.integer("sections")
    squeezed = f".squeeze({axis})" if node.flag("squeeze_axis") else ""
    if not count:
        starts = node.integers("indices")
        spans = (f"{start or ''}:{end}" for start, end in zip(starts, [*starts[1:], ""]))
        return [index(x, {axis: span}) + squeezed for span in spans]
    if count == 1:
        return [x + squeezed]
    if squeezed:
        pieces = f"{x}.unbind({axis})"
    elif is_fixed(node.inputs[0], axis):
        pieces = f"{x}.chunk({count}, {axis})"
    else:  # this refuses a size that does not divide, as MXNet does
        pieces = f"{x}.unflatten({axis}, ({count}, -1)).unbind({axis})"
    if is_list(node):
        return _items_of(b.let(pieces, "pieces"), count)
    return b.function.assign(pieces, *(b.role(node.out(n)) for n in range(count)))


def _items_of(name: str, count: int) -> list[str]:
    return [f"{name}[{n}]" for n in range(count)]


@translates(ITEMS)
def _items(b: Translator, node: Node, x: str) -> list[str]:
    text = f"{x}.split(1, {node.attrs['axis']})" if "axis" in node.attrs else x
    return _items_of(b.let(text, "pieces"), node.integer("count"))


@translates("reverse")
def _reverse(b: Translator, node: Node, x: str) -> str:
    return f"{x}.flip({listed(node.integers('axis'))})"


@translates("tile")
def _tile(b: Translator, node: Node, x: str) -> str:
    return f"{x}.tile({listed(node.integers('reps'))})"


@translates("repeat")
def _repeat(b: Translator, node: Node, x: str) -> str:
    return f"{x}.repeat_interleave({listed([node.integer('repeats'), *node.integers('axis')])})"


@translates("UpSampling")
def _up_sampling(b: Translator, node: Node, x: str, *others: str) -> str:
    if others:
        raise Unsupported("it is bilinear, or has several inputs")
    return f"F.interpolate({x}, scale_factor={node.integer('scale')})"


@translates("broadcast_axis", "broadcast_to", "broadcast_like")
def _broadcast(b: Translator, node: Node, x: str, like: str = "") -> str:
    if like and not node.integers("lhs_axes"):
        return f"{x}.expand_as({like})"
    sizes = attributes.broadcast_sizes(node, lambda axis: f"{like}.shape[{axis}]")
    return f"{x}.expand({listed(-1 if size == 1 else size for size in sizes)})"


@translates("Pad")
def _pad(b: Translator, node: Node, x: str) -> str:
    widths, mode = node.integers("pad_width")[4:], node.attrs["mode"].replace("edge", "replicate")
    pairs = list(zip(widths[::2], widths[1::2]))[::-1]  # PyTorch starts from the last axis
    value = number(node.number("constant_value"))
    option = f"value={value}" if mode == "constant" else f'"{mode}"'
    if mode not in ("constant", "replicate", "reflect"):
        raise Unsupported(f"its mode is {mode}")
    return f"F.pad({x}, ({listed(n for pair in pairs for n in pair)}), {option})"


@translates("zeros_like", "ones_like")
def _filled_like(b: Translator, node: Node, x: str) -> str:
    return f"torch.{node.op}({x})"


@translates("_zeros", "_ones", "_full")
def _filled(b: Translator, node: Node, *sizes: str) -> str:
    shape = shape_of(node, sizes)
    if node.op == "_full":
        shape = f"{as_tuple(shape)}, {number(node.number('value'), node.dtype)}"
    return b.new(node.op[1:], shape, node.dtype)


@translates("_arange", "_contrib_arange_like")
def _arange(b: Translator, node: Node, *inputs: str) -> str:
    start, step, repeat = attributes.arange_start(node), node.number("step"), node.integer("repeat")
    is_whole = node.op != "_arange" and not node.integers("axis")
    if node.op == "_arange":
        count = shape_of(node, inputs)
    else:
        count = f"{inputs[0]}.numel()" if is_whole else b.size(inputs[0], node)
    x = b.let(f"torch.arange({count}, device={LIKE}.device)", "positions")
    x = b.let(b.cast(x, node.dtype), "positions")
    for sign, amount, neutral in (("//", repeat, 1), ("*", step, 1), ("+", start, 0)):
        if amount != neutral:
            x = b.let(f"{x} {sign} {number(amount, node.dtype)}", "positions")
    return f"{x}.reshape_as({inputs[0]})" if is_whole else x


@translates("_eye")
def _eye(b: Translator, node: Node) -> str:
    ones, diagonal = b.new("ones", listed(node.out().shape), node.dtype), node.integer("k")
    return f"{ones}.triu({diagonal}).tril({diagonal})"


@translates("shape_array", "size_array")
def _shape_array(b: Translator, node: Node, x: str) -> str:
    sizes = f"{x}.shape" if node.op == "shape_array" else f"[{x}.numel()]"
    return f"torch.tensor({sizes}, device={LIKE}.device)"
