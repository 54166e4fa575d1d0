"""The C and the derivative of each kind of term.

Where a function has a kink, a tie or a NaN, both follow MXNet.
"""

from __future__ import annotations

import math
from typing import Callable, NamedTuple, Optional, Sequence

import numpy as np

from .terms import Term, apply, gathered, joined, number, product, reduced, repeated, spread

Derivative = Callable[..., Sequence[Optional[Term]]]
"""Takes the result's gradient `g`, the result `y` and the inputs. Returns each input's gradient."""


class Operator(NamedTuple):
    value: str
    """The C for one feature, without branches. Empty where `row_work` writes the loop."""
    derivative: Derivative | None = None
    """Returns the inputs' gradients. It is None where no gradient passes."""
    is_scalar: bool = False
    """Whether it calls the C library, which would keep a whole loop from being vectorized."""


def _only_where(test: str, a: Term, b: Term | float, gradient: Term) -> Term:
    """Returns the gradient where the comparison `test` of `a` and `b` holds, and 0 elsewhere."""
    return apply("where", apply(test, a, b), gradient, 0)


def _of_power(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    return [g * b * apply("power", a, b - 1), g * y * apply("log", a)]


def _of_clip(g: Term, _: Term, a: Term, low: Term, high: Term) -> list[Term | None]:
    is_outside = apply("logical_or", apply("lesser", a, low), apply("greater", a, high))
    return [apply("where", is_outside, 0, g), None, None]


def _of_max(g: Term, y: Term, a: Term) -> list[Term]:
    """Differentiates `max`. Every feature that ties for the largest gets the whole gradient."""
    return [_only_where("equal", a, repeated(y, a.width), repeated(g, a.width))]


def _of_gather(g: Term, y: Term, a: Term) -> list[Term]:
    """Differentiates `gather`.

    Each feature sums the gradients of its copies, padded with zeros to the same count for all.
    """
    copies: list[list[int]] = [[] for _ in range(a.width)]
    for place, source in enumerate(y.detail):
        copies[source].append(place)
    most = max(map(len, copies))
    table = np.array([each + [y.width] * (most - len(each)) for each in copies])
    padded = joined([g, number(0)]) if table.max() == y.width else g
    return [reduced("sum", gathered(padded, table), a.width)]


def _of_cumsum(g: Term, y: Term, _: Term) -> list[Term]:
    backwards = np.arange(y.width).reshape(-1, y.detail)[:, ::-1]
    return [gathered(Term("cumsum", y.width, (gathered(g, backwards),), y.detail), backwards)]


OPERATORS = {
    # Arithmetic
    "add": Operator("{0} + {1}", lambda g, y, a, b: [g, g]),
    "sub": Operator("{0} - {1}", lambda g, y, a, b: [g, -g]),
    "mul": Operator("{0} * {1}", lambda g, y, a, b: [g * b, g * a]),
    "div": Operator("{0} / {1}", lambda g, y, a, b: [g / b, -(g * y / b)]),
    "negative": Operator("-{0}", lambda g, y, a: [-g]),
    "abs": Operator("fabs({0})", lambda g, y, a: [g * apply("sign", a)]),
    "square": Operator("{0} * {0}", lambda g, y, a: [g * a * 2]),
    "sqrt": Operator("sqrt({0})", lambda g, y, a: [g * 0.5 / y]),
    "rsqrt": Operator("1 / sqrt({0})", lambda g, y, a: [g * -0.5 * y / a]),
    "reciprocal": Operator("1 / {0}", lambda g, y, a: [-(g * y * y)]),
    "power": Operator("pow({0}, {1})", _of_power, is_scalar=True),
    "exp": Operator("exponential({0})", lambda g, y, a: [g * y]),
    "expm1": Operator("exponential_minus_1({0})", lambda g, y, a: [g * apply("exp", a)]),
    "log": Operator("log({0})", lambda g, y, a: [g / a], is_scalar=True),
    "log1p": Operator("log1p({0})", lambda g, y, a: [g / (a + 1)], is_scalar=True),
    "sin": Operator("sin({0})", lambda g, y, a: [g * apply("cos", a)], is_scalar=True),
    "cos": Operator("cos({0})", lambda g, y, a: [-(g * apply("sin", a))], is_scalar=True),
    "arctan": Operator("atan({0})", lambda g, y, a: [g / (a * a + 1)], is_scalar=True),
    "erf": Operator(
        "erf({0})",
        lambda g, y, a: [g * apply("exp", -(a * a)) * (2 / math.sqrt(math.pi))],
        is_scalar=True,
    ),
    # Activations
    "sigmoid": Operator("logistic({0})", lambda g, y, a: [g * y * (1 - y)]),
    "tanh": Operator("hyperbolic_tangent({0})", lambda g, y, a: [g * (1 - y * y)]),
    "relu": Operator("choose({0} <= 0, 0, {0})", lambda g, y, a: [_only_where("greater", a, 0, g)]),
    "softsign": Operator(
        "{0} / (1 + fabs({0}))", lambda g, y, a: [g / apply("square", apply("abs", a) + 1)]
    ),
    "softrelu": Operator(
        "choose({0} > 20, {0}, log1p(exp({0})))",
        lambda g, y, a: [g * apply("sigmoid", a)],
        is_scalar=True,
    ),
    # Selections
    "where": Operator(
        "choose({0} != 0, {1}, {2})",
        lambda g, y, test, a, b: [None, apply("where", test, g, 0), apply("where", test, 0, g)],
    ),
    "clip": Operator("between({0}, {1}, {2})", _of_clip),
    "maximum": Operator(
        "choose(({0} > {1}) | ({0} != {0}), {0}, {1})",
        lambda g, y, a, b: [_only_where("greater_equal", a, b, g), _only_where("lesser", a, b, g)],
    ),
    "minimum": Operator(
        "choose(({0} < {1}) | ({0} != {0}), {0}, {1})",
        lambda g, y, a, b: [_only_where("lesser_equal", a, b, g), _only_where("greater", a, b, g)],
    ),
    # No gradient
    "BlockGrad": Operator("{0}"),
    "sign": Operator("choose({0} > 0, 1, choose({0} < 0, -1, 0))"),
    "floor": Operator("floor({0})"),
    "ceil": Operator("ceil({0})"),
    "round": Operator("round({0})"),
    "trunc": Operator("trunc({0})"),
    "equal": Operator("choose({0} == {1}, 1, 0)"),
    "not_equal": Operator("choose({0} != {1}, 1, 0)"),
    "greater": Operator("choose({0} > {1}, 1, 0)"),
    "greater_equal": Operator("choose({0} >= {1}, 1, 0)"),
    "lesser": Operator("choose({0} < {1}, 1, 0)"),
    "lesser_equal": Operator("choose({0} <= {1}, 1, 0)"),
    "logical_and": Operator("choose(({0} != 0) & ({1} != 0), 1, 0)"),
    "logical_or": Operator("choose(({0} != 0) | ({1} != 0), 1, 0)"),
    "logical_not": Operator("choose({0} == 0, 1, 0)"),
    # Across features. A slice's gradient is a part of its input's, which `backward` assembles.
    "product": Operator("", lambda g, y, a: [product(g, y.detail.transposed())]),
    "sum": Operator("", lambda g, y, a: [repeated(g, a.width)]),
    "max": Operator("", _of_max),
    "cumsum": Operator("", _of_cumsum),
    "spread": Operator("", lambda g, y, a: [reduced("sum", g)]),
    "gather": Operator("", _of_gather),
    "slice": Operator("", lambda g, y, a: [g]),
    "join": Operator("", lambda g, y, *parts: _cut_like(g, parts)),
}


def _cut_like(term: Term, parts: Sequence[Term]) -> list[Term]:
    """Cuts a term into consecutive pieces that are as wide as the `parts`."""
    ends = np.cumsum([part.width for part in parts])
    return [gathered(term, np.arange(end - x.width, end)) for x, end in zip(parts, ends)]


def is_elementwise(kind: str) -> bool:
    return kind in OPERATORS and bool(OPERATORS[kind].value)


def input_gradients(term: Term, gradient: Term) -> list[tuple[Term, Term]]:
    """Returns each input through which a gradient passes, with that gradient."""
    derivative = OPERATORS[term.kind].derivative
    gradients = derivative(gradient, term, *term.inputs) if derivative else []
    found = [(each, its) for each, its in zip(term.inputs, gradients) if its is not None]
    if not is_elementwise(term.kind):
        return found
    # An operand of width 1 went with every feature.
    return [(each, reduced("sum", spread(its, term.width), each.width)) for each, its in found]
