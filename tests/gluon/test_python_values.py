"""What a block's Python decides leaves no node in its graph. We follow it, or refuse."""

import configparser
import contextvars
import copy
import functools
import itertools
import os
import pickle
import random
import sys
import types

import numpy as np
import pytest
from awkward_cells import Fed
from blocks import Net, assert_close, drawn, mx, nn, rnn

import rnnbench
from rnnbench.gluon import cell_graphs, cell_layer, hoist
from rnnbench.gluon import fuse as fuse_block

GAIN = 1.0
X = drawn(2, 4, 3)


def fuse(net, **options):
    return fuse_block(net, X, **options)


def scaled_by(read, **values):
    net = Net(lambda net, F, x: net.whole(x) * read(net), cell=rnn.GRUCell(3, input_size=3))
    vars(net).update(values)
    return net


class Slotted:
    __slots__ = ("gain",)


def places(monkeypatch):
    """Where people keep a number: how a block reads it, and how they double it."""
    options, table, array = types.SimpleNamespace(gain=1.0), {"gain": [1.0]}, np.ones(1)
    slotted, closed = Slotted(), 1.0
    slotted.gain = 1.0

    class Config:
        gain = 1.0

        @property
        def twice(self):
            return 2 * self.gain

    def set_closed(_):
        nonlocal closed
        closed = 2.0

    def imported_late(_):
        from late_settings import GAIN

        return GAIN

    parser, packed = configparser.ConfigParser(), bytearray([1, 2])
    parser.read_dict({"a": {"b": "1"}})
    variable, settings = contextvars.ContextVar("gain", default=1.0), types.ModuleType("settings")
    settings.GAIN = 1.0
    if monkeypatch:
        monkeypatch.setitem(sys.modules, "late_settings", settings)
    config, word, schedule = Config(), "ga", mx.lr_scheduler.FactorScheduler(9, base_lr=1.0)
    return {
        "attribute": (lambda net: net.gain, lambda net: setattr(net, "gain", 2.0)),
        "new attribute": (lambda net: getattr(net, "g", 1), lambda net: setattr(net, "g", 2)),
        "built name": (lambda net: getattr(net, f"{word}in"), lambda x: setattr(x, "gain", 2.0)),
        "namespace": (lambda _: options.gain, lambda _: setattr(options, "gain", 2.0)),
        "list in a dict": (lambda _: table["gain"][-1], lambda _: table["gain"].append(2.0)),
        "numpy": (lambda _: float(array[0]), lambda _: array.fill(2)),
        "slot": (lambda _: slotted.gain, lambda _: setattr(slotted, "gain", 2.0)),
        "closure": (lambda _: closed, set_closed),
        "global": (lambda _: GAIN, lambda _: monkeypatch.setitem(globals(), "GAIN", 2.0)),
        "class": (lambda _: config.twice, lambda _: setattr(Config, "gain", 2.0)),
        "environment": (
            lambda _: float(os.getenv("A_GAIN", "1")),
            lambda _: monkeypatch.setenv("A_GAIN", "2"),
        ),
        "library": (lambda _: schedule(0), lambda _: setattr(schedule, "base_lr", 2.0)),
        "parser": (lambda _: parser.getfloat("a", "b"), lambda _: parser.set("a", "b", "2")),
        "no attributes": (lambda _: packed[0], lambda _: packed.reverse()),
        "context": (lambda _: variable.get(), lambda _: variable.set(2.0)),
        "imported late": (imported_late, lambda _: setattr(settings, "GAIN", 2.0)),
        "partial": (
            functools.partial(lambda values, _: values["gain"][0], table),
            lambda _: table.update(gain=[2.0]),
        ),
    }


PLACES = pytest.mark.parametrize("place", list(places(None)))


@PLACES
def test_a_fused_block_raises_once_a_value_in_its_graph_has_changed(place, monkeypatch):
    read, change = places(monkeypatch)[place]
    net = scaled_by(read, gain=1.0)
    fused = fuse(net)
    assert_close(fused(X), net(X))
    change(net)
    for _ in range(2):
        with pytest.raises(ValueError, match="since the block was fused"):
            fused(X)


@PLACES
def test_a_hoisted_layer_follows_a_changed_value(place, monkeypatch):
    read, change = places(monkeypatch)[place]
    cell = Fed(4, 3, lambda F, x, cell: x * read(cell))
    cell.gain = 1.0
    cell.initialize(mx.init.Uniform(0.5))
    layer = hoist(cell)
    before = layer(X)
    change(cell)
    assert_close(layer(X), stepped(cell, X))
    assert abs(layer(X) - before).max() > 0.01


def stepped(cell, x):
    states, outputs = cell.begin_state(x.shape[1]), []
    for step in x:
        output, states = cell(step, states)
        outputs.append(output)
    return mx.nd.stack(*outputs)


