"""Scheduling and budgets, exactly, on fake workers and a fake clock."""

import copy
import itertools
import math
from collections import Counter
from pathlib import Path

import pytest
from made_up import FakePool, World, measured, steady, unverified_run

import rnnbench
from rnnbench import noise as self_test
from rnnbench.measure.environment import host
from rnnbench.measure.execution import pass_rules
from rnnbench.measure.launch import resumed_run
from rnnbench.measure.options import LimitOptions
from rnnbench.outcome import Results
from rnnbench.report.content import opening
from rnnbench.report.content.view import View
from rnnbench.results import store
from rnnbench.results.block import Block
from rnnbench.results.model import MachinePeaks
from rnnbench.results.rows import rows_by_case
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.rnn.cases import flops


@pytest.fixture(autouse=True)
def plenty_of_memory(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 2**40)


def by_flops(spec, contender):
    return 1 + flops(RnnSpec(**spec)) / (5e7 if contender.variant == "fused" else 2e7)


def finished(run):
    return [result for result in run.cases if not result.pending]


def test_known_times_come_back_exactly():
    [(fused, unfused)] = measured(unverified_run(), World(steady(10, 30)))
    assert fused.time == pytest.approx((10, 10, 10))
    assert fused.speedup == pytest.approx((3, 3, 3))
    assert (fused.verdict, unfused.verdict) == ("faster", "baseline")
    assert fused.samples_per_s == pytest.approx(1600)
    assert fused.gflops == pytest.approx(2 * 16 * 25 * 4 * 512 * 1024 / 1e9 / 0.01)


def test_each_pass_has_fresh_workers_a_warm_up_and_a_round_in_each_order():
    world = World(steady(400, 400))
    measured(unverified_run(), world)
    last = world.calls[-6:]
    assert Counter(label for _, label, _, _ in last) == {"fused": 3, "unfused": 3}
    order = [label for _, label, _, _ in last[2:]]
    assert order == order[::-1]
    assert len({process for process, *_ in world.calls}) == 2 * 5


@pytest.mark.parametrize(
    ("mode", "ms", "warm_ups"),
    [
        ("inference", 1, 2 + 24),
        ("inference", 50, 2),
        ("inference", 400, 1),
        ("inference", 200, 1),
        ("training", 200, 2),
        ("training", 800, 1),
        ("training", 2400, 1),
    ],
)
def test_shorter_steps_and_training_steps_get_a_longer_warm_up(mode, ms, warm_ups):
    world = World(steady(ms, ms))
    [(fused, _)] = measured(unverified_run(shape="16,25,512", mode=mode), world)
    last = max(process for process, label, *_ in world.calls if label == "fused")
    taken = sum(steps for process, *_, steps in world.calls if process == last)
    assert taken - sum(map(len, fused.measurement.passes[-1])) == warm_ups
    # A second step that is timed makes a third round, so that the median sets it aside.
    assert (len(fused.measurement.passes[-1]) == 3) == (
        (mode, ms) in (("training", 800), ("inference", 200))
    )
    assert (last in world.primed) == (mode == "training")


def test_every_variant_goes_first_equally_often():
    firsts = [pass_rules.pair_of_rounds("abc", "seed", number)[0][0] for number in range(6)]
    assert Counter(firsts) == dict.fromkeys("abc", 2)


def test_a_gain_from_starting_second_is_scatter_and_not_a_verdict():
    world = World(steady(10, 10))
    processes = ((number, 1 if number % 2 else 0.99) for number in itertools.count(1))
    world.new_process = processes.__next__
    [(fused, _)] = measured(unverified_run(), world)
    assert sorted(set(fused.speedup_logs)) == pytest.approx([math.log(0.99), -math.log(0.99)])
    assert fused.verdict == "no clear difference"


def test_short_steps_are_timed_in_blocks():
    [(fused, unfused)] = measured(unverified_run(), World(steady(1, 100)))
    assert {len(block) for each in fused.measurement.passes for block in each} == {20}
    assert {len(block) for each in unfused.measurement.passes for block in each} == {1}


