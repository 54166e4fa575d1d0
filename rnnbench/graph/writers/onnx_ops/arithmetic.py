"""Operators that work element by element."""

from __future__ import annotations

import math
from typing import Callable

from rnnbench.base.errors import Unsupported

from ...ir import attributes
from ...ir.nodes import Node
from ...ir.operator_table import BINARY, IDENTITIES, ROUNDING, SCALAR_FIRST, UNARY
from ..walk import drops_nan, rounds_in_float64
from .translator import Translator, translates

Number = Callable[[float], str]
"""Makes a constant of the input's type."""

_SAME = "Abs Exp Log Sqrt Reciprocal Floor Ceil Sin Cos Tan Sinh Cosh Tanh Erf Relu Softsign"
_NAMED = {
    **{name.lower(): name for name in _SAME.split()},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "negative": "Neg",
    "sigmoid": "Sigmoid",
}


def _round(b: Translator, x: str, number: Number) -> str:
    """Writes MXNet's `round`, whose halves go away from zero. ONNX's go to the even neighbour."""
    size = b.Abs(x)
    is_up = b.GreaterOrEqual(b.Sub(size, b.Floor(size)), number(0.5))
    return b.Mul(b.Sign(x), b.Where(is_up, b.Ceil(size), b.Floor(size)))


def _rint(b: Translator, x: str, number: Number) -> str:
    """Writes MXNet's `rint`, whose halves go down."""
    return b.Where(b.LessOrEqual(b.Sub(x, b.Floor(x)), number(0.5)), b.Floor(x), b.Ceil(x))


def _truncate(b: Translator, x: str, number: Number) -> str:
    return b.Mul(b.Sign(x), b.Floor(b.Abs(x)))


def log1p(b: Translator, x: str, number: Number) -> str:
    """Writes log(1 + x).

    The last factor undoes the rounding of 1 + x, which would lose a small x.
    """
    total = b.Add(x, number(1))
    kept = b.Sub(total, number(1))
    return b.Where(
        b.Or(b.Equal(kept, number(0)), b.Equal(x, number(math.inf))),
        x,
        b.Mul(b.Log(total), b.Div(x, kept)),
    )


def _expm1(b: Translator, x: str, number: Number) -> str:
    series = b.Mul(x, b.Add(b.Mul(x, b.Add(b.Div(x, number(6)), number(0.5))), number(1)))
    return b.Where(b.Less(b.Abs(x), number(0.01)), series, b.Sub(b.Exp(x), number(1)))


def _logarithm(b: Translator, x: str, base: int) -> str:
    """Writes a logarithm to a base.

    Computes in float64, so that it is exact at the base's powers, of which people take the floor.
    """
    quotient = b.Div(b.Log(b.cast(x, "float64")), b.scalar(math.log(base), "float64"))
    whole = b.Floor(b.cast(b.Add(quotient, b.scalar(0.5, "float64")), "float32"))
    whole = b.cast(whole, "float64")
    is_power = b.Less(b.Abs(b.Sub(quotient, whole)), b.scalar(1e-13, "float64"))
    return b.CastLike(b.Where(is_power, whole, quotient), x)


_FORMULAS: dict[str, Callable[[Translator, str, Number], str]] = {
    "rsqrt": lambda b, x, _: b.Reciprocal(b.Sqrt(x)),
    "square": lambda b, x, _: b.Mul(x, x),
    "log2": lambda b, x, _: _logarithm(b, x, 2),
    "log10": lambda b, x, _: _logarithm(b, x, 10),
    "logical_not": lambda b, x, number: b.CastLike(b.Equal(x, number(0)), x),
    # ONNX's Sign passes a NaN on, and MXNet's gives 0, with which people mask missing values.
    "sign": lambda b, x, number: b.Where(b.Equal(x, x), b.Sign(x), number(0)),
    "log1p": log1p,
    "expm1": _expm1,
    "round": _round,
    "rint": _rint,
    "fix": _truncate,
    "trunc": _truncate,
}


def _number(b: Translator, node: Node) -> Number:
    return lambda value: b.scalar(value, node.inputs[0].dtype)


@translates(*UNARY)
def _unary(b: Translator, node: Node, x: str) -> str:
    name = node.attrs["act_type"] if node.op == "Activation" else node.op
    if drops_nan(node):
        return b.at_least(x, 0, node.dtype)
    if rounds_in_float64(node):
        x = b.whole(b.cast(x, "float64"))
    if name in ROUNDING and not node.dtype.startswith("float"):
        return x
    if name == "sigmoid" and node in b.magnified:
        # ONNX Runtime's own sigmoid gives 0 in the place of a tiny value.
        return b.Reciprocal(b.Add(b.Exp(b.Neg(x)), b.scalar(1, node.dtype)))
    if name in _FORMULAS:
        return _FORMULAS[name](b, x, _number(b, node))
    if name not in (*_NAMED, "softrelu"):
        raise Unsupported(f"its activation is {name}")
    return b.one(_NAMED.get(name, "Softplus"), x)