@pytest.mark.parametrize("training", [False, True])
def test_a_value_set_on_the_fused_block_counts_until_it_is_set_back_or_fused_again(training):
    fused = fuse(scaled_by(lambda net: net.gain, gain=1.0), training=training)
    before = fused(X)
    for block in (copy.deepcopy(fused), fused):
        block.gain = 3.0
        with pytest.raises(ValueError, match="since the block was fused"):
            block(X)
    with pytest.raises(ValueError, match=r"gain went from 1\.0 to 3\.0"):
        fused(X)
    for save in (lambda: fused.export("stale"), lambda: pickle.dumps(fused)):
        with pytest.raises(ValueError, match="gain went from"):
            save()
    assert_close(fuse(fused, training=training)(X), 3 * before)
    fused.gain = 1.0
    assert_close(fused(X), before)
    with pytest.raises(ValueError, match="cannot follow a change of gain"):
        pickle.loads(pickle.dumps(fused)).gain = 3.0


def test_a_dropout_rate_and_a_replaced_layer_are_seen():
    def body(net, F, x):
        return net.dense(net.drop(net.whole(x)))

    def dense():
        return nn.Dense(2, in_units=12, prefix="same_")

    net = Net(body, cell=rnn.GRUCell(3), drop=nn.Dropout(0.5), dense=dense())
    fused = fuse(net, training=True)
    fused.drop._rate = 0.1
    with mx.autograd.record(), pytest.raises(ValueError, match=r"drop\._rate went from 0\.5"):
        fused(X)
    fused.drop._rate, fused.dense = 0.5, dense()
    net.dense.initialize()
    with pytest.raises(ValueError, match="since the block was fused"):
        fused(X)


@pytest.mark.parametrize("training", [False, True])
def test_apply_reaches_the_originals_layers(training):
    net = Net(
        lambda net, F, x: net.slope(net.whole(x)), cell=rnn.GRUCell(3), slope=nn.LeakyReLU(0.5)
    )
    fused = fuse(net, training=training)
    fused.apply(lambda block: isinstance(block, nn.LeakyReLU) and setattr(block, "_alpha", 0.0))
    with pytest.raises(ValueError, match=r"_alpha went from 0\.5 to 0\.0"):
        fused(X)


def test_a_hook_that_cannot_run_gets_a_warning():
    fused = fuse(scaled_by(lambda _: 1), training=True)
    fused.cell.register_forward_hook(lambda *_: None)
    with pytest.warns(UserWarning, match="forward hooks of cell do not run"):
        fused(X)


def test_a_change_that_leaves_the_graph_as_it_is_raises_nothing():
    net = scaled_by(lambda net: 2 if net.epoch > 5 else 1, epoch=0)
    fused = fuse(net, training=True)
    for net.epoch in range(6):
        net.best_loss = 1 / (1 + net.epoch)
        assert_close(fused(X), net(X))
    net.epoch = 6
    with pytest.raises(ValueError, match="epoch went from 0 to 6"):
        fused(X)


def test_a_hybridized_original_counts_a_value_only_once_it_is_hybridized_again():
    net = scaled_by(lambda net: net.gain, gain=1.0)
    net.hybridize()
    net(X)
    fused, net.gain = fuse(net), 2.0
    assert_close(fused(X), net(X))
    net.hybridize()
    with pytest.raises(ValueError, match="gain went from"):
        fused(X)


def test_only_the_value_that_holds_a_freed_length_may_change_with_it():
    net = scaled_by(lambda net: net.best, best=4)
    fused = fuse(net, free=["data:1"])
    for net.steps in (7, 2):
        assert_close(fused(drawn(2, net.steps, 3)), net(drawn(2, net.steps, 3)))
    net.best = 2
    with pytest.raises(ValueError, match="best went from 4 to 2"):
        fused(drawn(2, 2, 3))


def test_a_value_that_changes_on_every_call_is_followed_without_a_check_each_time(monkeypatch):
    cell, checks, check = (
        Fed(4, 3, lambda F, x, cell: x * cell.gain),
        [],
        cell_layer.check_cell,
    )
    cell.gain = 1.0
    cell.initialize(mx.init.Uniform(0.5))
    layer = hoist(cell)
    monkeypatch.setattr(cell_layer, "check_cell", lambda *x: checks.append(1) or check(*x))
    for cell.gain in np.linspace(0.9, 0.1, 6):
        gradients = []
        for run in (layer, functools.partial(stepped, cell)):
            with mx.autograd.record():
                output = run(X)
            output.backward()
            gradients.append([output, cell.from_input.weight.grad().copy()])
        assert_close(*gradients)
    assert len(checks) == 1
    for _ in range(9):
        assert_close(layer(X), stepped(cell, X))
    assert len(checks) == 2


