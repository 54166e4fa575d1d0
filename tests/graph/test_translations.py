"""Each operator's translation to ONNX and to PyTorch, against MXNet itself."""

import importlib
import json
import os
import random
import re

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx
from operator_cases import CASES, A, shapes

from rnnbench.base.errors import Unsupported
from rnnbench.graph.checks.distributions import check_samplers
from rnnbench.graph.ir.nodes import Graph, Program
from rnnbench.graph.ir.operator_table import GROUPS, OPERATORS
from rnnbench.graph.readers import loading
from rnnbench.graph.writers import FORMATS

DRAWS = int(os.environ.get("DRAWS", 5))


@pytest.fixture(params=["onnx", "torch"])
def converted(request):
    """Makes a function of a program, in one of the formats."""
    needs.packages(request.param, FORMATS[request.param].framework)
    return FORMATS[request.param].load()(mx.cpu()).in_memory


def program_of(symbol, n):
    """Not rewritten, so that the operator itself is translated."""
    graph = Graph.from_json(json.loads(symbol.tojson()))
    for name in shapes(n).keys() & graph.variables().keys():
        graph.variables()[name].dtype = "float32"
    model = loading.complete(graph, None, shapes(n), {})
    return Program(model.graph, model.weights)


def in_mxnet(symbol, given):
    arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in given.items()}
    sides = symbol.list_arguments(), symbol.list_auxiliary_states()
    arguments, states = ({name: arrays[name] for name in side} for side in sides)
    return [x.asnumpy() for x in symbol.bind(mx.cpu(), arguments, aux_states=states).forward()]


@pytest.mark.parametrize("op", CASES)
def test_a_translation_gives_mxnets_result_at_the_exported_shape_and_another(converted, op):
    draw, values = random.Random(op), np.random.RandomState(0)
    symbols = [make(draw) for make in CASES[op] for _ in range(DRAWS)]
    described = {re.sub(r'"name": ".*"', "", each.tojson()): each for each in symbols}
    for text, symbol in described.items():
        assert f'"op": "{op}"' in text
        program = program_of(symbol, 2)
        run = converted(program)
        # Halves show how an operator rounds and breaks ties, and whole ones are stray ids.
        for n, scale, halves in ((2, 0.5, False), (5, 3, False), (1, 3, True)):
            inputs = {name: scale * values.randn(*shape) for name, shape in shapes(n).items()}
            inputs = {k: np.round(2 * x) / 2 + 0.0 if halves else x for k, x in inputs.items()}
            inputs["lengths"] = np.resize([1, 4, 2], n)
            given = {k: x.astype("float32") for k, x in inputs.items()} | program.weights
            for got, wanted in zip(run(given), in_mxnet(symbol, given), strict=True):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), symbol.attr_dict()
                finite = np.isfinite(wanted)
                np.testing.assert_allclose(
                    got[finite], wanted[finite], 1e-4, 1e-4, err_msg=str(symbol.attr_dict())
                )
        if op not in ("sort", "argsort", "topk"):  # they refuse a NaN
            assert_follows_mxnet_on_nan_and_infinity(run, symbol, program, values)


def assert_follows_mxnet_on_nan_and_infinity(run, symbol, program, values):
    text = symbol.tojson()
    # In oneDNN's softmax, and in a cell that meets two infinities, only part of a row is NaN.
    is_by_row = bool(re.search('"op": "((log_)?softmax|RNN)"', text))
    for odd, share in (
        ([np.nan], 0.03),
        ([np.inf, -np.inf], 0.03),
        ([np.nan, np.inf, -np.inf], 0.6),
    ):
        inputs = {
            name: np.where(values.rand(*x) < share, values.choice(odd, x), values.randn(*x))
            for name, x in shapes(3).items()
        }
        inputs["lengths"] = np.array([1, 4, 2])
        given = {k: x.astype("float32") for k, x in inputs.items()} | program.weights
        try:
            results = run(given)
        except RuntimeError as error:
            assert "rnn_relu" in text and "relu RNN cannot_follow_MXNet_on_a_NaN" in str(error)
            continue
        for got, wanted in zip(results, in_mxnet(symbol, given), strict=True):
            is_spoiled = np.isnan(wanted).any(axis=-1, keepdims=True) & np.isnan(got) & is_by_row
            is_spoiled |= np.isnan(wanted) & np.isinf(got)  # as in MXNet's norm of two infinities
            # PyTorch takes a power of 0.5 as a square root, which makes NaN of minus infinity.
            is_spoiled |= np.isinf(wanted) & np.isnan(got) & ('"scalar": "0.5"' in text)
            np.testing.assert_allclose(
                got[~is_spoiled], wanted[~is_spoiled], 1e-4, 1e-4, err_msg=str(symbol.attr_dict())
            )


