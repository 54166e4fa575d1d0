"""`tune` and `--latency-limit`, on fake workers with known effects, and once on real ones."""

import math
import random
from pathlib import Path

import pytest
from drawn import assert_legible, words_of
from made_up import FakePool, World, unverified_run

import rnnbench
from rnnbench.base.errors import UsageError
from rnnbench.base.units import parse_latency
from rnnbench.measure.environment import host
from rnnbench.measure.stages.tuning.candidates import candidates
from rnnbench.outcome import Results
from rnnbench.report.charts import latency
from rnnbench.report.content import opening, summary
from rnnbench.report.content.view import View
from rnnbench.results import stats, store
from rnnbench.results.model import Tuning


@pytest.fixture(autouse=True)
def a_known_machine(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 2**40)
    monkeypatch.setattr(host, "has_avx512", lambda: True)
    monkeypatch.setattr(store.RunFolder, "save", lambda *_: None)


def with_effects(_, contender):
    """The cells gain 1.25x from one variable and 1.2x from one thread, and lose by another."""
    if contender.variant == "fused":
        return 400
    gains = [
        1.25 ** ("TUNING=0" in contender.env),
        1.2 ** (contender.threads == 1),
        0.5 ** ("Naive" in contender.env),
    ]
    return 1200 / math.prod(gains)


def tuned(world, budget_s=None, **options):
    run = unverified_run(**options)
    run.tuning, run.budget_s = Tuning(), budget_s
    world.engine(run).measure()
    return Results(run, Path())


def test_the_best_setting_is_found_and_reported_beside_the_defaults():
    results = tuned(World(with_effects))
    fused, cells = results.records()
    assert (fused["threads"], fused["env"], fused["setting_speedup"]) == (2, None, 1)
    assert (cells["threads"], cells["env"]) == (1, "MXNET_USE_OPERATOR_TUNING=0")
    assert (cells["setting_speedup"], fused["speedup"]) == pytest.approx((1.5, 2))
    assert (
        "2.00x (2.00-2.00) with each at its best setting, 3.00x"
        in opening.headlines(results._view)[-1]
    )
    assert "OMP_NUM_THREADS=1" in (lines := summary.instructions(results._view))[1]
    assert lines[1].endswith(" MXNET_USE_OPERATOR_TUNING=0")


def test_a_clear_loser_is_dropped_after_one_pass():
    passes = set()

    def watched(spec, contender):
        if contender.variant == "unfused" and "Naive" in contender.env:
            passes.add(world._processes)
        return with_effects(spec, contender)

    tuned(world := World(watched))
    assert len(passes) == 1


@pytest.mark.slow
def test_noise_rarely_hides_the_best_and_the_intervals_hold_the_truth():
    right = held = 0
    for seed in range(300):
        [row] = tuned(World(with_effects, 0.04, seed), variants=["unfused"])._view.rows
        truth = 1200 / with_effects(None, row.contender)
        right += truth == pytest.approx(1.5)
        held += row.setting_speedup.low <= truth <= row.setting_speedup.high
    assert right >= 0.95 * 300
    assert 0.93 <= held / 300 <= 0.97


def test_the_default_is_kept_where_nothing_helps():
    runs = (tuned(World(lambda *_: 400, 0.08, seed)) for seed in range(100))
    assert sum(not any(row.is_tuned for row in each._view.rows) for each in runs) >= 90


def test_each_case_gets_its_own_setting():
    def by_batch(spec, contender):
        return 400 / 1.5 ** ((contender.threads == 1) == (spec["batch"] == 1))

    results = tuned(World(by_batch), variants=["fused"], shape="1..2,5,8", mode="inference")
    assert [(x["batch"], x["threads"], x["status"]) for x in results.records()] == [
        (1, 1, "ok"),
        (2, 2, "ok"),
    ]


def test_a_short_budget_still_gives_a_result_and_says_that_the_search_was_cut():
    results = tuned(world := World(with_effects), budget_s=100)
    assert world.now <= 110
    assert [x["status"] for x in results.records()] == ["ok", "ok"]
    assert "budget ended before the search" in results.records()[0]["notes"]


