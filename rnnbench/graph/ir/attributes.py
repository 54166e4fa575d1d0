"""Interprets the operator attributes whose meaning in MXNet is not obvious, for every format."""

from __future__ import annotations

import itertools
from typing import Callable, NamedTuple, Tuple, Union

import numpy as np

from rnnbench.base.errors import Unsupported

from . import layout
from .nodes import Node, Value

TargetSize = Union[int, Tuple[int, ...]]
"""One size of a reshape: a number, the input's axes to multiply, or an axis and minus a divisor."""
IsFixed = Callable[[Value, int], bool]


def target_sizes(reshape: Node) -> list[TargetSize]:
    """Returns each size of a Reshape's result, with MXNet's codes 0, -2, -3 and -4 decoded."""
    order = -1 if reshape.flag("reverse") else 1
    remaining = iter(reshape.integers("shape")[::order])
    source = iter(range(len(reshape.inputs[0].shape))[::order])
    sizes: list[TargetSize] = []
    for code in remaining:
        if code == -2:
            sizes += [(axis,) for axis in source]
        elif code == -3:
            sizes.append((next(source), next(source)))
        elif code == -4:
            axis, first, second = next(source), next(remaining), next(remaining)
            sizes.append((axis, -second) if first == -1 else first)
            sizes.append((axis, -first) if second == -1 else second)
        else:
            axis = next(source, 0)
            sizes.append(code or (axis,))
    return sizes[::order]


def sizes_like(node: Node) -> list[tuple[int, int]]:
    """Gives the input and the axis from which a `reshape_like` takes each size."""

    def span(side: str, rank: int) -> range:
        return range(rank)[slice(*(node.optional(f"{side}_{end}") for end in ("begin", "end")))]

    rank, other_rank = (len(each.shape) for each in node.inputs)
    own = span("lhs", rank)
    spans = (0, range(own.start)), (1, span("rhs", other_rank)), (0, range(own.stop, rank))
    return [(side, axis) for side, axes in spans for axis in axes]


def permutation(node: Node) -> list[int]:
    """Gives the order of axes after a `transpose` or a `SwapAxis`."""
    axes = list(range(len(node.inputs[0].shape)))
    if node.op == "transpose":
        return [axes[n] for n in node.integers("axes")] or axes[::-1]
    first, second = node.integer("dim1"), node.integer("dim2")
    axes[first], axes[second] = axes[second], axes[first]
    return axes


def squeezed_axes(node: Node, is_fixed: IsFixed) -> list[int]:
    """Returns the axes that a `squeeze` removes."""
    source = node.inputs[0]
    if axes := node.integers("axis"):
        return axes
    if not all(is_fixed(source, n) for n in range(len(source.shape))):
        raise Unsupported("it names no axis, so its rank would change with a free size of 1")
    return [n for n, size in enumerate(source.shape) if size == 1]


def broadcast_sizes(node: Node, size_of_other: Callable[[int], str]) -> list[int | str]:
    """Returns the sizes that a node broadcasts to, with 1 where a size stays as it is."""
    rank = len(node.inputs[0].shape)
    sizes: list[int | str] = [size or 1 for size in node.integers("shape") or [1] * rank]
    for axis, size in zip(node.integers("axis"), node.integers("size")):
        sizes[axis] = size
    if len(node.inputs) > 1:
        sides = (node.integers(f"{x}_axes") or range(rank) for x in ("lhs", "rhs"))
        for axis, other in zip(*sides):
            sizes[axis] = size_of_other(other)
    return sizes


def reduced_axes(node: Node) -> list[int]:
    rank = len(node.inputs[0].shape)
    axes = {axis % rank for axis in node.integers("axis")}
    return sorted(set(range(rank)) - axes if node.flag("exclude") or not axes else axes)


def ranking_kind(node: Node) -> str:
    """Returns what a `topk`, a `sort` or an `argsort` puts out, such as `value` or `indices`."""
    if not node.integers("axis"):
        raise Unsupported("its axis is None")
    return {"sort": "value", "argsort": "indices"}.get(node.op) or node.attrs["ret_typ"]


