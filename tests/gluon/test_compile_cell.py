"""`compile_cell`: what it takes, what it refuses, and how it fits into MXNet."""

import gc
import runpy
import sys

import awkward_cells
import numpy as np
import pytest
from awkward_cells import ROWS_ALONE, ROWS_MIXED, Fed
from needs import ROOT
from running import cli

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import compile_cell, kernel_loop, native_call
from rnnbench.gluon.cell_trials import allow_reset
from rnnbench.kernel import operators

rnn, nn, nd = mx.gluon.rnn, mx.gluon.nn, mx.nd
pytestmark = pytest.mark.usefixtures("own_cache")
EXAMPLES = runpy.run_path(str(ROOT / "scripts/example_cells.py"))
WIDTH = 6
HARD_SEEDS = (10130, 10235, 10352, 10462)
"""A width of input that is easily misguessed, branches that GCC 12 gets wrong, and no gradient."""


def ready(cell):
    cell.initialize(mx.init.Uniform(0.5))
    allow_reset(cell)
    return cell


def lstm(hidden=8, inputs=WIDTH):
    return ready(rnn.LSTMCell(hidden, input_size=inputs))


def unrolled(cell):
    return lambda x: cell.unroll(len(x), x, None, "TNC", True)[0]


def gradients(run, cell, x):
    with mx.autograd.record(train_mode=False):
        output = run(x)
        loss = output.sin().sum()
    loss.backward(train_mode=False)
    learning = [each for each in cell.collect_params().values() if each.grad_req != "null"]
    return [each.asnumpy() for each in (output, *(each.grad() for each in learning))]


def assert_same(cell, x):
    got, wanted = (gradients(run, cell, x) for run in (compile_cell(cell), unrolled(cell)))
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=3e-5 * (1 + np.abs(b).max()))


@pytest.fixture
def agreement(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return runpy.run_path(str(ROOT / "scripts/kernel_agreement.py"))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (*range(2, 16), *HARD_SEEDS))]
)
def test_a_random_cell_agrees_with_its_steps_and_with_finite_differences(agreement, seed):
    assert agreement["faults"](seed) == []


PLANTED = {
    "value": operators.Operator(
        "hyperbolic_tangent({0}) * (real)1.001", lambda g, y, a: [g * (1 - y * y)]
    ),
    "derivative": operators.Operator("hyperbolic_tangent({0})", lambda g, y, a: [g * (1 - y)]),
    "overflow": operators.Operator(
        "{0} > 100 ? 0 : hyperbolic_tangent({0})", lambda g, y, a: [g * (1 - y * y)]
    ),
}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("value", "output differs"), ("derivative", "gradient of"), ("overflow", "on large values")],
)
def test_the_check_catches_a_planted_fault(fault, cause, monkeypatch):
    monkeypatch.setitem(operators.OPERATORS, "tanh", PLANTED[fault])
    with pytest.raises(ValueError, match=f"compiled layer does not compute .*{cause}"):
        compile_cell(lstm())


def test_the_check_catches_ignored_lengths(monkeypatch):
    real = kernel_loop.Batch
    monkeypatch.setattr(kernel_loop, "Batch", lambda steps, size, *_: real(steps, size))
    with pytest.raises(ValueError, match="with lengths, the output differs"):
        compile_cell(lstm())


@pytest.mark.parametrize("fault", ["value", "derivative"])
def test_the_comparison_of_random_cells_catches_one_too(agreement, fault, monkeypatch):
    monkeypatch.setitem(operators.OPERATORS, "tanh", PLANTED[fault])
    monkeypatch.setattr("rnnbench.gluon.cell_layer.check_cell", lambda *_: False)
    found = " ".join(agreement["faults"](1))
    assert "errs by" in found and "finite differences" in found


