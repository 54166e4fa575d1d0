"""What the layers of `hoist` and `compile_cell` have in common, against Gluon's own `unroll`."""

import copy
import pickle

import numpy as np
import pytest

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import compile_cell, hoist
from rnnbench.graph.checks.without_noise import without_noise

rnn, nd = mx.gluon.rnn, mx.nd
Variational = mx.gluon.contrib.rnn.VariationalDropoutCell
pytestmark = [
    pytest.mark.usefixtures("own_cache"),
    pytest.mark.parametrize("make", [hoist, compile_cell]),
]
WIDTH = 6


def gru():
    return rnn.GRUCell(WIDTH, input_size=WIDTH)


def stack(kind, *cells):
    whole = kind()
    for cell in cells:
        whole.add(cell)
    return whole


class Echo(rnn.GRUCell):
    """Keeps its last two outputs in a list, and its first input, and all three count."""

    def reset(self):
        super().reset()
        self.past, self.first = None, None

    def hybrid_forward(self, F, x, states, **weights):
        self.first = F.tanh(x) if self.first is None else self.first
        output, states = super().hybrid_forward(F, x, states, **weights)
        past = self.past or [F.zeros_like(output), F.ones_like(output)]
        output = output + 0.5 * past[0] - 0.25 * past[1] * self.first
        self.past = [output, past[0]]
        return output, states


CELLS = {
    "plain": gru,
    "stacked": lambda: stack(
        rnn.SequentialRNNCell, gru(), rnn.DropoutCell(0.3), rnn.ResidualCell(gru())
    ),
    "bidirectional": lambda: stack(
        rnn.HybridSequentialRNNCell,
        rnn.BidirectionalCell(gru(), rnn.ResidualCell(gru())),
        rnn.LSTMCell(5),
    ),
    "zoneout": lambda: rnn.ZoneoutCell(gru(), 0.2, 0.3),
    "variational": lambda: Variational(gru(), 0.2, 0.3, 0.4),
    "variational outside": lambda: Variational(rnn.BidirectionalCell(gru(), gru()), 0.2, 0, 0.4),
    "echo": lambda: Echo(WIDTH, input_size=WIDTH),
}


def made(name):
    cell = CELLS[name]()
    cell.initialize(mx.init.Uniform(0.5))
    return cell


def results(run, cell, x, states, lengths):
    for each in (x, *states):
        each.attach_grad()
    with without_noise(), mx.autograd.record():
        output, finals = run(x, states, lengths)
        loss = output.cos().sum() + sum(each.square().sum() for each in finals)
    loss.backward()
    gradients = [each.grad() for each in cell.collect_params().values()]
    found = [output, *finals, x.grad, *(each.grad for each in states), *gradients]
    return [each.asnumpy() for each in found]


def unrolled(cell, layout):
    def run(x, states, lengths):
        by_time = x if layout == "TNC" else x.swapaxes(0, 1)
        output, finals = cell.unroll(
            len(by_time), by_time, [s[0] for s in states], "TNC", True, lengths
        )
        output = output if layout == "TNC" else output.swapaxes(0, 1)
        return output, [each.expand_dims(0) for each in finals]

    return run


@pytest.mark.parametrize("name", CELLS)
def test_it_gives_what_unroll_gives_on_changing_shapes_and_lengths(make, name):
    cell, layout = made(name), "NTC" if len(name) % 2 else "TNC"
    layer = make(cell, layout=layout)
    for steps, batch, lengths in [
        (4, 3, [4, 1, 2]),
        (23, 2, None),
        (1, 1, None),
        (19, 3, [3, 18, 16]),
    ]:
        x = nd.random.normal(
            shape=(steps, batch, WIDTH) if layout == "TNC" else (batch, steps, WIDTH)
        )
        states = layer.begin_state(batch, nd.random.uniform)
        given = x, states, lengths and nd.array(lengths)
        got, wanted = (results(run, cell, *given) for run in (layer, unrolled(cell, layout)))
        for a, b in zip(got, wanted, strict=True):
            np.testing.assert_allclose(a, b, atol=2e-5 * (1 + np.abs(b).max()))


def test_an_empty_sequence_keeps_its_states_and_passes_their_gradient_on(make):
    cell = made("bidirectional")
    layer, x = make(cell), nd.random.normal(shape=(3, 2, WIDTH))
    states = layer.begin_state(2, nd.random.uniform)
    for lengths in ([0, 2], [0, 0]):
        output, *others = results(layer, cell, x, states, lengths)
        finals, d_x, d_states = others[:4], others[4], others[5:9]
        assert not output[:, 0].any() and not d_x[:, 0].any()
        for state, final, gradient in zip(states, finals, d_states, strict=True):
            assert np.array_equal(final[0, 0], state.asnumpy()[0, 0])
            np.testing.assert_allclose(gradient[0, 0], 2 * final[0, 0], rtol=1e-6)
    assert not any(each.any() for each in others[9:])


