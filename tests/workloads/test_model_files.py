"""Reading a model as people save it, and what is said of files that cannot be read."""

import json
import os
import pickle
import shlex
import shutil
from pathlib import Path

import graphs
import numpy as np
import pytest
from graphs import Cell, S, mx, steps_of

from rnnbench.base.errors import UsageError
from rnnbench.base.options import parse
from rnnbench.graph.checks import instrumented
from rnnbench.graph.readers import loading, saved
from rnnbench.worker.model import overview
from rnnbench.workloads.base import CaseRequest
from rnnbench.workloads.model.cases import model_cases
from rnnbench.workloads.model.options import ModelOptions


def cases(model="net", inputs=("data=3,2,4",), **options):
    """As the driver makes them, with this process in the place of a worker."""

    def ask(_, __, calls):
        return [[json.loads(json.dumps(overview.describe(**each))) for each in calls]]

    options = parse(ModelOptions, {"model": model, "inputs": inputs, **options})
    return model_cases(options, CaseRequest(ask, variants=["fused"]))


def loaded(**options):
    return loading.load(cases(**options).cases[0].spec, 0)


def outputs(model):
    run = instrumented.mxnet_runner(graphs.rewritten(model, "original"), mx.cpu(), False)
    return run(model.inputs())[0]


def scores():
    return S.FullyConnected(Cell().unroll(steps_of(3), 4)[-1][0], num_hidden=5, name="scores")


@pytest.fixture
def net():
    return graphs.save(scores(), "net", data=(3, 2, 4))


def edit(change):
    document = json.loads(Path("net-symbol.json").read_text())
    change(document)
    Path("net-symbol.json").write_text(json.dumps(document))


@pytest.mark.parametrize("name", ["net", "net-symbol.json", ".", "net-0000.params"])
def test_a_model_is_found_by_any_of_its_names(net, name):
    Path("._net-symbol.json").write_bytes(b"\0\5")
    assert cases(name).cases[0].spec["weights"] == str(Path("net-0000.params").absolute())


def test_the_last_epoch_is_taken_and_named(net):
    for epoch in ("0009", "10000"):
        Path(f"net-{epoch}.params").write_bytes(Path("net-0000.params").read_bytes())
    assert any("the last is used: net-10000.params" in line for line in cases().overview)


def test_without_weights_seeded_ones_are_used_and_nothing_is_saved(net):
    Path("net-0000.params").unlink()
    assert any("seeded ones" in line for line in cases().overview)
    with pytest.raises(UsageError, match="--save needs the model's weights"):
        cases(save="faster")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_graph_of_mxnet_0_9_in_any_encoding_gives_the_same(net, encoding):
    def to_old(document):
        document["attrs"] = {"mxnet_version": ["int", 903]}
        for node in document["nodes"]:
            node["op"] = {"elemwise_mul": "_Mul", "elemwise_add": "_Plus"}.get(
                node["op"], node["op"]
            )
            node["attr"] = node.pop("attrs", {})

    edit(to_old)
    Path("net-symbol.json").write_text(Path("net-symbol.json").read_text(), encoding)
    assert graphs.reasons(loaded()) == [""]
    np.testing.assert_array_equal(outputs(loaded())[0], outputs(net)[0])


@pytest.mark.parametrize(
    "cell",
    [
        mx.rnn.FusedRNNCell(4, 2, "gru", bidirectional=True),
        mx.rnn.FusedRNNCell(4, 2, "rnn_tanh"),
        mx.rnn.LSTMCell(4),
    ],
)
def test_a_checkpoint_with_each_gate_apart_is_packed_again(cell):
    symbol = cell.unroll(3, S.var("data"), layout="TNC", merge_outputs=True)[0]
    weights = graphs.model_of(symbol, data=(3, 2, 4)).weights
    arrays = {name: mx.nd.array(x) for name, x in weights.items()}
    mx.rnn.save_rnn_checkpoint(cell, "net", 1, symbol, arrays, {})
    np.testing.assert_equal(loaded().weights, weights)


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (lambda x, y: S.SoftmaxOutput(x, y), "softmax"),
        (lambda x, y: S.SoftmaxOutput(S.reshape(x, (1, 2, 5)), y), "softmax of all"),
        (lambda x, y: S.LogisticRegressionOutput(x, y), "sigmoid"),
        (lambda x, y: S.LinearRegressionOutput(x, y), "plain"),
        (lambda x, y: S.MakeLoss(S.mean(S.square(x - y))), "plain"),
        (lambda x, y: S.MakeLoss(S.CTCLoss(S.expand_dims(x, 1), y)), "plain"),
        (lambda x, y: S.Group([S.BlockGrad(S.softmax(x)), S.MakeLoss(S.CTCLoss(x, y))]), "softmax"),
    ],
)
def test_a_loss_head_gives_way_to_its_prediction(net, head, expected):
    head(scores(), S.var("label")).save("net-symbol.json")
    [plain] = outputs(net)
    wanted = {
        "plain": plain,
        "sigmoid": 1 / (1 + np.exp(-plain)),
        "softmax": np.exp(plain) / np.exp(plain).sum(1, keepdims=True),
        "softmax of all": np.exp(plain) / np.exp(plain).sum(),
    }
    model = loaded(inputs=["data=3,2,4", "label=2"])
    [got] = outputs(model)
    np.testing.assert_allclose(got.ravel(), wanted[expected].ravel(), rtol=1e-5)
    assert "Replaced the" in model.notes[0]
    assert "do not need label" in model.notes[1]


