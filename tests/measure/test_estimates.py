"""Estimates for the cases that a budget leaves out, on fake workers and a fake clock."""

import copy
import math
import random
import statistics

import msgspec
import numpy as np
import pytest
from made_up import World, stored, unverified_run

import rnnbench
from rnnbench.measure.environment import host
from rnnbench.measure.launch import resumed_run
from rnnbench.measure.options import LimitOptions
from rnnbench.report.charts import frames
from rnnbench.report.content import estimates, opening
from rnnbench.report.content.found import Findings
from rnnbench.report.content.view import View
from rnnbench.results import lines, shards, store
from rnnbench.results.extrapolation import Extrapolation, _judged
from rnnbench.results.model import Contender
from rnnbench.results.rows import rows_by_case
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.rnn.cases import flops

FUSED, CELLS = (Contender(name, name, "default", 2) for name in ("fused", "unfused"))


@pytest.fixture(autouse=True)
def plenty_of_memory(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 2**40)


def linear(spec, contender):
    """The layer pays for its weights once a call, and the cells more for each time step."""
    sizes = RnnSpec(**spec)
    per_steps = flops(sizes) / 1e8 + sizes.parameters * sizes.steps / 1e7
    return 1 + (
        sizes.parameters / 1e5 + per_steps if contender.variant == "fused" else 2.5 * per_steps
    )


def bent(power):
    return lambda spec, x: linear(spec, x) * (spec["steps"] ** power if x.variant == "fused" else 1)


def true_speedup(row, ms=linear):
    return ms(row.case.spec, CELLS) / ms(row.case.spec, FUSED)


def estimating(ms=linear, noise=0.0, budget_s=None, **options):
    run, world = unverified_run(**options or {"preset": "deepbench"}), World(ms, noise)
    run.estimate, run.budget_s = True, budget_s
    world.engine(run).measure()
    return run, world


def estimated(run):
    return [fused for fused, _ in rows_by_case(run) if fused.estimated]


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("run"))
        patch.setattr(host, "available_memory", lambda: 2**40)
        return estimating()


def test_linear_times_come_back_exactly_within_the_budget_for_every_cell_and_mode(exact):
    run, world = exact
    rows = estimated(run)
    assert world.now <= 1.05 * 900
    assert sum(x.spent_s for each in run.families.values() for x in each.probes) <= 0.52 * 900
    assert len(rows) > 60
    assert {row.case.group for row in rows} == {x.case.group for x in run.cases if x.pending}
    for row in rows:
        assert row.estimated.time_ms == pytest.approx(linear(row.case.spec, FUSED), rel=1e-4)
        assert row.estimated.speedup.value == pytest.approx(true_speedup(row), rel=1e-4)
        assert row.estimated.speedup.margin > 0.15  # the model's error, though there is no noise
    accuracy = Extrapolation(run).accuracy
    assert accuracy.inside == accuracy.checks >= 8
    assert accuracy.widening == 1


def test_cases_that_differ_only_in_length_share_their_probes(exact):
    family = exact[0].families["gru training: batch 32, hidden 1536"]
    assert [family.lengths[each.case.id] for each in family.probes] == [4, 32]
    lengths = [x.case.spec["steps"] for x in estimated(exact[0]) if x.case.id in family.lengths]
    assert lengths == [187, 375, 750, 1500]


def test_a_default_deepbench_run_leaves_almost_no_case_without_a_figure(exact):
    rows = [fused for fused, _ in rows_by_case(exact[0])]
    assert len(rows) == 177
    assert sum(bool(x.speedup or (x.estimated and x.estimated.speedup)) for x in rows) >= 172
    assert sum(bool(x.speedup) for x in rows) >= 54  # nine tenths of what 60% of the time measures


def test_probes_keep_to_their_usual_share_where_more_could_not_complete_the_list():
    run, _ = estimating(shape="1..8,8000,512..2048", mode="training", budget_s=60)
    assert 0 < len(estimated(run)) < 0.8 * len(run.cases)
    assert sum(x.spent_s for each in run.families.values() for x in each.probes) <= 0.4 * 60


def probed(run):
    probes = [each for family in run.families.values() for each in family.probes]
    return sorted((x.case.spec["batch"], x.case.spec["steps"]) for x in probes)


