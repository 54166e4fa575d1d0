"""A fused block at other sizes than its example's: right, or refused."""

import math

import pytest
from blocks import Net, assert_close, drawn, mx, nn, operators, rnn, trained
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rnnbench.gluon import fuse

HIDDEN = 4
CELLS = {
    "lstm": lambda: rnn.LSTMCell(HIDDEN),
    "gru": lambda: rnn.GRUCell(HIDDEN),
    "tanh": lambda: rnn.RNNCell(HIDDEN),
}


def by_slices(net, F, x):
    return [F.slice_axis(x, 1, t, t + 1).reshape((0, -1)) for t in range(net.steps)]


# Each gives the steps of a batch-first input.
READS = {
    "split": lambda net, F, x: list(F.split(x, net.steps, axis=1, squeeze_axis=True)),
    "first": by_slices,
    "backwards": lambda net, F, x: by_slices(net, F, x)[::-1],
    "unsqueezed": lambda net, F, x: [F.flatten(s) for s in F.split(x, net.steps, axis=1)],
    "last": lambda net, F, x: [
        F.squeeze(s, axis=1) for s in F.split(F.slice_axis(x, 1, -net.steps, None), net.steps)
    ],
}
BETWEEN = {
    "nothing": lambda net, F, h: h,
    "dense": lambda net, F, h: F.tanh(net.dense(h)),
    "reshaped": lambda net, F, h: F.softmax(F.expand_dims(h, 0).reshape((-1, HIDDEN))),
    "paired": lambda net, F, h: F.softmax(h.reshape((-1, 2))).reshape((-1, HIDDEN)),
    "by mode": lambda net, F, h: h * 3 if mx.autograd.is_training() else F.sigmoid(h),
    "normed": lambda net, F, h: net.norm(h),
}
# These hold for any length as they are.
GENERAL = {
    "stack": lambda net, F, hs: F.stack(*hs, axis=1),
    "rows": lambda net, F, hs: F.concat(*hs, dim=0),
    "last": lambda net, F, hs: hs[-1],
    "mean": lambda net, F, hs: F.mean(F.stack(*hs), axis=0),
    "sum": lambda net, F, hs: F.sum(F.stack(*hs), axis=0),
    "max": lambda net, F, hs: F.max(F.stack(*hs, axis=1), axis=1),
    "flat": lambda net, F, hs: F.stack(*hs, axis=1).reshape((-1, HIDDEN)),
    "attention": lambda net, F, hs: F.sum(F.softmax(F.stack(*hs), axis=0) * F.stack(*hs), axis=0),
}
# These hold the length in a constant, or have one that could.
PARTICULAR = {
    "end": lambda net, F, hs: F.slice_axis(F.stack(*hs), 0, -1, None),
    "scaled": lambda net, F, hs: F.stack(*hs) * 0.7 + 0.35,
    "round": lambda net, F, hs: F.stack(*hs) * (7 / net.steps),
    "summed again": lambda net, F, hs: sum([hs[-1]] * (net.steps - 1), hs[-1]),
    "clipped": lambda net, F, hs: F.clip(F.sum(F.stack(*hs), axis=0), 0, net.steps / 14),
    "heated": lambda net, F, hs: F.softmax(hs[-1], temperature=net.steps),
    "divided": lambda net, F, hs: F.sum(F.stack(*hs), axis=0) / net.steps,
    "weighted": lambda net, F, hs: F.sum(F.stack(*hs), axis=0) * (3 / net.steps),
    "each divided": lambda net, F, hs: F.stack(*hs) * (1 / net.steps),
    "root": lambda net, F, hs: hs[-1] / math.sqrt(net.steps),
    "decayed": lambda net, F, hs: hs[-1] * 0.93**net.steps,
    "indexed": lambda net, F, hs: F.slice_axis(F.stack(*hs), 0, net.steps - 1, net.steps),
    "half": lambda net, F, hs: F.slice_axis(F.stack(*hs), 0, net.steps // 2, None),
    "regrouped": lambda net, F, hs: F.stack(*hs, axis=1).reshape((-1, net.steps * HIDDEN)),
    "unflattened": lambda net, F, hs: F.concat(*hs, dim=0).reshape((net.steps, -1, HIDDEN)),
    "positions": lambda net, F, hs: F.broadcast_add(F.stack(*hs, axis=2), F.arange(net.steps)),
    "pooled": lambda net, F, hs: F.Pooling(F.stack(*hs, axis=2), kernel=(net.steps,)),
    "repeated": lambda net, F, hs: F.repeat(F.expand_dims(hs[-1], 0), net.steps, axis=0),
    "copied": lambda net, F, hs: F.stack(*[hs[-1]] * net.steps),
    "taken": lambda net, F, hs: F.take(F.stack(*hs), F.ones((1,)) * (net.steps - 1)),
}
# At 7 steps, each of these gives the graph of a general one.
DECIDED = {
    "recent": lambda net, F, hs: F.stack(*hs[-9:]),
    "seventh": lambda net, F, hs: hs[min(6, len(hs) - 1)],
    "after a burn-in": lambda net, F, hs: F.stack(*hs[len(hs) // 8 :]),
}
ENDS = GENERAL | PARTICULAR | DECIDED


def network(steps, cell="gru", read="split", between="nothing", end="stack"):
    def body(net, F, x):
        outputs = net.cell.unroll(net.steps, READS[read](net, F, x), merge_outputs=False)[0]
        return ENDS[end](net, F, [BETWEEN[between](net, F, h) for h in outputs])

    extra = {
        "dense": {"dense": nn.Dense(HIDDEN, in_units=HIDDEN)},
        "normed": {"norm": nn.BatchNorm(in_channels=HIDDEN)},
    }
    return Net(body, steps, cell=CELLS[cell](), **extra.get(between, {}))


def refuses(block, *inputs):
    try:
        block(*inputs).wait_to_read()
    except mx.MXNetError:
        return True
    return False


@pytest.mark.slow
@settings(max_examples=50)
@given(
    st.tuples(*map(st.sampled_from, map(list, (CELLS, READS, BETWEEN, ENDS)))),
    st.sampled_from([(1, 3, 2), (1, 4, 1), (4, 4, 4), (2, 2, 2), (3, 5, 3), (2, 6, 4)]),
    st.booleans(),
)
@example(("lstm", "split", "reshaped", "rows"), (1, 4, 3), False)
@example(("gru", "first", "paired", "last"), (4, 4, 4), True)
@pytest.mark.filterwarnings("ignore:The cells are left as they are")
def test_random_networks_never_differ_silently(kinds, shape, training):
    batch, steps, width = shape
    net, twin = network(steps, *kinds), network(steps, *kinds)
    twin(drawn(*shape))
    is_general = kinds[1] == "split" and kinds[3] in GENERAL and kinds[2] in ("nothing", "dense")
    fused = fuse(net, drawn(*shape), training=training, free=["data:1"] * is_general)
    assert "RNN" in operators(fused) or kinds[2] == "normed"
    net.save_parameters("same")
    twin.load_parameters("same")
    for size in {1, 3, batch + 1}:
        x = drawn(size, steps, width, seed=size)
        assert_close(fused(x), twin(x))
    for length in (steps - 1, steps + 1, 3 * steps):
        x, twin.steps = drawn(2, length, width), steps
        if kinds[1] in ("first", "backwards", "last") and length > steps:
            assert_close(fused(x), twin(x))
        elif length > 1 and not refuses(fused, x):
            twin.steps = length
            assert_close(fused(x), twin(x))
    twin.steps = steps
    if training:
        x = drawn(5, steps, width)
        assert_close(trained(fused, net, x), trained(twin, twin, x))


@pytest.mark.parametrize("end", GENERAL)
@pytest.mark.parametrize(("batch", "steps"), [(1, 7), (4, 4)])
def test_a_network_with_no_length_in_it_takes_any_once_it_is_freed(end, batch, steps):
    net = network(steps, end=end)
    fused = fuse(net, drawn(batch, steps, 3), free=["data:1"])
    assert "data (any,any,3)" in fused.checked
    for net.steps in (2, 19):
        assert_close(fused(drawn(2, net.steps, 3)), net(drawn(2, net.steps, 3)))


@pytest.mark.parametrize("end", [*PARTICULAR, *DECIDED])
def test_a_length_stays_fixed_unless_it_is_freed(end):
    net = network(7, end=end)
    fused = fuse(net, drawn(2, 7, 3))
    fused.export("saved")
    for length in (1, 14):
        with pytest.raises(ValueError, match=r"takes data \(any,7,3\), and was given \(2, \d+, 3"):
            fused(drawn(2, length, 3))
        saved = mx.gluon.SymbolBlock.imports("saved-symbol.json", "data", "saved-0000.params")
        assert refuses(saved, drawn(2, length, 3))
    assert_close(fused(drawn(3, 7, 3)), net(drawn(3, 7, 3)))


def test_the_user_may_vouch_for_a_length():
    net, x = network(7, end="scaled"), drawn(2, 7, 3)
    with pytest.raises(ValueError, match=r'unrolled for that many .* add free=\["data:1"\]'):
        fuse(net, x)(drawn(2, 9, 3))
    fused, net.steps = fuse(net, x, free=["data:1"]), 9
    assert "on axis 1 is asserted by you" in fused.checked
    assert_close(fused(drawn(2, 9, 3)), net(drawn(2, 9, 3)))


@pytest.mark.parametrize("free", ["data:2", "data:3", "date:1", "data", "data:-1"])
def test_an_axis_that_cannot_be_freed_is_named(free):
    with pytest.raises(ValueError, match=f"cannot free {free}"):
        fuse(network(7), drawn(2, 7, 3), free=[free])


def test_a_mask_under_where_keeps_the_sizes_of_the_data():
    """At any other, MXNet would end this process."""

    def body(net, F, x, mask):
        return F.where(mask, F.sum(net.layer(x), axis=2), F.zeros_like(mask))

    net = Net(body, layer=rnn.GRU(4, layout="NTC", input_size=3))
    fused, inputs = fuse(net, drawn(2, 6, 3), drawn(2, 6) > 0), (drawn(3, 9, 3), drawn(3, 9) > 0)
    assert_close(fused(*inputs), net(*inputs))


def test_both_directions_with_lengths_and_a_convolution_take_any_length():
    def body(net, F, x, lengths):
        features = F.swapaxes(net.convolution(F.swapaxes(net.embed(x), 1, 2)), 1, 2)
        return net.dense(net.whole(features, valid_length=lengths))

    net = Net(
        body,
        6,
        embed=nn.Embedding(9, 5),
        convolution=nn.Conv1D(3, 3, padding=1),
        cell=rnn.BidirectionalCell(rnn.LSTMCell(4), rnn.GRUCell(4)),
        dense=nn.Dense(2, flatten=False),
    )
    fused = fuse(net, mx.nd.array([[1, 2, 3, -1, -1, -1]]), mx.nd.array([3]), free=["data0:1"])
    net.steps, inputs = 9, (abs(drawn(2, 9) * 4), mx.nd.array([9, 2]))
    assert_close(fused(*inputs), net(*inputs))


def test_a_decoder_of_the_encoders_length_fixes_it():
    def body(net, F, x):
        h = net.each(x)[-1]
        for _ in range(net.steps):
            h = net.decoder(h, [h])[0]
        return h

    net = Net(body, 5, cell=rnn.GRUCell(3), decoder=rnn.GRUCell(3))
    assert refuses(fuse(net, drawn(2, 5, 4)), drawn(2, 8, 4))


def test_an_input_that_is_broadcast_over_the_batch_may_still_be():
    def body(net, F, x, shift):
        return F.stack(*[F.broadcast_mul(F.ones_like(h), shift) + h for h in net.each(x)])

    net = Net(body, cell=rnn.GRUCell(5))
    fused = fuse(net, drawn(1, 4, 3), drawn(1, 5))
    for rows in (1, 3):
        assert_close(fused(drawn(3, 4, 3), drawn(rows, 5)), net(drawn(3, 4, 3), drawn(rows, 5)))


def test_a_fixed_step_of_a_layer_is_not_taken_for_its_last():
    def body(net, F, x, y):
        steps = F.split(F.slice_axis(net.layer(y), 0, 0, 4), 4, axis=0, squeeze_axis=True)
        return net.each(x)[-1] + steps[3] + F.slice_axis(net.layer(y), 0, 3, 4).reshape((-3, 0))

    net = Net(body, cell=rnn.GRUCell(5), layer=rnn.GRU(5, input_size=2))
    fused = fuse(net, drawn(2, 4, 3), drawn(4, 2, 2))
    assert_close(fused(drawn(2, 4, 3), drawn(9, 2, 2)), net(drawn(2, 4, 3), drawn(9, 2, 2)))


def test_a_batch_that_only_a_reshape_fixes_is_guarded():
    """MXNet itself would write past the array."""
    net = Net(lambda net, F, x: net.each(x)[-1].reshape((2, 5)), cell=rnn.GRUCell(5))
    fused = fuse(net, drawn(2, 4, 3))
    with pytest.raises(ValueError, match="data_must_have_size_2_on_axis_0"):
        fused(drawn(3, 4, 3))
