"""Sums, extremes and ranks along axes. Where PyTorch gives a scalar, MXNet gives one element."""

from __future__ import annotations

from ....ir import attributes
from ....ir.nodes import Node
from ....ir.operators import axis_of
from ..translator import Translator, axes_text, listed, translates


@translates("sum", "mean", "max", "min", "prod", "norm")
def _reduce(b: Translator, node: Node, x: str) -> str:
    source, axes = node.inputs[0], attributes.reduced_axes(node)
    if not axes:
        return x
    keep = ", keepdim=True" if node.flag("keepdims") else ""
    if node.op == "norm":
        text = f"torch.linalg.vector_norm({x}, {node.integer('ord')}, {axes_text(axes)}{keep})"
    elif node.op == "prod":
        text = x + "".join(f".prod({axis}{keep})" for axis in axes[::-1])
    elif node.op == "mean" and not node.dtype.startswith("float"):
        count = " * ".join(f"{x}.shape[{axis}]" for axis in axes)
        text = f'{x}.sum({axes_text(axes)}{keep}).div({count}, rounding_mode="trunc")'
    elif node.op in ("max", "min") and node.dtype.startswith("float"):
        text = f"extreme(torch.a{node.op}, {x}, {axes_text(axes)}{keep})"
    else:
        name = {"max": "amax", "min": "amin"}.get(node.op, node.op)
        text = f"{x}.{name}({axes_text(axes)}{keep})"
    if node.dtype != source.dtype or not node.dtype.startswith("float"):
        text = b.cast(text, node.dtype)
    return f"{text}.reshape(1)" if len(axes) == len(source.shape) and not keep else text


@translates("argmax", "argmin", "argmax_channel")
def _extreme_place(b: Translator, node: Node, x: str) -> str:
    rank = len(node.inputs[0].shape)
    if node.op != "argmax_channel" and not node.integers("axis"):
        ones = listed([1] * (rank if node.flag("keepdims") else 1))
        return b.cast(f"{x}.{node.op}().reshape({ones})", node.dtype)
    axis = min(1 if node.op == "argmax_channel" else axis_of(node), rank - 1)
    keep = ", keepdim=True" if node.flag("keepdims") or rank == 1 else ""
    return b.cast(f"{x}.{node.op[:6]}({axis}{keep})", node.dtype)


@translates("topk", "sort", "argsort")
def _ranked(b: Translator, node: Node, x: str) -> list[str]:
    kind, axis, count = attributes.ranking_kind(node), axis_of(node), node.integer("k")
    ranks = b.tied_ranks(node)
    untied = f", untied=slice{ranks}" if ranks else ""
    order = f"rank({x}, {axis}, descending={not node.flag('is_ascend')}{untied})"
    first = f".narrow({axis}, 0, {count})" if count > 0 else ""
    values, places = (each + first for each in b.function.assign(order, "ranked", "indices"))
    if kind == "mask":
        return [f"torch.zeros_like({x}).scatter({axis}, {places}, 1)"]
    indices = b.cast(places, node.attrs.get("dtype", "float32"))
    return {"value": [values], "indices": [indices], "both": [values, indices]}[kind]


@translates("_np_cumsum")
def _cumsum(b: Translator, node: Node, x: str) -> str:
    x = x if node.integers("axis") else f"{x}.flatten()"
    return f"{x}.cumsum({node.integer('axis')}, dtype={b.type_of(node.dtype)})"
