"""Says how each of MXNet's operators is written with terms.

An operator that only moves features is applied to their positions with NumPy, and becomes a gather.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Callable, Sequence

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.graph.ir.nodes import Node, Value
from rnnbench.graph.ir.operator_table import BINARY, SCALAR_FIRST, Translations
from rnnbench.graph.ir.operators import axis_of

from . import terms
from .operators import is_elementwise
from .row import MIXES_ROWS, NoRule, Row, broadcast_term
from .terms import Dropout, Matrix, Term, apply, gathered, joined, number, spread

_MOST_PRODUCTS = 16
"""A dense layer is applied to at most this many groups of a row's features."""
RULES = Translations()
"""The operators that are not lowered to the elementwise term of the same name."""


def _float32(node: Node, name: str) -> float:
    """Reads an attribute that MXNet rounds to float32, whatever the data's type."""
    with np.errstate(over="ignore"):
        return float(np.float32(node.number(name)))


def rule_for(node: Node) -> Callable[[Row, Node], Term | list[Term]]:
    if node.op in RULES:
        return RULES[node.op]
    if is_elementwise(BINARY.get(node.op, node.op)):
        return _elementwise
    raise NoRule(MIXES_ROWS if "BatchNorm" in node.op else "has no kernel")


def _elementwise(row: Row, node: Node) -> Term:
    operands: list[Term] = [row.broadcast(each, node.out()) for each in node.inputs]
    if node.op.endswith("_scalar"):
        operands.insert(node.op not in SCALAR_FIRST, number(node.number("scalar")))
    kind = BINARY.get(node.op, node.op)
    if kind == "power" and operands[1].kind == "number" and operands[1].detail == 2:
        return apply("square", operands[0])
    return apply(kind, *operands)


@RULES.register("Activation", "LeakyReLU")
def _activation(row: Row, node: Node) -> Term:
    kind, x = node.attrs["act_type"], row.term(node.inputs[0])
    if kind in ("sigmoid", "tanh", "softsign", "softrelu"):
        return apply(kind, x)
    if kind == "gelu":
        return x * 0.5 * (apply("erf", x / math.sqrt(2)) + 1)
    if kind == "relu":  # unlike the operator `relu`, it makes 0 of a NaN
        below = number(0)
    elif kind == "leaky":
        below = x * _float32(node, "slope")
    elif kind == "elu":
        below = apply("expm1", apply("minimum", x, 0)) * _float32(node, "slope")
    else:
        raise NoRule("has no kernel")
    return apply("where", apply("greater", x, 0), x, below)


@RULES.register("hard_sigmoid")
def _hard_sigmoid(row: Row, node: Node) -> Term:
    line = row.term(node.inputs[0]) * _float32(node, "alpha") + _float32(node, "beta")
    return apply("minimum", 1, apply("maximum", 0, line))  # in this order, a bound wins a tie


@RULES.register("clip")
def _clip(row: Row, node: Node) -> Term:
    return apply("clip", row.term(node.inputs[0]), _float32(node, "a_min"), _float32(node, "a_max"))


@RULES.register("add_n")
def _add_n(row: Row, node: Node) -> Term:
    return functools.reduce(operator.add, map(row.term, node.inputs))


@RULES.register("where")
def _where(row: Row, node: Node) -> Term:
    test, a, b = map(row.term, node.inputs)
    return apply("where", terms.repeated(test, a.width), a, b)  # a test may be one for each row


@RULES.register("Dropout")
def _dropout(row: Row, node: Node) -> Term:
    [data], rate = node.inputs, _float32(node, "p")
    if rate >= 1:
        raise NoRule("drops everything")
    if not rate:
        return row.term(data)
    shared = row.axes(data, node.integers("axes"))
    shape = [1 if axis in shared else size for axis, size in enumerate(row.shape(data))]
    mask = Term("mask", math.prod(shape), detail=Dropout(rate, node.attrs["mode"] == "always"))
    return row.term(data) * broadcast_term(mask, shape, row.shape(data))


@RULES.register("zeros_like", "ones_like", "_zeros", "_ones")
def _filled(row: Row, node: Node) -> Term:
    return spread(number("ones" in node.op), math.prod(row.shape(node.out())))


# Products


