"""The check of what is handed over catches each kind of fault, planted anew, and nothing else."""

from functools import partial

import graphs
import needs
import numpy as np
import pytest
from blocks import Net, assert_close, drawn, mx, nn, rnn
from graphs import Cell, S, steps_of

from rnnbench.gluon import fuse, fusing, layerwise, sequence_block
from rnnbench.graph.ir.nodes import Program
from rnnbench.graph.readers import live
from rnnbench.graph.rewrite import fuse as rewrite
from rnnbench.graph.rewrite import sequences
from rnnbench.graph.runtime.network import Network


def test_a_reshape_that_holds_only_at_batch_1_is_caught(monkeypatch):
    def wrong(step, shared, right=sequences._over_time):
        return ("Reshape", {"shape": "(0, 1, -1)"}) if step.op == "Reshape" else right(step, shared)

    def body(net, F, x):
        return F.stack(*[h.reshape((-1, 6)) for h in net.each(x)])

    monkeypatch.setattr(sequences, "_over_time", wrong)
    with pytest.raises(ValueError, match=r"on data \(2,4,2\)"):
        fuse(Net(body, cell=rnn.GRUCell(6)), drawn(1, 4, 2))


def test_reading_past_the_first_steps_is_caught(monkeypatch):
    def wrong(op, *values, right=sequences.apply, **attributes):
        return values[0] if op == "slice_axis" else right(op, *values, **attributes)

    def body(net, F, x):
        return net.each([F.flatten(F.slice_axis(x, 1, t, t + 1)) for t in range(4)])[-1]

    monkeypatch.setattr(sequences, "apply", wrong)
    with pytest.raises(ValueError, match=r"on data \(2,6,3\)|any size"):
        fuse(Net(body, cell=rnn.GRUCell(5)), drawn(2, 4, 3))


def test_a_branch_that_is_traced_in_one_mode_only_is_caught(monkeypatch):
    def body(net, F, x):
        return net.whole(x) * (2 if mx.autograd.is_training() else 3)

    trace = live.trace
    monkeypatch.setattr(live, "trace", lambda block, names, mode: trace(block, names))
    with pytest.raises(ValueError, match=r"differs by .* in training"):
        fuse(Net(body, cell=rnn.GRUCell(5)), drawn(2, 4, 3), training=True)


def test_running_statistics_in_another_order_are_caught(monkeypatch):
    def body(net, F, x):
        return net.each([net.norm(h) for h in net.first.unroll(20, x, merge_outputs=False)[0]])[-1]

    for module in (fusing, rewrite):
        monkeypatch.setattr(module, "shared_statistics", lambda graph: [])
    net = Net(body, 20, first=rnn.GRUCell(5), norm=nn.BatchNorm(), cell=rnn.GRUCell(5))
    with pytest.raises(ValueError, match=r"the statistic .*running_\w+ differs"):
        fuse(net, drawn(6, 20, 3), training=True)


def test_a_wrong_state_for_an_empty_sequence_is_caught(monkeypatch):
    def wrong(F, right=sequence_block._classic_operators):
        operators = right(F)
        operators.rows_where = lambda wanted, a, b: a
        return operators

    layer = rnn.GRU(3, input_size=2)
    layer.initialize()
    monkeypatch.setattr(sequence_block, "_classic_operators", wrong)
    with pytest.raises(ValueError, match=r"state_h differs .* on lengths"):
        layerwise(layer)


def saved(symbol, *shapes, as_onnx=True):
    """What saving answers, for a model that was measured at each of these shapes of `data`."""
    return graphs.converted(symbol, "onnx" if as_onnx else "mxnet", *({"data": x} for x in shapes))


@pytest.fixture
def translations():
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers.onnx_ops import TRANSLATIONS

    return TRANSLATIONS


def last_state(steps=None):
    return Cell().unroll(steps or steps_of(3), 4)[-1][0]