def test_candidates_suit_the_framework_and_the_machine():
    run = unverified_run(variants=["fused", "onnxruntime"])
    run.environment.variables["MXNET_ENGINE_TYPE"] = "NaiveEngine"
    config = World().engine(run)._tracker.harness.config
    mxnet, onnx = (str(candidates(config, x, Tuning(env=["A=1"]))) for x in run.contenders)
    assert all(word in mxnet for word in ("TUNING", "dynamic", "A=1", "('threads', 1)"))
    assert not any(word in mxnet for word in ("Naive", "AVX2", "static"))
    assert not any(word in onnx for word in ("MXNET", "OMP", "hybridize"))


def test_the_interval_of_a_p99_holds_it():
    draw = random.Random(0)
    found = [stats.percentile([draw.randrange(10**6) for _ in range(1000)], 99) for _ in range(400)]
    assert 0.95 <= sum(x.low <= 0.99 <= x.high for x in found) / 400 <= 0.99
    assert [stats.percentile([1] * count, 99).high for count in (367, 368)] == [None, 1e-6]


def served(limit_ms, monkeypatch):
    """A call takes 2 ms a sample, plus 2. At batch 8, one step in 50 stalls."""
    answer = FakePool._answer

    def stalling(pool, contender, call, **arguments):
        got = answer(pool, contender, call, **arguments)
        stalls = call == "time" and pool._specs[contender]["batch"] == 8
        return [x * (1 + 2 * (n % 50 == 49)) for n, x in enumerate(got)] if stalls else got

    monkeypatch.setattr(FakePool, "_answer", stalling)
    run = unverified_run(shape="1..16,5,8", variants=["fused"])
    run.latency_limit_s = limit_ms / 1000
    World(lambda spec, _: 2 + 2 * spec["batch"]).engine(run).measure()
    return Results(run, Path())


def test_the_most_samples_whose_p99_is_within_the_limit_are_recommended(monkeypatch):
    results = served(20, monkeypatch)
    chosen = results.record(recommended=True)
    assert (chosen["batch"], chosen["mode"], chosen["p99_high_ms"]) == (4, "inference", 10)
    assert results.record(batch=8, mode="inference")["p99_ms"] == 54
    tails = {x.case.samples: len(x.measurement.tail) for x in results._view.rows if x.p99}
    assert tails == {8: 500, 4: 3000}


def test_the_latency_chart_says_which_networks_it_leaves_out():
    run = unverified_run(shape=[f"1..2,{x},8" for x in range(1, 9)], mode="inference")
    run.latency_limit_s = 0.02
    World(lambda spec, _: 2 + 2 * spec["batch"]).engine(run).measure()
    figure = latency.draw(View({"": run})).figure
    assert len(figure.axes) == 6 and "The first 6 of 8 networks" in words_of(figure)
    assert_legible(figure)


def test_where_nothing_is_within_the_limit_the_nearest_is_named(monkeypatch):
    results = served(3, monkeypatch)
    assert {x["recommended"] for x in results.records()} == {False}
    assert "Nearest: fused on lstm inference 1,5,8" in opening.headlines(results._view)[0]


def test_a_latency_needs_its_unit():
    assert [parse_latency(x, "") for x in ("20ms", "0.5 s", "250us")] == [0.02, 0.5, 0.00025]
    with pytest.raises(UsageError, match="with its unit"):
        parse_latency("20", "")


@pytest.mark.slow
def test_a_real_search_leaves_out_a_setting_that_breaks_and_recommends_a_row(
    monkeypatch, few_passes
):
    monkeypatch.setattr("rnnbench.measure.stages.tuning.candidates._variables", lambda *_: [])
    case = {"shape": "2,3,8", "mode": "inference", "variants": "fused", "runs": 2}
    limits = {"threads": 1, "latency_limit": "1s", "env": "MXNET_ENGINE_TYPE=Bad"}
    [row] = rnnbench.tune(**case, **limits, output="out").records()
    assert (row["status"], row["recommended"]) == ("ok", True)
    assert "MXNET_ENGINE_TYPE=Bad is left out" in row["notes"]
    assert Path("out/latency.png").exists()
