"""int8: which parts take it, what it loses, and that a fault is never passed off as that loss."""

import os
import re
import sys
from functools import partial
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx
from made_up import cases_for, empty_run
from matplotlib.text import Text
from running import REAL, by_variant, cli, plant

from rnnbench import api
from rnnbench.base.accuracy import error_text
from rnnbench.graph.convert import saving
from rnnbench.measure.contenders import choose_contenders
from rnnbench.measure.options import MeasuringOptions
from rnnbench.report import charts
from rnnbench.workloads.registry import WORKLOADS

R = mx.gluon.rnn
LENGTHS, QUICK = S.var("lengths"), ["--runs=2", "--warmup=1", "--output=out"]


@pytest.fixture(autouse=True)
def onnx_int8(monkeypatch):
    """In this process, small parts count as large."""
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers import onnx_int8

    monkeypatch.setattr(onnx_int8, "_LEAST_HIDDEN", dict.fromkeys(("LSTM", "GRU", "RNN"), 16))
    monkeypatch.setattr(onnx_int8, "_LEAST_DENSE", 200)
    return onnx_int8


def quantized_nodes():
    import onnx

    def counted(graph):
        inner = sum(counted(each.g) for node in graph.node for each in node.attribute)
        return inner + sum(node.op_type == "MatMulIntegerToFloat" for node in graph.node)

    return counted(onnx.load("out/model-int8.onnx").graph)


def in_int8(symbol, shapes, weights=(), **options):
    """Returns functions for the int8 file and for MXNet. `weights` change the seeded ones."""
    import onnxruntime

    stored = graphs.save(symbol, "net", **shapes).weights
    stored.update({name: change(stored[name]) for name, change in dict(weights).items()})
    mx.nd.save("net-0000.params", {f"arg:{k}": mx.nd.array(x) for k, x in stored.items()})
    os.mkdir("out")
    spec = graphs.spec_of(shapes, **options)
    answer = saving.save([spec], ["onnx-int8"], "out", "out", "cpu", 0)
    assert "files" in answer["formats"]["onnx-int8"], answer
    session = onnxruntime.InferenceSession("out/model-int8.onnx")

    def original(**inputs):
        arrays = {k: mx.nd.array(x) for k, x in (stored | inputs).items()}
        return symbol.eval(**arrays)[0].asnumpy()

    return lambda **inputs: session.run(None, inputs)[0], original


def relative_error(got, wanted):
    return np.abs(got - wanted).max() / np.abs(wanted).max()


def normal(*shape):
    return np.random.RandomState(0).randn(*shape).astype("float32")


def tagger(cell, lengths=None):
    both = R.BidirectionalCell(cell(16), cell(16))
    outputs, states = both.unroll(4, S.var("data"), merge_outputs=True, valid_length=lengths)
    scores = S.FullyConnected(outputs, num_hidden=10, flatten=False, name="large")
    return S.Group([S.softmax(scores, name="tags"), S.FullyConnected(states[-1], num_hidden=2)])


@pytest.mark.parametrize(
    ("cell", "lengths", "nodes"),
    [
        (R.LSTMCell, None, 3),
        (R.LSTMCell, LENGTHS, 3),
        (R.GRUCell, LENGTHS, 3),
        (R.RNNCell, None, 3),
        (partial(R.RNNCell, activation="relu"), None, 0),
    ],
)
def test_cells_and_large_dense_layers_take_int8(cell, lengths, nodes):
    answer = graphs.converted(tagger(cell, lengths), "onnx-int8", {"data": (3, 4, 8)})
    assert answer["checked"] == ["made-up values, within 5%"] and quantized_nodes() == nodes
    said = " ".join(answer["notes"])
    if nodes:
        assert "(tags) errs by up to" in said and " of 36." in said and "made-up inputs" in said
    else:
        assert "all stay in float32" in said


