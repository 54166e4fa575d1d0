"""What the user gave is the judge: with its types, its order, its flags and its own code."""

import runpy
import sys
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from blocks import Net, drawn, mx, nn, rnn
from graphs import S
from running import cli

import rnnbench
from rnnbench.base.accuracy import difference
from rnnbench.graph.ir import axis_rules
from rnnbench.graph.readers import real_data
from rnnbench.graph.rewrite import free_batch

DATA = S.var("data")


@pytest.fixture(autouse=True)
def runtimes():
    needs.packages("onnx", "onnxruntime", "torch", "safetensors")


def in_onnx(**inputs):
    import onnxruntime

    return onnxruntime.InferenceSession("out/model.onnx").run(None, inputs)[0]


def said(answer):
    assert "files" in answer, answer
    return " ".join(answer["notes"])


def test_a_block_whose_graph_differs_from_its_code_is_refused():
    net = Net(lambda net, F, x: net.dense(x) * len(x), dense=nn.Dense(2, in_units=3))
    with pytest.raises(rnnbench.UsageError, match=r"once it is hybridized.*data \(\d,3\)"):
        rnnbench.convert(net, [drawn(1, 3)], output="out", free=["data:0"])
    with pytest.raises(rnnbench.UsageError, match=r"once it is hybridized.*the example"):
        rnnbench.convert(net, [drawn(2, 3)], output="out")


def test_a_blocks_types_order_and_training_branch_carry_over():
    import torch

    def body(net, F, zone, seconds):
        hours = net.embed(seconds / 3600 % 24)
        return hours + zone if mx.autograd.is_training() else hours - zone

    net, zone = Net(body, embed=nn.Embedding(24, 2)), drawn(5, 2)
    seconds = 1_900_000_799 + 3600 * np.arange(5)
    done = rnnbench.convert(net, {"zone": zone, "seconds": seconds}, to="torch", output="out")
    assert "raises in training: the original computes something else" in str(done)
    module, inputs = runpy.run_path("out/model.py")["load"](), (zone.asnumpy(), seconds)
    wanted = net(zone, mx.nd.array(seconds, dtype="int64")).asnumpy()
    np.testing.assert_allclose(module(*map(torch.tensor, inputs)).detach(), wanted, 1e-6)
    with pytest.raises(RuntimeError, match="inference only"):
        module.train()(*map(torch.tensor, inputs))


def test_a_weight_with_a_multiplier_trains_only_in_its_group():
    import torch

    net = Net(lambda net, F, x: net.dense(net.whole(x)), cell=rnn.GRUCell(3), dense=nn.Dense(2))
    net(x := drawn(2, 4, 3))
    net.dense.weight.lr_mult, net.dense.bias.wd_mult = 0.01, 0
    assert "SGD steps" in str(rnnbench.convert(net, [x], to="torch", output="out"))
    module = runpy.run_path("out/model.py")["load"]().train()
    with pytest.raises(RuntimeError, match="parameter_groups"):
        module(torch.tensor(x.asnumpy()))
    groups = [(each["lr"], each["weight_decay"]) for each in module.parameter_groups(2, 0.5)]
    assert sorted(groups) == [(0.02, 0.5), (2, 0), *[(2, 0.5)] * 4]
    assert module(torch.tensor(x.asnumpy())).requires_grad


def test_a_reader_with_a_batch_norm_after_a_1d_convolution_trains():
    def body(net, F, x):
        return net.layer(F.relu(net.norm(net.conv(x))).swapaxes(1, 2))

    layers = {"conv": nn.Conv1D(8, 3), "norm": nn.BatchNorm(), "layer": rnn.LSTM(4, layout="NTC")}
    net, x = Net(body, **layers), drawn(2, 8, 9)
    net(x)
    assert "SGD steps" in str(rnnbench.convert(net, [x], to="torch", output="out"))


def test_a_forgotten_multiplier_is_caught_by_the_steps(monkeypatch):
    symbol = S.FullyConnected(DATA, S.var("slow_weight", lr_mult=0.1), num_hidden=2)
    assert "SGD steps" in graphs.converted(symbol, "torch", {"data": (2, 3)})["checked"][-1]
    monkeypatch.setattr(
        "rnnbench.graph.writers.torch_source.layers.Layers.multipliers", lambda _: {}
    )
    assert "slow_weight differs" in said(graphs.converted(symbol, "torch", {"data": (2, 3)}))


