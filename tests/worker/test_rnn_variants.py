"""Every variant, on its real framework, against the NumPy reference across the option grid."""

import itertools
import random
import sys
from dataclasses import asdict, replace

import needs
import numpy as np
import psutil
import pytest
from real_workers import bench
from running import cli

from rnnbench.gluon.layers import cell_vectors
from rnnbench.graph.ir.layout import GATES
from rnnbench.measure.execution.case_workers import start_workers
from rnnbench.measure.verification.verdicts import against_reference
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.cases import make_case

GLUON = ["fused", "unfused", "packed", "native", "layerwise", "foreach"]


def grid():
    """Every structure, with the remaining options drawn at random."""
    draw = random.Random(0)
    modes = (("inference", False), ("training", False), ("training", True))
    for cell, (mode, full), layers, both, layout in itertools.product(
        GATES, modes, (1, 2), (False, True), ("TNC", "NTC")
    ):
        sizes = draw.choice((1, 3)), draw.choice((1, 4)), draw.choice((5, 6)), 6
        dtype = draw.choice(("float32", "float64"))
        spec = RnnSpec(cell, mode, *sizes, layers, both, layout, 0.0, full, dtype)
        yield make_case(spec), draw.choice(("static", "dynamic", "off"))


def grid_with_lengths_and_projection():
    draw = random.Random(1)
    for case, hybridize in grid():
        spec = RnnSpec(**case.spec)
        projections = (0, 4) if spec.cell == "lstm" else (0,)
        for projection in projections if draw.random() < 0.5 or spec.cell == "lstm" else ():
            shortest = draw.choice((0, 1)) if projection else draw.choice((1, 2))
            changed = replace(spec, steps=4, min_steps=shortest, projection=projection)
            yield make_case(changed), hybridize


def check(workers, case, **settings):
    """Asserts that all who support the case are right, and gives the session."""
    workload = WORKLOADS["rnn"]
    checks = workload.checks(case)
    settings["contenders"] = [
        each
        for each in settings.get("contenders", workers.contenders)
        if not workload.unsupported(case, workload.variant(each.variant))
    ]
    # A later step must be as right as the first, unless the weights move.
    steps = 1 if case.spec["full_step"] else 3
    session, snapshots = workers.compute(checks.compared, steps=steps, **settings)
    assert [x for x in session.faults.values() if x.status != "unsupported"] == [], case.id
    truth = workers.reference(checks.compared)
    findings = against_reference(snapshots, truth, checks.tolerance, case.id)
    assert [finding.mismatch for finding in findings.values() if finding.mismatch] == []
    return session


@pytest.fixture(scope="module")
def gluon():
    with bench("rnn", GLUON) as workers:
        yield workers


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.slow
def test_gluon_variants_match_the_reference_with_every_array_on_the_context(gluon, cell):
    for case, hybridize in grid():
        if case.spec["cell"] == cell:
            session = check(gluon, case, hybridize=hybridize, ctx="cpu:1")
            footprints = session.request_all("footprint")
            devices = {who.variant: each["devices"] for who, each in footprints.items()}
            assert devices == {name: ["cpu:1"] for name in GLUON}, case.id


@pytest.mark.parametrize("cell", ["rnn-relu", "rnn-tanh"])
def test_wide_and_long_layers_verify_without_a_looser_tolerance(gluon, cell):
    case = make_case(RnnSpec(cell, "training", 4, 30, 700, 256, layers=2, bidirectional=True))
    assert len(check(gluon, case).members) == len(GLUON)


def check_lengths_and_projection(workers, cases):
    for case, hybridize in cases:
        spec = RnnSpec(**case.spec)
        # The stock layer ignores the lengths, which a run reports as a mismatch.
        right = [x for x in workers.contenders if not (spec.min_steps and x.variant == "fused")]
        ran = {
            x.variant for x in check(workers, case, contenders=right, hybridize=hybridize).members
        }
        trains_projection = spec.projection and spec.training
        assert ("unfused" in ran, "layerwise" in ran) == (True, not trains_projection), case.id


def test_lengths_and_projection_match_the_reference(gluon):
    check_lengths_and_projection(gluon, grid_with_lengths_and_projection())


@pytest.mark.parametrize(("cell", "padded"), [("lstm", False), ("gru", True)])
def test_layerwise_does_not_copy_the_weights_of_a_single_cell(cell, padded):
    flat = object()
    assert cell_vectors(None, RnnSpec(cell, "training", 2, 3, 4, 4), flat, padded) == [flat]


def test_relu_data_keeps_every_unit_clear_of_the_kink_with_half_switched_off(gluon):
    spec = make_case(RnnSpec("rnn-relu", "training", 8, 20, 2000, 64, layers=4)).spec
    output = np.load(gluon.reference(spec).folder / "output.npy")
    assert (output == 0).mean() == 0.5
    assert output[output > 0].min() > 3


