"""What conversion makes of fixed batches, limits on sizes, large weights and real files."""

import os
import re
import sys
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, mx, spec_of
from running import cli

from rnnbench.base.errors import ModelError
from rnnbench.graph.convert import saving
from rnnbench.graph.readers import loading

nn = mx.gluon.nn


def converted(symbol, **shapes):
    needs.packages("onnx", "onnxruntime")
    import onnxruntime

    graphs.save(symbol, "net", **shapes)
    os.makedirs("out")
    answer = saving.save([spec_of(shapes)], ["onnx"], "out", "out", "cpu", 0)
    assert "files" in answer["formats"]["onnx"], answer
    return answer, onnxruntime.InferenceSession("out/model.onnx")


def with_fixed_batch(batch, after=lambda x: x):
    steps = S.split(S.reshape(S.var("data"), (batch, 3, 4)), 3, axis=1, squeeze_axis=True)
    outputs = [x[0] for x in Cell().unroll(list(steps), 4, [S.zeros((batch, 4))] * 2)]
    return after(S.reshape(S.concat(*outputs, dim=0), (3 * batch, 2, 2)))


@pytest.mark.parametrize("batch", [1, 3, 4])
def test_a_batch_that_is_fixed_only_in_constants_is_freed(batch):
    symbol = with_fixed_batch(batch)
    answer, session = converted(symbol, data=(batch, 12))
    assert f"fixed its batch at {batch}" in answer["notes"][0]
    assert answer["formats"]["onnx"]["takes"] == "data (any,12)"
    data, weights = (
        np.random.RandomState(0).randn(5, 12).astype("float32"),
        mx.nd.load("net-0000.params"),
    )
    [got] = session.run(None, {"data": data})
    for index, row in enumerate(data):
        given = {k[4:]: x for k, x in weights.items()} | {
            "data": mx.nd.array(np.tile(row, (batch, 1)))
        }
        np.testing.assert_allclose(
            got[index::5], symbol.eval(**given)[0].asnumpy()[::batch], atol=1e-6
        )


@pytest.mark.parametrize(
    "mixing", [lambda x: S.broadcast_sub(x, S.mean(x, 0, keepdims=True)), S.sum]
)
def test_a_batch_stays_fixed_if_its_samples_affect_each_other(mixing):
    answer, _ = converted(with_fixed_batch(2, mixing), data=(2, 12))
    assert answer["formats"]["onnx"]["takes"] == "data (2,12)"
    assert re.search(
        r"Axis 0 of data stays at 2, since \w+ \((mean|sum)\) is not known", answer["notes"][1]
    )


def test_a_size_that_the_original_refuses_is_refused_by_name():
    table = S.slice_like(S.var("table_weight", shape=(20, 4)), S.var("data"), axes=(0,))
    _, session = converted(S.slice_axis(S.var("data") + table, 0, 1, 4), data=(6, 4))
    for size in (4, 20):
        assert session.run(None, {"data": np.ones((size, 4), "float32")})[0].shape == (3, 4)
    for size in (3, 21):
        with pytest.raises(Exception, match="data_must_have_a_size_from_4_to_20_on_axis_0"):
            session.run(None, {"data": np.ones((size, 4), "float32")})


def test_a_length_that_would_leave_a_slice_empty_is_refused_by_name():
    _, later = S.split_v2(S.var("data"), (2,), axis=1)
    _, session = converted(S.sum(later, 1), data=(2, 6))
    assert session.run(None, {"data": np.ones((1, 3), "float32")})[0] == 1
    with pytest.raises(Exception, match="data_must_have_a_size_of_at_least_3_on_axis_1"):
        session.run(None, {"data": np.ones((1, 2), "float32")})


def test_a_norm_fixes_its_channels_though_mxnet_would_take_others():
    answer, _ = converted(S.InstanceNorm(S.var("data")), data=(2, 4, 6))
    assert answer["formats"]["onnx"]["takes"] == "data (any,4,any)"


def test_an_instance_norm_in_pytorch_takes_a_single_value():
    needs.packages("torch", "safetensors")
    answer = graphs.converted(S.InstanceNorm(S.var("data")), "torch", {"data": (1, 4, 6)})
    assert not answer["mismatch"] and "data (1,4,1)" in answer["checked"]