def test_batch_sizes_share_a_short_probe_and_only_large_ones_are_interpolated():
    def small_batches_differ(spec, contender):
        has_own_kernel = contender.variant == "unfused" and spec["batch"] == 4
        return linear(spec, contender) * (2 if has_own_kernel else 1)

    batches = (2, 4, 16, 32, 64, 128)
    shapes = [f"{batch},8000,2048" for batch in batches]
    run, _ = estimating(small_batches_differ, shape=shapes, mode="inference", budget_s=120)
    assert probed(run) == [(2, 8), (2, 64), (4, 64), (16, 32), (128, 16)]
    rows = {row.case.samples: row for row in estimated(run)}
    assert set(rows) == set(batches)
    for row in rows.values():
        truth = true_speedup(row, small_batches_differ)
        assert row.estimated.speedup.value == pytest.approx(truth, rel=1e-3)
    assert rows[64].estimated.speedup.margin > rows[128].estimated.speedup.margin

    # A variant that is wrong at one batch size is not vouched for at those between.
    next(x for x in run.families.values() if x.probes).probes[-1].measurements[0].problem = "failed"
    assert not estimated(run)


def test_probes_that_a_slow_moment_spoiled_are_followed_by_more():
    run, world = unverified_run(shape="32,3000,2048", mode="training"), World()

    def slow_at_first(spec, contender):
        is_slow = contender.variant == "fused" and spec["steps"] == 4 and world.now < 30
        return linear(spec, contender) * (6 if is_slow else 1)

    run.estimate, run.budget_s, world.ms = True, 700, slow_at_first
    world.engine(run).measure()
    [row] = estimated(run)
    assert probed(run) == [(32, 4), (32, 32), (32, 96)]
    assert row.estimated.speedup.low < true_speedup(row) < row.estimated.speedup.high


@pytest.mark.parametrize("seed", range(5))
def test_the_joint_fit_is_that_of_least_squares(seed):
    draw = random.Random(seed)
    sizes = [(16, 2), (16, 16), (16, 50), (128, 8), (4, 64), (4, 200)]
    timings = [
        lines.Timing(b, n, (300 + n * (20 + b)) * draw.uniform(0.9, 1.1), draw.randint(1, 3))
        for b, n in sizes
    ]
    weights = np.array([x.passes**0.5 / x.ms for x in timings])
    design = np.array([[1] + [n * (b == each) for each in (4, 16, 128)] for b, n in sizes])
    times = np.array([x.ms for x in timings])
    solver = np.linalg.pinv(design * weights[:, None]) * weights
    parts = np.array([1, 0, 100 * 4 / 7, 100 * 3 / 7]) @ solver * times  # 64 is 3/7 of the way
    reading = lines.read(timings, lines.blend(64, {4, 16, 128}), 100)
    assert reading.ms == pytest.approx(parts.sum())
    assert reading.shares == pytest.approx(parts / parts.sum())


@pytest.mark.parametrize(("batch", "known"), [(16, {8, 32}), (32, {16, 256}), (64, {16, 32})])
def test_no_batch_size_is_taken_from_small_far_or_one_sided_neighbours(batch, known):
    assert not lines.blend(batch, known)


@pytest.mark.parametrize(("reach", "withheld"), [(0.6, False), (0.4, True)])
def test_large_errors_withhold_estimates_unless_noise_explains_them(reach, withheld):
    accuracy = _judged([(0.3 * side, reach) for side in (1, -1, 1, 1, 1)])
    assert accuracy.median_error > 0.25 and accuracy.withheld == withheld


def test_an_estimate_is_never_a_measurement(exact):
    run = exact[0]
    records = [x for x in stored(run, "out").records() if x["estimated_time_ms"]]
    assert {(x["status"], x["speedup"], x["time_ms"], x["verdict"]) for x in records} == {
        ("not-run", None, None, None)
    }
    fused = [x for x in records if x["variant"] == "fused"]
    assert all(
        x["estimated_speedup_low"] < x["estimated_speedup"] < x["estimated_speedup_high"]
        for x in fused
    )
    assert rnnbench.load("out").records() == stored(run, "again").records()
    with_them, without = (View({"": x}) for x in (run, msgspec.structs.replace(run, families={})))
    assert Findings(with_them).advice == Findings(without).advice
    assert Findings(with_them).choices == Findings(without).choices
    assert f"{len(fused)} estimated" in opening.headlines(with_them)[0]
    [checked] = estimates.sentences(with_them)
    assert "off by a median of 0%" in checked
    assert len(estimates.table(with_them)) == len(fused)


