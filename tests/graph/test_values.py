"""NaN, infinity, ties and integers: a converted model follows MXNet's CPU, or raises."""

import runpy

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx

import rnnbench
from rnnbench.base.errors import ModelError
from rnnbench.gluon import fuse
from rnnbench.graph.ir.nodes import Program
from rnnbench.graph.readers import loading
from rnnbench.graph.writers import FORMATS

DATA, LENGTHS = S.var("data"), S.var("lengths")


@pytest.fixture(params=["onnx", "torch"])
def to(request):
    needs.packages(request.param, FORMATS[request.param].framework)
    return request.param


def translated(symbol, to, data):
    graph = graphs.read_graph(symbol.tojson().encode(), "test", ())[0]
    model = loading.complete(graph, None, {"data": data.shape}, {"data": data})
    run = FORMATS[to].load()(mx.cpu()).in_memory(Program(model.graph, model.weights))
    return lambda x: run({"data": x})[0]


def in_mxnet(symbol, data):
    return symbol.eval(data=mx.nd.array(data, dtype=data.dtype))[0].asnumpy()


def normal(*shape):
    return np.random.RandomState(0).randn(*shape).astype("float32")


def test_the_check_tries_a_nan(monkeypatch):
    needs.packages("onnx", "onnxruntime")
    symbol, shapes = S.Activation(DATA, "relu"), {"data": (2, 3)}
    assert {"NaN", "infinity"} < set(graphs.converted(symbol, "onnx", shapes)["checked"])
    monkeypatch.setattr("rnnbench.graph.writers.onnx_ops.arithmetic.drops_nan", lambda _: False)
    assert "on NaN" in graphs.converted(symbol, "onnx", shapes)["mismatch"]


def padded_with_nan(cell):
    layers = mx.gluon.rnn.BidirectionalCell(cell(3), cell(3))
    outputs, states = layers.unroll(4, DATA, merge_outputs=True, valid_length=LENGTHS)
    data = normal(2, 4, 2)
    data[0, 2:], data[1, 3:] = np.nan, -np.inf
    return S.Group([outputs, *states]), data, np.float32([2, 3])


@pytest.mark.slow
@pytest.mark.parametrize("cell", [mx.gluon.rnn.LSTMCell, mx.gluon.rnn.GRUCell])
def test_data_may_be_padded_with_nan(to, cell):
    symbol, data, lengths = padded_with_nan(cell)
    np.savez("real", data=data, lengths=lengths)
    answer = graphs.converted(symbol, to, {"data": data.shape}, data="real.npz")
    assert {"your data", "NaN", "infinity"} < set(answer["checked"])


