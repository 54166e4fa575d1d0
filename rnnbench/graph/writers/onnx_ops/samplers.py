"""Random operators. ONNX draws only uniform and normal values, and the others are built on those.

A rejection method makes all its tries side by side, so no sampler needs a loop.
"""

from __future__ import annotations

import math
from typing import Callable

import numpy as np

from ...ir.nodes import Node
from ...ir.operator_table import SAMPLER_PARAMETERS, SAMPLERS
from .arithmetic import log1p
from .translator import Translator, translates

_GAMMA_TRIES = 5
"""The tries for a gamma draw. Each fails below 5% of the time; if all do, it is about the mean."""
_POISSON_TRIES = 10
"""The tries for a Poisson draw. Each fails below 26% of the time."""
_SMALL_RATE, _MOST_EVENTS = 10, 40


class _Draws:
    """Writes random draws.

    Each method gives one for each element of its equally shaped parameters.
    """

    def __init__(self, b: Translator, dtype: str) -> None:
        self._b, self._dtype = b, dtype

    def _number(self, value: float) -> str:
        return self._b.scalar(value, self._dtype)

    def standard(self, kind: str, like: str, tries: int = 0) -> str:
        """Draws `Uniform` or `Normal` values. With `tries`, that many along a new first axis.

        ONNX Runtime gives its nodes consecutive seeds of one linear generator, so the n-th values
        of three nodes depend on each other. Each node therefore skips a different count.
        """
        b = self._b
        shape, skipped = b.joined([*filter(None, [tries]), b.Shape(like)]), 2 + next(b.draws)
        count = b.Add(b.ReduceProd(shape), b.integers(skipped))
        drawn = b.one(f"Random{kind}Like", b.filled(count, 0, self._dtype))
        return b.Reshape(b.sliced(drawn, 0, skipped, None), shape)

    def _positive_uniform(self, like: str, tries: int = 0) -> str:
        return self._b.Sub(self._number(1), self.standard("Uniform", like, tries))

    def _first_accepted(self, is_accepted: str, values: str, tries: int, otherwise: str) -> str:
        """Returns, for each element, the value of the last accepted try, or else `otherwise`."""
        b = self._b
        for n in range(tries):
            flag, value = (b.sliced(x, 0, n, n + 1) for x in (is_accepted, values))
            otherwise = b.Where(flag, value, otherwise)
        return b.Squeeze(otherwise, b.integers(0))

    def uniform(self, low: str, high: str) -> str:
        b = self._b
        return b.Add(b.Mul(self.standard("Uniform", low), b.Sub(high, low)), low)

    def normal(self, mean: str, deviation: str) -> str:
        return self._b.Add(self._b.Mul(self.standard("Normal", mean), deviation), mean)

    def exponential(self, rate: str) -> str:
        b = self._b
        return b.Div(b.Neg(b.Log(self._positive_uniform(rate))), rate)

    def gamma(self, shape: str, scale: str) -> str:
        """Draws from a gamma distribution, by Marsaglia and Tsang's method.

        A shape below 1 is raised by 1, and the draw shrunk.
        """
        b, n = self._b, self._number
        is_small = b.Less(shape, n(1))
        d = b.Add(shape, b.Where(is_small, n(2 / 3), n(-1 / 3)))
        z = self.standard("Normal", shape, _GAMMA_TRIES)
        root = b.Add(b.Div(z, b.Sqrt(b.Mul(d, n(9)))), n(1))
        cube, square = b.Mul(b.Mul(root, root), root), b.Mul(z, z)
        # A negative cube makes this NaN, which is rejected below.
        exact = b.Add(b.Mul(square, n(0.5)), b.Mul(d, b.Add(b.Sub(n(1), cube), b.Log(cube))))
        # For a large shape that cancels to rounding, and its series does not.
        series = b.Div(b.Mul(square, square), b.Mul(d, n(-108)))
        bound = b.Where(b.Greater(d, n(1000)), series, exact)
        is_accepted = b.Less(b.Log(self.standard("Uniform", shape, _GAMMA_TRIES)), bound)
        drawn = b.Mul(d, self._first_accepted(is_accepted, cube, _GAMMA_TRIES, n(1)))
        shrunk = b.Exp(b.Div(b.Log(self._positive_uniform(shape)), shape))
        return b.Mul(b.Mul(drawn, b.Where(is_small, shrunk, n(1))), scale)

    def poisson(self, rate: str) -> str:
        b, limit = self._b, self._number(_SMALL_RATE)
        small, large = self._few_events(b.Min(rate, limit)), self._many_events(b.Max(rate, limit))
        return b.Where(b.Less(rate, limit), small, large)

    def _few_events(self, rate: str) -> str:
        """Draws from a Poisson distribution with a low rate.

        Counts how many values of the distribution function lie below a uniform draw.
        """
        b, last, counts = self._b, self._b.integers(-1), np.arange(_MOST_EVENTS)
        factorials = [math.lgamma(count + 1) for count in counts]
        logs = b.Log(b.Max(b.Unsqueeze(rate, last), self._number(1e-30)))
        logs = b.Mul(logs, b.constant(counts.astype(self._dtype)))
        terms = b.Exp(b.Sub(logs, b.constant(np.array(factorials, self._dtype))))
        sums = b.CumSum(terms, b.scalar(-1, "int64"))
        total = b.sliced(sums, -1, -1, None)
        is_below = b.Less(sums, b.Mul(self.standard("Uniform", total), total))
        return b.ReduceSum(b.cast(is_below, self._dtype), last, keepdims=0)

    def _many_events(self, rate: str) -> str:
        """Draws from a Poisson distribution with a high rate.

        The method is Hörmann's transformed rejection, with Stirling's series for the factorial.
        """
        b, n = self._b, self._number
        width = b.Add(b.Mul(b.Sqrt(rate), n(2.53)), n(0.931))
        tail = b.Add(b.Mul(width, n(0.02483)), n(-0.059))
        area = b.Add(b.Div(n(1.1328), b.Sub(width, n(3.4))), n(1.1239))
        u = b.Sub(self.standard("Uniform", rate, _POISSON_TRIES), n(0.5))
        edge = b.Sub(n(0.5), b.Abs(u))
        offset = b.Mul(b.Add(b.Div(b.Mul(tail, n(2)), edge), width), u)
        count = b.Floor(b.Add(b.Add(offset, n(0.43)), rate))
        k = b.Max(count, n(1))
        gap = b.Sub(k, rate)
        chance = b.Sub(gap, b.Mul(k, log1p(b, b.Div(gap, rate), n)))
        series = b.Div(b.Sub(n(1 / 12), b.Div(n(1 / 360), b.Mul(k, k))), k)
        chance = b.Sub(chance, b.Add(b.Mul(b.Log(b.Mul(k, n(2 * math.pi))), n(0.5)), series))
        chance = b.Where(b.Less(count, n(1)), b.Neg(rate), chance)
        height = b.Div(area, b.Add(b.Div(tail, b.Mul(edge, edge)), width))
        drawn = b.Log(b.Mul(self._positive_uniform(rate, _POISSON_TRIES), height))
        is_accepted = b.And(b.LessOrEqual(drawn, chance), b.GreaterOrEqual(count, n(0)))
        return self._first_accepted(is_accepted, count, _POISSON_TRIES, b.Floor(rate))

    def negative_binomial(self, failures: str, chance: str) -> str:
        b = self._b
        return self.poisson(self.gamma(failures, b.Div(b.Sub(self._number(1), chance), chance)))

    def generalized_negative_binomial(self, mean: str, dispersion: str) -> str:
        b = self._b
        rate = self.gamma(b.Reciprocal(dispersion), b.Mul(mean, dispersion))
        return self.poisson(b.Where(b.Greater(dispersion, self._number(0)), rate, mean))


