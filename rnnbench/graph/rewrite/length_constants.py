"""Looks for anything in a graph that may have been computed from the example's length.

A graph does not say that its 0.1 was `1 / steps`. So this errs on the side of finding one.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Iterable

from ..ir.nodes import Graph, Node, Value, inherited, upstream
from ..ir.operators import MULTIPLY, SEQUENCE_OPS, axis_of, constant_nodes

_SCALARS = ("scalar", "value", "temperature", "a_min", "a_max", "step", "loc", "scale", "alpha")
_COUNTS = ("repeats", "reps", "size", "shape", "k", "depth", "start", "stop", "output_size")
_SCALING = ("_mul_scalar", "_div_scalar", *MULTIPLY, "elemwise_div", "broadcast_div")
_SUMS = ("sum", "nansum", "norm", "cumsum", "_np_cumsum", "dot", "batch_dot")
_INDEXING = ("take", "pick", "gather_nd", "batch_take", *SEQUENCE_OPS)
_JOINS = ("stack", "Concat", "add_n")
_TYPED_DIGITS = 6


def length_constant(longer: Graph) -> str:
    """The name of a node that may hold the length; empty if there is none.

    `longer` is a copy of an annotated graph, annotated again at another length.
    """
    search = _Search(longer)
    return next((node.name for node in longer.nodes() if search.may_hold_length(node)), "")


def _example(value: Value) -> tuple[int, ...]:
    assert value.node.origin is not None
    return value.node.origin.out(value.slot).shape


def _varying(value: Value) -> list[int]:
    """The axes that change with the length."""
    return [n for n, (a, b) in enumerate(zip(_example(value), value.shape)) if a != b]


class _Search:
    def __init__(self, graph: Graph) -> None:
        nodes, self._constants = graph.nodes(), constant_nodes(graph)
        operators = [node for node in nodes if node.op == "RNN"]
        sequences = [x.out() for x in graph.variables().values()] + [x.out() for x in operators]
        self._lengths = {_example(each)[axis] for each in sequences for axis in _varying(each)}
        self._weight_layout = set(upstream(node.inputs[1] for node in operators))
        self._after_cells = inherited(nodes, dict.fromkeys(operators, 1))
        self._after_sum = inherited(nodes, {x: 1 for x in nodes if _sums_over_time(x)})
        products = (x for x in nodes if x.op in ("FullyConnected", "dot") and not _varying(x.out()))
        self._uses = Counter(node.inputs[1] for node in products)

    def may_hold_length(self, node: Node) -> bool:
        if any(self._is_suspect_scalar(node, x) for x in _numbers(node, _SCALARS)):
            return True
        if node in self._weight_layout or node.op == "_zeros":
            return False
        if self._after_sum[node] and node.op in _SCALING and self._has_constant_factor(node):
            return True
        if node.inputs and _varying(node.inputs[0]):
            return self._depends_on_position(node)
        # Something that was done once for each step, and was not fused: a decoder, for one.
        repeats = [] if node.op == "Reshape" else _numbers(node, _COUNTS)
        if node.op in _JOINS and len(node.inputs) > 1:
            repeats.append(len(node.inputs))
        if node.op in ("FullyConnected", "dot") and self._uses[node.inputs[1]] > 1:
            repeats.append(self._uses[node.inputs[1]])
        return any(map(self._is_near_length, repeats))

    def _is_near_length(self, count: float) -> bool:
        return any(count == x or (count > 2 and abs(count - x) == 1) for x in self._lengths)

    def _has_constant_factor(self, node: Node) -> bool:
        return "scalar" in node.attrs or any(x.node in self._constants for x in node.inputs)

    def _is_suspect_scalar(self, node: Node, scalar: float) -> bool:
        size = abs(scalar)
        if size in (0, 1, math.inf) or math.isnan(size):
            return False
        plain, squares = (size, 1 / size), (size * size, 1 / size / size)
        counts = [x * y for x in self._lengths for y in (1, *_example(node.out()))]
        near = [x for length in self._lengths for x in (length - 1, length + 1, 2 * length)]
        if _any_equal(plain, counts + near) or _any_equal(squares, counts):
            return True
        # A number that nobody would type was computed from something, as 0.9**steps is.
        rounded = [float(f"{each:.{_TYPED_DIGITS}g}") for each in plain + squares]
        return bool(self._after_cells[node]) and not _any_equal(plain + squares, rounded, 1e-12)

    def _depends_on_position(self, node: Node) -> bool:
        """For a node whose first input changes with the length."""
        source, result = node.inputs[0], node.out()
        # Such as a window that just covers the example.
        if any(_example(result)[axis] == 1 for axis in _varying(result)):
            return True
        if node.op in _INDEXING:
            return len(node.inputs) > 1 and node.inputs[1].node in self._constants
        if node.op in ("SliceChannel", "_split_v2"):
            return axis_of(node) in _varying(source)
        if node.op in ("slice", "slice_axis"):
            return any(map(self._is_position, _bounds(node, _varying(source))))
        if node.op == "Reshape":
            return self._reshapes_by_length(node)
        return any(map(self._is_near_length, _numbers(node, _COUNTS)))

    def _is_position(self, bound: int) -> bool:
        """Whether a slice's bound is more than the first step, or a few before the end."""
        if bound < -1:
            return self._is_near_length(-bound) or any(-bound == x // 2 for x in self._lengths)
        return bound > 1 or (bound == 1 and 2 in self._lengths)

    def _reshapes_by_length(self, node: Node) -> bool:
        literals = [x for x in node.integers("shape") if x > 0]
        if not any(size % length == 0 for size in literals for length in self._lengths):
            return False
        # A multiple of the length is chance if it only regroups the axes around the varying ones.
        pairs = zip(_fixed_ends(node.inputs[0]), _fixed_ends(node.out()))
        return not _varying(node.out()) or any(before % after for before, after in pairs)


def _sums_over_time(node: Node) -> bool:
    is_sum = node.op in _SUMS or node.attrs.get("pool_type") == "sum"
    return is_sum and len(_varying(node.out())) < max(len(_varying(x)) for x in node.inputs)


def _fixed_ends(value: Value) -> tuple[int, int]:
    """The number of elements along the axes before the varying ones, and along those after."""
    shape, varying = value.shape, _varying(value) or [0]
    return math.prod(shape[: varying[0]]), math.prod(shape[varying[-1] + 1 :])


def _bounds(node: Node, axes: list[int]) -> list[int]:
    """A slice's beginnings and ends along these axes."""
    found = []
    for name in ("begin", "end"):
        texts = re.findall(r"None|-?\d+", node.attrs.get(name, ""))
        along = [axis_of(node)] if node.op == "slice_axis" else range(len(texts))
        found += [int(x) for axis, x in zip(along, texts) if axis in axes and x != "None"]
    return found


def _numbers(node: Node, names: Iterable[str]) -> list[float]:
    texts = " ".join(node.attrs[name] for name in names if name in node.attrs)
    return [float(x) for x in re.findall(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", texts)]


def _any_equal(these: Iterable[float], those: list[float] | list[int], limit: float = 1e-5) -> bool:
    return any(math.isclose(a, b, rel_tol=limit) for a in these for b in those)