@pytest.mark.parametrize(
    ("make", "nodes"),
    [
        (lambda x: x, 0),
        (S.relu, 0),
        (S.LayerNorm, 0),
        (lambda x: S.tanh(x) * 100, 0),
        (lambda x: S.concat(S.tanh(x), x), 0),
        (lambda x: S.SequenceMask(S.tanh(x), LENGTHS, True, value=-999, axis=1), 0),
        (lambda x: S.SequenceMask(S.tanh(x), LENGTHS, True, axis=1), 1),
        (lambda x: S.tanh(x) * S.sigmoid(x) + S.tanh(-x) * S.softmax(x), 1),
        (lambda x: S.Embedding(x, input_dim=9, output_dim=2), 1),
    ],
)
def test_only_a_bounded_input_is_quantized(make, nodes):
    in_int8(S.FullyConnected(make(S.var("data")), num_hidden=20), {"data": (2, 4, 4)})
    assert quantized_nodes() == nodes


@pytest.mark.parametrize("before", [lambda x: x, S.tanh])
@pytest.mark.parametrize("cell", [R.LSTMCell, R.GRUCell])
def test_padding_costs_the_real_steps_nothing_however_small_they_are(cell, before):
    outputs = cell(16, prefix="c_").unroll(6, before(S.var("data")), merge_outputs=True)[0]
    no_bias = dict.fromkeys(("c_i2h_bias", "c_h2h_bias"), np.zeros_like)
    run, original = in_int8(outputs, {"data": (3, 6, 8)}, no_bias)
    data = normal(3, 6, 8) * 1e-3
    data[0], data[:, 4:] = -999, -999
    assert 1e-4 < relative_error(run(data=data)[1:, :4], original(data=data)[1:, :4]) < 0.03


@pytest.mark.parametrize(("factor", "size"), [(1000, 1e-6), (1e-4, 5)])
def test_an_input_with_weights_of_another_size_stays_apart(factor, size):
    symbol = S.FullyConnected(S.tanh(S.var("data")), num_hidden=20, no_bias=True, name="top")
    changed = {"top_weight": lambda x: x * np.float32([factor] + [1] * 15)}
    run, original = in_int8(symbol, {"data": (4, 16)}, changed)
    data = normal(4, 16) * 1e-3
    data[:, 0] = size
    assert quantized_nodes() == 1 and relative_error(run(data=data), original(data=data)) < 0.03


def test_a_first_state_past_one_is_refused_unless_the_example_has_one():
    symbol = R.GRUCell(16).unroll(3, S.var("data"), [S.var("state")], merge_outputs=True)[0]
    shapes, data, state = {"data": (2, 3, 4), "state": (2, 16)}, normal(2, 3, 4), normal(2, 16)
    run, original = in_int8(symbol, shapes)
    usual = {"data": data, "state": np.tanh(state)}
    assert 1e-4 < relative_error(run(**usual), original(**usual)) < 0.03
    with pytest.raises(Exception, match="state_must_lie_between_minus_1_and_1"):
        run(data=data, state=state * 50)
    np.savez("real", data=data, state=state * 50)
    os.rename("out", "first")
    run, original = in_int8(symbol, shapes, data="real.npz")
    assert (
        relative_error(run(data=data, state=state * 50), original(data=data, state=state * 50))
        < 1e-4
    )


def test_a_nan_is_not_rounded_away():
    run, _ = in_int8(S.FullyConnected(S.tanh(S.var("data")), num_hidden=20), {"data": (3, 16)})
    data = normal(3, 16)
    data[1, 5] = np.nan
    assert np.isnan(run(data=data)).mean(axis=1).tolist() == [0, 1, 0]


def test_a_choice_that_an_output_is_computed_from_is_refused():
    best = S.argmax(S.FullyConnected(S.tanh(S.var("data")), num_hidden=32), axis=1, name="best")
    symbol = S.Embedding(best, input_dim=32, output_dim=2)
    assert "choice at best" in graphs.converted(symbol, "onnx-int8", {"data": (4, 16)})["refusal"]


@pytest.mark.parametrize("cell", [R.LSTMCell, R.GRUCell, R.RNNCell])
@pytest.mark.parametrize("spike", [4, 10, 300])
def test_an_outlier_costs_no_other_sample(cell, spike):
    import onnxruntime

    usual = np.random.RandomState(0).randn(5, 4, 8).astype("float32")
    spiked = usual.copy()
    spiked[0, 1] = spike
    symbol, results = cell(16).unroll(4, S.var("data"), merge_outputs=True)[0], {}
    for to, file in (("onnx", "model.onnx"), ("onnx-int8", "model-int8.onnx")):
        graphs.converted(symbol, to, {"data": (1, 4, 8)})
        session = onnxruntime.InferenceSession(f"out/{file}")
        results[to] = [session.run(None, {"data": x})[0][1:] for x in (usual, spiked)]
    before, after = np.abs(np.subtract(*results.values())).max(axis=(1, 2, 3))
    assert 0 < after < 1.5 * before