COINS = {
    "random": lambda _: random.random(),
    "numpy": lambda _: np.random.rand(),
    "its own RandomState": lambda block: block.numpys.rand(),
    "its own Random": lambda block: block.pythons.uniform(0, 1),
    "a new generator": lambda _: np.random.default_rng().uniform(),
}


@pytest.mark.parametrize("coin", COINS)
def test_a_block_that_throws_a_coin_is_refused(coin):
    def gain(block, throw=COINS[coin]):
        return 2 if throw(block) > 0.9999 else 1

    generators = {"numpys": np.random.RandomState(0), "pythons": random.Random(0)}
    net, cell = scaled_by(gain, **generators), Fed(4, 3, lambda F, x, cell: x * gain(cell))
    vars(cell).update(generators)
    for hand_over in (lambda: fuse(net), lambda: hoist(cell)):
        with pytest.raises(ValueError, match="draws random numbers"):
            hand_over()
    with pytest.raises(rnnbench.UsageError, match="draws random numbers"):
        rnnbench.convert(net, [X], to="mxnet", output="out")
    assert generators["pythons"].random() == random.Random(0).random()


def test_a_coin_that_is_thrown_only_in_training_leaves_inference():
    net = scaled_by(lambda _: 2 if mx.autograd.is_training() and random.random() > 0.9999 else 1)
    fused = fuse(net)
    assert_close(fused(X), net(X))
    with mx.autograd.train_mode(), pytest.raises(ValueError, match="draws random numbers"):
        fused(X)
    with pytest.raises(ValueError, match="draws random numbers"):
        fuse(net, training=True)


def counts(net, F, x):
    net.calls += 1
    return net.whole(x) * (2 if net.calls > 1000 else 1)


def iterates(net, F, x):
    return net.whole(x) * (2 if next(net.numbers) > 1000 else 1)


def reads_a_file(net, F, x):
    with open(__file__) as file:
        return net.whole(x) * len(file.readline())


def masks_only_arrays(net, F, x):
    return net.whole(F.where(x == -9999, F.zeros_like(x), x) if F is mx.nd else x)


def carries(net, F, x):
    output, net.carried = net.cell.unroll(4, x, net.carried, merge_outputs=True)
    return output


def looks_at_values(net, F, x):
    return net.whole(x / 9 if F is mx.nd and x.max() > 1e6 else x)


def constrains(net, F, x):
    if F is mx.nd:
        weight = net.cell.h2h_weight
        weight.set_data(weight.data() * (1 - 1e-6))
    return net.whole(x)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (counts, "keeps calls from one call to the next"),
        (iterates, "keeps its place in numbers"),
        (reads_a_file, "opens a file"),
        (masks_only_arrays, "that its graph lacks"),
        (carries, "keeps carried"),
        (looks_at_values, "reads an array's values"),
        (constrains, r"writes into \w+h2h_weight"),
    ],
)
def test_a_block_that_no_graph_can_hold_is_refused_and_left_as_it_was(body, cause):
    net = Net(body, cell=rnn.GRUCell(3, input_size=3))
    net.calls, net.carried, weight = 0, None, net.cell.h2h_weight.data().asnumpy()
    net.numbers = itertools.count()
    with pytest.raises(ValueError, match=cause):
        fuse(net)
    with pytest.raises(rnnbench.UsageError, match=cause):
        rnnbench.convert(net, [X], to="mxnet", output="out")
    assert (net.calls, net.carried, next(net.numbers)) == (0, None, 0)
    assert np.array_equal(net.cell.h2h_weight.data().asnumpy(), weight)


def test_a_block_may_keep_an_array_that_it_does_not_read_again():
    def body(net, F, x):
        net.attention = F.softmax(net.whole(x), axis=1)
        return net.attention * 2

    net = Net(body, cell=rnn.GRUCell(3))
    fused = fuse(net)
    assert not hasattr(net, "attention")
    assert_close(net(X), fused(X))
    assert_close(net(X), fused(X))


class OwnCounter(Fed):
    def reset(self):
        super().reset()
        self.seen = 0

    def hybrid_forward(self, F, x, states):
        self.seen += 1
        return super().hybrid_forward(F, x * int(self.seen < 50), states)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (lambda: Fed(4, 3, lambda F, x, cell: x * int(cell._counter % 50 != 49)), "number of its"),
        (lambda: Fed(4, 3, lambda F, x, cell: x * ([1] * 50 + [0])[cell._counter]), "number of"),
        (lambda: OwnCounter(4, 3), "keeps more than its states"),
        (lambda: Fed(4, 3, lambda F, x, cell: F.tanh(x, name=f"t{cell._counter}_")), ""),
    ],
)
def test_a_cell_that_counts_its_steps_cannot_be_a_loop(cell, cause):
    found = cell_graphs.why_not_loopable(cell())
    assert cause in found and bool(found) == bool(cause)