@pytest.mark.parametrize("cell", [mx.gluon.rnn.LSTMCell, mx.gluon.rnn.GRUCell])
def test_fused_cells_never_read_a_nan_in_the_padding(cell):
    symbol, *arrays = padded_with_nan(cell)
    weights = graphs.save(symbol, "net", data=arrays[0].shape).weights
    net = mx.gluon.SymbolBlock.imports("net-symbol.json", ["data", "lengths"], "net-0000.params")
    inputs = list(map(mx.nd.array, arrays))
    wanted = symbol.eval(
        data=inputs[0], lengths=inputs[1], **{k: mx.nd.array(x) for k, x in weights.items()}
    )
    for got, right in zip(fuse(net, *inputs)(*inputs), wanted, strict=True):
        np.testing.assert_allclose(got.asnumpy(), right.asnumpy(), atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("rank", [S.sort, S.argsort, S.topk])
def test_a_nan_is_not_ranked(to, rank):
    data = np.float32([[3, -np.inf, np.inf, 1]])
    run = translated(rank(DATA), to, data)
    np.testing.assert_equal(run(data), in_mxnet(rank(DATA), data))
    with pytest.raises(Exception, match="cannot_follow_MXNet_on_a_NaN"):
        run(np.float32([[3, np.nan, 2, 1]]))


@pytest.mark.parametrize("kind", ["indices", "mask"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_nothing_is_computed_from_a_tie_that_mxnet_breaks_its_own_way(to, kind, count):
    symbol = S.square(S.topk(DATA, k=count, ret_typ=kind))
    run = translated(symbol, to, normal(9, 30))
    for data in (normal(9, 30), normal(9, 15).round(), np.minimum(normal(9, 30), 0)):
        if count > 1 and data.max() == 0:
            with pytest.raises(Exception, match="cannot_follow_MXNet_on_a_tie"):
                run(data)
        else:
            np.testing.assert_equal(run(data), in_mxnet(symbol, data))


def test_a_softmax_refuses_a_length_past_its_axis(to):
    lengths = S.cast(S.reshape(S.slice_axis(DATA, axis=1, begin=0, end=1), shape=-1), "int32")
    symbol = S.softmax(DATA, lengths, use_length=True)
    data = np.float32([[4, 1, 2, 3], [2, 0, 1, 5]])
    run = translated(symbol, to, data)
    np.testing.assert_allclose(run(data), in_mxnet(symbol, data), atol=1e-6)
    with pytest.raises(Exception, match="cannot_follow_MXNet_on_a_length"):
        run(data + 1)


def test_a_tie_excuses_the_choice_alone(to):
    chosen, shapes = S.topk(S.round(DATA * 2), k=5, ret_typ="mask"), {"data": (2, 60)}
    assert "files" in graphs.converted(chosen, to, shapes)
    assert "among ties" in graphs.converted(S.sum(chosen * DATA, 1), to, shapes)["mismatch"]


@pytest.mark.parametrize(
    "symbol", [DATA % 977, S.abs(DATA), S.broadcast_mod(DATA, DATA * 0 - 13), S.one_hot(DATA, 9)]
)
def test_hashes_of_64_bits_are_rounded_as_in_mxnet(to, symbol):
    data = np.array([2**61 + 5, -(2**60) - 3, 2**53 + 1, 2**24 + 1, -4, 0])
    np.testing.assert_array_equal(translated(symbol, to, data)(data), in_mxnet(symbol, data))


@pytest.mark.parametrize(
    ("computed", "data", "matters"),
    [
        (DATA - 128, np.uint8([[3, 200]]), True),
        (DATA / 60, np.int64([[90, 30]]), True),
        (DATA - 1_700_000_000, np.int64([[1_700_000_001, 1_700_000_003]]), True),
        (DATA - 1_700_000_000, np.float64([[1_700_000_001, 1_700_000_003]]), True),
        (DATA + 1, np.int64([[3, 4]]), False),
        (DATA, np.uint8([[3, 200]]), False),
    ],
)
def test_a_checkpoint_is_refused_where_a_modules_cast_would_matter(computed, data, matters):
    graphs.save(S.FullyConnected(S.cast(computed, "float32"), num_hidden=2), "net", data=(1, 2))
    np.savez("real", data=data)
    spec = graphs.spec_of({}, data="real.npz")
    if matters:
        with pytest.raises(ModelError, match=r"If a Module ran this graph.* example of float32"):
            loading.load(spec, 0)
    else:
        assert loading.load(spec, 0).inputs()["data"].dtype == data.dtype


@pytest.mark.slow
def test_the_block_that_the_refusal_asks_for_converts():
    needs.packages("onnx", "onnxruntime")
    import onnxruntime

    symbol = S.FullyConnected(S.cast(DATA / 60, "float32"), num_hidden=2)
    graphs.save(symbol, "net", data=(1, 2))
    net = mx.gluon.SymbolBlock.imports("net-symbol.json", "data", "net-0000.params")
    data = np.int64([[90, 200]])
    rnnbench.convert(net, [data], output="out")
    [got] = onnxruntime.InferenceSession("out/model.onnx").run(None, {"data": data})
    np.testing.assert_allclose(got, net(mx.nd.array(data, dtype="int64")).asnumpy(), 1e-5)


@pytest.mark.parametrize("batch", [1, 3])
def test_batch_norm_keeps_the_biased_variance(batch):
    needs.packages("torch", "safetensors")
    import torch

    symbol = S.BatchNorm(DATA, momentum=0.75, fix_gamma=False)
    assert "SGD steps in training" in graphs.converted(symbol, "torch", {"data": (3, 2)})["checked"]
    module, data = runpy.run_path("out/model.py")["load"]().train(), normal(batch, 2)
    [layer] = module.children()
    wanted = 0.75 * layer.running_var.numpy() + 0.25 * data.var(axis=0)
    module(torch.tensor(data))
    np.testing.assert_allclose(layer.running_var, wanted, 1e-5)


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("head", [lambda y: y, lambda y: S.Activation(y - 0.1, "relu")])
def test_a_relu_cell_keeps_a_nan_when_it_is_fused(head, last_only):
    """The RNN operator alone would go on from 0."""
    outputs = mx.gluon.rnn.RNNCell(12, "relu").unroll(3, DATA, merge_outputs=False)[0]
    symbol = head(outputs[-1] if last_only else S.stack(*outputs))
    answer = graphs.converted(symbol, "mxnet", {"data": (2, 3, 4)}, free=["data:1"])
    assert answer["takes"] == "data (any,any,4)"
    data = mx.nd.random.normal(shape=(2, 3, 4))
    data[0, 1, 2] = np.nan
    weights = {name[4:]: x for name, x in mx.nd.load("net-0000.params").items()}
    saved = mx.gluon.SymbolBlock.imports("out/fused-symbol.json", "data", "out/fused-0000.params")
    [wanted] = symbol.eval(data=data, **weights)
    np.testing.assert_allclose(saved(data).asnumpy(), wanted.asnumpy(), atol=1e-5)
