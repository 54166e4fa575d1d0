"""The blocks of `fuse`, `pack` and `layerwise` behave as Gluon's own do."""

import copy
import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from blocks import Net, arrays, assert_close, drawn, mx, nn, rnn
from running import cli

from rnnbench.gluon import fuse, layerwise, pack


def stock(kind=rnn.LSTM, **options):
    layer = kind(5, 2, input_size=3, **options)
    layer.initialize(mx.init.Uniform(0.5))
    return layer


def cells():
    def body(net, F, x, states):
        return net.cell.unroll(4, x, list(states), layout="TNC", merge_outputs=True)

    return Net(body, cell=rnn.LSTMCell(5))


def made(kind, frozen=False):
    """The new block, its original, and what both are called with."""
    if kind in ("pack", "layerwise"):
        original = stock()
        block = {"pack": pack, "layerwise": layerwise}[kind](original)
        return block, original, (drawn(4, 2, 3), (drawn(2, 2, 5), drawn(2, 2, 5, seed=1)))
    original, inputs = cells(), (drawn(4, 2, 3), (drawn(2, 5), drawn(2, 5, seed=1)))
    if frozen:
        original.collect_params().setattr("grad_req", "null")
    return fuse(original, *inputs, training=kind == "trained"), original, inputs


KINDS = pytest.mark.parametrize("kind", ["pack", "layerwise", "fuse", "trained"])


@KINDS
def test_hooks_run_once_for_each_call_with_what_the_caller_sees(kind):
    (block, original, (x, states)), seen = made(kind), []
    block.register_forward_pre_hook(lambda its, inputs: seen.append((its, inputs[0])))
    block.register_forward_hook(lambda its, inputs, outputs: seen.append((its, outputs[0])))
    for inputs in (x, drawn(4, 2, 3, seed=2) if kind in ("fuse", "trained") else drawn(5, 2, 3)):
        seen.clear()
        got = block(inputs, states)
        assert_close(got, original(inputs, states))
        assert [(its is block, id(array)) for its, array in seen] == [
            (True, id(inputs)),
            (True, id(got[0])),
        ]


@KINDS
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_its_own_block_and_can_be_trained(kind, duplicate):
    block, original, inputs = made(kind)
    wanted = arrays(block(*inputs))
    twin = duplicate(block)
    assert_close(twin(*inputs), wanted)
    if kind == "fuse":
        for parameter in twin.collect_params().values():
            parameter.set_data(parameter.data() * 2)
    else:
        with mx.autograd.record():
            loss = twin(*inputs)[0].sum()
        loss.backward()
        mx.gluon.Trainer(twin.collect_params(), "sgd", {"learning_rate": 0.1}).step(1)
    assert abs(twin(*inputs)[0].asnumpy() - wanted[0]).max() > 1e-2
    assert_close([block(*inputs), original(*inputs)], [wanted, wanted])


def test_a_pickle_loads_where_the_originals_class_is_not_defined():
    block, _, (x, states) = made("fuse")
    with open("block", "wb") as file:
        pickle.dump((block, x, states, block(x, states)[0]), file)
    code = "import pickle; b, x, s, y = pickle.load(open('block', 'rb'))\n"
    code += "assert abs(b(x, s)[0] - y).max() < 1e-6"
    assert cli(["-c", code], [sys.executable]).returncode == 0


@KINDS
def test_a_checkpoint_loads_into_another_instance_alone_or_in_a_parent(kind):
    for nest in (lambda block: block, lambda block: Net(None, child=block)):
        (block, _, inputs), (other, *_) = made(kind), made(kind)
        for parameter in other.collect_params().values():
            parameter.set_data(parameter.data() * 0)
        other(*inputs)
        nest(block).save_parameters("checkpoint")
        nest(other).load_parameters("checkpoint")
        assert_close(other(*inputs), block(*inputs))


@KINDS
def test_an_export_runs_without_rnnbench_at_another_batch(kind):
    block, original, (_, states) = made(kind)
    block.export("net", 3)
    names = ["data0", "data1", "data2"]
    loaded = mx.gluon.SymbolBlock.imports("net-symbol.json", names, "net-0003.params")
    x, states = drawn(4, 3, 3), [drawn(*each.shape[:-2], 3, 5) for each in states]
    assert_close(loaded(x, *states), original(x, states))


@KINDS
def test_it_can_be_part_of_a_hybridized_parent(kind):
    block, original, (x, states) = made(kind)
    parent = Net(lambda net, F, x, h, c: net.child(x, (h, c))[0] * 2, child=block)
    parent.hybridize()
    assert_close(parent(x, *states), original(x, states)[0] * 2)


@KINDS
def test_several_threads_get_their_own_results(kind):
    block, original, (_, states) = made(kind)
    calls = [
        (drawn(4, size, 3, seed=size), [drawn(*each.shape[:-2], size, 5) for each in states])
        for size in (1, 2, 3, 5, 7)
    ]
    wanted = [arrays(original(*each)) for each in calls]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: assert_close(block(*calls[n % 5]), wanted[n % 5]), range(600)))


@KINDS
def test_a_wrong_shape_is_refused_and_leaves_the_block_working(kind):
    block, original, (x, states) = made(kind)
    block(x, states)
    # A padded batch of 5 is one of 6.
    for wrong in (drawn(4, 5, 3), drawn(4, 6, 7)):
        with pytest.raises(ValueError, match=r"expected|takes"):
            block(wrong, [drawn(*each.shape[:-2], 6, 5) for each in states])
    assert_close(block(x, states), original(x, states))


