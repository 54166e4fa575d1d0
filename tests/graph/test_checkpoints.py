"""Checkpoints as training scripts leave them: written sizes, losses, and real data."""

import os
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import S, mx, spec_of

from rnnbench.graph.convert import saving
from rnnbench.graph.readers import loading

DATA = S.var("data")


def gru(x, steps=6, **options):
    return mx.rnn.GRUCell(7).unroll(steps, x, **{"merge_outputs": True, **options})


def saved(specs, formats=("onnx",)):
    needs.packages("onnx", "onnxruntime")
    os.makedirs("out")
    return saving.save(specs, list(formats), "out", "out", "cpu", 0)


def test_a_batch_that_is_written_beside_an_open_size_does_not_mix_the_samples():
    scores = S.FullyConnected(S.reshape(gru(DATA)[0], (-1, 7)), num_hidden=3, name="scores")
    graphs.save(S.mean(S.reshape(scores, (4, -1, 3)), axis=1), "net", data=(4, 6, 5))
    answer = saved([spec_of({"data": (4, 6, 5)})])
    assert answer["formats"]["onnx"]["takes"] == "data (any,6,5)"
    import onnxruntime

    session, x = onnxruntime.InferenceSession("out/model.onnx"), np.random.rand(4, 6, 5).astype("f")
    whole, half = (session.run(None, {"data": each})[0] for each in (x, x[:2]))
    np.testing.assert_allclose(half, whole[:2], atol=1e-6)


def test_nobody_can_vouch_for_a_length_that_a_reshape_holds():
    steps = gru(DATA, merge_outputs=False)[0]
    graphs.save(S.reshape(S.concat(*steps, dim=1), (-1, 6, 7), name="back"), "net", data=(4, 6, 5))
    answer = saved([spec_of({"data": (4, 6, 5)}, free=["data:1"])])
    assert "since back (Reshape) has that size written in it" in answer["refusal"]


def test_sentences_that_a_reshape_counts_stay_fixed():
    words = gru(S.reshape(DATA, (-3, 0, 0)), 5, merge_outputs=False)[0][-1]
    graphs.save(S.max(S.reshape(words, (-1, 6, 7)), axis=1), "net", data=(4, 6, 5, 3))
    answer = saved([spec_of({"data": (4, 6, 5, 3)})])
    assert answer["formats"]["onnx"]["takes"].startswith("data (any,6,")
    assert not any("fixes its batch" in note for note in answer["notes"])


def embedded(ids):
    return S.Embedding(ids, input_dim=7, output_dim=3, name="table")


def with_a_column_of_ids():
    day = S.reshape(S.slice_axis(DATA, 2, 0, 1), (0, 0))
    return S.concat(embedded(day), S.slice_axis(DATA, 2, 1, 3), dim=2)


@pytest.mark.parametrize(
    ("front", "data"),
    [
        (with_a_column_of_ids(), np.tile([3, 25.5, -80], (4, 6, 1))),
        (embedded(S.clip(DATA, 0, 6)), np.arange(24).reshape(4, 6) * 20),
        (embedded(DATA / 10), np.full((4, 6), 69)),
    ],
)
def test_real_data_is_refused_only_where_its_range_is_certain(front, data):
    graphs.save(gru(front)[0], "net", data=data.shape)
    np.savez("real.npz", data=data.astype("f"))
    assert "your data" in saved([spec_of({}, data="real.npz")])["formats"]["onnx"]["checked"]


@pytest.mark.parametrize(("longest", "is_valid"), [(27, True), (28, False)])
def test_lengths_follow_the_typed_batch_and_are_checked_as_the_graph_computes_them(
    longest, is_valid
):
    last = S.SequenceLast(gru(DATA)[0], S.floor(S.var("n") / 4), use_sequence_length=True, axis=1)
    graphs.save(last, "net", data=(1, 6, 5), n=(1,))
    np.savez("real.npz", data=np.ones((3, 6, 5), "f"), n=np.array([4, 9, longest], "f"))
    answer = saved([spec_of({"data": (1, 6, 5)}, data="real.npz")])
    if is_valid:
        assert "your data" in answer["formats"]["onnx"]["checked"]
    else:
        assert "in --data, n gives a length or a place outside" in answer["refusal"]


def test_made_up_places_that_are_invalid_ask_for_real_ones():
    last = S.gather_nd(gru(DATA)[0], S.stack(S.arange(4), S.var("n") - 1))
    graphs.save(last, "net", data=(4, 6, 5), n=(4,))
    assert "--input n=FILE.npy" in saved([spec_of({"data": (4, 6, 5), "n": (4,)})])["refusal"]


def test_a_sweep_through_the_batch_of_a_saved_state_is_saved():
    graphs.save(gru(DATA, begin_state=[S.var("h")])[0], "net", data=(4, 6, 5), h=(4, 7))
    weights = mx.nd.load("net-0000.params")
    mx.nd.save("net-0000.params", {**weights, "arg:h": mx.nd.zeros((4, 7))})
    answer = saved([spec_of({"data": (batch, 6, 5)}) for batch in (2, 4)], ["mxnet"])
    assert "files" in answer["formats"]["mxnet"]
    assert any(note.startswith("Not checked: some swept sizes") for note in answer["notes"])