def test_ids_that_are_not_clipped_are_caught(translations, monkeypatch):
    embedded = S.Embedding(S.var("data"), input_dim=9, output_dim=4)
    symbol = last_state(list(S.split(embedded, 3, axis=0, squeeze_axis=True)))
    assert "ids of -1 and past the vocabulary" in saved(symbol, (3, 2))["checked"]
    monkeypatch.setitem(translations, "Embedding", lambda b, _, ids, x: b.Gather(x, b.whole(ids)))
    assert "on ids of -1" in saved(symbol, (3, 2))["mismatch"]


@pytest.mark.parametrize("get_prob", [False, True])
def test_a_sampler_with_another_distribution_is_caught(translations, monkeypatch, get_prob):
    right = translations["_sample_multinomial"]

    def wrong(b, node, x):
        return right(b, node, b.Softmax(x))

    symbol = S.sample_multinomial(S.softmax(last_state()), get_prob=get_prob)
    assert "its samplers' distributions" in saved(symbol, (3, 2, 4))["checked"]
    monkeypatch.setitem(translations, "_sample_multinomial", wrong)
    assert "another distribution" in saved(symbol, (3, 2, 4))["mismatch"]


@pytest.mark.parametrize(
    "sampler",
    [
        lambda h: S.sample_gamma(S.exp(h), S.exp(h), shape=(3,)),
        lambda h: S.sample_negative_binomial(S.ones_like(h) * 3, S.sigmoid(h)),
        lambda h: S.sample_uniform(h, h + 1),
        lambda h: S.sample_poisson(S.exp(h)),
        lambda h: S.BlockGrad(S.random.shuffle(h)),
        lambda h: h + S.random.normal_like(h),
        lambda h: h + S.cast(S.random.randint(0, 5, shape=(2, 4)), "float32"),
    ],
)
def test_mxnets_own_samplers_pass(sampler):
    answer = saved(sampler(last_state()), (3, 2, 4), as_onnx=False)
    assert answer["mismatch"] == ""
    assert answer["checked"][-1] == "its samplers' distributions"


def test_what_is_said_of_a_saved_graph_names_its_trials_and_fixed_sizes():
    answer = saved(
        S.sum(S.stack(*(x[0] for x in Cell().unroll(steps_of(5), 4))), 0) / 5,
        (5, 2, 4),
        as_onnx=False,
    )
    assert answer["takes"] == "data (5,any,4), cell_init_h (any,4), cell_init_c (any,4)"
    assert [each[:12] for each in answer["checked"]] == [
        *("the example", "made-up valu", "data (5,1,4)", "data (5,4,4)", "data (5,3,4)"),
        *("negative val", "zeros", "large values", "NaN", "infinity"),
    ]


def test_a_file_that_takes_what_the_original_refuses_is_caught(translations, monkeypatch):
    symbol = S.FullyConnected(S.sum(S.slice_axis(S.var("data"), 0, 0, 3), 0), num_hidden=2)
    assert not saved(symbol, (3, 2, 4), (6, 2, 4))["mismatch"]
    monkeypatch.setattr("rnnbench.graph.writers.onnx_file.size_limits", lambda sizes: [])
    assert "which the original refuses" in saved(symbol, (3, 2, 4))["mismatch"]


def test_a_file_that_is_wrong_only_at_a_length_that_the_original_refuses_is_caught(
    translations, monkeypatch
):
    symbol, right = S.stack(*(x[0] for x in Cell().unroll(steps_of(5), 4))), translations["RNN"]
    freed = partial(graphs.converted, symbol, "onnx", {"data": (5, 2, 4)}, free=["data:0"])
    assert "other lengths, against the fused graph" in freed()["checked"]

    def wrong(b, node, x, *more):
        return right(b, node, b.sliced(x, 0, 0, 5), *more)

    monkeypatch.setitem(translations, "RNN", wrong)
    assert "on data (6,2,4)" in freed()["mismatch"]