@KINDS
def test_gradients_are_right_when_recording_outside_training(kind):
    """A static graph fails at that in about every other build."""
    block, original, (x, states) = made(kind, frozen=kind == "fuse")

    def gradient(net):
        x.attach_grad()
        with mx.autograd.record(train_mode=False):
            output = net(x, states)[0]
        output.backward(train_mode=False)
        return x.grad.asnumpy()

    for _ in range(20):
        block.hybridize()
        assert_close(gradient(block), gradient(original))


@pytest.mark.parametrize("kind", ["pack", "layerwise"])
def test_a_layer_can_be_cast(kind):
    block, _, (x, _) = made(kind)
    wanted = block(x)
    block.cast("float64")
    assert_close(block(x.astype("float64")), wanted)


@pytest.mark.parametrize("kind", [rnn.LSTM, rnn.GRU, rnn.RNN])
@pytest.mark.parametrize("way", ["steady", "padded", "recorded", "exported"])
def test_layerwise_keeps_the_state_of_an_empty_sequence_and_clips_a_long_one(kind, way):
    layer = stock(kind, bidirectional=True)
    block, x, lengths = layerwise(layer), drawn(5, 4, 3), [0, 6, -1, 2]
    states = [drawn(*each.shape, seed=n) for n, each in enumerate(layer.begin_state(4))]
    block(drawn(2, 4, 3) if way == "padded" else x, states, mx.nd.ones(4))
    if way == "exported":
        block.export("net")
        names = [f"data{n}" for n in range(len(states) + 2)]
        loaded = mx.gluon.SymbolBlock.imports("net-symbol.json", names, "net-0000.params")
        output, *finals = loaded(x, *states, mx.nd.array(lengths))
    else:
        with mx.autograd.record() if way == "recorded" else mx.autograd.pause():
            output, finals = block(x, states, mx.nd.array(lengths))
    for row, length in enumerate([0, 5, 0, 2]):
        wanted = [state[:, row : row + 1] for state in states]
        if length:
            real, wanted = layer(x[:length, row : row + 1], wanted)
            assert_close(output[:length, row : row + 1], real)
        assert not output.asnumpy()[length:, row].any()
        assert_close([final[:, row : row + 1] for final in finals], wanted)


def test_a_fused_block_returns_a_list_of_one_as_a_list():
    net = Net(
        lambda net, F, x, unused: [net.dense(net.whole(x))], cell=rnn.GRUCell(2), dense=nn.Dense(2)
    )
    inputs = drawn(2, 4, 3), drawn(1)
    assert isinstance(fuse(net, *inputs)(*inputs), list)


@pytest.mark.parametrize("make", [pack, layerwise])
@pytest.mark.parametrize("kept_before_any_call", [True, False])
def test_a_write_into_a_kept_view_shows_at_every_shape_and_in_a_copy(make, kept_before_any_call):
    layer = stock(rnn.GRU, bidirectional=True)
    block, inputs = make(layer), [drawn(*shape, 3) for shape in [(6, 2), (5, 2), (11, 5)]]
    blocks = [block, copy.copy(block)]
    if not kept_before_any_call:
        arrays([each(x) for each in blocks for x in inputs])
    # The flat parameter begins with the first layer's input weights.
    view, its_twin = block.rnn_param.data()[:45], layer.l0_i2h_weight.data()
    for factor in (1, -2, 0.25):
        view *= factor
        its_twin *= factor
        for each, x in itertools.product(blocks, inputs):
            assert_close(each(x), layer(x))


def test_loading_and_saving_do_not_make_a_block_look_for_writes():
    block = pack(stock())
    block.save_parameters("saved")
    block.load_parameters("saved")
    assert not block.rnn_param.is_lent


@pytest.mark.parametrize("make", [pack, layerwise])
def test_what_one_flat_parameter_would_do_differently_is_refused(make):
    layer = stock()
    with pytest.raises(ValueError, match="shares with another layer"):
        make(rnn.LSTM(5, 2, input_size=3, params=layer.params))
    block = make(layer)
    with pytest.raises(ValueError, match="its own initializer"):
        block.initialize(force_reinit=True)
    trainer = mx.gluon.Trainer(block.collect_params(), "lamb")
    with mx.autograd.record(), pytest.raises(ValueError, match="LAMB scales its step"):
        block(drawn(4, 2, 3))
    assert trainer.optimizer


@pytest.mark.parametrize("make", [pack, layerwise, lambda layer: fuse(layer, drawn(4, 2, 3))])
def test_a_pattern_that_picks_some_of_the_joined_weights_is_refused(make):
    parent = nn.HybridSequential()
    parent.add(make(stock()), nn.Dense(2, prefix="head_"))
    for pattern in (".*bias", ".*weight", ".*l0_"):
        with pytest.raises(ValueError, match="together with other weights"):
            parent.collect_params(pattern)
    assert list(parent.collect_params("head_")) == ["head_weight", "head_bias"]
    assert list(parent.collect_params(".*")) == list(parent.collect_params())


def test_a_block_for_training_is_picked_from_as_its_original_is():
    layer = stock()
    fused = fuse(layer, drawn(4, 2, 3), training=True)
    assert list(fused.collect_params(".*bias")) == list(layer.collect_params(".*bias")) != []