def test_a_head_that_mxnet_cannot_load_gives_way_or_is_passed_over(net):
    S.SoftmaxOutput(scores(), name="last").save("net-symbol.json")
    edit(lambda document: document["nodes"][-1].update(op="WarpCTC"))
    np.testing.assert_allclose(outputs(loaded())[0].sum(1), 1, rtol=1e-5)
    edit(lambda document: document["nodes"][-1].update(op="Invented"))
    np.testing.assert_array_equal(outputs(loaded(head="scores_output"))[0], outputs(net)[0])


def test_made_up_ids_and_lengths_are_valid_and_given_ones_are_checked():
    embedded = S.Embedding(S.transpose(S.var("data")), input_dim=7, output_dim=4)
    S.SequenceLast(embedded, S.var("length"), use_sequence_length=True).save("net-symbol.json")
    inputs = loaded(inputs=["data=200,3"]).inputs()
    assert (set(inputs["data"].ravel()), set(inputs["length"])) == (set(range(7)), {1, 2, 3})
    np.save("ids.npy", np.full((200, 3), 6))
    assert (loaded(inputs=["data=ids.npy", "length=200"]).inputs()["data"] == 6).all()
    np.save("ids.npy", np.full((200, 3), 7))
    with pytest.raises(UsageError, match="token ids, which must be from 0 to 6"):
        cases(inputs=["data=ids.npy", "length=200"])


def by_length(operator, lengths, **options):
    steps = S.concat(*[S.Embedding(S.var("data"), input_dim=7, output_dim=4)] * 2, dim=2)
    if operator == "softmax":
        return S.softmax(S.sum(steps, axis=2), lengths, axis=0, use_length=True)
    masked = getattr(S, operator)(
        steps, sequence_length=lengths, use_sequence_length=True, **options
    )
    return S.concat(masked, masked, dim=1)


@pytest.mark.parametrize(
    ("symbol", "shape", "values"),
    [
        (by_length("SequenceMask", S.var("n")), (200,), {1, 2, 3}),
        (by_length("SequenceReverse", S.cast(S.var("n"), "int32")), (200,), {1, 2, 3}),
        (by_length("SequenceLast", S.var("n") - 2), (200,), {3, 4, 5}),
        (by_length("SequenceLast", S.floor(S.var("n") / 2)), (200,), {2, 3, 4, 5, 6}),
        (by_length("SequenceMask", S.squeeze(S.var("n"), axis=1)), (200, 1), {1, 2, 3}),
        (by_length("softmax", S.var("n")), (200,), {1, 2, 3}),
        (by_length("RNN", S.var("n"), mode="lstm", state_size=2, num_layers=1), (200,), {1, 2, 3}),
    ],
)
def test_lengths_are_inferred_wherever_they_are_used(symbol, shape, values):
    symbol.save("net-symbol.json")
    model = loaded(inputs=["data=3,200"])
    assert (model.inputs()["n"].shape, set(model.inputs()["n"].ravel())) == (shape, values)
    assert np.isfinite(outputs(model)[0]).all()


def test_lengths_are_inferred_for_two_directions_with_states_as_inputs():
    cell = mx.gluon.rnn.BidirectionalCell(mx.gluon.rnn.GRUCell(4), mx.gluon.rnn.GRUCell(4))
    output, states = cell.unroll(
        3, S.var("data"), [S.var("l"), S.var("r")], valid_length=S.var("n")
    )
    graphs.save(S.Group([*output, *states]), "net", data=(2, 3, 5), n=(2,), l=(2, 4), r=(2, 4))
    assert {k: x.shape for k, x in loaded(inputs=["data=6,3,5"]).inputs().items()} == {
        "data": (6, 3, 5),
        "n": (6,),
        "l": (6, 4),
        "r": (6, 4),
    }


