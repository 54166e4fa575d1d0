"""Operators that work element by element."""

from __future__ import annotations

from rnnbench.base.errors import Unsupported

from ....ir import attributes
from ....ir.nodes import Node
from ....ir.operator_table import BINARY, IDENTITIES, ROUNDING, SCALAR_FIRST, UNARY
from ...walk import drops_nan, rounds_in_float64
from ..translator import Translator, listed, number, translates

_UNARY = {
    **{name: f"{{0}}.{name}()" for name in UNARY},
    "relu": "F.relu({0})",
    "softsign": "F.softsign({0})",
    "softrelu": "F.softplus({0})",
    "negative": "-{0}",
    "logical_not": "({0} == 0).to({0}.dtype)",
    # PyTorch rounds halves to even. MXNet's `round` takes them away from zero, and `rint` down.
    "round": "{0}.trunc() + (2 * {0}.frac()).trunc().nan_to_num()",
    "rint": "{0}.floor() + ({0} - {0}.floor() > 0.5)",
}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "greater": ">",
    "greater_equal": ">=",
    "lesser": "<",
    "lesser_equal": "<=",
}
_WITH_SCALAR = {"maximum": "{}.clamp(min={})", "minimum": "{}.clamp(max={})", "power": "{}.pow({})"}


@translates(*UNARY)
def _unary(b: Translator, node: Node, x: str) -> str:
    name = node.attrs["act_type"] if node.op == "Activation" else node.op
    if name not in _UNARY:
        raise Unsupported(f"its activation is {name}")
    if drops_nan(node):
        return f"relu({x})"
    if rounds_in_float64(node):
        x += ".double().long()"
    is_whole = name in ROUNDING and not node.dtype.startswith("float")
    return x if is_whole else _UNARY[name].format(x)


@translates("LeakyReLU")
def _leaky(b: Translator, node: Node, x: str, gamma: str = "") -> str:
    kind, slope = node.attrs["act_type"], number(node.number("slope"))
    if kind == "rrelu":
        raise Unsupported("rrelu's slope is not defined outside training")
    if kind == "prelu" and len(node.inputs[1].shape) > 1:
        return f"torch.where({x} > 0, {x}, {x} * {gamma})"
    if kind == "prelu":
        layer = b.layers.holding(f"nn.PReLU({node.inputs[1].shape[0]})", {"weight": node.inputs[1]})
        return f"{layer}({x})" if layer else f"F.prelu({x}, {gamma})"
    if kind == "selu":
        return f"F.selu({x})"
    if kind == "gelu":  # PyTorch's makes a NaN of infinity
        return f"torch.where({x} == torch.inf, {x}, F.gelu({x}))"
    return f"F.{'elu' if kind == 'elu' else 'leaky_relu'}({x}, {slope})"


@translates("hard_sigmoid")
def _hard_sigmoid(b: Translator, node: Node, x: str) -> str:
    return f"({x} * {number(node.number('alpha'))} + {number(node.number('beta'))}).clamp(0, 1)"


@translates("clip")
def _clip(b: Translator, node: Node, x: str) -> str:
    return f"{x}.clamp({listed(number(each, node.dtype) for each in attributes.clip_bounds(node))})"


@translates(*IDENTITIES)
def _identity(b: Translator, node: Node, x: str) -> str:
    return f"{x}.detach()" if node.op == "BlockGrad" else x


@translates("Cast", "amp_cast")
def _cast(b: Translator, node: Node, x: str) -> str:
    return b.cast(x, node.dtype)


@translates("_contrib_div_sqrt_dim")
def _div_sqrt_dim(b: Translator, node: Node, x: str) -> str:
    return f"{x} / torch.sym_sqrt({x}.shape[-1])"


@translates(*BINARY)
def _binary(b: Translator, node: Node, x: str, y: str = "") -> str:
    kind, dtype, array = BINARY[node.op], node.inputs[0].dtype, x
    if not y:
        y = number(node.number("scalar"), dtype)
        if kind in _WITH_SCALAR and node.op not in SCALAR_FIRST:
            return _WITH_SCALAR[kind].format(x, y)
        if kind in ("add", "sub") and y.startswith("-") and node.op not in SCALAR_FIRST:
            kind, y = {"add": "sub", "sub": "add"}[kind], y[1:]
        if kind not in (*_SIGNS, *_COMPARISONS):
            y = f"torch.full_like({x}, {y})"
        x, y = (y, x) if node.op in SCALAR_FIRST else (x, y)
    if kind == "div" and not dtype.startswith("float"):
        return f'torch.div({x}, {y}, rounding_mode="trunc")'
    if kind in _SIGNS:
        return f"{x} {_SIGNS[kind]} {y}"
    if kind in _COMPARISONS:
        return f"({x} {_COMPARISONS[kind]} {y}).to({array}.dtype)"
    function = {"mod": "modulo", "power": "torch.pow"}.get(kind, f"torch.{kind}")
    return f"{function}({x}, {y})" + (f".to({array}.dtype)" if "logical" in kind else "")


@translates("add_n")
def _add_n(b: Translator, node: Node, *terms: str) -> str:
    return f"sum({b.sequence(node.inputs)})" if len(terms) > 3 else " + ".join(terms)


@translates("where")
def _where(b: Translator, node: Node, condition: str, x: str, y: str) -> str:
    # A condition with one axis chooses whole rows.
    extra = len(node.inputs[1].shape) - len(node.inputs[0].shape)
    spread = f"[{listed([':', *[None] * extra])}]" if extra else ""
    return f"torch.where({condition}{spread} != 0, {x}, {y})"