@translates(*SAMPLERS)
def _sampler(b: Translator, node: Node, *inputs: str) -> str:
    kind, draws = SAMPLERS[node.op], node.integers("shape")
    if node.op.startswith("_sample"):
        # Each element of the inputs gives the parameters for its own draws.
        given = [x if node.inputs[0].dtype == node.dtype else b.cast(x, node.dtype) for x in inputs]
        if draws:
            last = b.integers(*range(-len(draws), 0))
            given = [b.Expand(b.Unsqueeze(x, last), b.integers(*draws)) for x in given]
    else:
        shape = b.Shape(inputs[0]) if inputs else b.inferred_shape(node)
        values = (node.number(*each) for each in SAMPLER_PARAMETERS[kind].items())
        given = [b.filled(shape, value, node.dtype) for value in values]
    draw: Callable[..., str] = getattr(_Draws(b, node.dtype), kind)
    return draw(*given)


@translates("_sample_multinomial")
def _multinomial(b: Translator, node: Node, chances: str) -> list[str]:
    """Draws as MXNet does: the first class at which the running sum passes a uniform number."""
    last, draws = b.integers(-1), node.integers("shape")
    if draws:
        chances = b.Unsqueeze(chances, b.integers(*range(-1 - len(draws), -1)))
        chances = b.Expand(chances, b.integers(*draws, 1))
    elif len(node.inputs[0].shape) < 2:
        chances = b.Unsqueeze(chances, b.integers(0))
    # Without the last class, which takes whatever the others leave.
    sums = b.sliced(b.CumSum(chances, b.scalar(-1, "int64")), -1, 0, -1)
    uniform = _Draws(b, node.inputs[0].dtype).standard("Uniform", b.sliced(chances, -1, 0, 1))
    passed = b.LessOrEqual(sums, uniform)
    chosen = b.ReduceSum(b.whole(passed), last)
    results = b.cast(chosen, node.dtype), b.Log(b.GatherElements(chances, chosen, axis=-1))
    return [b.Squeeze(each, last) for each in results]
