"""The samplers that ONNX lacks, against SciPy's distributions, and the check that guards them."""

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx
from scipy import stats

from rnnbench.graph.checks.distributions import distances
from rnnbench.graph.writers import FORMATS

A, B, DRAWS = S.var("a"), S.var("b"), 100_000


@pytest.fixture(params=["onnx", "torch"])
def drawn(request):
    needs.packages(request.param, FORMATS[request.param].framework)

    def draw(symbol, **values):
        inputs = {name: np.full(DRAWS, x, "float32") for name, x in values.items()}
        program = graphs.rewritten(graphs.model_of(symbol, **dict.fromkeys(inputs, (DRAWS,))))
        return FORMATS[request.param].load()(mx.cpu()).in_memory(program)(inputs)

    return draw


def assert_follows(draws, distribution):
    """At each level, from far in one tail to far in the other, within six standard deviations."""
    for level in (1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 0.9999):
        point = distribution.ppf(level)
        if abs(point) > 1e-30 or not point:
            chance = distribution.cdf(point)
            spread = np.sqrt(DRAWS * chance * (1 - chance)) + 1
            assert abs((draws <= point).sum() - DRAWS * chance) < 6 * spread, level


@pytest.mark.parametrize("shape", [0.05, 0.999, 1, 2.5, 900, 1100, 1e6])
def test_gamma(drawn, shape):
    assert_follows(drawn(S.sample_gamma(A, B), a=shape, b=3)[0], stats.gamma(shape, scale=3))


@pytest.mark.parametrize("rate", [1e-3, 1, 9.99, 10, 35, 1e3, 1e7])
def test_poisson(drawn, rate):
    assert_follows(drawn(S.sample_poisson(A), a=rate)[0], stats.poisson(rate))


@pytest.mark.parametrize(("mean", "dispersion"), [(0.3, 5), (8, 0.2), (400, 1)])
def test_negative_binomial(drawn, mean, dispersion):
    count, chance = 1 / dispersion, 1 / (1 + mean * dispersion)
    [draws] = drawn(S.sample_generalized_negative_binomial(A, B), a=mean, b=dispersion)
    assert_follows(draws, stats.nbinom(count, chance))
    if count >= 1:
        assert_follows(
            drawn(S.sample_negative_binomial(A, B), a=count, b=chance)[0],
            stats.nbinom(count, chance),
        )


@pytest.mark.parametrize("freedom", [2.01, 30])
def test_students_t_as_gluonts_draws_it(drawn, freedom):
    precision = S.sample_gamma(A / 2, 2 / A)
    assert_follows(
        drawn(S.sample_normal(A * 0, 1 / S.sqrt(precision)), a=freedom)[0], stats.t(freedom)
    )


def test_the_steps_of_a_path_are_independent_even_three_at_a_time(drawn):
    first, second, third = drawn(S.Group([S.sample_uniform(A, B) for _ in range(3)]), a=0, b=1)
    for a, b, c in ((first, second, third), (second, first, third), (first, third, second)):
        assert_follows((a - 2 * b + c) % 1, stats.uniform())


def test_a_missing_tail_shows_where_the_largest_gap_does_not():
    right, other = np.random.RandomState(0).standard_t(3, (2, 20_000))
    assert distances(right, other)[1] < 5
    gap, surprise = distances(right, other.clip(-5, 5))
    assert gap < 0.02 and surprise > 8


def test_a_gamma_without_its_rejection_step_is_caught(monkeypatch):
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers.onnx_ops.samplers import _Draws

    def first_try(draws, is_accepted, values, tries, otherwise):
        return draws._b.Gather(values, draws._b.scalar(0, "int64"))

    shape = S.exp(S.FullyConnected(A, num_hidden=2))
    assert not graphs.converted(S.sample_gamma(shape, shape), "onnx", {"a": (2, 3)})["mismatch"]
    monkeypatch.setattr(_Draws, "_first_accepted", first_try)
    answer = graphs.converted(S.sample_gamma(shape, shape), "onnx", {"a": (2, 3)})
    assert "another distribution" in answer["mismatch"]