def test_loading_the_data_leaves_no_openmp_team_to_slow_the_steps():
    threads = []
    for hidden in (8, 512):  # MXNet copies only large arrays in parallel
        with bench("rnn", ["unfused"], threads=2) as workers:
            timeouts = dict.fromkeys(workers.contenders, 120)
            session = start_workers(workers.pool, workers.config(), timeouts)
            session.build(asdict(RnnSpec("gru", "inference", 1, 1, hidden, hidden)))
            session.request_all("time", lambda _: {"calls": 20})
            [worker] = workers.pool._workers.values()
            threads.append(psutil.Process(worker._process.pid).num_threads())
    assert threads[1] <= threads[0]


@pytest.mark.parametrize(("known", "lazy"), [('("1.9.1",)', True), ("()", False)])
def test_operators_are_compiled_on_first_use_only_in_a_known_release(known, lazy):
    code = f"""
from rnnbench.worker.frameworks import lazy_operators
lazy_operators._KNOWN_RELEASES = {known}
import rnnbench.worker.frameworks.mxnet_lazy
from mxnet import nd
print(nd.clip(nd.full(1, 27), 0, a_max=3).asscalar(), lazy_operators.seconds_spent > 0)
"""
    assert cli(["-c", code], [sys.executable]).stdout == f"3.0 {lazy}\n"


def test_a_framework_without_the_gpu_is_unsupported(gluon):
    session, _ = gluon.compute(asdict(RnnSpec("gru", "inference", 2, 2, 4, 4)), ctx="gpu")
    assert [fault.status for fault in session.faults.values()] == ["unsupported"] * len(
        gluon.contenders
    )


def test_a_float16_loss_is_scaled_so_that_small_gradients_survive():
    needs.packages("torch")
    spec = RnnSpec("lstm", "training", 128, 64, 16, 16, full_step=True, dtype="float16")
    with bench("rnn", ["torch"]) as workers:
        [snapshot] = workers.compute(asdict(spec))[1].values()
        got, truth = (
            np.load(each.folder / "gradient of input.npy")
            for each in (snapshot, workers.reference(asdict(spec)))
        )
    assert np.abs(truth).max() < np.finfo("float16").smallest_normal
    assert np.abs(got - truth).max() < 2e-3 * np.abs(truth).max()


def test_float16_on_a_cpu_is_unsupported(gluon):
    session, _ = gluon.compute(asdict(RnnSpec("gru", "inference", 2, 2, 4, 4, dtype="float16")))
    assert {fault.status for fault in session.faults.values()} == {"unsupported"}
    assert not session.members


@pytest.mark.slow
def test_other_runtimes_match_the_reference():
    needs.packages("torch", "onnx", "onnxruntime")
    with bench("rnn", ["torch", "torch-cells", "onnxruntime"]) as workers:
        for case, _ in grid():
            runs_in_onnx = (case.spec["mode"], case.spec["dtype"]) == ("inference", "float32")
            assert len(check(workers, case).members) == 2 + runs_in_onnx
        for case, _ in grid_with_lengths_and_projection():
            spec = RnnSpec(**case.spec)
            runs_in_onnx = (spec.mode, spec.dtype, spec.projection) == ("inference", "float32", 0)
            assert len(check(workers, case).members) == 1 + runs_in_onnx


def test_mxnet_2_matches_the_reference():
    with bench(
        "rnn", ["fused", "unfused", "packed", "native", "layerwise", "foreach"], needs.mxnet2()
    ) as workers:
        for case, hybridize in list(grid())[::3]:
            # Under 2.0.0b1, foreach gives wrong gradients, which a run reports as a mismatch.
            sound = 5 if case.spec["mode"] == "training" else 6
            options = {"contenders": workers.contenders[:sound], "hybridize": hybridize}
            assert len(check(workers, case, ctx="cpu:1", **options).members) == sound
        workers.contenders.pop()
        check_lengths_and_projection(workers, list(grid_with_lengths_and_projection())[::4])


def test_a_seed_changes_the_data(gluon):
    spec = asdict(RnnSpec("gru", "inference", 2, 2, 4, 4))
    outputs = [
        np.load(next(iter(gluon.compute(spec, seed=seed)[1].values())).folder / "output.npy")
        for seed in (1, 1, 2)
    ]
    assert np.array_equal(outputs[0], outputs[1])
    assert not np.allclose(outputs[0], outputs[2])


def test_hoisted_matches_the_reference():
    with bench("rnn", ["hoisted", "unfused"]) as workers:
        for case, hybridize in [*grid(), *list(grid_with_lengths_and_projection())[::3]]:
            ran = check(workers, case, hybridize=hybridize, ctx="cpu:1").members
            assert len(ran) == 1 + (hybridize != "off")


@pytest.mark.slow
@pytest.mark.usefixtures("own_cache")
def test_compiled_matches_the_reference():
    with bench("rnn", ["compiled"]) as workers:
        for case, _ in [*list(grid())[::7], *list(grid_with_lengths_and_projection())[::9]]:
            assert check(workers, case, ctx="cpu:1").members, case.id
