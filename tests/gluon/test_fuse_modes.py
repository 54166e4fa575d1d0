"""A fused block in training and in inference."""

import copy
import warnings

import graphs
import pytest
from blocks import Net, assert_close, drawn, mx, nn, operators, rnn, trained

import rnnbench
from rnnbench.gluon import fuse
from rnnbench.graph.checks.kernel_options import ignored_options

autograd = mx.autograd
MODES = [(scope, mode) for scope in (autograd.record, autograd.pause) for mode in (True, False)]


def branching(ask=autograd.is_training):
    def body(net, F, x):
        last = net.each(x)[-1]
        return net.helper(last) + last if ask() else F.softmax(last)

    return Net(body, cell=rnn.LSTMCell(5), helper=nn.Dense(5))


@pytest.mark.parametrize("ask", [autograd.is_training, autograd.is_recording])
def test_each_mode_takes_its_own_branch_and_sees_each_update(ask):
    net, x = branching(ask), drawn(3, 4, 2)
    fused = fuse(net, drawn(1, 4, 2), training=True)
    assert set(fused.collect_params()) == set(net.collect_params())
    trainer = mx.gluon.Trainer(fused.collect_params(), "sgd", {"learning_rate": 0.3})
    for _ in range(2):
        for scope, train_mode in MODES:
            with scope(train_mode):
                assert_close(fused(x), net(x))
        assert_close(
            trained(fused, net, x, train_mode=False), trained(net, net, x, train_mode=False)
        )
        assert_close(trained(fused, net, x), trained(net, net, x))
        trainer.step(1)


def test_a_block_for_inference_refuses_a_mode_that_has_another_branch():
    fused = fuse(branching(), drawn(2, 4, 2))
    with autograd.record(), pytest.raises(ValueError, match="something else in this mode"):
        fused(drawn(2, 4, 2))


def within(block, parent):
    """The block alone, or in a parent that has settled on its graph for inference."""
    if parent == "none":
        return block
    outer = nn.HybridSequential()
    outer.add(block, nn.Activation("tanh"))
    outer.hybridize(parent == "hybridized")
    outer(drawn(2, 4, 2))
    return copy.deepcopy(outer) if parent == "copied" else outer


PARENTS = pytest.mark.parametrize("parent", ["none", "plain", "hybridized", "copied"])


@PARENTS
@pytest.mark.parametrize("train_mode", [True, False])
def test_a_block_for_inference_refuses_to_be_trained(parent, train_mode):
    net, x = Net(lambda net, F, x: net.whole(x), cell=rnn.LSTMCell(3)), drawn(2, 4, 2)
    fused = within(fuse(net, x), parent)
    with autograd.record(train_mode), pytest.raises(ValueError, match="training=True"):
        fused(x)
    with autograd.train_mode():
        assert_close(fused(x), within(net, parent)(x))


@PARENTS
@pytest.mark.parametrize(
    ("body", "cell"),
    [
        (lambda net, F, x: F.Dropout(net.whole(x)), lambda: rnn.GRUCell(3)),
        (lambda net, F, x: net.whole(x), lambda: rnn.ZoneoutCell(rnn.GRUCell(3), 0.3, 0.3)),
        (lambda net, F, x: net.cell(x), lambda: rnn.GRU(3, 2, dropout=0.5)),
    ],
)
def test_a_block_for_inference_refuses_a_mode_that_drops(parent, body, cell):
    fused = within(fuse(Net(body, cell=cell()), drawn(2, 4, 2)), parent)
    with autograd.train_mode(), pytest.raises(ValueError, match=r"no dropout; .*training=True"):
        fused(drawn(2, 4, 2))


@PARENTS
def test_a_frozen_original_passes_gradients_on_until_its_weights_should_learn(parent):
    net, x = Net(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3)), drawn(2, 4, 2)
    net.collect_params().setattr("grad_req", "null")
    fused = within(fuse(net, x), parent)
    assert_close(trained(fused, net, x), trained(within(net, parent), net, x))
    fused.collect_params().setattr("grad_req", "write")
    with autograd.record(), pytest.raises(ValueError, match="cannot learn"):
        fused(x)


def test_in_a_hybridized_parent_a_block_for_training_learns_and_drops():
    net = Net(lambda net, F, x: F.Dropout(net.whole(x)), cell=rnn.GRUCell(30))
    x = drawn(2, 4, 2)
    fused = within(fuse(net, x, training=True), "hybridized")
    with autograd.record():
        output = fused(x)
    output.backward()
    assert 0.3 < (output == 0).mean() < 0.7
    assert net.cell.h2h_weight.grad().abs().max() > 0


