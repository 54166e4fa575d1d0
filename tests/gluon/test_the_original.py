"""No check touches the user's block, and a fused block stands in for all of it."""

import collections
import copy
import logging
import pickle
import threading

import numpy as np
import pytest
from awkward_cells import Fed
from blocks import Net, assert_close, drawn, mx, nn, rnn

from rnnbench.gluon import fuse, hoist, pack

X = drawn(2, 4, 3)
SEEN = []


def attributes(block):
    """Every attribute of its blocks and parameters, and the parameters' values."""
    holders = list(block.collect_params().values())
    values = [x.data().asnumpy().tobytes() for x in holders]
    block.apply(holders.append)
    return values, [{name: id(value) for name, value in vars(x).items()} for x in holders]


@pytest.mark.parametrize("kind", ["fuse", "trained", "hoist", "pack"])
def test_the_original_is_the_same_all_through_a_check(kind, monkeypatch):
    def body(net, F, x):
        net.last = net.norm(net.whole(x))
        return net.last

    make, original = {
        "fuse": (lambda net: fuse(net, X), None),
        "trained": (lambda net: fuse(net, X, training=True), None),
        "hoist": (hoist, rnn.ZoneoutCell(rnn.GRUCell(3, input_size=3), 0.2, 0.2)),
        "pack": (pack, rnn.GRU(3, input_size=3)),
    }[kind]
    if original is None:
        original = Net(body, cell=rnn.GRUCell(3, input_size=3), norm=nn.BatchNorm(in_channels=4))
    else:
        original.initialize()
    original.lock, original.log, original.numpy = threading.Lock(), logging.getLogger("net"), np
    original.register_forward_hook(lambda *arguments: SEEN.append(arguments))
    before, looks, call = attributes(original), [], mx.gluon.Block.__call__

    def looking(block, *inputs):
        """Looks as another thread could, at each call of any block."""
        if len(looks) < 200:
            looks.append(None)
            looks[-1] = [x._data[0].handle.value for x in original.collect_params().values()]
        return call(block, *inputs)

    monkeypatch.setattr(mx.gluon.Block, "__call__", looking)
    make(original)
    arrays = [x.data().handle.value for x in original.collect_params().values()]
    assert looks and all(each == arrays for each in looks)
    values, holders = attributes(original)
    assert values == before[0] and not SEEN
    # Gluon notes this on each parameter that a graph shares.
    for now, then in zip(holders, before[1], strict=True):
        assert {k: x for k, x in now.items() if k != "allow_deferred_init"} == then


def test_weights_that_wait_for_a_call_are_completed_only_if_the_block_is_handed_over():
    net = Net(lambda net, F, x: net.whole(x) / len(x), cell=rnn.GRUCell(3))
    with pytest.raises(ValueError, match="does not compute"):
        fuse(net, X)
    assert net.cell.i2h_weight.shape == (9, 0)
    net.body = lambda net, F, x: net.whole(x)
    assert_close(fuse(net, X)(X), net(X))


class Model(Net):
    classes = 3

    def begin_state(self, batch):
        return self.cell.begin_state(batch)

    def predict(self, x):
        return self(x).argmax(axis=-1)

    def first_output(net, x):
        return net.cell(x[:, 0], net.begin_state(len(x)))[0]

    def forget(self):
        self.cell.h2h_weight.set_data(mx.nd.zeros((9, 3)))

    @property
    def width(self):
        return self.classes * self.steps


def model():
    return Model(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3))


@pytest.mark.parametrize("training", [False, True])
def test_a_fused_block_has_the_originals_methods_and_they_call_the_fused_graph(training):
    net, calls = model(), []
    fused = fuse(net, X, training=training)
    fused.register_forward_hook(lambda *_: calls.append(1))
    for block in (fused, copy.deepcopy(fused)):
        assert (block.width, block.begin_state(5)[0].shape) == (12, (5, 3))
        assert_close([block.predict(X), block.first_output(X)], [net.predict(X), net(X)[:, 0]])
    assert len(calls) == 2
    with pytest.raises(AttributeError, match="nothing_of_the_kind"):
        _ = fused.nothing_of_the_kind


def test_a_block_for_inference_lets_no_weight_change_that_its_graph_would_miss():
    fused = fuse(model(), X)
    with pytest.raises(AttributeError, match="fused for inference"):
        _ = fused.cell
    with pytest.raises(ValueError, match="fused for inference"):
        fused.forget()
    fused.save_parameters("saved")
    fused.load_parameters("saved")
    assert fused.begin_state(5)[0].shape == (5, 3)
    with pytest.raises(ValueError, match="fused for inference"):
        fused.first_output(X)


def test_a_block_for_training_has_the_originals_layers():
    net = model()
    fused = fuse(net, X, training=True)
    fused.forget()
    assert fused.cell is net.cell and not net.cell.h2h_weight.data().asnumpy().any()
    assert_close(fused(X), net(X))