EMBEDDED = S.Embedding(DATA, input_dim=9, output_dim=4)
SCORES = S.FullyConnected(EMBEDDED, num_hidden=3, flatten=False)


@pytest.mark.parametrize(
    "symbol",
    [
        S.max(SCORES, axis=1),
        S.SequenceLast(SCORES),
        S.Group([S.BlockGrad(S.MakeLoss(S.softmax(SCORES))), S.MakeLoss(S.sum(SCORES))]),
    ],
)
def test_ties_last_steps_and_wrapped_predictions_train(symbol):
    assert "SGD steps in training" in graphs.converted(symbol, "torch", {"data": (4, 6)})["checked"]


def at_batch(batch, after=lambda y: y, rows=(-1, 4)):
    state = S.zeros((1, batch, 4))
    y = S.RNN(DATA, S.var("cell_parameters"), state, mode="gru", state_size=4, num_layers=1)
    return after(y.reshape(rows))


@pytest.mark.parametrize(
    ("symbol", "takes", "words"),
    [
        (at_batch(2), "(any,any,3)", "piece by piece"),
        (at_batch(2, lambda y: y / 2), "(any,2,3)", "(_div_scalar) may depend on that. If it"),
        (at_batch(2, rows=(-1, 2, 4)), "(any,any,3)", "piece by piece"),
        (
            at_batch(2, rows=(-1, 2, 2, 2), after=lambda y: y.reshape((1, -1, 2, 4))),
            "(any,2,3)",
            "(Reshape) is not known to treat each sample alone",
        ),
        (
            at_batch(2, lambda y: S.broadcast_add(y, S.random.normal(shape=(1, 4)))),
            "(any,2,3)",
            "_random",
        ),
    ],
)
def test_a_batch_is_freed_only_where_it_can_be_followed(symbol, takes, words):
    answer = graphs.converted(symbol, "onnx", {"data": (5, 2, 3)})
    assert words in said(answer) and answer["takes"] == f"data {takes}"


def test_a_batch_that_the_user_vouches_for_is_freed():
    graphs.save(at_batch(2, lambda y: y / 2), "net", data=(5, 2, 3))
    done = cli("convert net --input data=5,2,3 --free data:1 --output out")
    assert "(any,any,3)" in done.stdout and "asserted" in Path("out/check.md").read_text()


def test_a_batch_that_was_freed_wrongly_is_caught_by_the_original(monkeypatch):
    symbol = at_batch(2, lambda y: S.softmax(y, axis=1), rows=(0, 2, 4))
    monkeypatch.setitem(axis_rules._RULES, "softmax", lambda _, rank: [axis_rules._same(rank)])
    assert free_batch.with_free_batch(graphs.rewritten(graphs.model_of(symbol, data=(5, 2, 3))), 2)
    assert "The batch stays at 2" in said(graphs.converted(symbol, "onnx", {"data": (5, 2, 3)}))


@pytest.mark.parametrize("to", ["onnx", "torch"])
@pytest.mark.parametrize("zeros", [S.zeros_like, lambda x: x * S.ones((0, 0))])
@pytest.mark.parametrize("cut", [{"end": (None, 20)}, {"end": (None, None), "step": (1, 3)}])
def test_sizes_are_read_as_the_model_runs(to, zeros, cut):
    x = S.slice(DATA, (None, None), **cut)
    answer = graphs.converted(S.concat(x, zeros(x)), to, {"data": (2, 6)})
    assert "data (2,7)" in answer["checked"]
    assert ("data (2,43)" in answer["checked"]) == ("step" not in cut)


def test_inputs_that_must_be_equal_are_not_broadcast():
    graphs.converted(DATA + S.var("other"), "onnx", {"data": (2, 3), "other": (2, 3)})
    with pytest.raises(Exception, match="must_have_the_size_of"):
        in_onnx(data=np.ones((4, 3), "float32"), other=np.ones((1, 3), "float32"))
    import onnx

    # OpenVINO checks a Reshape only where it moves real data.
    guards = [x for x in onnx.load("out/model.onnx").graph.node if "must_have" in x.name]
    assert (guards[0].op_type, guards[0].input[0]) == ("Reshape", "other")


@pytest.mark.parametrize("fill", [-1e2, -1e9, 1e30])
def test_a_mask_hides_no_error(fill):
    wanted = np.float32([0.5, -0.25, fill])
    assert difference(wanted + np.float32([0.1, 0, 0]), wanted).error == pytest.approx(0.2)
    assert difference(wanted * np.float32([1, 1, 1.5]), wanted).error == pytest.approx(0.5)