@pytest.mark.parametrize(("ms", "passes"), [(2400, 5), (2600, 3)])
def test_slow_rounds_get_three_passes(ms, passes):
    [(fused, _)] = measured(unverified_run(), World(steady(ms, ms)))
    assert [len(each) for each in fused.measurement.passes] == [2] * passes


def test_warmup_and_runs_fix_the_counts():
    world = World(steady(1, 1))
    [(fused, _)] = measured(unverified_run({"warmup": 7, "runs": 9}), world)
    assert [list(map(len, each)) for each in fused.measurement.passes] == [[5, 4]] * 5
    assert sum(steps for _, label, _, steps in world.calls if label == "fused") == 5 * 16


def test_a_budget_is_kept_and_covers_every_cell_and_mode_cheapest_first():
    run, world = unverified_run(preset="deepbench"), World(by_flops)
    rows = measured(run, world)
    assert 0.85 * 900 < world.now <= 1.05 * 900
    assert len({result.case.group for result in finished(run)}) == 6
    assert {result.planned_passes for result in finished(run)} == {3}
    unreached = [each[0] for each in rows if not each[0].result.begun]
    assert all(row.status == "not-run" and "predicted to take" in row.reason for row in unreached)
    assert all(row.time is None for row in unreached)
    cheapest = sorted(run.cases, key=lambda result: result.case.flops)[:30]
    assert not any(result.pending for result in cheapest)
    near = [0.5 < result.spent_s / result.predicted_s < 2 for result in finished(run)]
    assert sum(near) > 0.8 * len(near)


def test_a_budget_holds_when_a_case_is_far_dearer_than_predicted():
    run = unverified_run(preset="gluon")
    run.budget_s = 100
    world = World(lambda spec, _: 3000 if spec["steps"] == 25 else 10)
    measured(run, world)
    assert world.now <= 110
    assert finished(run)


def test_resuming_adds_cases_and_repeats_none():
    run = unverified_run(preset="deepbench")
    run.budget_s = 200
    measured(run, World(by_flops))
    before = copy.deepcopy(finished(run))
    again, world = store.load("."), World(by_flops)
    measured(again, world)
    assert len(finished(again)) > len(before)
    assert all(result in again.cases for result in before)
    assert not [spec for _, _, spec, _ in world.calls if spec in [x.case.spec for x in before]]


def test_an_interrupted_case_keeps_its_whole_passes():
    def interrupt(progress):
        if "pass 3/" in progress.activity:
            raise KeyboardInterrupt

    run = unverified_run()
    with pytest.raises(KeyboardInterrupt):
        World().engine(run, interrupt).measure()
    [(row, _)] = rows_by_case(run)
    assert (row.status, row.reason, row.speedup) == ("not-run", "stopped after 2 of 5 passes", None)
    world = World()
    assert measured(run, world)[0][0].status == "ok"
    assert len({process for process, *_ in world.calls}) == 2 * 3


def test_resuming_profiles_a_case_that_was_timed_but_not_yet_profiled():
    def interrupt(progress):
        if "profiling" in progress.activity:
            raise KeyboardInterrupt

    run = unverified_run({"profile": True})
    run.peaks = [MachinePeaks(2, "float32", 100.0, [(2**20, 10.0)])]
    with pytest.raises(KeyboardInterrupt):
        World().engine(run, interrupt).measure()
    timed = copy.deepcopy(run.cases[0].measurements)
    assert [each.explanation for each in timed] == [None, None]
    [rows] = measured(run, World())
    assert [row.measurement.passes for row in rows] == [each.passes for each in timed]
    assert [row.measurement.explanation.call_ms for row in rows] == [1.0, 1.0]


