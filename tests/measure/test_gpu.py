"""Planning, verifying and failing on a GPU, with made-up workers."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from made_up import FakePool, World, cases_for, empty_run, finished_run, measured, unverified_run
from real_workers import bench
from running import plant

from rnnbench.measure.environment import doctor
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.stages.tuning.candidates import candidates
from rnnbench.report.content import evidence
from rnnbench.report.content.view import View, machine_text
from rnnbench.results.model import Tuning
from rnnbench.worker import server, service
from rnnbench.workloads.base import CaseRequest
from rnnbench.workloads.metrics.options import MetricsOptions
from rnnbench.workloads.ops.cases import ops_cases
from rnnbench.workloads.ops.options import OpsOptions
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.cases import flops
from rnnbench.workloads.rnn.workload import RnnSpec

GPU, GB = {"ctx": "gpu"}, 2**30
LARGE_GRU = {"cell": "gru", "shape": "32,1500,2816", "mode": "training"}


def card_ms(spec, contender):
    """10 TFLOP/s, and 40 microseconds to launch each time step of the cells."""
    launching = 0.04 * spec["steps"] if contender.variant == "unfused" else 0.2
    return launching + flops(RnnSpec(**spec)) / 1e10


@pytest.mark.parametrize(
    ("free_gb", "paired", "statuses"),
    [(40, True, ["ok", "ok"]), (15, False, ["ok", "ok"]), (8, True, ["ok", "not-run"])],
)
def test_a_cards_free_memory_is_counted(free_gb, paired, statuses):
    run, world = unverified_run(GPU, **LARGE_GRU), World(card_ms)
    world.free_gpu_bytes = free_gb * GB
    [rows] = measured(run, world)
    assert (run.cases[0].paired, [row.status for row in rows]) == (paired, statuses)
    assert ("GPU memory" in rows[1].reason + str(rows[1].notes)) == (free_gb < 40)


@pytest.mark.parametrize("variant", ["fused", "packed", "layerwise", "torch"])
def test_mxnet_holds_cudnns_reserve_for_every_layer_in_inference_too(variant):
    rnn = WORKLOADS["rnn"]
    one, four = cases_for(shape="512,1000,8", mode="inference", layers="1,4")
    added = rnn.gpu_memory(four, rnn.variant(variant)) - rnn.gpu_memory(one, rnn.variant(variant))
    gates_of_three_layers = 3 * 4 * (512 * 1000 * 8) * 4
    assert (added >= gates_of_three_layers) == (variant != "torch")


@pytest.mark.parametrize(
    ("dtype", "variant", "is_said"),
    [("float16", "fused", True), ("float32", "fused", False), ("float16", "torch", False)],
)
def test_a_run_says_that_the_fused_layer_has_no_tensor_cores_in_float16(dtype, variant, is_said):
    run = finished_run(settings=GPU, variants=(variant, "unfused"), shape="4,5,6", dtype=dtype)
    for result in run.cases:
        result.measurements[0].kernel, result.measurements[1].kernel = "cudnn", "cells"
    said = " ".join(evidence.lines(View({"": run})))
    assert ("tensor cores off in its RNN operator (fused)" in said) == is_said
    assert ("tensor cores" in said) == ("no tensor cores" in machine_text(run)) == is_said


@pytest.mark.parametrize(
    ("version", "settings", "env", "joins"),
    [
        ("1.6.0", GPU, "", True),
        ("1.5.1", GPU, "", False),
        ("1.9.1", GPU, "", False),
        ("1.6.0", {}, "", False),
        ("1.6.0", GPU | {"hybridize": "off"}, "", False),
        ("1.6.0", GPU, "MXNET_USE_FUSION=0", False),
    ],
)
def test_mxnet_1_6_has_pointwise_fusion_that_no_profile_shows(version, settings, env, joins):
    run = empty_run(settings=settings, envs=(env,))
    run.environment.interpreters["default"].frameworks["mxnet"].version = version
    config = WorkerConfig(run.procedure, run.environment, run.contenders, WORKLOADS["rnn"].variants)
    assert config.has_unseen_pointwise_fusion(run.contenders[1]) == joins


class CrowdedPool(FakePool):
    """The card holds the case once, though the formula says that it holds it twice."""

    def _answer(self, contender, call, **arguments):
        others = [x for each, x in self.built().items() if each != contender]
        if call == "first_call" and any(spec["hidden"] == 2816 for spec in others):
            return Fault("out-of-memory", "CUDNN_STATUS_ALLOC_FAILED")
        return super()._answer(contender, call, **arguments)


def test_a_pair_that_runs_out_of_memory_is_measured_one_at_a_time():
    run, world = unverified_run(GPU, **LARGE_GRU), World(card_ms)
    world.pool = CrowdedPool
    [rows] = measured(run, world)
    assert ([row.status for row in rows], run.cases[0].paired) == (["ok", "ok"], False)
    assert rows[0].speedup.low


@pytest.mark.parametrize("message", ["CUDNN_STATUS_ALLOC_FAILED", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_library_that_cannot_allocate_is_out_of_memory(message):
    def build():
        raise RuntimeError(f"Check failed: e == STATUS_SUCCESS (2 vs. 0) : {message}")

    reply = server._answer(SimpleNamespace(build=build), {"method": "build", "args": {}})
    assert reply["error"] == "out-of-memory"


class CompilingPool(FakePool):
    """Each build takes two seconds, whatever its size."""

    def _answer(self, contender, call, **arguments):
        self._world.now += 2 * (call == "build")
        return super()._answer(contender, call, **arguments)


@pytest.mark.parametrize("pool", [FakePool, CompilingPool])
def test_a_gpus_rate_and_fixed_cost_are_learnt_apart(pool):
    run, world = unverified_run(GPU, **LARGE_GRU), World(card_ms)
    world.pool = pool
    [(_, predicted)], _ = (plan.chosen for plan in world.engine(run).preview())
    began = world.now
    measured(run, world)
    # By a CPU's costs it would take over an hour.
    assert 0.5 < predicted / (world.now - began) < 3


def test_a_gpu_is_started_as_its_worker_loads(monkeypatch):
    started = []
    adapter = SimpleNamespace(
        describe=lambda: {"gpus": ["a", "b"]}, start_gpu=started.append, free_gpu_bytes=lambda n: n
    )
    monkeypatch.setattr(service, "_module", lambda name: adapter)
    monkeypatch.setattr(service, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr(service.gc, "freeze", lambda: None)
    free = []
    for gpu in (None, 1, 2):
        worker = service.Service()
        worker.load("mxnet", gpu=gpu)
        free.append(worker.free_gpu_bytes())
    assert (started, free) == ([1], [None, 1, None])


def rounding_pool(error, joins):
    """Its cells err by that much, as do all variants where TF32 is on."""

    class Pool(FakePool):
        def _answer(self, contender, call, folder=None, **arguments):
            is_cells = contender.variant == "unfused"
            if call == "launches":
                pointwise = {"_FusedOp": 5} if joins else {"Activation": 25}
                others = {"FullyConnected": 10, "SliceChannel": 6, "stack": 1, "DeleteVariable": 9}
                return pointwise | others if is_cells else {"RNN": 1}
            if call == "snapshot":
                errs = contender.env or (is_cells and not self._world.errs_by_setting)
                np.save(Path(folder, "output.npy"), np.array([1 + error * bool(errs)]))
                return []
            return super()._answer(contender, call, **arguments)

    return Pool


def verified(monkeypatch, error, joins, **options):
    monkeypatch.delitem(os.environ, "NVIDIA_TF32_OVERRIDE", raising=False)
    run = empty_run(settings=GPU, shape="4,5,6", mode="inference", **options)
    world = World(card_ms)
    world.pool, world.errs_by_setting = rounding_pool(error, joins), "envs" in options
    [rows] = measured(run, world)
    return run, [row.status for row in rows]


@pytest.mark.parametrize(
    ("error", "joins", "status"),
    [(2e-7, True, "ok"), (2e-7, False, "mismatch"), (1e-4, True, "mismatch")],
)
def test_float64_allows_for_generated_kernels_only_where_they_ran(
    monkeypatch, error, joins, status
):
    assert verified(monkeypatch, error, joins, dtype="float64")[1] == ["ok", status]


@pytest.mark.parametrize(("version", "status"), [("1.6.0", "ok"), ("1.5.1", "mismatch")])
def test_float64_allows_for_the_generated_kernels_of_mxnet_1_6(version, status):
    class Unprofiled(rounding_pool(2e-7, joins=False)):
        def _answer(self, contender, call, **arguments):
            return {} if call == "launches" else super()._answer(contender, call, **arguments)

    run = empty_run(settings=GPU, shape="4,5,6", mode="inference", dtype="float64")
    run.environment.interpreters["default"].frameworks["mxnet"].version = version
    world = World(card_ms)
    world.pool, world.errs_by_setting = Unprofiled, False
    assert [row.status for row in measured(run, world)[0]] == ["ok", status]
    assert ("pointwise fusion" in machine_text(run)) == (status == "ok")


def test_pointwise_fusion_is_recorded_and_its_operators_are_counted(monkeypatch):
    run, _ = verified(monkeypatch, 0, joins=True)
    assert machine_text(run).endswith("TF32 off, pointwise fusion")
    [line] = [each for each in evidence.lines(View({"": run})) if "pointwise" in each]
    assert "of unfused" in line and "4 operators a time step" in line
    assert "MXNET_USE_FUSION=0" in line
    assert "pointwise" not in machine_text(verified(monkeypatch, 0, joins=False)[0])


@pytest.mark.parametrize(
    ("env", "error", "status"),
    [
        ("NVIDIA_TF32_OVERRIDE=1", 6e-4, "ok"),
        ("NVIDIA_TF32_OVERRIDE=1", 2e-2, "mismatch"),
        ("MXNET_USE_FUSION=0", 6e-4, "mismatch"),
    ],
)
def test_tf32_has_a_limit_of_its_own(monkeypatch, env, error, status):
    run, statuses = verified(monkeypatch, error, joins=False, envs=("", env))
    assert statuses == ["ok", "ok", status, status]
    assert ("TF32 off and on" in machine_text(run)) == ("TF32" in env)
    if status == "ok":
        assert "(limit 5e-03)" in evidence.lines(View({"": run}))[0]


@pytest.mark.parametrize("ctx", ["cpu", "gpu"])
def test_tune_tries_without_pointwise_fusion_on_a_gpu(ctx):
    run = empty_run(settings={"ctx": ctx})
    config = WorkerConfig(run.procedure, run.environment, run.contenders, WORKLOADS["rnn"].variants)
    tried = candidates(config, run.contenders[1], Tuning())
    assert (("env", "MXNET_USE_FUSION=0") in tried) == (ctx == "gpu")


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("kernel ErrStr:an illegal memory access was encountered for this type", "failed"),
        ("kernel ErrStr:no kernel image is available for execution on the device", "unsupported"),
    ],
)
def test_a_gpus_error_is_not_blamed_on_the_inputs_and_ends_the_worker(monkeypatch, message, status):
    failing = f"(_ for _ in ()).throw(mx.MXNetError({message!r})) if self.job.spec['unusual'] else"
    variables = plant(
        "worker.ops.operator_task", "outputs = self._call(", f"outputs = {failing} self._call("
    )
    monkeypatch.setenv("PYTHONPATH", variables["PYTHONPATH"])
    with bench("ops", ["nd"]) as workers:
        options = OpsOptions(["relu"], shape=[(2, 3, 4)], mode=("inference",), dtype=["float64"])
        [case] = ops_cases(options, workers.ask).cases
        session, _ = workers.compute(case.spec)
        [fault] = session.faults.values()
        assert (fault.status, "do not suit" in fault.reason) == (status, False)
        assert not workers.pool.used


def test_operators_with_only_a_gpu_kernel_are_planned_for_a_gpu():
    options = OpsOptions(["fft", "ifft", "count_sketch"], mode=("inference",))
    with bench("ops", ["nd"]) as workers:
        on_cpu, on_gpu = (ops_cases(options, workers.ask, x).cases for x in (False, True))
    assert all("GPU kernel only" in case.spec["problem"] for case in on_cpu)
    assert [case.spec["outputs"][0] for case in on_gpu] == [
        [1024, 2048],
        [1024, 512],
        [1024, 256],
    ]


def test_metrics_are_not_labelled_with_a_gpu_that_is_missing():
    request = CaseRequest(lambda *_: [[1]], "gpu:1")
    listed = WORKLOADS["metrics"].cases(MetricsOptions(["acc"], [4], [4]), request)
    assert (listed.ctx, "no gpu:1 here" in listed.notes[0]) == ("cpu", True)


def test_a_metric_needs_gpu_memory_only_for_what_lies_there():
    workload, request = WORKLOADS["metrics"], CaseRequest(lambda *_: [[1]])
    cases = workload.cases(MetricsOptions(["acc"], [10], [100]), request).cases
    needed = [workload.gpu_memory(case, workload.variants[0]) / 12 for case in cases]
    assert needed == [0, 10, 1000, 1010]


def test_metrics_name_the_gpu_that_they_found():
    request = CaseRequest(lambda *_: [[1]])
    listed = WORKLOADS["metrics"].cases(MetricsOptions(["acc"], [4], [4]), request)
    run = empty_run(settings={"ctx": listed.ctx})
    run.procedure = type(run.procedure)("metrics", "mxnet", listed.ctx)
    run.environment.interpreters["default"].frameworks["mxnet"].gpus = ["A card"]
    assert machine_text(run).startswith("Made-up CPU and A card, cpu and gpu,")


@pytest.mark.parametrize(
    ("gpus", "fault", "level", "words"),
    [
        ([], None, "ok", "mxnet-cu112 runs on cards of compute capability"),
        ([], None, "ok", "mxnet-cu101 and mxnet-cu102 stop at 7.5"),
        (["A card"], None, "ok", "a kernel runs"),
        (["A card"], Fault("unsupported", "no kernel image"), "warning", "no kernel image"),
    ],
)
def test_doctor_tries_a_kernel(gpus, fault, level, words):
    check = doctor.gpu_check({"gpus": gpus, "features": []}, lambda _: fault)
    assert (check.level, words in check.finding) == (level, True)


@pytest.mark.parametrize(
    ("gpus", "level", "tried"), [(0, "problem", []), (1, "problem", []), (2, "ok", [1])]
)
def test_doctor_tries_the_card_that_is_asked_for(gpus, level, tried):
    indices = []
    check = doctor.gpu_check({"gpus": ["A card"] * gpus, "features": []}, indices.append, "gpu:1")
    assert (check.level, indices) == (level, tried)
