"""The random operators that ONNX has, or that follow directly from a uniform draw."""

from __future__ import annotations

from ...nodes import Node
from .translator import Translator, translates

_PARAMETERS = {
    "uniform": {"low": 0, "high": 1},
    "normal": {"loc": 0, "scale": 1},
    "exponential": {"lam": 1},
}
_FORMS = ("_random_{}", "_random_{}_like", "_sample_{}")
_KINDS = {form.format(kind): kind for kind in _PARAMETERS for form in _FORMS}


@translates(*_KINDS)
def _sampler(b: Translator, node: Node, *inputs: str) -> str:
    kind, draws = _KINDS[node.op], node.integers("shape")
    if node.op.startswith("_sample"):
        # Each element of the inputs gives the parameters for its own draws.
        shape, last = b.joined([b.Shape(inputs[0]), *draws]), b.integers(*range(-len(draws), 0))
        given = [b.cast(b.Unsqueeze(x, last) if draws else x, node.dtype) for x in inputs]
    else:
        shape = b.Shape(inputs[0]) if inputs else b.inferred_shape(node)
        given = [b.scalar(node.number(*each), node.dtype) for each in _PARAMETERS[kind].items()]
    like = b.filled(shape, 0, node.dtype)
    if kind == "normal":
        return b.Add(b.Mul(b.RandomNormalLike(like), given[1]), given[0])
    drawn = b.RandomUniformLike(like)
    if kind == "uniform":
        return b.Add(b.Mul(drawn, b.Sub(given[1], given[0])), given[0])
    return b.Div(b.Neg(b.Log(b.Sub(b.scalar(1, node.dtype), drawn))), given[0])


@translates("_sample_multinomial")
def _multinomial(b: Translator, node: Node, chances: str) -> list[str]:
    """As MXNet draws: the first class at which the running sum passes a uniform number."""
    last, draws = b.integers(-1), node.integers("shape")
    if draws:
        chances = b.Unsqueeze(chances, b.integers(*range(-1 - len(draws), -1)))
        chances = b.Expand(chances, b.integers(*draws, 1))
    elif len(node.inputs[0].shape) < 2:
        chances = b.Unsqueeze(chances, b.integers(0))
    # Without the last class, which takes whatever the others leave.
    sums = b.sliced(b.CumSum(chances, b.scalar(-1, "int64")), -1, 0, -1)
    passed = b.LessOrEqual(sums, b.RandomUniformLike(b.sliced(chances, -1, 0, 1)))
    chosen = b.ReduceSum(b.whole(passed), last)
    results = b.cast(chosen, node.dtype), b.Log(b.GatherElements(chances, chosen, axis=-1))
    return [b.Squeeze(each, last) for each in results]