@pytest.mark.parametrize(
    ("package", "module"), [("onnx", "onnx_ops"), ("torch", "torch_source.ops")]
)
def test_each_format_has_every_operator_of_the_table_and_each_is_tested(package, module):
    needs.packages(package)
    translations = importlib.import_module(f"rnnbench.graph.writers.{module}").TRANSLATIONS
    assert set(translations) & set(mx.operator.get_all_registered_operators()) == OPERATORS
    assert {*CASES, *GROUPS["Samplers"]} == OPERATORS


@pytest.mark.parametrize(
    ("symbol", "reason"),
    [
        (S.squeeze(A), "it names no axis"),
        (S.Pooling(A, kernel=(2,), pool_type="lp", p_value=3), "lp pooling"),
        (S.take(A, A, mode="raise"), "its mode is raise"),
        (S.BatchNorm(A, output_mean_var=True)[1], "optional outputs"),
    ],
)
def test_what_would_be_computed_differently_is_refused(converted, symbol, reason):
    with pytest.raises(Unsupported, match=reason):
        converted(program_of(symbol, 1))


def test_the_sign_of_a_missing_value_is_zero(converted):
    values = np.resize(np.float32([np.nan, -2, 0, 3]), shapes(2)["a"])
    [got] = converted(program_of(S.sign(A), 2))({"a": values})
    np.testing.assert_equal(got, np.resize([0, -1, 0, 1], values.shape))


@pytest.mark.parametrize("draws", [(), (3,), (2, 2)])
@pytest.mark.parametrize("rows", [(), (5,), (2, 3)])
def test_a_multinomial_has_mxnets_shape_and_log_probabilities(converted, rows, draws):
    symbol = S.sample_multinomial(A, shape=draws, get_prob=True)
    chances = np.broadcast_to(np.float32([0.25, 0, 0.75]), (*rows, 3)).copy()
    chosen, logs = converted(graphs.rewritten(graphs.model_of(symbol, a=chances.shape)))(
        {"a": chances}
    )
    wanted = symbol.eval(a=mx.nd.array(chances))
    assert [(x.shape, x.dtype) for x in (chosen, logs)] == [(x.shape, x.dtype) for x in wanted]
    assert set(chosen.ravel()) <= {0, 2}
    np.testing.assert_allclose(logs, np.log(np.where(chosen, 0.75, 0.25)), rtol=1e-6)


def test_the_other_samplers_have_mxnets_distributions(converted):
    R, positive = S.random, S.exp(A)
    drawn = [
        *(R.normal(2, 3, shape=(4,)), R.uniform(-1, 5, shape=(4,)), R.exponential(3, shape=(4,))),
        *(R.uniform_like(A, low=2, high=3), R.normal_like(A), R.exponential_like(A, lam=2)),
        *(
            R.normal(A, positive),
            S.sum(R.uniform(A, A + 1, shape=(2,)), 1),
            R.exponential(positive),
            *(R.gamma(0.5, 2, shape=(4,)), R.poisson_like(A, lam=30), R.gamma(positive, positive)),
            *(R.negative_binomial(3, 0.4, shape=(4,)), R.poisson(positive)),
            R.generalized_negative_binomial(positive, positive),
        ),
    ]
    graph = graphs.model_of(S.add_n(*drawn), a=(4,)).graph
    assert check_samplers(graph, mx.cpu(), converted) == 15


WHOLE = S.cast(A * 3, "int32")
POWERS = S.round(S.abs(A) * 3)


@pytest.mark.parametrize(
    "symbol",
    [
        *(op(A, keepdims=keeps) for op in (S.argmax, S.argmin) for keeps in (False, True)),
        S.floor(S.log2(S.cast(2 ** S.cast(POWERS * 3, "float64"), "float32"))),
        S.floor(S.log10(S.round(10 ** S.minimum(POWERS, 6)))),
        S.round(S.log(S.sigmoid(S.round(A) * 9 - 20))),
        S.sum(A, axis=(1, 2)) * 0 + S.arange(3, infer_range=True),
        *(S.clip(WHOLE, -1.5, 2.5), S.clip(WHOLE, 0, 1e9), S.floor(WHOLE), S.round(WHOLE)),
        S.mean(WHOLE, axis=1),
        S.one_hot(POWERS, 3, on_value=0, off_value=-np.inf),
        S.dot(S.round(S.flatten(A)), S.round(S.sum(A, axis=(1, 2))), transpose_a=True),
    ],
)
def test_exact_results_stay_exact(converted, symbol):
    run = converted(program_of(symbol, 2))
    given = {"a": np.random.RandomState(1).randn(*shapes(7)["a"]).astype("float32")}
    [got], [wanted] = run(given), in_mxnet(symbol, given)
    np.testing.assert_array_equal(got, wanted, strict=True)