def test_a_wrong_infinity_is_caught(monkeypatch):
    from rnnbench.graph.writers.onnx_ops import TRANSLATIONS

    monkeypatch.setitem(TRANSLATIONS, "log", lambda b, node, x: x)
    assert "differs" in graphs.converted(S.log(DATA * 0), "onnx", {"data": (2, 3)})["mismatch"]


@pytest.mark.parametrize("to", ["onnx", "torch"])
def test_any_tied_choice_is_right_and_a_nan_inside_is_no_mismatch(to):
    ranked = S.topk(S.round(DATA * 2), k=5)
    assert "files" in graphs.converted(ranked, to, {"data": (2, 60)})
    answer = graphs.converted(S.max(S.relu(S.log(DATA + 1)), axis=1), to, {"data": (2, 6)})
    assert "files" in answer


def test_a_worse_choice_is_no_tie():
    from rnnbench.graph.checks.choices import Ties

    model = graphs.model_of(S.topk(DATA, k=2), data=(1, 4))
    ties = Ties(graphs.rewritten(model), mx.cpu(), {"data": np.float32([[3, 1, 1, 0]])})
    good = [
        ties.is_as_good(model.graph.heads[0], np.array([got]), np.array([[0, 1]]), 1e-4)
        for got in ([0, 2], [0, 3], [0, 0])
    ]
    assert good == [True, False, False]


def test_weights_that_are_nan_are_named():
    graphs.save(S.FullyConnected(DATA, num_hidden=2, name="top"), "net", data=(2, 3))
    weights = mx.nd.load("net-0000.params")
    weights["arg:top_bias"][:] = np.nan
    mx.nd.save("net-0000.params", weights)
    with pytest.raises(rnnbench.UsageError, match="its weight top_bias is not finite"):
        rnnbench.convert("net", {"data": (2, 3)}, output="out")


def test_data_is_taken_as_people_save_it():
    symbol = S.SequenceMask(DATA, S.var("lengths"), use_sequence_length=True, axis=1)
    rows, lengths = np.ones((5, 3, 2)), [3, 0, 1, 2, 3]
    np.savez("real", data=rows, lengths=lengths, label=np.array(["a"] * 5, object))
    shapes = {"data": (2, 3, 2), "lengths": (2,)}
    answer = graphs.converted(symbol, "onnx", shapes, data="real.npz")
    assert "no input for label" in said(answer) and "your data" in answer["checked"]
    np.save("real", rows)
    answer = graphs.converted(-DATA, "onnx", {"data": (2, 3, 2)}, data="real.npy")
    assert "your data" in answer["checked"]
    pieces = real_data.pieces({"x": np.arange(5)}, {"x": (2,)})
    assert [list(each["x"]) for each in pieces] == [[0, 1], [2, 3], [3, 4]]


def test_check_py_judges_behaviour_and_names_changes():
    def check():
        done = cli(["out/check.py"], [sys.executable])
        return done.returncode, done.stdout

    import onnx

    graphs.converted(S.Embedding(DATA, input_dim=900, output_dim=2), "onnx", {"data": (1, 3)})
    assert "| model.onnx | " in Path("out/check.md").read_text()
    model = onnx.load("out/model.onnx")
    model.doc_string = "mine"
    onnx.save(model, "out/model.onnx")
    assert check()[0] == 0 and "changed since the check: model.onnx" in check()[1]
    [table] = (x for x in model.graph.initializer if list(x.dims) == [900, 2])
    table.raw_data = table.raw_data[:3600] + np.float32(np.nan).tobytes() + table.raw_data[3604:]
    onnx.save(model, "out/model.onnx")
    assert check()[0] == 1 and "NaN on the ids from 450" in check()[1]
    Path("out/check.npz").write_bytes(b"PK")
    assert check()[0] == 1 and "check.npz is missing or damaged" in check()[1]


def test_a_comment_is_no_change():
    from rnnbench.graph.checks.check_script import digest

    digests = []
    for text in ('x = "#1"\n', '# mine\nx = "#1"  # too\n\n', 'x = "#2"\n'):
        Path("model.py").write_text(text)
        digests.append(digest(Path("model.py")))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_the_adversary_finds_nothing():
    command = [str(needs.ROOT / "scripts/adversary.py"), "0", "6", "--jobs", "1"]
    done = cli(command, [sys.executable])
    assert "Of 6 models: silent fault 0; false refusal 0; crash 0;" in done.stdout, done.stdout