@translates("LeakyReLU")
def _leaky(b: Translator, node: Node, x: str, gamma: str = "") -> str:
    kind, slope = node.attrs["act_type"], node.number("slope")
    if kind == "prelu":
        # One slope for each channel, unless the slopes have the data's own rank.
        later = len(node.inputs[0].shape) - 2 if len(node.inputs[1].shape) == 1 else 0
        return b.PRelu(x, b.reshaped(gamma, -1, *[1] * later) if later > 0 else gamma)
    if kind == "selu":
        return b.Selu(x)
    if kind == "gelu":
        root, one, half = map(_number(b, node), (math.sqrt(2), 1, 0.5))
        return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, root)), one)), half)
    if kind == "rrelu":
        raise Unsupported("rrelu's slope is not defined outside training")
    return b.one("Elu" if kind == "elu" else "LeakyRelu", x, alpha=slope)


@translates("hard_sigmoid")
def _hard_sigmoid(b: Translator, node: Node, x: str) -> str:
    return b.HardSigmoid(x, alpha=node.number("alpha"), beta=node.number("beta"))


@translates("clip")
def _clip(b: Translator, node: Node, x: str) -> str:
    low, high = attributes.clip_bounds(node)
    if node.dtype.startswith("float"):
        return b.Clip(x, *map(_number(b, node), (low, high)))
    clipped = b.Clip(b.whole(x), b.scalar(low, "int64"), b.scalar(high, "int64"))
    return b.cast(clipped, node.dtype)


@translates(*IDENTITIES)
def _identity(b: Translator, node: Node, x: str) -> str:
    return x


@translates("Cast", "amp_cast")
def _cast(b: Translator, node: Node, x: str) -> str:
    return b.cast(x, node.dtype)


@translates("_contrib_div_sqrt_dim")
def _div_sqrt_dim(b: Translator, node: Node, x: str) -> str:
    return b.Div(x, b.Sqrt(b.cast(b.size(x, -1), node.dtype)))


def _compared(op: str, negated: bool = False) -> Callable[..., str]:
    """Returns the translation of a comparison, which gives 0 or 1 in the operands' own type."""

    def write(b: Translator, x: str, y: str) -> str:
        if op in ("And", "Or", "Xor"):
            answer = b.one(op, b.cast(x, "bool"), b.cast(y, "bool"))
        else:
            answer = b.one(op, x, y)
        return b.CastLike(b.Not(answer) if negated else answer, x)

    return write


def _modulo(b: Translator, x: str, y: str) -> str:
    """Writes MXNet's `mod`, which has the divisor's sign, and is 0 for a divisor of 0."""
    zero = b.CastLike(b.scalar(0, "float32"), x)
    by_zero = b.Equal(y, zero)
    rest = b.Mod(x, b.Add(y, b.CastLike(by_zero, y)), fmod=1)
    is_opposed = b.Less(b.Mul(b.Sign(rest), b.Sign(y)), zero)
    return b.Where(by_zero, zero, b.Where(is_opposed, b.Add(rest, y), rest))


def _hypot(b: Translator, x: str, y: str) -> str:
    """Writes `hypot`, in which an infinity wins even over a NaN."""
    infinity = b.CastLike(b.scalar(math.inf, "float32"), x)
    is_infinite = b.Or(b.Equal(b.Abs(x), infinity), b.Equal(b.Abs(y), infinity))
    return b.Where(is_infinite, infinity, b.Sqrt(b.Add(b.Mul(x, x), b.Mul(y, y))))


_BINARY: dict[str, str | Callable[..., str]] = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "mod": _modulo,
    "hypot": _hypot,
    "equal": _compared("Equal"),
    "not_equal": _compared("Equal", negated=True),
    "greater": _compared("Greater"),
    "greater_equal": _compared("GreaterOrEqual"),
    "lesser": _compared("Less"),
    "lesser_equal": _compared("LessOrEqual"),
    **{f"logical_{name.lower()}": _compared(name) for name in ("And", "Or", "Xor")},
}


@translates(*BINARY)
def _binary(b: Translator, node: Node, x: str, y: str = "") -> str:
    if not y:
        y = b.scalar(node.number("scalar"), node.inputs[0].dtype)
        x, y = (y, x) if node.op in SCALAR_FIRST else (x, y)
    if (BINARY[node.op], node.dtype) == ("mod", "int64"):  # MXNet takes it in float64
        return b.whole(_modulo(b, b.cast(x, "float64"), b.cast(y, "float64")))
    translation = _BINARY[BINARY[node.op]]
    return b.one(translation, x, y) if isinstance(translation, str) else translation(b, x, y)


@translates("add_n")
def _add_n(b: Translator, node: Node, total: str, *others: str) -> str:
    for other in others:
        total = b.Add(total, other)
    return total


@translates("where")
def _where(b: Translator, node: Node, condition: str, x: str, y: str) -> str:
    # A condition with one axis chooses whole rows.
    extra = len(node.inputs[1].shape) - len(node.inputs[0].shape)
    condition = b.reshaped(condition, -1, *[1] * extra) if extra else condition
    return b.Where(b.cast(condition, "bool"), x, y)
