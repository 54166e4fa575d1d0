"""Settings paired in one run, and the gate on them."""

import os
from pathlib import Path

import pytest
from made_up import World, empty_run, finished_run, unverified_run, usual_ms
from running import REAL, cli, csv_rows

from rnnbench.base.errors import UsageError
from rnnbench.base.options import parse
from rnnbench.findings.choices import leaders
from rnnbench.findings.words.sentences import leaders_text
from rnnbench.measure.contenders import choose_contenders
from rnnbench.measure.environment import host
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import WorkerPool
from rnnbench.measure.options import MeasuringOptions
from rnnbench.outcome import Results
from rnnbench.report.content import gate_text, opening
from rnnbench.report.content.view import View
from rnnbench.results.model import Gate
from rnnbench.results.settings import roles
from rnnbench.worker import server
from rnnbench.workloads.base import Target
from rnnbench.workloads.registry import WORKLOADS

RNN = WORKLOADS["rnn"]


def slowed(factor, only=None):
    def ms(spec, who):
        return usual_ms(spec, who) * (factor if who.env and only in (None, who.variant) else 1)

    return ms


def chosen(run, **options):
    installed = {"default": ["mxnet", "torch"]}
    how = parse(MeasuringOptions, {"variants": RNN.default_variants} | options)
    return choose_contenders(RNN, how, run.environment, installed)


def test_each_setting_has_its_baseline_and_each_variant_its_first_setting():
    run = empty_run()
    options = {"variants": "unfused,fused,torch", "hybridize": "static,off", "env": {"A": "x y"}}
    run.contenders, _ = chosen(run, **options)
    assert [(x.label, x.baseline, x.first) for x in roles(run)][:7] == [
        ("unfused hybridize=static", 0, 0),
        ("fused hybridize=static", 0, 1),
        ("torch", 0, 2),
        ("unfused hybridize=off", 3, 0),
        ("fused hybridize=off", 3, 1),
        ("unfused hybridize=static A='x y'", 5, 0),
        ("fused hybridize=static A='x y'", 5, 1),
    ]


def test_the_setting_speedup_is_over_the_same_variant_and_the_speedup_stays_in_its_setting():
    run = unverified_run(envs=("", "A=1"))
    World(slowed(2, "unfused")).engine(run).measure()
    records = Results(run, Path()).records()
    assert [(x["variant"], x["env"]) for x in records[1:3]] == [("unfused", None), ("fused", "A=1")]
    assert [x["setting_speedup"] for x in records] == pytest.approx([1, 1, 1, 0.5])
    assert [x["speedup"] for x in records] == pytest.approx([2**0.5, 1, 2**1.5, 1])


@pytest.mark.parametrize(
    ("factor", "noise", "strict", "tripped", "words"),
    [
        (1.15, 0.01, False, True, "Gate failed: 1 row"),
        (1.0, 0.01, True, False, "Gate passed"),
        (1.0, 0.2, False, False, "inconclusive"),
        (1.0, 0.2, True, True, "Gate failed (--strict)"),
    ],
)
def test_the_paired_gate(factor, noise, strict, tripped, words):
    run = finished_run(slowed(factor, "fused"), noise, envs=("", "A=1"))
    run.gate = Gate(0.05, strict)
    results = Results(run, Path())
    assert (results.gate.tripped, results.ok) == (tripped, not tripped)
    assert words in gate_text.paired_gate(results._view)[-1]


def test_a_summary_has_one_line_for_each_setting_and_one_winner_for_each_case():
    view = View({"": finished_run(slowed(2), envs=("", "A=1", "B=1", "C=1"), shape="16,25,512")})
    assert len(opening.headlines(view)) == 4
    assert [leaders_text(leaders(rows)) for rows in view.cases] == ["fused", "fused"]


@pytest.mark.parametrize("text", ["A", "=1", "A=1 B", "A='1", "A=1 A=2", "", "OMP_NUM_THREADS=2"])
def test_a_wrong_env_is_refused(text):
    with pytest.raises(UsageError, match="--env"):
        parse(MeasuringOptions, {"env": text})


def test_an_env_reaches_its_workers_alone_and_is_verified_against_the_others():
    shape = "--shape 2,3,13 --mode training --variants sound --output out --fail-slower 50%"
    done = cli(f"{shape} --env PLANTED=wide-gradient --env PLANTED=slow")
    assert [x["status"] for x in csv_rows()] == ["ok", "mismatch", "ok"]
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("Gate failed: 2 rows")


def test_a_gate_needs_two_settings():
    done = cli("--shape 1,1,1 --fail-slower 5%", REAL)
    assert (done.returncode, "this run has one" in done.stderr) == (2, True)


@pytest.mark.parametrize(("calibrates", "batches"), [(False, [3]), (True, [1, 1, 1])])
def test_mxnet_loads_alone_where_it_calibrates(monkeypatch, calibrates, batches):
    monkeypatch.setattr(host, "mxnet_calibrates", lambda: calibrates)
    run, calls = empty_run(variants=("fused", "unfused", "torch")), []
    pool = WorkerPool(WorkerConfig(run.procedure, run.environment, run.contenders, RNN.variants))
    pool.request = lambda _, requests: calls.append(len(requests)) or {}
    pool.start(run.contenders)
    pool.stop()
    assert calls == batches


def test_what_steers_speed_is_recorded_and_secrets_are_not(monkeypatch):
    steering = [
        "NVIDIA_A",
        "CUDA_A",
        "CUBLAS_A",
        "TORCH_A",
        "PYTORCH_A",
        "ATEN_A",
        "GLIBC_TUNABLES",
    ]
    monkeypatch.setattr(os, "environ", dict.fromkeys([*steering, "NVIDIA_API_KEY", "HOME"], "1"))
    assert host.steering_variables() == dict.fromkeys(steering, "1") | {"NVIDIA_API_KEY": "hidden"}


def test_on_macos_threads_are_said_not_to_reach_mxnet():
    run = empty_run()
    run.environment.host.system = "Darwin 21"
    assert chosen(run, threads=1)[1] == [host.THREADS_ON_MACOS]


@pytest.mark.parametrize(
    ("ctx", "users", "value"), [("gpu", None, "0"), ("gpu", "1", None), ("cpu", None, None)]
)
def test_tf32_is_off_on_a_gpu_unless_the_user_sets_it(monkeypatch, ctx, users, value):
    monkeypatch.setattr(os, "environ", {"NVIDIA_TF32_OVERRIDE": users} if users else {})
    run = empty_run(settings={"ctx": ctx})
    config = WorkerConfig(run.procedure, run.environment, run.contenders, RNN.variants)
    assert config.variables(run.contenders[0]).get("NVIDIA_TF32_OVERRIDE") == value


def test_the_native_kernels_size_limit_is_for_the_cpu_alone():
    [result] = empty_run(shape="256,1500,1024", mode="training", dtype="float16").cases
    limits = [
        RNN.too_large(result.case, RNN.variant("fused"), Target([], x)) for x in (False, True)
    ]
    assert list(map(bool, limits)) == [True, False]


def test_a_gpu_that_the_build_has_no_code_for_is_explained():
    class Failing:
        def build(self):
            raise RuntimeError("CUDA: no kernel image is available for execution on the device")

    reply = server._answer(Failing(), {"method": "build", "args": {}})
    assert (reply["error"], "compute capability" in reply["message"]) == ("unsupported", True)
