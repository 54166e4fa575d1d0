"""Rewrites the graph of one step as terms, and refuses what a row cannot compute on its own.

An operator that only moves features is applied to their positions with NumPy, and becomes a gather.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Callable, Collection, NamedTuple, Sequence

import numpy as np

from rnnbench.graph.ir.errors import ModelError
from rnnbench.graph.ir.nodes import VARIABLE, Array, Graph, Node, Shape, Value, upstream
from rnnbench.graph.ir.operator_table import BINARY, SCALAR_FIRST, Translations
from rnnbench.graph.ir.operators import axis_of, constant_nodes

from . import terms
from .operators import is_elementwise
from .terms import Dropout, Matrix, Step, Term, apply, gathered, given, joined, number, spread

_MIXES_ROWS = "mixes the rows of a batch"
_MOST_PRODUCTS = 16
"""A dense layer is applied to at most this many groups of a row's features."""


class CannotCompile(ModelError):
    """No kernel can be made for the cell, or not on this machine."""


class Lowered(NamedTuple):
    step: Step
    sources: dict[Term, Value]
    """The graph's value behind each of the step's inputs and weights."""


class _NoRule(Exception):
    """An operator cannot be lowered. The text says what it does that a kernel cannot."""


def lower(
    graph: Graph, first_input: Value, states: Sequence[Value], hoistable: Collection[Value]
) -> Lowered:
    """Lowers an annotated graph, whose heads are the output and the next states.

    Its batch must divide no other size. What is `hoistable` but has no rule is left to MXNet.
    """
    outside = {first_input.node}
    while True:
        lowering = _Lowering(graph, first_input.shape[0], states, outside)
        node, why = lowering.run()
        if node is None:
            return lowering.result()
        if not any(node.out(slot) in hoistable for slot in node.shapes):
            name = node.op + (f" ({node.attrs['act_type']})" if "act_type" in node.attrs else "")
            raise CannotCompile(
                f"the cell's operator {name} {why}, so it cannot be compiled; "
                "rnnbench.gluon.hoist takes any operator"
            )
        # All that it reads goes with it, so that no dropout is drawn twice.
        outside.update(upstream([node.out()]))