def test_weights_past_the_limit_go_into_a_file_of_their_own(monkeypatch):
    needs.packages("onnx", "onnxruntime")
    monkeypatch.setattr("rnnbench.graph.writers.onnx_builder.LARGEST_INSIDE", 1000)
    answer, _ = converted(S.FullyConnected(with_fixed_batch(2), num_hidden=5000), data=(2, 12))
    assert answer["formats"]["onnx"]["files"] == ["model.onnx", "model.onnx.data"]
    assert Path("out/model.onnx.data").stat().st_size >= 5000 * 4 * 4
    assert cli(["out/check.py"], [sys.executable]).returncode == 0


def test_the_check_of_a_random_model_passes_only_the_file_that_was_proved():
    converted(
        S.random.normal(S.FullyConnected(S.var("data"), num_hidden=2), S.ones((0, 2))), data=(2, 3)
    )
    assert cli(["out/check.py"], [sys.executable]).returncode == 0
    Path("out/model.onnx").write_bytes(
        Path("out/model.onnx").read_bytes().replace(b"rnnbench", b"somebody")
    )
    done = cli(["out/check.py"], [sys.executable])
    assert done.returncode == 1 and re.search("CANNOT TELL.*changed.*: model.onnx", done.stdout)


def test_a_glob_names_many_inputs_and_a_name_overrides_it():
    S.FullyConnected(S.concat(*(S.var(f"data/{n}") for n in range(129))), num_hidden=2).save(
        "net-symbol.json"
    )
    inputs = loading.load(spec_of({"data/7": (1, 5), "data/*": (1, 2)}, None), 0).inputs()
    assert sorted(x.shape for x in inputs.values()) == [(1, 2)] * 128 + [(1, 5)]
    with pytest.raises(ModelError, match=r"no input named date/\*"):
        loading.load(spec_of({"date/*": (1, 2)}, None), 0)


class Net(nn.HybridBlock):
    def __init__(self, width):
        super().__init__()
        with self.name_scope():
            # Gluon numbers these two the other way round.
            self.dense1 = nn.Dense(4, flatten=False, use_bias=False)
            self.dense0 = nn.Dense(width, flatten=False)
            self.rnn, self.norm = mx.gluon.rnn.LSTM(3), nn.BatchNorm(axis=2)

    def hybrid_forward(self, F, x):
        return self.norm(self.rnn(self.dense0(self.dense1(x))))


@pytest.mark.parametrize("width", [5, 4])
def test_saved_parameters_are_matched_only_where_there_is_no_doubt(width):
    net = Net(width)
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((2, 1, 4)))
    net.export("net")
    net.save_parameters("saved.params")
    spec = spec_of({"data": (2, 1, 4)}, "saved.params")
    if width == 4:
        with pytest.raises(ModelError, match=r"lacks 2 of the weights.*net\.export"):
            loading.load(spec, 0)
    else:
        wanted = {name: x.data().asnumpy() for name, x in net.collect_params().items()}
        np.testing.assert_equal(loading.load(spec, 0).weights, wanted)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"date": np.ones((2, 4))}, "holds date, and the inputs are data"),
        ({"data": np.ones(4)}, r"has shape \(4,\) in --data"),
        ({"data": np.ones((3, 5))}, "does not take the shapes in --data"),
        ({"data": np.full((2, 4), "a")}, "not an array of numbers"),
        ({"data": np.array([{}])}, "not a whole array of numbers"),
        ({}, "is empty"),
    ],
)
def test_real_data_that_does_not_fit_is_refused_with_the_cause(arrays, message):
    graphs.save(S.FullyConnected(S.var("data"), num_hidden=2), "net", data=(2, 4))
    np.savez("real", **arrays)
    answer = saving.save(
        [spec_of({"data": (2, 4)}, data="real.npz")], ["mxnet"], ".", ".", "cpu", 0
    )
    assert re.search(message, answer["refusal"])


def test_a_quantized_graph_gets_one_line():
    needs.packages("onnx", "onnxruntime")
    graphs.save(S.contrib.dequantize(*S.contrib.quantize_v2(S.var("data"))), "net", data=(2, 4))
    answer = saving.save([spec_of({"data": (2, 4)}, None)], ["onnx"], ".", ".", "cpu", 0)
    assert answer["formats"]["onnx"]["refusal"].startswith("the graph is quantized")