@pytest.mark.parametrize(("budget", "status"), [(None, "ok"), (60, "not-run")])
def test_named_shapes_run_in_full_unless_a_budget_is_given(budget, status):
    run = unverified_run()
    run.budget_s = budget
    assert measured(run, World(steady(90_000, 90_000)))[0][0].status == status


def test_a_preview_times_only_the_calibration():
    run, world = unverified_run(preset="deepbench"), World(by_flops)
    _, plan = world.engine(run).preview()
    assert len(plan.chosen) + len(plan.left_out) == 177
    assert 800 < plan.seconds <= 900
    assert not any(result.begun for result in run.cases)


def test_each_thread_count_has_its_own_baseline():
    [rows] = measured(unverified_run(threads=(1, 2)), World())
    assert [row.speedup.value for row in rows] == pytest.approx([2**0.5, 1, 2**0.5, 1], rel=1e-5)
    assert rows[0].time.value == pytest.approx(2 * rows[2].time.value, rel=1e-5)


@pytest.mark.parametrize(
    ("gigabytes", "statuses", "paired"),
    [(64, ["ok", "ok"], True), (20, ["ok", "ok"], False), (4, ["not-run", "not-run"], True)],
)
def test_memory_decides_how_a_case_runs(monkeypatch, gigabytes, statuses, paired):
    monkeypatch.setattr(host, "available_memory", lambda: gigabytes * 2**30)
    run = unverified_run(cell="gru", shape="32,1500,2816", mode="training")
    [rows] = measured(run, World(steady(10, 20)))
    assert ([row.status for row in rows], run.cases[0].paired) == (statuses, paired)
    assert ("one variant at a time" in "".join(rows[0].notes)) == (not paired)
    if statuses[0] == "ok":
        assert rows[0].speedup.value == pytest.approx(2)
    else:
        assert "GB of memory; 3.6 GB is free" in rows[0].reason


def test_the_native_kernels_32_bit_workspace_is_respected():
    run = unverified_run(variants=("fused", "native"), shape="256,1500,1024", mode="training")
    [(fused, native)] = measured(run, World(lambda *_: 10))
    assert (fused.status, native.status) == ("ok", "not-run")
    assert "workspace has 2,359,296,000 elements" in native.reason


@pytest.mark.parametrize("noise", [0.005, 0.05])
def test_the_self_comparison_recovers_known_noise(noise):
    resolved = []
    for seed in range(21):
        run = self_test.with_twins(unverified_run(variants=("fused",)))
        measured(run, World(lambda *_: 300, noise, seed))
        resolved.append(float(self_test.resolution(run)[1].split("about ")[1].split("%")[0]) / 100)
    # Two processes differ by 1.41 sd; five passes reach 1.24 times that, off centre by 0.3 more.
    assert sorted(resolved)[10] == pytest.approx(2.2 * noise, rel=0.3)


@pytest.mark.parametrize("budget", [15, 20, 30, 45])
@pytest.mark.parametrize("seed", range(3))
def test_a_pilot_that_cannot_be_followed_is_the_result(budget, seed):
    run = unverified_run({"precision": 0.01}, shape="64,50,500")
    run.budget_s = budget
    world = World(steady(100, 300), 0.05, seed)
    assert any(rows[0].speedup and rows[0].speedup.low for rows in measured(run, world))
    assert world.now <= 1.1 * budget


@pytest.mark.parametrize("precision", [None, 0.01])
@pytest.mark.parametrize(("training_ms", "budget"), [(300, 24), (600, 32), (1200, 50), (1200, 70)])
def test_every_case_gets_a_result_before_any_is_refined(precision, training_ms, budget):
    run = unverified_run({"precision": precision}, shape="8,10,64")
    run.budget_s = budget
    world = World(lambda spec, _: training_ms if spec["mode"] == "training" else 30, 0.05)
    assert all(rows[0].speedup.low for rows in measured(run, world))
    assert world.now <= budget