def test_estimates_are_drawn_hollow(exact):
    figure = dict(frames(View({"": exact[0]})))["speedup"].figure
    dots = [x for axes in figure.axes for x in axes.lines if x.get_marker() == "o"]
    hollow = sum(len(x.get_xdata()) for x in dots if x.get_markerfacecolor() == "white")
    assert hollow == len(estimated(exact[0]))


def test_with_noise_the_intervals_hold_the_truth_and_stay_useful():
    rows = estimated(estimating(noise=0.07)[0])
    inside = [x.estimated.speedup.low <= true_speedup(x) <= x.estimated.speedup.high for x in rows]
    assert sum(inside) >= 0.9 * len(rows) > 50
    assert statistics.median(x.estimated.speedup.margin for x in rows) < 0.6


@pytest.mark.slow
def test_estimates_that_do_badly_are_widened_and_then_withheld():
    run = estimating(bent(0.3), budget_s=400)[0]
    accuracy = Extrapolation(run).accuracy
    assert accuracy.widening > 1.05 and estimated(run)
    assert "widened" in estimates.sentences(View({"": run}))[-1]
    run = estimating(bent(0.5), budget_s=400)[0]
    assert run.families and not estimated(run)
    assert "no estimate is given" in estimates.sentences(View({"": run}))[-1]


def test_one_dear_case_is_estimated_and_said_to_be_unchecked():
    run, world = estimating(shape="64,3000,2048", mode="training", budget_s=120)
    [row] = estimated(run)
    assert row.estimated.speedup.value == pytest.approx(true_speedup(row), rel=1e-4)
    assert "Too few cases" in estimates.sentences(View({"": run}))[-1]
    assert world.now < 120


def test_no_probe_is_taken_when_everything_fits():
    run, _ = estimating(shape="1..8,100,256", mode="inference", budget_s=600)
    assert not run.families and not any(each.pending for each in run.cases)


def test_a_case_too_large_for_memory_or_wrong_when_short_gets_none(exact, monkeypatch):
    run = copy.deepcopy(exact[0])
    family = run.families["gru training: batch 32, hidden 1536"]
    family.probes[0].measurements[0].problem = "mismatch"
    assert not [row for row in estimated(run) if row.case.id in family.lengths]
    monkeypatch.setattr(host, "available_memory", lambda: 8 * 2**30)
    run, _ = estimating(shape=["32,1500,2560", "32,375,2560"], mode="training", budget_s=300)
    large, small = rows_by_case(run)
    assert "of memory" in large[0].reason and not any(row.estimated for row in large)
    assert all(row.estimated for row in small)


def test_resuming_replaces_estimates_with_measurements_and_repeats_no_probe():
    run, _ = estimating(shape="32,100..800,512", budget_s=60)
    before = {row.case.id for row in estimated(run)}
    again, world = resumed_run(store.load("."), LimitOptions(budget=0)), World(linear)
    world.engine(again).measure()
    assert before and not estimated(again)
    assert {fused.status for fused, _ in rows_by_case(again)} == {"ok"}
    assert min(spec["steps"] for _, _, spec, _ in world.calls) >= 100
    assert not resumed_run(run, LimitOptions(estimate=False)).estimate


def test_merging_keeps_the_estimates(exact):
    run = exact[0]
    halves = [(str(x), msgspec.structs.replace(run, cases=run.cases[x::2])) for x in (0, 1)]
    merged = {row.case.id: row.estimated.time_ms for row in estimated(shards.merge(halves))}
    assert merged == pytest.approx({x.case.id: x.estimated.time_ms for x in estimated(run)})


def test_a_dry_run_says_what_will_be_estimated(exact):
    run = unverified_run(preset="deepbench")
    run.estimate = True
    plan = World(linear).engine(run).preview()[1]
    assert plan.estimated <= {each.result.case.id for each in plan.left_out}
    assert math.isclose(len(plan.estimated), len(estimated(exact[0])), rel_tol=0.25)
    assert plan.seconds <= 900


@pytest.mark.parametrize(("budget_s", "probed"), [(59, False), (60, True)])
def test_a_budget_under_a_minute_all_goes_to_measuring(budget_s, probed):
    run, _ = estimating(shape="32,100..800,512", budget_s=budget_s)
    assert bool(run.families) == probed
    assert any(not each.pending for each in run.cases)
