"""Models as people write them, which must come out right or be refused."""

import copy
import pickle
import runpy

import graphs
import needs
import numpy as np
import pytest
from blocks import Net, drawn, mx, nn, rnn

import rnnbench
from rnnbench.gluon import fuse


@pytest.fixture
def runtimes():
    needs.packages("onnx", "onnxruntime", "torch", "safetensors")


class WithState(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell = rnn.RNNCell(3, input_size=2)
        self.first = self.params.get("first", shape=(4, 3), init="zeros")

    def hybrid_forward(self, F, x, first):
        return self.cell.unroll(6, x, [first], merge_outputs=True)[0]


def test_a_learned_state_that_is_still_zero_stays_a_weight(runtimes):
    net = WithState()
    net.initialize()
    assert "stays at 4" in str(rnnbench.convert(net, [drawn(4, 6, 2)], to="torch", output="out"))
    weights = runpy.run_path("out/model.py")["load"]().parameters()
    assert any(each.numel() == 12 and each.requires_grad for each in weights)


def test_a_sparse_table_is_for_inference_only(runtimes):
    net = Net(lambda net, F, x: net.table(x), table=nn.Embedding(7, 2, sparse_grad=True))
    done = rnnbench.convert(net, [np.ones((2, 3), "float32")], to="torch", output="out")
    assert "raises in training: MXNet updates only the used rows" in str(done)


def test_a_loop_trains(runtimes):
    net = Net(
        lambda net, F, x, h: F.contrib.foreach(net.cell, x, [h])[0],
        cell=rnn.GRUCell(3, input_size=2),
    )
    done = rnnbench.convert(net, [drawn(4, 5, 2), drawn(5, 3)], to="torch", output="out")
    assert "SGD steps in training" in str(done)


def test_a_reshape_that_does_not_fit_is_refused_and_ends_no_process():
    def body(net, F, x):
        return net.layer(net.dense(x.reshape((-1, 2))).reshape((-1, 6, 3)))

    net = Net(body, dense=nn.Dense(3), layer=rnn.GRU(2, layout="NTC", input_size=3))
    fused = fuse(net, drawn(2, 6, 2))
    for block in (fused, copy.deepcopy(fused), pickle.loads(pickle.dumps(fused))):
        assert block(drawn(5, 6, 2)).shape == (5, 6, 2)
        with pytest.raises(ValueError, match=r"was given \(2, 7, 2\)"):
            block(drawn(2, 7, 2))


def test_an_export_of_a_stock_layer_refuses_a_batch_that_its_reshape_fixes():
    net = Net(lambda net, F, x: net.layer(x).reshape((12, 2)), layer=rnn.GRU(2, input_size=2))
    fuse(net, drawn(6, 2, 2)).export("fused")
    with pytest.raises(mx.MXNetError, match="must_have_size"):
        mx.sym.load("fused-symbol.json").infer_shape(data=(6, 3, 2))


def test_a_ctc_loss_and_a_projection_are_fused():
    def body(net, F, x, labels):
        return net.loss(net.cell.unroll(20, x, merge_outputs=True)[0], labels)

    net = Net(body, cell=rnn.GRUCell(4), loss=mx.gluon.loss.CTCLoss())
    layer = rnn.LSTM(4, projection_size=3, input_size=2)
    layer.initialize()
    labelled = drawn(2, 20, 2), mx.nd.array([[1, 2, 0], [2, 1, 1]])
    for block, inputs in ((net, labelled), (layer, labelled[:1])):
        got = fuse(block, *inputs)(*inputs).asnumpy()
        np.testing.assert_allclose(got, block(*inputs).asnumpy(), 1e-4, 1e-6)


def test_long_data_is_checked_whole():
    from rnnbench.graph.checks.trials import real_trials
    from rnnbench.graph.ir.sizes import Sizes

    S = graphs.S
    symbol = S.RNN(S.var("data"), state=S.zeros((1, 0, 2)), mode="gru", state_size=2, num_layers=1)
    model = graphs.model_of(symbol, data=(5, 2, 3))
    model.data = {"data": np.ones((90, 4, 3), "float32")}
    shapes = [trial.shapes["data"] for trial in real_trials(model, Sizes(model.graph))]
    assert shapes == [(90, 2, 3)] * 2


def test_last_steps_that_are_gathered_convert_and_train(runtimes):
    def body(net, F, x, lengths):
        rows = F.contrib.arange_like(lengths, axis=0)
        return F.gather_nd(net.cell.unroll(6, x, merge_outputs=True)[0], F.stack(rows, lengths - 1))

    net, inputs = Net(body, cell=rnn.GRUCell(3)), [drawn(3, 6, 2), mx.nd.array([6, 1, 4])]
    assert "both modes" in fuse(net, *inputs, training=True).checked
    assert "SGD steps" in str(rnnbench.convert(net, inputs, to="onnx,torch", output="out"))


def test_nobody_can_vouch_for_which_steps_a_list_took():
    def body(net, F, x):
        return F.stack(*net.cell.unroll(6, x, merge_outputs=False)[0][-3:])

    with pytest.raises(ValueError, match="cannot free data:1, since the graph takes some steps"):
        fuse(Net(body, cell=rnn.GRUCell(3)), drawn(3, 6, 2), free=["data:1"])


def test_an_array_in_another_optional_argument_is_refused():
    def body(net, F, x, shift=None, scale=None):
        return net.dense(x) + shift if scale is None else net.dense(x) * scale

    net, x = Net(body, dense=nn.Dense(2)), drawn(3, 2)
    fused = fuse(net, x, x, None)
    assert abs(fused(x, x) - net(x, x)).max() < 1e-6
    with pytest.raises(ValueError, match="in other arguments"):
        fused(x, None, x)


def test_a_batch_first_projection_converts(runtimes):
    layer = rnn.LSTM(4, layout="NTC", projection_size=3, input_size=2)
    layer.initialize()
    assert rnnbench.convert(layer, [drawn(2, 5, 2)], to="mxnet,onnx", output="out").ok


@pytest.mark.parametrize("steps, picked", [(3, (-3, -2, -1)), (2, (0, -1))])
def test_a_pick_that_covers_a_short_example_keeps_its_length(steps, picked):
    def body(net, F, x):
        outputs = net.each(x)
        return F.mean(F.stack(*(outputs[n] for n in picked)), axis=0)

    net, x = Net(body, steps, cell=rnn.GRUCell(3)), drawn(2, steps, 2)
    with pytest.raises(mx.MXNetError, match=f"must_have_size_{steps}"):
        fuse(net, x)(drawn(2, 9, 2))
    assert fuse(net, x, free=["data:1"])(drawn(2, 9, 2)).shape == (2, 3)


def test_a_decoder_whose_first_step_stands_apart_trains_one_set_of_weights(runtimes):
    def body(net, F, x):
        states = net.cell.unroll(6, x, merge_outputs=True)[1]
        code, outputs = states[0], []
        for _ in range(6):
            output, states = net.decoder(code, states)
            outputs.append(output)
        return F.stack(*outputs, axis=1)

    net = Net(body, cell=rnn.GRUCell(5, input_size=3), decoder=rnn.GRUCell(5, input_size=5))
    done = rnnbench.convert(net, [drawn(2, 6, 3)], to="torch", output="out")
    assert "SGD steps in training" in str(done)
    weights = runpy.run_path("out/model.py")["load"]().parameters()
    assert sum(x.numel() for x in weights) == sum(
        x.data().size for x in net.collect_params().values()
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_mask_that_keeps_a_state_is_not_tried_in_the_thousands(runtimes, seed):
    def body(net, F, x, mask):
        h, outputs = F.zeros((4, 5)), []
        for t in range(6):
            keep = F.slice_axis(mask, 1, t, t + 1)
            new, _ = net.cell(F.slice_axis(x, 1, t, t + 1).reshape((0, -1)), [h])
            h = F.broadcast_mul(keep, new) + F.broadcast_mul(1 - keep, h)
            outputs.append(h)
        return F.mean(F.stack(*outputs, axis=1), axis=1)

    inputs = [drawn(4, 6, 3), drawn(4, 6) > 0]
    net = Net(body, cell=rnn.GRUCell(5, input_size=3))
    mx.random.seed(seed)
    net.initialize(mx.init.Uniform(0.7), force_reinit=True)
    done = rnnbench.convert(net, inputs, to="onnx", output="out")
    assert done.ok and "large values" in str(done)
    stored = np.load("out/check.npz")
    masks = [stored[key] for key in stored if stored[key].shape == (4, 6)]
    assert masks and max(np.abs(each).max() for each in masks) < 10