def _products(row: Row, node: Node, is_transposed: bool, inputs: int) -> Term:
    """Multiplies each group of `inputs` features by the node's weight, and joins the results."""
    data, weight = node.inputs[:2]
    if not row.is_constant(weight) or len(weight.shape) != 2:
        raise NoRule("multiplies by something else than a matrix of weights")
    matrix = Matrix(row.term(weight), inputs, node.out().shape[-1], is_transposed)
    features = row.term(data)
    if features.width > _MOST_PRODUCTS * inputs:
        raise NoRule(f"takes more than {_MOST_PRODUCTS} products for each row")
    starts = range(0, features.width, inputs)
    return joined([terms.product(terms.sliced(features, x, inputs), matrix) for x in starts])


@RULES.register("FullyConnected")
def _dense(row: Row, node: Node) -> Term:
    result = _products(row, node, False, node.inputs[1].shape[-1])
    return result + row.broadcast(node.inputs[2], node.out()) if node.inputs[2:] else result


@RULES.register("dot", "_linalg_gemm2")
def _dot(row: Row, node: Node) -> Term:
    if node.flag("transpose_a") or len(node.inputs[0].shape) < 2:
        raise NoRule(MIXES_ROWS)
    result = _products(row, node, not node.flag("transpose_b"), node.inputs[0].shape[-1])
    return result * node.number("alpha") if node.number("alpha", 1) != 1 else result


# Moving features


@RULES.register("_copy", "Cast", "Reshape", "reshape_like", "Flatten", "expand_dims", "squeeze")
def _same_features(row: Row, node: Node) -> Term:
    term = row.term(node.inputs[0])
    if row.is_constant(node.inputs[0]) or term.width != math.prod(row.shape(node.out())):
        raise NoRule(MIXES_ROWS)
    return term


@RULES.register("broadcast_to", "broadcast_like", "broadcast_axis")
def _broadcast_to(row: Row, node: Node) -> Term:
    return row.broadcast(node.inputs[0], node.out())


@RULES.register("SliceChannel", "_split_v2")
def _split(row: Row, node: Node) -> list[Term]:
    [data], [axis] = node.inputs, row.axes(node.inputs[0], [axis_of(node)])
    # `indices` starts with the 0 at which the first part does.
    parts = node.integer("num_outputs") or node.integer("sections") or node.integers("indices")[1:]
    return [gathered(row.term(data), each) for each in np.split(row.positions(data), parts, axis)]


@RULES.register("slice", "slice_axis")
def _slice(row: Row, node: Node) -> Term:
    [data], strides = node.inputs, node.optionals("step")
    begins, ends = node.optionals("begin"), node.optionals("end") or [None]
    cuts = list(map(slice, begins, ends, strides or [None] * len(begins)))
    if node.op == "slice_axis":
        cuts = [slice(None)] * axis_of(node) + cuts
    if cuts[0].start or cuts[0].stop is not None or cuts[0].step not in (None, 1):
        raise NoRule(MIXES_ROWS)
    return row.moved(data, lambda x: x[tuple(cuts)])


@RULES.register("Concat", "stack")
def _join(row: Row, node: Node) -> Term:
    [axis] = row.axes(node.out(), [node.integer("dim" if node.op == "Concat" else "axis")])
    starts = np.cumsum([0, *(row.term(each).width for each in node.inputs)])
    positions = [start + row.positions(each) for start, each in zip(starts, node.inputs)]
    join: Callable[..., Array] = np.concatenate if node.op == "Concat" else np.stack
    return gathered(joined(list(map(row.term, node.inputs))), join(positions, axis))


@RULES.register("transpose")
def _transpose(row: Row, node: Node) -> Term:
    [data], order = node.inputs, node.integers("axes")
    row.axes(data, order[1:] or [0])
    return row.moved(data, lambda x: x.transpose(order))


@RULES.register("SwapAxis")
def _swap_axes(row: Row, node: Node) -> Term:
    first, second = row.axes(node.inputs[0], [node.integer("dim1"), node.integer("dim2")])
    return row.moved(node.inputs[0], lambda x: x.swapaxes(first, second))


@RULES.register("reverse")
def _reverse(row: Row, node: Node) -> Term:
    axes = row.axes(node.inputs[0], node.integers("axis"))
    return row.moved(node.inputs[0], lambda x: np.flip(x, axes))


@RULES.register("repeat")
def _repeat(row: Row, node: Node) -> Term:
    [axis] = row.axes(node.inputs[0], [node.integer("axis")])
    return row.moved(node.inputs[0], lambda x: x.repeat(node.integer("repeats"), axis))


