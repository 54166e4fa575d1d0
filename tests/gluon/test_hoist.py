"""`hoist`, against Gluon's own `unroll` of the same cell."""

import copy
import runpy

import awkward_cells
import numpy as np
import pytest
from awkward_cells import ROWS_ALONE, ROWS_MIXED, Fed
from needs import ROOT

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import cell_graphs, hoist
from rnnbench.gluon.cell_trials import allow_reset
from rnnbench.graph.checks.without_noise import without_noise
from rnnbench.graph.rewrite import hoist as rewrite

rnn = mx.gluon.rnn
EXAMPLES = runpy.run_path(str(ROOT / "scripts/example_cells.py"))
NAMES = ("HandwrittenLSTM", "LayerNormLSTM", "BatchNormLSTM", "PeepholeLSTM", "ProjectedLSTM")
CELLS = {
    **{name: EXAMPLES[name] for name in (*NAMES, "IndRNN", "zoneout_lstm", "contrib_lstmp")},
    **{each.__name__: each for each in (rnn.LSTMCell, rnn.GRUCell, rnn.RNNCell)},
    **{name: getattr(awkward_cells, name) for name in ("variational", "two_in_one")},
    **{
        name: lambda hidden, input_size, before=before: Fed(hidden, input_size, before)
        for name, before in {**ROWS_ALONE, **ROWS_MIXED}.items()
    },
}
WIDTH = 6


def made(name, input_size=WIDTH):
    cell = CELLS[name](8, input_size=input_size)
    cell.initialize(mx.init.Uniform(0.5))
    if name == "BatchNormLSTM":
        # MXNet updates the statistics in no set order of the steps. Now the order hardly counts.
        cell.norm._kwargs["momentum"] = 0.995
    return cell


def sequence(steps, batch):
    return mx.nd.random.normal(shape=(steps, batch, WIDTH))


def unrolled(cell):
    allow_reset(cell)

    def call(x, states):
        output, finals = cell.unroll(len(x), x, [each[0] for each in states], "TNC", True)
        return output, [each.expand_dims(0) for each in finals]

    return call


def results(call, cell, x, states, training):
    """Outputs, gradients and running statistics. The statistics are then put back."""
    parameters = list(cell.collect_params().values())
    before = {each: each.data().copy() for each in parameters if each.grad_req == "null"}
    for each in (x, *states):
        each.attach_grad()
    with without_noise(), mx.autograd.record() if training else mx.autograd.pause():
        output, finals = call(x, states)
        loss = output.cos().sum() + sum(each.square().sum() for each in finals)
    found = [output, *finals]
    if training:
        loss.backward()
        found += [each.grad for each in (x, *states)]
        found += [each.data() if each in before else each.grad() for each in parameters]
    found = [each.asnumpy() for each in found]
    for parameter, values in before.items():
        parameter.set_data(values)
    return found


def assert_same(layer, cell, sizes):
    for training in (False, True):
        for steps, batch in sizes:
            x = sequence(steps, batch)
            shapes = [each["shape"] for each in cell.state_info(batch)]
            states = [mx.nd.random.uniform(shape=(1, *shape)) for shape in shapes]
            got = results(layer, cell, x, states, training)
            wanted = results(unrolled(cell), cell, x, states, training)
            for a, b in zip(got, wanted, strict=True):
                np.testing.assert_allclose(a, b, atol=1e-3 * (1 + np.abs(b).max()) / 4)


@pytest.mark.parametrize("name", CELLS)
def test_it_gives_the_cells_outputs_states_gradients_and_statistics(name):
    cell = made(name)
    layer = hoist(cell)
    assert layer(sequence(1, 1)).shape[:2] == (1, 1)
    assert_same(layer, cell, [(7, 4), (2, 6), (3, 2), (7, 4)])


def operators(name, steps=4):
    cell = made(name)
    shapes = [(steps, 3, WIDTH), *(each["shape"] for each in cell.state_info(3))]
    graph, note = cell_graphs.hoisted(cell_graphs.unroll(cell, shapes, "float32"))
    return [node.op for node in graph.nodes()], note


@pytest.mark.parametrize("name", ["LSTMCell", "GRUCell", "zoneout_lstm", *ROWS_ALONE])
def test_the_inputs_product_is_taken_once(name):
    found, note = operators(name)
    assert (found.count("FullyConnected"), note) == (1 + 4, "")


