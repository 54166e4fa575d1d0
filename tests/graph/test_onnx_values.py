"""Operators whose usual ONNX form differs from MXNet's on some values or attributes."""

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx

from rnnbench.graph.checks.distributions import check_samplers

A, N = S.var("a"), S.var("n")
BY_LENGTH = {"sequence_length": N, "use_sequence_length": True}
RESHAPES = [(-3, -2), (0, -3), (-4, 2, -1, -2), (0, -4, -1, 3, 0), (-1, 0), (-2, 1), (2, -1, 0)]
OPERATORS = {
    "Embedding": S.Embedding(A, input_dim=4, output_dim=2),
    "one_hot": S.one_hot(A, 4, on_value=3, off_value=-1),
    "take": S.take(A, A, axis=1),
    "dense without flatten": S.FullyConnected(A, num_hidden=3),
    "exclude": S.sum(A, axis=-2, exclude=True) + S.max(A, axis=1, exclude=True),
    "LRN": S.LRN(S.expand_dims(A, 0), nsize=3),
    "softmax": S.softmax(A, axis=1, temperature=2.5),
    "softmax by length": S.softmax(S.sum(A, axis=2), S.cast(N, "int32"), axis=0, use_length=True),
    "SequenceMask": S.SequenceMask(A, value=-2, **BY_LENGTH),
    "SequenceReverse": S.SequenceReverse(A, **BY_LENGTH),
    "reverse reshape": S.reshape(A, (-1, 0), reverse=True),
    **{f"reshape {codes}": S.reshape(A, codes) for codes in RESHAPES},
}


def in_onnx(program):
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers.onnx_file import export, runner
    from rnnbench.worker.frameworks.onnxruntime_adapter import open_session

    return runner(open_session(export(program), 1))


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("shape", [(4, 3, 5), (2, 6, 1)])
def test_the_export_gives_mxnets_result_on_awkward_values(name, shape):
    symbol, random = OPERATORS[name], np.random.RandomState(0)
    model = graphs.model_of(symbol, a=shape, n=shape[1:2])
    run = in_onnx(graphs.rewritten(model))
    for values in (
        random.randint(-6, 7, shape),
        3 * random.randn(*shape),
        1e3 * random.randn(*shape),
    ):
        inputs = {"a": values, "n": np.resize([0, 1, shape[0]], shape[1])}
        given = {k: x.astype("float32") for k, x in (inputs | model.weights).items()}
        [wanted] = symbol.eval(**{k: mx.nd.array(given[k]) for k in symbol.list_arguments()})
        [got] = run(given)
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted.asnumpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("draws", [(), (3,), (2, 2)])
@pytest.mark.parametrize("rows", [(), (5,), (2, 3)])
def test_a_multinomial_has_mxnets_shape_and_log_probabilities(rows, draws):
    symbol = S.sample_multinomial(A, shape=draws, get_prob=True)
    chances = np.broadcast_to(np.float32([0.25, 0, 0.75]), (*rows, 3)).copy()
    chosen, logs = in_onnx(graphs.rewritten(graphs.model_of(symbol, a=chances.shape)))(
        {"a": chances}
    )
    wanted = symbol.eval(a=mx.nd.array(chances))
    assert [(x.shape, x.dtype) for x in (chosen, logs)] == [(x.shape, x.dtype) for x in wanted]
    assert set(chosen.ravel()) <= {0, 2}
    np.testing.assert_allclose(logs, np.log(np.where(chosen, 0.75, 0.25)), rtol=1e-6)


def test_the_other_samplers_that_are_exported_have_mxnets_distributions():
    noise = S.random.normal(2, 3, shape=(4,)) + S.random.uniform(-1, 5, shape=(4,))
    graph = graphs.model_of(A + noise + S.random.uniform_like(A, low=2, high=3), a=(4,)).graph
    assert check_samplers(graph, mx.cpu(), in_onnx) == 3