@RULES.register("tile")
def _tile(row: Row, node: Node) -> Term:
    [data], result = node.inputs, node.out().shape
    if len(data.shape) != len(result) or data.shape[0] != result[0]:
        raise NoRule(MIXES_ROWS)
    return row.moved(data, lambda x: np.tile(x, node.integers("reps")))


# Reductions and norms


class _Groups:
    """A value's features, reordered so that those along some axes lie side by side."""

    def __init__(self, row: Row, value: Value, axes: Sequence[int]) -> None:
        axes, shape = row.axes(value, axes), row.shape(value)
        others = [axis for axis in range(len(shape)) if axis not in axes]
        self._order = row.positions(value).transpose([*others, *axes]).ravel()
        self.features = gathered(row.term(value), self._order)
        self.count = math.prod(shape[axis] for axis in others)
        self.size = self.features.width // self.count

    def reduced(self, kind: str, term: Term) -> Term:
        return terms.reduced(kind, term, self.count)

    def each(self, term: Term) -> Term:
        """Repeats each group's one value for all features of that group."""
        return terms.repeated(term, self.features.width)

    def in_first_order(self, term: Term) -> Term:
        """Puts the features back in the order that they had before they were grouped."""
        return gathered(term, np.argsort(self._order))


@RULES.register("sum", "mean", "max", "min", "norm")
def _reduction(row: Row, node: Node) -> Term:
    [data], rank = node.inputs, len(node.inputs[0].shape)
    axes = [axis % rank for axis in node.integers("axis")]
    if node.flag("exclude"):
        axes = [axis for axis in range(rank) if axis not in axes]
    groups = _Groups(row, data, axes or [0])
    x = groups.features
    if node.op == "norm" and node.integer("ord") == 1:
        return groups.reduced("sum", apply("abs", x))
    if node.op == "norm":
        return apply("sqrt", groups.reduced("sum", apply("square", x)))
    if node.op in ("max", "min"):
        found = groups.reduced("max", x) if node.op == "max" else -groups.reduced("max", -x)
        return apply("where", groups.reduced("sum", apply("not_equal", x, x)), math.nan, found)
    return groups.reduced("sum", x) / groups.size if node.op == "mean" else groups.reduced("sum", x)


@RULES.register("_np_cumsum")
def _cumsum(row: Row, node: Node) -> Term:
    groups = _Groups(row, node.inputs[0], [node.integer("axis")])
    x = groups.features
    return groups.in_first_order(Term("cumsum", x.width, (x,), groups.size))


@RULES.register("softmax", "log_softmax", "softmin")
def _softmax(row: Row, node: Node) -> Term:
    if node.inputs[1:]:
        raise NoRule("takes lengths")
    groups = _Groups(row, node.inputs[0], [axis_of(node)])
    x = -groups.features if node.op == "softmin" else groups.features
    # Subtracting each group's maximum keeps `exp` from overflowing.
    x = x - groups.each(apply("BlockGrad", groups.reduced("max", x)))
    if (temperature := node.number("temperature", 1)) != 1:
        x = x / temperature
    powers = apply("exp", x)
    total = groups.reduced("sum", powers)
    if node.op == "log_softmax":
        return groups.in_first_order(x - groups.each(apply("log", total)))
    return groups.in_first_order(powers * groups.each(apply("reciprocal", total)))


@RULES.register("LayerNorm")
def _layer_norm(row: Row, node: Node) -> Term:
    (data, gain, shift), axis = node.inputs, axis_of(node)
    if node.flag("output_mean_var"):
        raise NoRule("puts out its mean and variance")
    groups = _Groups(row, data, [axis])
    centred = groups.features - groups.each(groups.reduced("sum", groups.features) / groups.size)
    variance = groups.reduced("sum", apply("square", centred)) / groups.size
    normed = centred * groups.each(apply("rsqrt", variance + _float32(node, "eps")))
    shape = row.shape(data)
    along = [size if n == axis else 1 for n, size in enumerate(shape)]
    gains, shifts = (broadcast_term(row.term(each), along, shape) for each in (gain, shift))
    return groups.in_first_order(normed) * gains + shifts


@RULES.register("L2Normalization")
def _l2_normalization(row: Row, node: Node) -> Term:
    axes = range(1, len(node.out().shape))
    by_mode = {"instance": axes, "channel": axes[:1], "spatial": axes[1:]}
    groups = _Groups(row, node.inputs[0], by_mode[node.attrs["mode"]])
    squares = groups.reduced("sum", apply("square", groups.features))
    scale = apply("rsqrt", squares + _float32(node, "eps"))
    return groups.in_first_order(groups.features * groups.each(scale))
