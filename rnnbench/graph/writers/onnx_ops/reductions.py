"""Sums, extremes and ranks along axes. Where ONNX gives a scalar, MXNet gives one element."""

from __future__ import annotations

from ...ir import attributes
from ...ir.nodes import Node
from ...ir.operators import axis_of
from ..walk import REFUSED_NAN, REFUSED_TIE, STABLE_UP_TO
from .translator import Translator, translates

_REDUCTIONS = {name: f"Reduce{name.title()}" for name in ("sum", "mean", "max", "min", "prod")}


@translates(*_REDUCTIONS, "norm")
def _reduce(b: Translator, node: Node, x: str) -> str:
    rank, axes = len(node.inputs[0].shape), attributes.reduced_axes(node)
    if not axes:
        return x
    op, keepdims = (
        _REDUCTIONS.get(node.op) or f"ReduceL{node.integer('ord')}",
        node.flag("keepdims"),
    )
    if node.op == "mean" and not node.dtype.startswith("float"):
        count = b.ReduceProd(b.joined(b.size(x, axis) for axis in axes), keepdims=0)
        result = b.CastLike(b.Div(b.reduced("ReduceSum", b.whole(x), axes, keepdims), count), x)
    else:
        result = b.reduced(op, x, axes, keepdims)
    if node.op in ("max", "min") and node.dtype.startswith("float"):  # ONNX Runtime skips a NaN
        nan_or_zero = b.Where(b.Equal(x, x), b.scalar(0, node.dtype), x)
        result = b.Add(result, b.reduced("ReduceSum", nan_or_zero, axes, keepdims))
    if node.dtype != node.inputs[0].dtype:
        result = b.cast(result, node.dtype)
    return b.reshaped(result, 1) if len(axes) == rank and not keepdims else result


@translates("argmax", "argmin", "argmax_channel")
def _extreme_place(b: Translator, node: Node, x: str) -> str:
    rank, keepdims = len(node.inputs[0].shape), node.flag("keepdims")
    op = "ArgMin" if node.op == "argmin" else "ArgMax"

    def place(x: str, **options: int) -> str:
        """Writes the index of the extreme, or of the first NaN if there is one, as MXNet does."""
        found = b.one(op, x, **options)
        if node.inputs[0].dtype.startswith("float"):
            is_nan = b.cast(b.Not(b.Equal(x, x)), "float32")
            has_nan = b.reduced("ReduceMax", is_nan, [options["axis"]], bool(options["keepdims"]))
            found = b.Where(b.cast(has_nan, "bool"), b.ArgMax(is_nan, **options), found)
        return b.cast(found, node.dtype)

    if node.op != "argmax_channel" and not node.integers("axis"):
        found = place(b.reshaped(x, -1), axis=0, keepdims=1)
        return b.reshaped(found, *[1] * (rank if keepdims else 1))
    axis = 1 if node.op == "argmax_channel" else axis_of(node)
    return place(x, axis=min(axis, rank - 1), keepdims=int(keepdims or rank == 1))


def _rankable(b: Translator, node: Node, x: str) -> str:
    """Returns the scores, behind checks that refuse those that MXNet ranks in no defined order."""
    rank, axis = len(node.inputs[0].shape), axis_of(node)
    if node.inputs[0].dtype.startswith("float"):
        x = b.unless(x, rank, b.Not(b.Equal(x, x)), f"{node.op}_{REFUSED_NAN}")
    if not (ranks := b.tied_ranks(node)):
        return x
    size, largest = b.size(x, axis), int(not node.flag("is_ascend"))
    count = b.Min(size, b.integers(ranks[1])) if ranks[1] else size
    best = b.several("TopK", [x, count], 2, axis=axis, largest=largest)[0]
    ties = b.Equal(b.sliced(best, axis, ranks[0], -1), b.sliced(best, axis, ranks[0] + 1, None))
    is_long = b.Greater(size, b.integers(STABLE_UP_TO))
    return b.unless(x, rank, b.And(ties, is_long), f"{node.op}_{REFUSED_TIE}")


@translates("topk", "sort", "argsort")
def _ranked(b: Translator, node: Node, x: str) -> list[str]:
    kind = attributes.ranking_kind(node)
    axis, count = axis_of(node), node.integer("k")
    values, places = b.several(
        "TopK",
        [_rankable(b, node, x), b.integers(count) if count > 0 else b.size(x, axis)],
        2,
        axis=axis,
        largest=int(not node.flag("is_ascend")),
    )
    if kind == "mask":
        ones = b.filled(b.Shape(places), 1, node.dtype)
        return [b.ScatterElements(b.filled(b.Shape(x), 0, node.dtype), places, ones, axis=axis)]
    indices = b.cast(places, node.attrs.get("dtype", "float32"))
    return {"value": [values], "indices": [indices], "both": [values, indices]}[kind]


@translates("_np_cumsum")
def _cumsum(b: Translator, node: Node, x: str) -> str:
    x = b.cast(x if node.integers("axis") else b.reshaped(x, -1), node.dtype)
    return b.CumSum(x, b.scalar(node.integer("axis"), "int64"))