@pytest.mark.parametrize("lengths", [[1, 4], [-1, 2], [1.5, 2], [np.nan, 1], [1], [[1, 2]]])
def test_lengths_that_do_not_fit_are_refused(make, lengths):
    with pytest.raises(ValueError, match=r"length.* expected"):
        make(made("plain"))(nd.ones((3, 2, WIDTH)), None, nd.array(lengths))


def test_a_wrong_layout_input_or_type_of_state_is_refused(make):
    with pytest.raises(ValueError, match="expected 'TNC' or 'NTC'"):
        make(made("plain"), "TN")
    layer = make(made("plain"))
    with pytest.raises(ValueError, match="expected an NDArray"):
        layer(np.ones((3, 2, WIDTH)))
    with pytest.raises(ValueError, match="not float32"):
        layer(nd.ones((3, 2, WIDTH)), layer.begin_state(2, dtype="float64"))


def test_zoneout_keeps_old_values_at_its_rates_with_new_masks_at_each_step(make):
    cell = rnn.ZoneoutCell(gru(), 0.2, 0.4)
    cell.initialize(mx.init.Uniform(0.5))
    layer = make(cell)
    layer(nd.ones((2, 2, WIDTH)))
    with mx.autograd.train_mode():
        first = layer.begin_state(4000, nd.random.uniform)
        [last] = layer(nd.random.normal(shape=(1, 4000, WIDTH)), first)[1]
        output = layer(nd.random.normal(shape=(35, 300, WIDTH))).asnumpy()
    assert (last == first[0]).mean().asscalar() == pytest.approx(0.4, abs=0.015)
    is_old = output == np.concatenate([np.zeros_like(output[:1]), output[:-1]])
    assert is_old.mean(axis=(1, 2)) == pytest.approx(0.2, abs=0.045)
    for both in (
        is_old[1:] & is_old[:-1],
        is_old[:, 1:] & is_old[:, :-1],
        is_old[..., 1:] & is_old[..., :-1],
    ):
        assert both.mean() == pytest.approx(0.2**2, abs=0.005)


@pytest.mark.parametrize("name", ["variational", "variational outside"])
def test_variational_dropout_keeps_its_mask_through_a_call_and_no_longer(make, name):
    layer, x = make(made(name)), nd.random.normal(shape=(21, 400, WIDTH))
    with mx.autograd.train_mode():
        layer(x[:2])
        first, second = (layer(x).asnumpy() == 0 for _ in range(2))
    assert (first == first[0]).all() and (first != second).any()
    assert first.mean() == pytest.approx(0.4, abs=0.04)
    assert layer(x).asnumpy().all()


def test_copies_and_checkpoints_fit_the_layer_and_the_cell(make):
    layer, x = make(made("stacked")), nd.random.normal(shape=(3, 2, WIDTH))
    wanted = layer(x).asnumpy()
    layer.save_parameters("cell.params")
    other = CELLS["stacked"]()
    other.load_parameters("cell.params")
    for twin in (make(other), copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert np.array_equal(twin(x).asnumpy(), wanted)


class DroppedWhenRead(mx.gluon.Parameter):
    def data(self, ctx=None):
        return nd.Dropout(super().data(ctx), 0.5)


class DroppedOnce(rnn.GRUCell):
    def reset(self):
        super().reset()
        self.dropped = None

    def hybrid_forward(self, F, x, states, h2h_weight, **weights):
        if self.dropped is None:
            self.dropped = F.Dropout(h2h_weight, 0.5)
        return super().hybrid_forward(F, x, states, h2h_weight=self.dropped, **weights)


def test_a_weight_that_is_random_at_every_read_is_refused_and_the_cure_works(make):
    cell = made("plain")
    cell.h2h_weight.__class__ = DroppedWhenRead
    with pytest.raises(ValueError, match="h2h_weight draws a new mask whenever it is read"):
        make(cell)
    cell = DroppedOnce(40, input_size=WIDTH)
    cell.initialize()
    layer = make(cell)
    for steps in (3, 50):
        with mx.autograd.record():
            output = layer(nd.random.normal(shape=(steps, 2, WIDTH)))
        output.backward()
        assert (cell.h2h_weight.grad() == 0).mean().asscalar() == pytest.approx(0.5, abs=0.04)