class Window(NamedTuple):
    kernel: list[int]
    stride: list[int]
    pad: list[int]
    dilate: list[int]


def window(node: Node) -> Window:
    """Returns a convolution's or a pooling's window, or raises Unsupported for rare options."""
    if node.attrs.get("layout", "None")[:2] not in ("No", "NC"):
        raise Unsupported(f"its layout is {node.attrs['layout']}")
    if any(node.integers("target_shape")):
        raise Unsupported("it has a target_shape")
    if node.attrs.get("pool_type") == "lp" or node.attrs.get("pooling_convention") == "same":
        raise Unsupported("other frameworks define lp pooling and `same` padding differently")
    axes, defaults = len(node.inputs[0].shape) - 2, {"stride": 1, "pad": 0, "dilate": 1}
    given = (node.integers(name) or [x] * axes for name, x in defaults.items())
    return Window(node.integers("kernel"), *given)


def rounds_up(pooling: Node, is_fixed: IsFixed) -> bool:
    """Says whether the `full` convention adds a last window, which may reach past the padding."""
    source, found = pooling.inputs[0], False
    for axis, (kernel, stride, pad, _) in enumerate(zip(*window(pooling)), 2):
        over = -(source.shape[axis] + 2 * pad - kernel) % stride
        over = over if is_fixed(source, axis) else stride - 1
        if pooling.attrs.get("pooling_convention") == "full" and over:
            found = True
            if over + pad >= kernel:
                raise Unsupported("under the `full` convention, its last window may hold no data")
    if found and pooling.attrs["pool_type"] != "max":
        raise Unsupported("under the `full` convention, MXNet's kernels average differently")
    return found


def counts_padding(pooling: Node) -> bool:
    """Says whether a pooling counts the padding among a window's elements."""
    is_default = pooling.attrs.get("count_include_pad", "None") == "None"
    return pooling.attrs["pool_type"] == "sum" or is_default or pooling.flag("count_include_pad")


def l2_axes(node: Node) -> list[int]:
    """Returns the axes over which an `L2Normalization` takes its norm."""
    later = list(range(1, len(node.inputs[0].shape)))
    return {"instance": later, "channel": later[:1], "spatial": later[1:]}[node.attrs["mode"]]


def check_matrices_last(product: Node) -> None:
    """Raises Unsupported unless a product's matrices lie in the last two axes."""
    rank = len(product.inputs[0].shape)
    if product.integer("axis", -2) % rank != rank - 2:
        raise Unsupported("its matrices' rows are not the last axis but one")


def check_rnn_options(node: Node) -> None:
    """Raises Unsupported if an RNN operator clips its state or takes sequence lengths."""
    if layout.clips_state(node) or node.flag("use_sequence_length"):
        raise Unsupported(
            f"it has {layout.unusual_options(node)}, which MXNet's kernels do not all apply"
        )


def slice_bounds(node: Node) -> dict[int, tuple[int | None, int | None, int]]:
    """Returns the beginning, end and step on each axis that a `slice` or a `slice_axis` cuts."""
    bounds = itertools.zip_longest(*map(node.optionals, ("begin", "end", "step")))
    first = node.integer("axis") % len(node.inputs[0].shape)
    return {
        axis: (begin, end, step or 1)
        for axis, (begin, end, step) in enumerate(bounds, first)
        if begin or end is not None or (step or 1) != 1
    }


def arange_start(node: Node) -> float:
    """Returns the first value of an `arange`.

    As in Python's range, one number is the end, unless the length is inferred.
    """
    has_end = node.op != "_arange" or node.attrs.get("stop", "None") != "None"
    return node.number("start") if has_end or node.flag("infer_range") else 0


def clip_bounds(node: Node) -> list[float]:
    """Returns a `clip`'s bounds, cut for an integer type to whole numbers that it can hold."""
    bounds = [node.number("a_min"), node.number("a_max")]
    if node.dtype.startswith("float"):
        return bounds
    limits = np.iinfo(node.dtype)
    return [int(min(max(each, limits.min), limits.max)) for each in bounds]