def test_a_near_tie_under_an_argmax_is_no_mismatch():
    """Every class has nearly the same score, so rounding decides."""

    def body(net, F, x):
        chosen = F.argmax(net.dense(net.whole(x)), axis=2)
        return chosen, net.embed(chosen)

    dense = nn.Dense(40, in_units=16, flatten=False)
    net = Net(body, 12, cell=rnn.LSTMCell(16), dense=dense, embed=nn.Embedding(40, 2))
    dense.weight.set_data(drawn(1, 16) + 2e-7 * drawn(40, 16, seed=1))
    x = drawn(16, 12, 3)
    fused = fuse(net, x)
    assert (fused(x)[0] != net(x)[0]).sum() > 0
    model = graphs.model_of(graphs.block_symbol(net), data=x.shape)
    model.weights.update({k: v.data().asnumpy() for k, v in net.collect_params().items()})
    graphs.assert_exact(model)


def test_values_that_magnify_rounding_are_no_mismatch():
    """At zeros a batch has no variance, and large values meet inside the gates."""
    cell, norm = rnn.LSTMCell(64), nn.BatchNorm(axis=2, epsilon=1e-9)
    net = Net(lambda net, F, x: net.norm(net.whole(x)), 8, cell=cell, norm=norm)
    fused = fuse(net, drawn(32, 8, 50), training=True)
    assert "zeros; large values" in fused.checked


def test_lengths_that_the_block_computes_are_never_made_unsafe():
    def body(net, F, ids):
        lengths = F.sum(ids != 0, axis=1)
        return net.cell.unroll(4, net.embed(ids), valid_length=lengths)[1]

    net = Net(body, embed=nn.Embedding(6, 3), cell=rnn.LSTMCell(3))
    ids = mx.nd.array(np.array([[1, 2, 0, 0], [3, 4, 5, 1]]))
    fused = fuse(net, ids)
    assert "Not checked: zeros (MXNet would read outside its arrays)" in fused.checked
    assert_close(fused(ids), net(ids))


def dense(x, units=4, **options):
    return S.FullyConnected(x, bias=S.var("first_bias"), num_hidden=units, **options)


def convolved(x):
    return S.Convolution(x, bias=S.var("first_bias"), kernel=(2,), num_filter=4)


def twice(layer, join):
    return join(S.BatchNorm(layer), layer)


BEFORE_A_NORM = {
    "dense": (True, lambda x: S.BatchNorm(dense(x))),
    "convolution": (True, lambda x: S.BatchNorm(convolved(x))),
    "instance norm": (True, lambda x: S.InstanceNorm(convolved(x))),
    "each step": (True, lambda x: S.BatchNorm(dense(x, flatten=False), axis=2)),
    "last axis": (True, lambda x: S.BatchNorm(dense(x, flatten=False), axis=-1)),
    "one unit": (True, lambda x: S.BatchNorm(dense(x, 1, flatten=False))),
    "norm by step": (False, lambda x: S.BatchNorm(dense(x, flatten=False))),
    "norm by position": (False, lambda x: S.BatchNorm(convolved(x), axis=2)),
    "instance norm over units": (False, lambda x: S.InstanceNorm(dense(x, flatten=False))),
    "saved statistics": (False, lambda x: S.BatchNorm(dense(x), use_global_stats=True)),
    "also added": (False, lambda x: twice(dense(x), S.elemwise_add)),
    "also an output": (False, lambda x: twice(dense(x), lambda *both: S.Group(both))),
    "shared bias": (False, lambda x: S.BatchNorm(dense(x)) + dense(x)),
}


@pytest.mark.parametrize("name", BEFORE_A_NORM)
def test_a_bias_is_left_out_of_the_check_only_where_its_gradient_is_zero(name):
    is_cancelled, build = BEFORE_A_NORM[name]
    model = graphs.model_of(build(S.var("data")), data=(6, 3, 5))
    network = Network(Program(model.graph, model.weights), mx.cpu(), training=True)
    network.run({"data": drawn(6, 3, 5).asnumpy()})
    gradient = network.block.params["first_bias"].grad().asnumpy()
    assert (np.abs(gradient).max() < 1e-3) == is_cancelled
    assert ("first_bias" not in network.gradients()) == is_cancelled