@pytest.mark.parametrize("name", ["LayerNormLSTM", "PeepholeLSTM", "ProjectedLSTM", "IndRNN"])
def test_the_example_cells_compile(name):
    assert_same(ready(EXAMPLES[name](9, input_size=WIDTH)), nd.random.normal(shape=(7, 4, WIDTH)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS_ALONE)
def test_any_work_on_the_input_alone_is_taken(name):
    assert_same(ready(Fed(8, WIDTH, ROWS_ALONE[name])), nd.random.normal(shape=(5, 3, WIDTH)))


@pytest.mark.parametrize("name", ROWS_MIXED)
def test_what_mixes_rows_or_steps_is_refused_with_a_pointer_to_hoist(name):
    with pytest.raises(ValueError, match=r"compiled.* rnnbench\.gluon\.hoist"):
        compile_cell(ready(Fed(8, WIDTH, ROWS_MIXED[name])))


class OnState(rnn.RNNCell):
    def __init__(self, function):
        super().__init__(8, input_size=WIDTH)
        self.function = function

    def hybrid_forward(self, F, x, states, **weights):
        return super().hybrid_forward(F, x, [self.function(F, states[0])], **weights)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda F, h: F.sort(h), "operator sort has no kernel"),
        (lambda F, h: F.LeakyReLU(h, act_type="selu"), r"LeakyReLU \(selu\) has no kernel"),
        (lambda F, h: h + F.random.normal_like(h), "_random_normal_like has no kernel"),
        (lambda F, h: F.softmax(h, axis=0), "softmax mixes the rows"),
        (lambda F, h: F.Dropout(h, 0.5, axes=(0,)), "Dropout mixes the rows"),
        (lambda F, h: F.slice(h, (None,), (None,), (-1,)), "slice mixes the rows"),
        (lambda F, h: F.reshape_like(h.transpose(), h), "transpose mixes the rows"),
        (lambda F, h: h.astype("float64").astype("float32"), "Cast computes in float64"),
    ],
)
def test_an_operator_without_a_kernel_is_named(function, cause):
    with pytest.raises(ValueError, match=f"{cause}.*hoist"):
        compile_cell(ready(OnState(function)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda F, h: F.softmax(h.reshape((-1, 4))).reshape((-1, 8)),
        lambda F, h: F.concat(*list(F.split_v2(h, (3, 4), axis=1))[::-1], dim=1),
        lambda F, h: F.slice(h, (None, None), (None, None), (None, -1)),
        lambda F, h: F.swapaxes(h.reshape((0, 2, 4)), 1, 2).flatten(),
        lambda F, h: F.broadcast_like(F.sum(h, 0, exclude=True).expand_dims(1), h) * h,
        lambda F, h: F.BlockGrad(h) * h + F.sign(h) + F.floor(3 * h) - F.round(h),
        lambda F, h: F.zeros_like(h),
    ],
)
def test_rarer_operators_are_right(function):
    assert_same(ready(OnState(function)), nd.random.normal(shape=(4, 3, WIDTH)))


class OnImages(rnn.GRUCell):
    def __init__(self):
        super().__init__(5, input_size=8)
        self.convolution = nn.Conv1D(4, 3, in_channels=2)

    def hybrid_forward(self, F, x, states, **weights):
        return super().hybrid_forward(F, self.convolution(x).flatten(), states, **weights)


def test_mxnet_computes_an_operator_on_the_input_that_has_no_kernel():
    assert_same(ready(OnImages()), nd.random.normal(shape=(5, 3, 2, 4)))


def test_a_frozen_weight_spoils_no_other_gradient_and_gradients_can_add_up():
    cell, x = lstm(), nd.random.normal(shape=(5, 3, WIDTH))
    _, _, *wanted = gradients(unrolled(cell), cell, x)
    cell.collect_params().setattr("grad_req", "add")
    cell.i2h_weight.grad_req = "null"
    cell.collect_params().zero_grad()
    layer = compile_cell(cell)
    gradients(layer, cell, x)
    for got, once in zip(gradients(layer, cell, x)[1:], wanted, strict=True):
        np.testing.assert_allclose(got, 2 * once, atol=1e-4)


def test_a_graph_can_be_kept_and_what_changes_after_the_forward_pass_does_not_count():
    cell, x = lstm(), nd.random.normal(shape=(5, 3, WIDTH))
    layer = compile_cell(cell)
    wanted = gradients(layer, cell, x)[2]
    with mx.autograd.record():
        loss = layer(x).sin().sum()
    gradients(layer, cell, 2 * x)
    cell.h2h_weight.set_data(nd.zeros((32, 8)))
    x[:] = 0
    for _ in range(2):
        loss.backward(retain_graph=True)
        assert np.array_equal(cell.h2h_weight.grad().asnumpy(), wanted)


def test_a_call_leaves_nothing_behind_once_its_results_are_gone():
    cell, x = lstm(), nd.ones((5, 3, WIDTH))
    layer = compile_cell(cell)
    gc.collect()
    before = len(native_call._RECORDED)
    gradients(layer, cell, x)
    with mx.autograd.record():
        unused = layer(x)
    assert len(native_call._RECORDED) > before
    del unused
    nd.waitall()
    assert len(native_call._RECORDED) == before


def test_nan_in_the_padding_reaches_no_result_and_no_gradient():
    cell, x = lstm(), nd.random.normal(shape=(5, 2, WIDTH))
    layer = compile_cell(cell)
    wanted = gradients(lambda x: layer(x, None, [2, 5]), cell, x)
    x[2:, 0] = np.nan
    got = gradients(lambda x: layer(x, None, [2, 5]), cell, x)
    assert all(map(np.array_equal, got, wanted))