class _Lowering:
    def __init__(
        self, graph: Graph, batch: int, states: Sequence[Value], outside: set[Node]
    ) -> None:
        self._graph, self._batch, self._outside = graph, batch, outside
        self.dtype = graph.heads[0].dtype
        self._constants = constant_nodes(graph)
        self._states = [given(math.prod(self.shape(each))) for each in states]
        self._terms = dict(zip(states, self._states))
        self._sources: dict[Term, Value] = {}

    def run(self) -> tuple[Node | None, str]:
        """Lowers every node. Returns the first one that has no rule, and why."""
        elsewhere = {*self._constants, *self._outside}
        for node in self._graph.nodes():
            if node in elsewhere or node.op == VARIABLE:
                continue
            try:
                self._lower(node)
            except _NoRule as why:
                return node, str(why)
        return None, ""

    def _lower(self, node: Node) -> None:
        rule = RULES.get(node.op, _elementwise)
        if rule is _elementwise and not is_elementwise(BINARY.get(node.op, node.op)):
            raise _NoRule(_MIXES_ROWS if "BatchNorm" in node.op else "has no kernel")
        for first, *others in (shape or (0,) for shape in node.shapes.values()):
            if not first or first % self._batch or any(x % self._batch == 0 for x in others):
                raise _NoRule(_MIXES_ROWS)
        types = {*node.dtypes.values(), *(each.dtype for each in node.inputs)} - {"", self.dtype}
        if types:
            raise _NoRule(f"computes in {min(types)} beside {self.dtype}")
        found = rule(self, node)
        for slot, term in enumerate(found if isinstance(found, list) else [found]):
            self._terms[node.out(slot)] = term

    def result(self) -> Lowered:
        if any(each.shape[:1] != (self._batch,) for each in self._graph.heads):
            raise CannotCompile("the cell's output and states must each have a row for each input")
        output, *next_states = map(self.term, self._graph.heads)
        if [each.width for each in next_states] != [each.width for each in self._states]:
            raise CannotCompile("the cell gives states of other sizes than its state_info has")
        used = terms.upstream([output, *next_states])
        read = {*used, *(each.detail.weight for each in used if each.kind == "product")}
        sources = {term: value for term, value in self._sources.items() if term in read}
        weights = [term for term, value in sources.items() if self.is_constant(value)]
        inputs = [term for term in sources if term not in weights]
        return Lowered(
            Step(self.dtype, inputs, self._states, weights, output, next_states), sources
        )

    def is_constant(self, value: Value) -> bool:
        return value.node in self._constants

    def shape(self, value: Value) -> Shape:
        """Returns the shape of one row's part of the value."""
        first, *others = value.shape
        return value.shape if self.is_constant(value) else (first // self._batch, *others)

    def term(self, value: Value) -> Term:
        if value not in self._terms:
            self._terms[value] = given(math.prod(self.shape(value)))
            self._sources[self._terms[value]] = value
        return self._terms[value]

    def positions(self, value: Value) -> Array:
        return np.arange(self.term(value).width).reshape(self.shape(value))

    def moved(self, value: Value, move: Callable[[Array], Array]) -> Term:
        return gathered(self.term(value), move(self.positions(value)))

    def broadcast(self, value: Value, like: Value) -> Term:
        if self.is_constant(value):
            has_rows = len(value.shape) == len(like.shape) and value.shape[0] > 1
        else:
            has_rows = len(value.shape) != len(like.shape)
        if has_rows:
            raise _NoRule(_MIXES_ROWS)
        return _broadcast(self.term(value), self.shape(value), self.shape(like))

    def axes(self, value: Value, axes: Sequence[int]) -> list[int]:
        """Counts the axes from the front. None of them may be the batch."""
        found = [axis % len(value.shape) for axis in axes]
        if 0 in found:
            raise _NoRule(_MIXES_ROWS)
        return found


RULES = Translations()
"""The operators that are not lowered to the elementwise term of the same name."""


def _broadcast(term: Term, shape: Sequence[int], wanted: Sequence[int]) -> Term:
    return gathered(term, np.broadcast_to(np.arange(term.width).reshape(shape), wanted))


def _float32(node: Node, name: str) -> float:
    """Reads an attribute that MXNet rounds to float32, whatever the data's type."""
    with np.errstate(over="ignore"):
        return float(np.float32(node.number(name)))


def _elementwise(at: _Lowering, node: Node) -> Term:
    operands: list[Term] = [at.broadcast(each, node.out()) for each in node.inputs]
    if node.op.endswith("_scalar"):
        operands.insert(node.op not in SCALAR_FIRST, number(node.number("scalar")))
    kind = BINARY.get(node.op, node.op)
    if kind == "power" and operands[1].kind == "number" and operands[1].detail == 2:
        return apply("square", operands[0])
    return apply(kind, *operands)


@RULES.register("Activation", "LeakyReLU")
def _activation(at: _Lowering, node: Node) -> Term:
    kind, x = node.attrs["act_type"], at.term(node.inputs[0])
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
        raise _NoRule("has no kernel")
    return apply("where", apply("greater", x, 0), x, below)


@RULES.register("hard_sigmoid")
def _hard_sigmoid(at: _Lowering, node: Node) -> Term:
    line = at.term(node.inputs[0]) * _float32(node, "alpha") + _float32(node, "beta")
    return apply("minimum", 1, apply("maximum", 0, line))  # in this order, a bound wins a tie


@RULES.register("clip")
def _clip(at: _Lowering, node: Node) -> Term:
    return apply("clip", at.term(node.inputs[0]), _float32(node, "a_min"), _float32(node, "a_max"))


@RULES.register("add_n")
def _add_n(at: _Lowering, node: Node) -> Term:
    return functools.reduce(operator.add, map(at.term, node.inputs))


@RULES.register("where")
def _where(at: _Lowering, node: Node) -> Term:
    test, a, b = map(at.term, node.inputs)
    return apply("where", terms.repeated(test, a.width), a, b)  # a test may be one for each row


@RULES.register("Dropout")
def _dropout(at: _Lowering, node: Node) -> Term:
    [data], rate = node.inputs, _float32(node, "p")
    if rate >= 1:
        raise _NoRule("drops everything")
    if not rate:
        return at.term(data)
    shared = at.axes(data, node.integers("axes"))
    shape = [1 if axis in shared else size for axis, size in enumerate(at.shape(data))]
    mask = Term("mask", math.prod(shape), detail=Dropout(rate, node.attrs["mode"] == "always"))
    return at.term(data) * _broadcast(mask, shape, at.shape(data))


@RULES.register("zeros_like", "ones_like", "_zeros", "_ones")
def _filled(at: _Lowering, node: Node) -> Term:
    return spread(number("ones" in node.op), math.prod(at.shape(node.out())))


# Products


def _products(at: _Lowering, node: Node, is_transposed: bool, inputs: int) -> Term:
    data, weight = node.inputs[:2]
    if not at.is_constant(weight) or len(weight.shape) != 2:
        raise _NoRule("multiplies by something else than a matrix of weights")
    matrix = Matrix(at.term(weight), inputs, node.out().shape[-1], is_transposed)
    row = at.term(data)
    if row.width > _MOST_PRODUCTS * inputs:
        raise _NoRule(f"takes more than {_MOST_PRODUCTS} products for each row")
    starts = range(0, row.width, inputs)
    return joined([terms.product(terms.sliced(row, start, inputs), matrix) for start in starts])


@RULES.register("FullyConnected")
def _dense(at: _Lowering, node: Node) -> Term:
    result = _products(at, node, False, node.inputs[1].shape[-1])
    return result + at.broadcast(node.inputs[2], node.out()) if node.inputs[2:] else result


@RULES.register("dot", "_linalg_gemm2")
def _dot(at: _Lowering, node: Node) -> Term:
    if node.flag("transpose_a") or len(node.inputs[0].shape) < 2:
        raise _NoRule(_MIXES_ROWS)
    result = _products(at, node, not node.flag("transpose_b"), node.inputs[0].shape[-1])
    return result * node.number("alpha") if node.number("alpha", 1) != 1 else result


# Moving features


@RULES.register("_copy", "Cast", "Reshape", "reshape_like", "Flatten", "expand_dims", "squeeze")
def _same_features(at: _Lowering, node: Node) -> Term:
    term = at.term(node.inputs[0])
    if at.is_constant(node.inputs[0]) or term.width != math.prod(at.shape(node.out())):
        raise _NoRule(_MIXES_ROWS)
    return term


@RULES.register("broadcast_to", "broadcast_like", "broadcast_axis")
def _broadcast_to(at: _Lowering, node: Node) -> Term:
    return at.broadcast(node.inputs[0], node.out())


@RULES.register("SliceChannel", "_split_v2")
def _split(at: _Lowering, node: Node) -> list[Term]:
    [data], [axis] = node.inputs, at.axes(node.inputs[0], [axis_of(node)])
    # `indices` starts with the 0 at which the first part does.
    parts = node.integer("num_outputs") or node.integer("sections") or node.integers("indices")[1:]
    return [gathered(at.term(data), each) for each in np.split(at.positions(data), parts, axis)]


@RULES.register("slice", "slice_axis")
def _slice(at: _Lowering, node: Node) -> Term:
    [data], strides = node.inputs, node.optionals("step")
    begins, ends = node.optionals("begin"), node.optionals("end") or [None]
    cuts = list(map(slice, begins, ends, strides or [None] * len(begins)))
    if node.op == "slice_axis":
        cuts = [slice(None)] * axis_of(node) + cuts
    if cuts[0].start or cuts[0].stop is not None or cuts[0].step not in (None, 1):
        raise _NoRule(_MIXES_ROWS)
    return at.moved(data, lambda x: x[tuple(cuts)])


@RULES.register("Concat", "stack")
def _join(at: _Lowering, node: Node) -> Term:
    [axis] = at.axes(node.out(), [node.integer("dim" if node.op == "Concat" else "axis")])
    starts = np.cumsum([0, *(at.term(each).width for each in node.inputs)])
    positions = [start + at.positions(each) for start, each in zip(starts, node.inputs)]
    join: Callable[..., Array] = np.concatenate if node.op == "Concat" else np.stack
    return gathered(joined(list(map(at.term, node.inputs))), join(positions, axis))


@RULES.register("transpose")
def _transpose(at: _Lowering, node: Node) -> Term:
    [data], order = node.inputs, node.integers("axes")
    at.axes(data, order[1:] or [0])
    return at.moved(data, lambda x: x.transpose(order))


@RULES.register("SwapAxis")
def _swap_axes(at: _Lowering, node: Node) -> Term:
    first, second = at.axes(node.inputs[0], [node.integer("dim1"), node.integer("dim2")])
    return at.moved(node.inputs[0], lambda x: x.swapaxes(first, second))


@RULES.register("reverse")
def _reverse(at: _Lowering, node: Node) -> Term:
    axes = at.axes(node.inputs[0], node.integers("axis"))
    return at.moved(node.inputs[0], lambda x: np.flip(x, axes))


@RULES.register("repeat")
def _repeat(at: _Lowering, node: Node) -> Term:
    [axis] = at.axes(node.inputs[0], [node.integer("axis")])
    return at.moved(node.inputs[0], lambda x: x.repeat(node.integer("repeats"), axis))


@RULES.register("tile")
def _tile(at: _Lowering, node: Node) -> Term:
    [data], result = node.inputs, node.out().shape
    if len(data.shape) != len(result) or data.shape[0] != result[0]:
        raise _NoRule(_MIXES_ROWS)
    return at.moved(data, lambda x: np.tile(x, node.integers("reps")))


# Reductions and norms


class _Groups:
    """A value's features, reordered so that those along some axes lie side by side."""

    def __init__(self, at: _Lowering, value: Value, axes: Sequence[int]) -> None:
        axes, shape = at.axes(value, axes), at.shape(value)
        others = [axis for axis in range(len(shape)) if axis not in axes]
        self._order = at.positions(value).transpose([*others, *axes]).ravel()
        self.features = gathered(at.term(value), self._order)
        self.count = math.prod(shape[axis] for axis in others)
        self.size = self.features.width // self.count

    def reduced(self, kind: str, term: Term) -> Term:
        return terms.reduced(kind, term, self.count)

    def each(self, term: Term) -> Term:
        """Gives a group's value to each of its features."""
        return terms.repeated(term, self.features.width)

    def in_first_order(self, term: Term) -> Term:
        return gathered(term, np.argsort(self._order))


@RULES.register("sum", "mean", "max", "min", "norm")
def _reduction(at: _Lowering, node: Node) -> Term:
    [data], rank = node.inputs, len(node.inputs[0].shape)
    axes = [axis % rank for axis in node.integers("axis")]
    if node.flag("exclude"):
        axes = [axis for axis in range(rank) if axis not in axes]
    groups = _Groups(at, data, axes or [0])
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
def _cumsum(at: _Lowering, node: Node) -> Term:
    groups = _Groups(at, node.inputs[0], [node.integer("axis")])
    x = groups.features
    return groups.in_first_order(Term("cumsum", x.width, (x,), groups.size))


@RULES.register("softmax", "log_softmax", "softmin")
def _softmax(at: _Lowering, node: Node) -> Term:
    if node.inputs[1:]:
        raise _NoRule("takes lengths")
    groups = _Groups(at, node.inputs[0], [axis_of(node)])
    x = -groups.features if node.op == "softmin" else groups.features
    # Less their largest, no power overflows.
    x = x - groups.each(apply("BlockGrad", groups.reduced("max", x)))
    if (temperature := node.number("temperature", 1)) != 1:
        x = x / temperature
    powers = apply("exp", x)
    total = groups.reduced("sum", powers)
    if node.op == "log_softmax":
        return groups.in_first_order(x - groups.each(apply("log", total)))
    return groups.in_first_order(powers * groups.each(apply("reciprocal", total)))


@RULES.register("LayerNorm")
def _layer_norm(at: _Lowering, node: Node) -> Term:
    (data, gain, shift), axis = node.inputs, axis_of(node)
    if node.flag("output_mean_var"):
        raise _NoRule("puts out its mean and variance")
    groups = _Groups(at, data, [axis])
    centred = groups.features - groups.each(groups.reduced("sum", groups.features) / groups.size)
    variance = groups.reduced("sum", apply("square", centred)) / groups.size
    normed = centred * groups.each(apply("rsqrt", variance + _float32(node, "eps")))
    shape = at.shape(data)
    along = [size if n == axis else 1 for n, size in enumerate(shape)]
    gains, shifts = (_broadcast(at.term(each), along, shape) for each in (gain, shift))
    return groups.in_first_order(normed) * gains + shifts


@RULES.register("L2Normalization")
def _l2_normalization(at: _Lowering, node: Node) -> Term:
    axes = range(1, len(node.out().shape))
    by_mode = {"instance": axes, "channel": axes[:1], "spatial": axes[1:]}
    groups = _Groups(at, node.inputs[0], by_mode[node.attrs["mode"]])
    squares = groups.reduced("sum", apply("square", groups.features))
    scale = apply("rsqrt", squares + _float32(node, "eps"))
    return groups.in_first_order(groups.features * groups.each(scale))