def test_a_result_keeps_its_types_also_in_a_parent_and_a_pickle():
    Result = collections.namedtuple("Result", "outputs rest")

    def body(net, F, x):
        outputs, states = net.cell.unroll(4, x, merge_outputs=True)
        return Result(outputs, (states, None))

    net = Net(body, cell=rnn.LSTMCell(3))
    fused = fuse(net, X)
    assert type(fused(X)) is Result
    for got in (fused(X), pickle.loads(pickle.dumps(fused))(X)):
        assert (type(got.rest), type(got.rest[0]), got.rest[1]) == (tuple, list, None)
        assert_close([got.outputs, got.rest[0]], [net(X).outputs, net(X).rest[0]])
    parent = Net(lambda parent, F, x: parent.child(x).outputs * 2)
    parent.child = fused
    parent.hybridize()
    assert_close(parent(X), 2 * net(X).outputs)


def test_a_network_with_a_fused_or_hoisted_part_can_be_fused_whole():
    cell = Fed(3, 3)
    net = Net(lambda net, F, x: net.second(net.first(x)), second=hoist(cell))
    net.first = fuse(model(), X, training=True)
    fused = fuse(net, X, training=True)
    assert_close(fused(X), net(X))
    net.first.steps = 5
    with pytest.raises(ValueError, match="since the block was fused"):
        fused(X)


class ByLength(rnn.GRUCell):
    def unroll(self, length, inputs, *more, **options):
        return super().unroll(length, inputs * (1 if length < 50 else 2), *more, **options)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (lambda: ByLength(3), "ByLength has its own unroll"),
        (lambda: rnn.DropoutCell(0.5, axes=(0,)), "axes mean something else"),
    ],
)
def test_a_cell_whose_unroll_may_not_be_its_steps_is_refused(second, cause):
    cell = rnn.HybridSequentialRNNCell()
    cell.add(rnn.GRUCell(3, input_size=3))
    cell.add(second())
    with pytest.raises(ValueError, match=cause):
        hoist(cell)


@pytest.mark.parametrize("training", [False, True])
def test_what_a_call_leaves_in_the_original_is_not_passed_off_as_the_fused_calls(training):
    def body(net, F, x):
        net.kept["outputs"] = net.last = net.whole(x)
        return net.attend(net.last)

    def attend(net, F, x):
        net.weights = F.softmax(x, axis=1)
        return net.weights * x

    net = Net(body, cell=rnn.GRUCell(3), attend=Net(attend))
    net.kept = {}
    fused = fuse(net, X, training=training)
    assert_close(net(X), fused(X))
    assert fused.steps == 4
    for name in ("last", "kept", "attend"):
        with pytest.raises(AttributeError, match="return that value"):
            getattr(fused, name)


def test_a_block_for_training_has_the_weights_that_only_other_methods_use():
    net = Net(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3), head=nn.Dense(2, in_units=3))
    assert dict(fuse(net, X, training=True).collect_params()) == dict(net.collect_params())


def test_a_block_for_inference_refuses_the_originals_checkpoint():
    net = model()
    fused = fuse(net, X)
    net.save_parameters("saved")
    with pytest.raises(ValueError, match="has none of this block's weights"):
        fused.load_parameters("saved", allow_missing=True, ignore_extra=True)


def test_the_parameters_keep_their_order():
    layers = {"last": nn.Dense(3, flatten=False), "cell": rnn.GRUCell(3)}
    net = Net(lambda net, F, x: net.last(net.whole(x)), **layers)
    assert list(fuse(net, X, training=True).collect_params()) == list(net.collect_params())


class WithOwnWays(Model):
    def load_parameters(self, filename):
        super().load_parameters(filename)
        self.forget()

    def halve(self):
        self.cell.h2h_weight.data()[:] *= 0.5


def test_the_originals_own_way_to_load_is_kept_or_refused():
    net = WithOwnWays(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3))
    for_inference, fused = fuse(net, X), fuse(net, X, training=True)
    net.save_parameters("saved")
    fused.load_parameters("saved")
    assert not net.cell.h2h_weight.data().asnumpy().any()
    for block in (for_inference, pickle.loads(pickle.dumps(fused))):
        with pytest.raises(ValueError, match=r"fused for inference|a pickle"):
            block.load_parameters("saved")


def test_a_block_for_inference_raises_once_a_method_has_written_into_a_weight():
    net = WithOwnWays(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3))
    fused = fuse(net, X)
    fused.first_output(X)
    assert_close(fused(X), net(X))
    fused.halve()
    with pytest.raises(ValueError, match=r"a method has written into \w+h2h_weight"):
        fused(X)


def test_a_fused_block_says_that_it_cannot_be_cast():
    fused = fuse(model(), X, training=True)
    fused.cast("float32")
    with pytest.raises(ValueError, match="cast the original"):
        fused.cast("float64")


class Collecting(Fed):
    def reset(self):
        self._init_counter = self._counter = -1
        self.seen = []

    def hybrid_forward(self, F, x, states):
        self.seen.append(x)
        return super().hybrid_forward(F, x, states)


def test_a_hoisted_cell_shows_no_arrays_of_an_earlier_call():
    cell = Collecting(3, 3)
    cell.initialize()
    layer = hoist(cell)
    cell(X[0], cell.begin_state(4))
    layer(X)
    assert cell.seen == []
    with pytest.raises(ValueError, match="leaves an array in last"):
        hoist(Fed(3, 3, lambda F, x, cell: vars(cell).update(last=x) or x))