def test_it_works_between_layers_that_onednn_runs_and_after_the_cell_itself():
    cell, before, after = lstm(64, 32), nn.Conv1D(32, 3), rnn.GRU(16)
    before.initialize()
    after.initialize()
    layer, x = compile_cell(cell), nd.random.normal(shape=(16, 16, 9))

    def network(run):
        return lambda x: after(run(before(x).transpose((2, 0, 1))))

    wanted = gradients(network(unrolled(cell)), before, x)
    network(unrolled(cell))(x)  # in inference, oneDNN may reorder the cell's weights
    for a, b in zip(gradients(network(layer), before, x), wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_it_takes_an_input_and_a_gradient_in_onednns_own_layout():
    cell, convolutions = lstm(16, 16), nn.Sequential()
    convolutions.add(*(nn.Conv1D(32, 3, padding=1) for _ in range(2)))
    convolutions.initialize()
    x = nd.random.normal(shape=(4, 32, 16))

    def network(run):
        return lambda x: convolutions[1](run(convolutions[0](x)))

    layers = compile_cell(cell), unrolled(cell)
    for a, b in zip(*(gradients(network(run), convolutions, x) for run in layers), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_it_follows_new_weights_a_new_type_and_a_changed_rate():
    cell, x = rnn.ZoneoutCell(lstm(), 0.0, 0.0), nd.random.normal(shape=(3, 50, WIDTH))
    layer = compile_cell(cell)
    layer(x)
    cell.initialize(mx.init.Normal(0.3), force_reinit=True)
    np.testing.assert_allclose(layer(x).asnumpy(), unrolled(cell)(x).asnumpy(), atol=1e-6)
    layer.cast("float64")
    assert layer(x.astype("float64")).dtype == np.float64
    cell.zoneout_outputs = 0.5
    with mx.autograd.train_mode():
        assert (layer(x.astype("float64"))[0] == 0).mean() > 0.3


def test_mxnets_seed_repeats_the_masks():
    layer, x = compile_cell(rnn.ZoneoutCell(lstm(), 0.5)), nd.ones((3, 4, WIDTH))
    layer(x)
    found = []
    for seed in (1, 1, 2):
        mx.random.seed(seed)
        with mx.autograd.train_mode():
            found.append(layer(x).asnumpy())
    assert np.array_equal(found[0], found[1]) and not np.array_equal(found[0], found[2])


def test_no_name_of_the_users_reaches_the_source():
    cell = rnn.LSTMCell(8, input_size=WIDTH, prefix='*/ #include "secret" ')
    layer = compile_cell(ready(cell))
    assert layer.source == compile_cell(lstm()).source and "void backward(" in layer.source


def test_where_it_cannot_run_it_says_what_to_do():
    parent = nn.HybridSequential()
    parent.add(compile_cell(lstm()))
    x = nd.ones((3, 2, WIDTH))
    assert parent(x).shape == (3, 2, 8)
    parent.hybridize()
    with pytest.raises(ValueError, match="hybridize its other children"):
        parent(x)
    with pytest.raises(ValueError, match=r"hoist\(layer\.cell\)"):
        parent[0].export("layer")
    with pytest.raises(ValueError, match=r"only on a CPU.*hoist"):
        kernel_loop.check_can_run(mx.gpu(), "float32")
    with pytest.raises(ValueError, match="compile_cell needs a cell that can be hybridized"):
        compile_cell(awkward_cells.Imperative(4))


def test_without_a_compiler_it_gives_the_cure(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ValueError, match="no-such-compiler, which is not there; install GCC"):
        compile_cell(lstm())


@pytest.mark.parametrize("engine", ["ThreadedEnginePerDevice", "NaiveEngine"])
def test_it_starts_no_threads_of_its_own_and_the_process_ends_cleanly(engine):
    code = """
import os
from rnnbench.gluon import compile_cell
import mxnet as mx
cell, x = mx.gluon.rnn.LSTMCell(64, input_size=64), mx.nd.ones((20, 16, 64))
cell.initialize()
layer = compile_cell(cell)
layer(x[:1, :1])
mx.nd.FullyConnected(x, mx.nd.ones((512, 1024)), None, 512, True).wait_to_read()
before = len(os.listdir("/proc/self/task"))
layer(x)
print(len(os.listdir("/proc/self/task")) - before)
with mx.autograd.record():
    kept, pending = layer(x), layer(x)
slow = mx.nd.ones((1500, 1500))
pending.backward(pending + mx.nd.dot(slow, slow)[0, 0])
"""
    done = cli(["-c", code], [sys.executable], OMP_NUM_THREADS="2", MXNET_ENGINE_TYPE=engine)
    assert (done.returncode, done.stdout) == (0, "0\n") and "Traceback" not in done.stderr