def test_fusing_inside_record_still_takes_the_branch_for_inference():
    net, x = branching(), drawn(2, 4, 2)
    with autograd.record():
        fused = fuse(net, x)
    assert_close(fused(x), net(x))


@pytest.mark.parametrize("called_first", [False, True])
def test_a_hybridized_original_is_followed_and_not_changed(called_first):
    """Once it has been called, it keeps that call's branch in every mode."""
    net, x = branching(), drawn(2, 4, 2)
    with autograd.record():
        net(x)
    net.hybridize()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the unused helper
        first = net(x) if called_first else None
    fused = fuse(net, x, training=True)
    with autograd.record():
        got, wanted = fused(x), net(x)
    assert_close(got, wanted)
    assert (abs(wanted.sum(axis=1) - 1).max() < 1e-5) == (first is not None)


def normed(place):
    def body(net, F, x):
        steps = list(F.split(x, 4, squeeze_axis=True))
        steps = net.each(list(map(net.norm, steps)) if place == "before" else steps)
        whole = F.stack(*(map(net.norm, steps) if place == "after" else steps), axis=2)
        return net.norm(whole) if place == "once" else whole

    return Net(
        body, cell=rnn.GRUCell(3, input_size=3), norm=nn.BatchNorm(momentum=0.5, in_channels=3)
    )


@pytest.mark.parametrize("place", ["before", "after", "once"])
def test_running_statistics_are_the_originals(place):
    net, twin = normed(place), normed(place)
    x = drawn(6, 4, 3) + mx.nd.arange(4).reshape((1, 4, 1))
    with warnings.catch_warnings(record=True) as said:
        fused = fuse(net, x, training=True)
    assert any("running statistics" in str(each.message) for each in said) == (place != "once")
    for _ in range(3):
        assert_close(trained(fused, net, x), trained(twin, twin, x))
    assert_close(fused(x), twin(x))
    assert ("RNN" in operators(fused)) == (place == "once")


def test_lengths_a_sparse_gradient_and_an_absent_argument_are_trained():
    def body(net, F, ids, absent, lengths):
        return net.cell.unroll(4, net.embed(ids), absent, "NTC", True, lengths)[1]

    cell = rnn.BidirectionalCell(rnn.LSTMCell(3), rnn.LSTMCell(3))
    net = Net(body, cell=cell, embed=nn.Embedding(9, 2, sparse_grad=True))
    inputs = mx.nd.array([[1, 2, 3, 4], [5, 1, 0, 0]]), None, mx.nd.array([4, 2])
    gradients = []
    for block in (fuse(net, *inputs, training=True), net):
        with autograd.record():
            loss = sum(state.square().sum() for state in block(*inputs))
        loss.backward()
        gradients.append(net.embed.weight.grad().asnumpy())
    assert_close(*gradients)


def test_a_saved_graph_with_one_batch_norm_on_each_step_is_left_in_training():
    model = graphs.model_of(graphs.block_symbol(normed("before")), data=(6, 4, 3))
    assert graphs.reasons(model) == [""]
    assert "running statistics" in graphs.reasons(model, training=True)[0]


def test_a_block_with_two_graphs_is_measured_one_mode_at_a_time():
    net, x = branching(), drawn(2, 4, 2)
    with autograd.record():
        net(x)
    with pytest.raises(rnnbench.UsageError, match="another graph in training"):
        rnnbench.run_model(net, [x], mode="both")


@pytest.mark.parametrize(
    ("options", "dtype", "ignored"),
    [
        ({"use_sequence_length": True}, "float32", "sequence lengths"),
        ({"state_clip_min": -1, "state_clip_max": 1}, "float32", "state clipping"),
        ({"dropout": 0.5}, "float32", "dropout"),
        ({"dropout": 0.5}, "float64", None),
        ({}, "float32", None),
    ],
)
def test_the_warning_of_ignored_options_follows_the_kernel(options, dtype, ignored):
    layer = rnn.LSTM(4, 2, input_size=4, dtype=dtype, **options)
    data, h, c = (graphs.S.var(name, dtype=dtype) for name in ("data", "h", "c"))
    model = graphs.model_of(layer(data, [h, c], graphs.S.var("n"))[0], data=(3, 2, 4))
    found = ignored_options(model.graph, True, mx.cpu())
    assert [f"ignores the {ignored} of" in each for each in found] == [True] * bool(ignored)