def losses():
    outputs, [state] = gru(DATA, merge_outputs=False)
    score = S.FullyConnected(outputs[-1], num_hidden=1, name="score")
    chance, label = S.sigmoid(score, name="chance"), S.var("label")
    entropy = label * S.log(chance + 1e-8) + (1 - label) * S.log(1 - chance + 1e-8)
    stateful = S.Group([S.MakeLoss(S.square(score - label)), S.BlockGrad(state)])
    yield S.MakeLoss(S.square(score - S.var("target"))), "target", ["score"], "Replaced"
    yield S.MakeLoss(-entropy), "label", ["chance"], "Replaced"
    yield S.MakeLoss(-label * S.log(chance + 1e-8)), "label", ["chance"], "Replaced"
    spread = S.exp(S.FullyConnected(outputs[0], num_hidden=1), name="spread")
    likelihood = S.square((label - score) / spread) + S.log(spread)
    yield S.MakeLoss(likelihood), "label", ["score", "spread"], "Replaced"
    yield stateful, "label", ["score", state.name], "Replaced"
    yield S.MakeLoss(S.square(score - S.var("z"), name="sq")), "z", ["sq"], "may be the loss itself"


@pytest.mark.parametrize(("symbol", "label", "heads", "words"), list(losses()))
def test_a_written_loss_gives_way_to_its_prediction_or_says_that_it_could_not(
    symbol, label, heads, words
):
    graphs.save(symbol, "net", **{"data": (4, 6, 5), label: (4, 1)})
    model = loading.load(spec_of({"data": (4, 6, 5), label: (4, 1)}), 0)
    assert [head.node.name for head in model.graph.heads] == heads
    assert words in model.notes[0]


def scores():
    return S.FullyConnected(gru(DATA, merge_outputs=False)[0][-1], num_hidden=3, name="scores")


@pytest.mark.parametrize("takes_actions", [False, True])
def test_an_operator_without_a_gradient_converts_for_inference(takes_actions):
    shapes = {"data": (4, 6, 5), **({"action": (4,)} if takes_actions else {})}
    chosen = S.batch_take(scores(), S.cast(S.var("action"), "int32"))
    graphs.save(chosen if takes_actions else S.argmax_channel(scores()), "net", **shapes)
    answer = saved([spec_of(shapes)], ["mxnet", "onnx"])
    assert all("files" in each for each in answer["formats"].values()), answer


def test_a_table_that_is_declared_sparse_converts():
    table = S.var("table_weight", stype="row_sparse")
    words = S.Embedding(DATA, table, input_dim=9, output_dim=5, sparse_grad=True)
    module = mx.mod.Module(gru(words)[0], label_names=None)
    module.bind([("data", (4, 6))])
    module.init_params(mx.init.Normal(0.4))
    module.save_checkpoint("net", 0)
    assert "files" in saved([spec_of({"data": (4, 6)})])["formats"]["onnx"]


def test_a_head_that_is_offered_depends_on_an_input():
    pooled = S.contrib.AdaptiveAvgPooling2D(DATA, output_size=(1, 6))
    graphs.save(gru(S.swapaxes(S.reshape(pooled, (0, 0, -1)), 1, 2))[0], "net", data=(4, 2, 4, 12))
    assert saved([spec_of({"data": (4, 2, 4, 12)})])["formats"]["onnx"]["head"] == ""


def test_a_length_that_only_looks_free_is_named():
    steps = [S.reshape(S.slice_axis(DATA, 1, t, t + 1), (0, -1)) for t in range(6)]
    graphs.save(gru(steps, merge_outputs=False)[0][-1], "net", data=(4, 6, 5))
    assert "a slice then drops the rest" in " ".join(saved([spec_of({"data": (4, 6, 5)})])["notes"])


def test_probabilities_are_not_called_scores():
    needs.packages("torch", "safetensors")
    graphs.save(S.reshape(S.SoftmaxOutput(scores(), name="s"), (0, 1, 3)), "net", data=(4, 6, 5))
    saved([spec_of({"data": (4, 6, 5)})], ["torch"])
    assert "holds probabilities" in " ".join(Path("out/model.py").read_text().split())


def test_a_model_that_magnifies_the_rounding_of_real_data_is_not_refused_for_it():
    centred = S.broadcast_sub(DATA, S.mean(DATA, axis=1, keepdims=True))
    spread = S.sqrt(S.mean(centred * centred, axis=1, keepdims=True) + 1e-5)
    graphs.save(gru(S.broadcast_div(centred, spread))[0], "net", data=(8, 6, 5))
    pressures = 1013 + 0.1 * np.random.RandomState(0).randn(8, 6, 5).cumsum(1)
    np.save("real.npy", pressures.astype("f"))
    assert "files" in saved([spec_of({}, data="real.npy")])["formats"]["onnx"]


def test_padding_does_not_set_the_scale_of_an_int8_lstm():
    outputs, _ = mx.rnn.LSTMCell(512).unroll(6, DATA, merge_outputs=True)
    last = S.SequenceLast(outputs, S.var("n"), use_sequence_length=True, axis=1)
    graphs.save(last, "net", data=(1, 6, 8), n=(1,))
    saved([spec_of({"data": (1, 6, 8)})], ["onnx", "onnx-int8"])
    import onnxruntime

    given = {"data": np.random.RandomState(0).rand(1, 6, 8).astype("f"), "n": np.array([4], "f")}
    given["data"][:, 4:] = -999
    exact, rough = (
        onnxruntime.InferenceSession(f"out/{name}.onnx").run(None, given)[0]
        for name in ("model", "model-int8")
    )
    assert 0 < abs(rough - exact).max() < 0.05 * abs(exact).max()