def test_states_saved_at_another_batch_become_inputs(net):
    states = {f"arg:cell_init_{x}": mx.nd.zeros((32, 4)) for x in "hc"}
    mx.nd.save("net-0000.params", mx.nd.load("net-0000.params") | states)
    assert loaded().inputs()["cell_init_c"].shape == (2, 4)
    assert list(loaded(inputs=["data=3,32,4"]).inputs()) == ["data"]


def test_equal_ranges_sweep_together(net):
    found = cases(inputs=["data=3,1..4,4", "cell_init_h=1..4,4"]).cases
    assert [(x.samples, x.spec["inputs"]["cell_init_h"][0]) for x in found] == [
        (1, 1),
        (2, 2),
        (4, 4),
    ]
    assert len({case.id for case in found}) == 3


def test_a_missing_shape_is_asked_for_with_a_command(net):
    Path("net-symbol.json").rename("my net's-symbol.json")
    with pytest.raises(UsageError, match=r"states \(cell_init_., cell_init_.\) follow") as error:
        cases("my net's", inputs=[])
    words = shlex.split(str(error.value).partition("; try ")[2])
    assert words == ["rnnbench", "model", "my net's", "--input", "data=3,BATCH,FEATURES"]


def cut(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-40])


@pytest.mark.parametrize(
    ("damage", "options", "cause"),
    [
        (lambda: cut("net-symbol.json"), {}, "cut short or is not JSON"),
        (lambda: cut("net-0000.params"), {}, "net-0000.params is cut short"),
        (lambda: Path("net-symbol.json").write_text("[" * 10**5), {}, "not JSON"),
        (lambda: Path("net-symbol.json").write_text('{"layers": []}'), {}, "not an MXNet graph"),
        (lambda: Path("net-0000.params").write_bytes(pickle.dumps({})), {}, "not an MXNet param"),
        (
            lambda: mx.nd.save("net-0000.params", {"0.weight": mx.nd.ones(1)}),
            {},
            "does not go with",
        ),
        (lambda: edit(lambda x: x["nodes"][-1].update(op="Mystery")), {}, "operator Mystery"),
        (lambda: edit(lambda x: x["nodes"][-1].update(op="Custom")), {}, "code from outside"),
        (lambda: edit(lambda x: x["nodes"][-1].update(attrs={})), {}, "num_hidden"),
        (lambda: edit(lambda x: x["nodes"][1].update(inputs=[[5, 0, 0]])), {}, "damaged"),
        (lambda: edit(lambda x: x.update(heads=[[len(x["nodes"]) - 1, 7, 0]])), {}, "output 7"),
        (lambda: edit(lambda x: x["nodes"][-1]["inputs"].pop()), {}, "cannot load|do not fit"),
        (lambda: edit(lambda x: x.update(attrs={"mxnet_version": ["int", 20000]})), {}, "2.0"),
        (lambda: None, {"inputs": ["data=3,2,9"]}, "do not fit the graph and its weights"),
        (lambda: None, {"inputs": ["date=3,2,4"]}, "no input named date; its inputs are data"),
        (lambda: None, {"inputs": ["3,2,4"]}, "is not NAME=D"),
        (lambda: None, {"head": "score"}, "did you mean scores"),
        (lambda: None, {"model": "nothing"}, "no model at nothing"),
        (lambda: np.save("x.npy", [{}]), {"inputs": ["data=x.npy"]}, "not a whole .npy file"),
        (lambda: Path("model.onnx").touch(), {"save": "."}, "would overwrite"),
    ],
)
def test_bad_input_is_named(net, damage, options, cause):
    damage()
    with pytest.raises(UsageError, match=cause):
        cases(**options)


@pytest.mark.parametrize("option", ["model", "params", "save", "inputs"])
def test_a_path_that_is_not_utf_8_is_named(net, option):
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    np.save(folder / "x.npy", np.ones((3, 2, 4)))
    for name in ("net-symbol.json", "net-0000.params"):
        shutil.copy(name, folder)
    given = {
        "model": f"{folder}/net",
        "params": f"{folder}/net-0000.params",
        "save": f"{folder}/faster",
        "inputs": [f"data={folder}/x.npy"],
    }
    with pytest.raises(UsageError, match=r"caf\\xe9.* is not UTF-8"):
        cases(**{option: given[option]})


def test_the_limit_on_a_graphs_size_is_stated(net, monkeypatch):
    monkeypatch.setattr(saved, "MAX_NODES", 10)
    with pytest.raises(UsageError, match="more than 10 nodes"):
        cases()