def test_an_lstms_weights_are_stored_once():
    import onnx

    graphs.converted(tagger(R.LSTMCell), "onnx-int8", {"data": (3, 4, 8)})
    stored = map(onnx.numpy_helper.to_array, onnx.load("out/model-int8.onnx").graph.initializer)
    matrices = sum(x.size for x in stored if x.dtype == "int8" and x.ndim > 1)
    assert matrices == 2 * 4 * 16 * 16 + 10 * 32


def test_the_most_sensitive_part_stays_in_float32():
    hidden = S.tanh(S.FullyConnected(S.tanh(S.var("data")), num_hidden=32, name="first") / 60)
    # One large value sets the scale of the second layer's whole input.
    spiked = S.concat(hidden, S.ones_like(S.slice_axis(hidden, 1, 0, 1)), dim=1)
    weight = S.var("second_weight", shape=(32, 33))
    second = S.FullyConnected(spiked, weight, num_hidden=32, no_bias=True)
    symbol = second - S.FullyConnected(
        spiked * (spiked == 1), weight * 1, num_hidden=32, no_bias=True
    )
    np.savez("real", data=np.random.RandomState(0).randn(40, 8))
    answer = graphs.converted(symbol, "onnx-int8", {"data": (4, 8)}, data="real.npz")
    assert "stay in float32: the dense layer second_weight." in " ".join(answer["notes"])
    assert answer["checked"] == ["your data, within 5%"] and quantized_nodes() == 1


def test_a_wrong_scale_or_a_tight_limit_is_a_mismatch(onnx_int8, monkeypatch):
    symbol, shapes = tagger(R.GRUCell), {"data": (3, 4, 8)}
    assert (
        "within 0.01%" in graphs.converted(symbol, "onnx-int8", shapes, max_error=1e-4)["mismatch"]
    )
    right = onnx_int8._quantized
    monkeypatch.setattr(onnx_int8, "_quantized", lambda b, weight: right(b, weight * 2))
    symbol = R.GRUCell(16).unroll(4, S.tanh(S.var("data")), merge_outputs=True)[0]
    assert "errs by" in graphs.converted(symbol, "onnx-int8", shapes)["mismatch"]


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn-tanh"])
def test_stacked_bidirectional_layers_with_lengths_are_near_the_reference(cell):
    from rnnbench.worker.protocol import Job
    from rnnbench.worker.rnn import onnx_graph, reference

    options = {"layers": 2, "bidirectional": True, "min_steps": 2, "mode": "inference"}
    [case] = cases_for(cell=cell, shape="5,6,7,16", **options)
    tasks = [
        x(Job("", case.spec, "cpu", 1, "static", 0))
        for x in (onnx_graph.Int8Rnn, reference.Reference)
    ]
    got, wanted = (task.call() or dict(task.tensors()) for task in tasks)
    errors = [np.abs(got[name] - x).max() / np.abs(x).max() for name, x in wanted.items()]
    assert min(errors) > 1e-4 and max(errors) < 0.05


def test_its_error_stands_wherever_its_speed_does():
    arguments = (
        "--shape 1,3,512 --shape 1,3,8 --mode inference --variants onnxruntime,onnxruntime-int8"
    )
    done = cli([*arguments.split(), *QUICK])
    row = by_variant(hidden=512)["onnxruntime-int8"]
    error = error_text(float(row["max_error"]))
    assert (done.returncode, row["status"]) == (0, "ok") and 1e-3 < float(row["max_error"]) < 0.05
    assert done.stdout.count(error) == 3 and "(limit 1e-04)" in done.stdout
    assert "stays in float32" in by_variant(hidden=8)["onnxruntime-int8"]["notes"]
    assert [x.case.spec["hidden"] for x in api.overlay("out").rows if x.stays_float32] == [8]
    [speedups] = (x for name, x in charts.frames(api.overlay("out")) if name == "speedup")
    texts = [each.get_text() for each in speedups.figure.findobj(Text)]
    assert sum(error in each for each in texts) == 3  # the title, the value and the caption