@pytest.mark.parametrize("name", ROWS_MIXED)
def test_nothing_is_hoisted_past_an_operator_that_mixes_rows_or_steps(name):
    assert operators(name)[0].count("FullyConnected") == 4 + 4


def test_a_layer_norm_moves_and_a_batch_norm_stays():
    assert operators("LayerNormLSTM")[0].count("LayerNorm") == 1 + 4
    found, _ = operators("BatchNormLSTM")
    assert (found.count("BatchNorm"), found.count("FullyConnected")) == (4, 1 + 4)
    assert operators("reversed batch")[1] == "nothing in this cell could be hoisted"


def test_every_step_and_every_dropout_keeps_a_mask_of_its_own():
    assert operators("two dropouts")[0].count("Dropout") == 2
    cell = made("dropout")
    cell.from_state.weight.set_data(mx.nd.zeros((8, 8)))
    layer, x = hoist(cell), mx.nd.ones((20, 1, WIDTH))
    with mx.autograd.train_mode():
        assert len(np.unique(layer(x).asnumpy()[:, 0], axis=0)) > 5
    assert len(np.unique(layer(x).asnumpy()[:, 0].round(5), axis=0)) == 1


def test_it_is_called_as_a_layer_is_and_learns_in_the_cells_own_parameters():
    cell, stock = made("LSTMCell"), rnn.LSTM(8, input_size=WIDTH)
    stock.initialize()
    for name in ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"):
        getattr(stock, f"l0_{name}").set_data(getattr(cell, name).data())
    layer = hoist(cell)
    assert dict(layer.collect_params()) == dict(cell.collect_params())
    assert [x["shape"] for x in layer.state_info(3)] == [x["shape"] for x in stock.state_info(3)]
    trainers = [mx.gluon.Trainer(x.collect_params(), "sgd") for x in (cell, stock)]
    for steps, batch in [(5, 3), (1, 1), (4, 2), (9, 3), (2, 5), (6, 1), (5, 3)]:
        x = sequence(steps, batch)
        for block, trainer in zip((layer, stock), trainers, strict=True):
            with mx.autograd.record():
                output, states = block(x, states=block.begin_state(batch))
            output.backward()
            trainer.step(1)
            assert [each.shape for each in states] == [(1, batch, 8)] * 2
        np.testing.assert_allclose(layer(x).asnumpy(), stock(x).asnumpy(), atol=1e-5)


def test_the_check_leaves_the_cell_as_it_was_and_checkpoints_fit_both():
    cell = made("BatchNormLSTM")
    unrolled(cell)(sequence(2, 2), [mx.nd.zeros((1, 2, 8))] * 2)
    before = {name: x.data().asnumpy() for name, x in cell.collect_params().items()}
    layer = hoist(cell)
    layer(sequence(3, 1))
    for name, parameter in cell.collect_params().items():
        assert np.array_equal(parameter.data().asnumpy(), before[name])
        assert parameter.grad_req == "null" or not parameter.grad().asnumpy().any()
    layer.save_parameters("cell.params")
    other, x = CELLS["BatchNormLSTM"](8, input_size=WIDTH), sequence(3, 2)
    other.load_parameters("cell.params")
    for twin in (hoist(other), copy.deepcopy(layer)):
        assert np.array_equal(twin(x).asnumpy(), layer(x).asnumpy())


def test_a_cell_may_get_its_shapes_and_its_weights_later():
    cell = CELLS["LayerNormLSTM"](8)
    layer = hoist(cell)
    layer.initialize(mx.init.Uniform(0.5))
    assert layer(sequence(4, 2)).shape == (4, 2, 8)
    assert_same(layer, cell, [(3, 3)])