def test_a_named_case_that_the_budget_cuts_short_shows_what_it_has_and_can_be_resumed():
    run = unverified_run()
    run.budget_s = 25
    world = World(steady(1000, 2000))
    [(fused, _)] = measured(run, world)
    assert world.now <= 25
    assert (fused.status, fused.verdict) == ("ok", "no interval")
    assert fused.speedup.value == pytest.approx(2)
    assert fused.notes == ["the budget ended after 1 pass, too few for an interval"]
    assert not Results(run, Path()).complete
    assert {x.name for x in rnnbench.plot(Results(run, Path()))} >= {"speedup.png", "report.html"}
    [(fused, _)] = measured(resumed_run(run, LimitOptions()), World(steady(1000, 2000)))
    assert (fused.verdict, fused.notes) == ("faster", [])


@pytest.mark.parametrize("budget", [15, 20, 30])
@pytest.mark.parametrize("ms", [0.3, 1, 3])
def test_a_tight_budget_still_answers_a_latency_limit(budget, ms):
    run = unverified_run(shape="1,5,8")
    run.budget_s, run.latency_limit_s = budget, 0.05
    world = World(steady(ms, 2 * ms))
    measured(run, world)
    assert opening.headlines(View({"": run}))[0].startswith("Within 50 ms, deploy fused")
    assert world.now <= budget


def test_time_that_is_left_goes_to_a_case_predicted_not_to_fit():
    run = unverified_run(shape="64,200,2048", mode="inference")
    run.budget_s = 200
    world = World(lambda spec, _: 10 if spec["hidden"] == 2048 else 100)
    assert not world.engine(copy.deepcopy(run)).preview()[1].chosen
    assert measured(run, world)[0][0].status == "ok"


def test_a_round_that_spans_a_pause_is_taken_again(monkeypatch):
    world, answer = World(steady(400, 400)), FakePool._answer

    def pausing(pool, contender, call, **arguments):
        got = answer(pool, contender, call, **arguments)
        if "lead_in" in arguments and len(world.calls) % 7 == 0:
            world.pauses += 1
            return [10**12]
        return got

    monkeypatch.setattr(FakePool, "_answer", pausing)
    [rows] = measured(unverified_run(), world)
    assert world.pauses > 2
    assert [row.measurement.passes for row in rows] == [[[Block([400 * 10**6])] * 2] * 5] * 2


@pytest.mark.parametrize(
    ("problem", "limits", "status"),
    [
        ("timeout", {"timeout": 20}, "ok"),
        ("timeout", {"timeout": 0}, "ok"),
        ("timeout", {"timeout": 10}, "timeout"),
        ("timeout", {"max_memory": 9000}, "timeout"),
        ("out-of-memory", {"max_memory": 9000}, "ok"),
        ("not-run", {"max_memory": 9000}, "ok"),
        ("failed", {"timeout": 0, "max_memory": 9000}, "failed"),
    ],
)
def test_resuming_with_a_larger_limit_retries_the_rows_that_hit_it(problem, limits, status):
    run = unverified_run()
    run.timeout_s, run.max_memory_mb = 10, 1000
    measured(run, World())
    run.cases[0].measurements[0].problem, run.cases[0].measurements[0].passes = problem, []
    [(fused, unfused)] = measured(resumed_run(run, LimitOptions(**limits)), World())
    assert (fused.status, unfused.status, bool(fused.speedup)) == (status, "ok", status == "ok")


def test_an_interrupted_retry_loses_nothing_and_goes_on():
    def interrupt(progress):
        if "pass 3/" in progress.activity:
            raise KeyboardInterrupt

    run = unverified_run()
    measured(run, World())
    run.cases[0].measurements[0].problem = "timeout"
    engine = World().engine(resumed_run(run, LimitOptions(timeout=0)), interrupt)
    with pytest.raises(KeyboardInterrupt):
        engine.measure()
    engine.save()
    stored = store.load(".")
    assert [row.status for row in rows_by_case(stored)[0]] == ["timeout", "ok"]
    assert [row.status for row in measured(stored, World())[0]] == ["ok", "ok"]