def test_an_error_never_reads_as_zero():
    assert list(map(error_text, (0, 3.1e-5, 0.0093, 0.25))) == [
        "<0.001%",
        "0.0031%",
        "0.93%",
        "25.0%",
    ]


def test_a_planted_scale_is_a_mismatch_of_a_layer():
    wrong = plant("graph.writers.onnx_int8", "(whole, scales,", "(whole, scales * 1.2,")
    done = cli(
        ["--shape=1,3,512", "--mode=inference", "--variants=onnxruntime-int8", *QUICK], **wrong
    )
    assert (
        done.returncode == 1 and "past --max-error 5%" in by_variant()["onnxruntime-int8"]["reason"]
    )


def test_it_runs_only_when_named_and_never_unverified():
    machine = empty_run().environment, {"default": ["onnxruntime"]}
    for named in ([], ["onnxruntime-int8"]):
        found = choose_contenders(
            WORKLOADS["rnn"], MeasuringOptions(variants=["all", *named]), *machine
        )[0]
        assert [each.variant for each in found] == ["onnxruntime", *named]
    done = cli("--shape 1,1,1 --variants all,onnxruntime-int8 --no-verify", REAL)
    assert (done.returncode, "leave out --no-verify" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_model_is_timed_and_saved_in_int8_and_in_torch():
    needs.packages("torch", "safetensors")
    hidden = S.FullyConnected(S.tanh(S.var("data")), num_hidden=300)
    graphs.save(S.softmax(S.FullyConnected(hidden, num_hidden=3)), "net", data=(2, 300))
    variants = "--variants=original,torch,onnxruntime-int8"
    done = cli(
        ["model", "net", "--input=data=2,300", variants, "--mode=both", "--save=kept", *QUICK]
    )
    rows = by_variant(mode="inference")
    assert done.returncode == 0 and by_variant(mode="training")["torch"]["status"] == "ok"
    assert float(rows["torch"]["max_error"]) < 1e-5 < float(rows["onnxruntime-int8"]["max_error"])
    assert "top class changes" in rows["onnxruntime-int8"]["notes"]
    assert {"model-int8.onnx", "model.py", "model.safetensors"} < set(os.listdir("kept"))
    alone = "import runpy, sys; sys.modules.update(mxnet=None, rnnbench=None); "
    done = cli(
        ["-c", alone + "runpy.run_path('kept/check.py', run_name='__main__')"], [sys.executable]
    )
    assert done.returncode == 0 and done.stdout.count("agrees") == 2


def test_a_choice_is_given_the_error_of_its_scores():
    scores = S.FullyConnected(S.tanh(S.var("data")), num_hidden=32)
    said = graphs.converted(S.argmax(scores, axis=1), "onnx-int8", {"data": (4, 16)})["notes"]
    [line] = (each for each in said if "errs by" in each)
    assert "the scores for choice 1" in line and "top class changes" in line


def test_an_example_is_counted_once():
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Activation("tanh"), mx.gluon.nn.Dense(300, in_units=300))
    net.initialize()
    done = api.convert(net, [mx.nd.random.normal(shape=(7, 300))], to="onnx-int8", output="out")
    assert re.search(r"on your data.* changes in \d of 7\.", str(done))


def test_the_file_refuses_a_length_at_which_its_error_has_built_up():
    """A recurrent weight with a large gain is chaotic, so the error grows with every step."""
    layer = R.RNN(48, activation="tanh", input_size=3, prefix="chaos_")
    matrix = np.linalg.qr(np.random.RandomState(0).randn(48, 48))[0]
    weights = {"chaos_l0_h2h_weight": lambda _: 2.0 * matrix}
    in_int8(layer(S.var("data")), {"data": (2, 2, 3)}, weights)
    most = int(
        re.search(r"axis 0 of data may be (\d+) at most", Path("out/check.md").read_text())[1]
    )
    assert 2 <= most < 100
    import onnxruntime

    session = onnxruntime.InferenceSession("out/model-int8.onnx")
    assert session.run(None, {"data": np.ones((most, 5, 3), "float32")})[0].shape == (most, 5, 48)
    with pytest.raises(Exception, match=f"must_have_a_size_of_at_most_{most}_on_axis_0"):
        session.run(None, {"data": np.ones((most + 1, 5, 3), "float32")})