class Parent(mx.gluon.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.layer = hoist(cell)

    def hybrid_forward(self, F, x, states=None):
        return self.layer(x * 1) if states is None else self.layer(x * 1, states)


@pytest.mark.parametrize("name", ["GRUCell", "LayerNormLSTM", "PeepholeLSTM", "attention"])
def test_a_hybridized_parent_takes_any_length(name):
    cell = made(name)
    with_states, without = Parent(cell), Parent(cell)
    with_states.hybridize()
    assert_same(with_states, cell, [(7, 4), (2, 6)])
    x = sequence(5, 2)
    wanted = without(x).asnumpy()
    without.hybridize(static_alloc=True)
    np.testing.assert_allclose(without(x).asnumpy(), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("zoneout_lstm", {}, "keeps more than its states"),
        ("by the step's number", {}, "keeps more than its states"),
        ("BatchNormLSTM", {}, "batch norm"),
        ("GRUCell", {"static_alloc": True, "static_shape": True}, "static_shape"),
    ],
)
def test_a_hybridized_parent_is_refused_where_a_loop_would_be_wrong(name, flags, cause):
    parent = Parent(made(name))
    parent.hybridize(**flags)
    with pytest.raises(ValueError, match=cause):
        parent(sequence(3, 2))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rnn.LSTM(4), "takes a Gluon cell, not a LSTM"),
        (lambda: awkward_cells.Imperative(4), "not a HybridRecurrentCell"),
        (lambda: awkward_cells.unhybridizable(4), "no attribute 'shape'"),
    ],
)
def test_what_cannot_be_hoisted_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        hoist(make())


def test_wrong_shapes_are_refused_and_the_layer_goes_on_working():
    layer, x = hoist(made("GRUCell")), sequence(3, 2)
    wanted = layer(x).asnumpy()
    for arguments in [(x[0],), (x[:, :, :4],), (x, layer.begin_state(3))]:
        with pytest.raises(ValueError, match=r"expected|fails on"):
            layer(*arguments)
    assert np.array_equal(layer(x).asnumpy(), wanted)


def test_the_check_catches_a_hoisted_batch_norm(monkeypatch):
    monkeypatch.setattr(rewrite, "_ONCE_PER_STEP", ())
    with pytest.raises(ValueError, match="does not compute what the cell does: in training"):
        hoist(made("BatchNormLSTM"))


def test_the_check_catches_steps_in_the_wrong_order(monkeypatch):
    real = rewrite._Rows
    monkeypatch.setattr(rewrite, "_Rows", lambda whole, step: real(whole, 8 - step))
    monkeypatch.setattr(rewrite, "_treats_rows_alike", lambda *_: False)
    with pytest.raises(ValueError, match="in inference, the output differs"):
        hoist(made("GRUCell"))


class Gemm(rnn.RNNCell):
    def hybrid_forward(self, F, x, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias):
        fed = F.FullyConnected(x, i2h_weight, i2h_bias + h2h_bias, num_hidden=8)
        h = F.tanh(fed + F.linalg.gemm2(states[0], h2h_weight))
        return h, [h]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Gemm(8, input_size=WIDTH), r"the gradient of \w+h2h_weight differs"),
        (lambda: Fed(8, WIDTH, lambda F, x, cell: cell.prelu(x)), "gradient of .*alpha differs"),
    ],
)
def test_a_gradient_that_mxnets_graphs_get_wrong_is_refused_as_such(make, cause):
    cell = make()
    cell.prelu = mx.gluon.nn.PReLU()
    cell.initialize()
    with pytest.raises(ValueError, match=f"hoisted or not, MXNet's graph .* {cause}"):
        hoist(cell)


def test_a_cell_may_hold_a_module_and_a_function_that_calls_its_own_layers():
    cell = made("softmax")
    cell.numpy, cell.extra = np, mx.gluon.nn.Dense(WIDTH, in_units=WIDTH)
    cell.before = lambda F, x, _: cell.extra(x)
    cell.extra.initialize()
    assert_same(hoist(cell), cell, [(9, 2)])


def test_a_changed_function_counts_at_once():
    cell, x = made("softmax"), sequence(3, 2)
    layer = hoist(cell)
    layer(x)
    cell.before = lambda F, x, _: 3 * x
    wanted = unrolled(cell)(x, layer.begin_state(2))[0].asnumpy()
    np.testing.assert_allclose(layer(x).asnumpy(), wanted, atol=1e-5)


def test_the_check_catches_a_lost_dropout(monkeypatch):
    real = cell_graphs.hoist_unrolled

    def without_dropout(graph, steps):
        graph.replace({x.out(): x.inputs[0] for x in graph.nodes() if x.op == "Dropout"})
        return real(graph, steps)

    monkeypatch.setattr(cell_graphs, "hoist_unrolled", without_dropout)
    with pytest.raises(ValueError, match="does not compute what the cell does: in training"):
        hoist(made("dropout"))


def test_a_clip_that_only_arrays_get_is_refused():
    with pytest.raises(ValueError, match=r"on large values, .* drops any write by out="):
        hoist(awkward_cells.ClippedInPlace(8, input_size=WIDTH))
