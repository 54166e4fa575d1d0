"""How mixed cases are drawn, warmed, timed and reported, on made-up workers."""

import itertools
import shlex
from collections import Counter
from pathlib import Path

import pytest
from made_up import World, cases_for, finished_run, measured, stored, unverified_run

import rnnbench
from rnnbench.cli.run import run as run_command
from rnnbench.report.content import opening, records, summary
from rnnbench.report.content.view import View
from rnnbench.results import gap, model
from rnnbench.results.block import Block

TRAFFIC = {"shape": "1..32,20..200,256", "mixed": True, "mode": "inference"}


def by_size(spec, contender):
    """The layer pays for each row and step, and the cells mostly for each step."""
    step_cost = 0 if contender.variant == "fused" else 50
    return spec["steps"] * (spec["batch"] + step_cost) / 100


def timed_shapes(world, rows):
    """The shapes of each row's rounds, which are the last requests to each of its workers."""
    found = []
    for row in rows:
        own = [x for x in world.drawn if x[1] == row.label]
        by_process = [list(its) for _, its in itertools.groupby(own, key=lambda x: x[0])]
        passes = zip(by_process, row.measurement.passes, strict=True)
        found.append([tuple(x[2]) for its, one in passes for x in its[-len(one) :]])
    return found


def test_all_variants_get_the_same_draws_and_no_round_repeats_another():
    world = World(by_size)
    [rows] = measured(unverified_run(**TRAFFIC), world)
    fused, unfused = timed_shapes(world, rows)
    assert fused == unfused and len(set(map(frozenset, fused))) == len(fused) >= 10
    requests = [tuple(x[2]) for x in world.drawn if x[1] == "fused"]
    assert len(set(requests)) == len(requests)  # nor does one repeat a warm-up


def test_a_resumed_run_draws_anew():
    run, first, second = unverified_run(**TRAFFIC), World(by_size), World(by_size)
    measured(run, first)
    run.cases[0].planned_passes += 2
    [rows] = measured(run, second)
    assert len(rows[0].measurement.passes) == 7
    assert not {tuple(x[2]) for x in first.drawn} & {tuple(x[2]) for x in second.drawn}


def test_the_figures_are_those_of_the_whole_mix_and_shapes_alone_are_no_noise():
    run = unverified_run(**TRAFFIC)
    [[fused, unfused]] = measured(run, World(by_size))
    assert unfused.time.value == pytest.approx(110 * 66.5 / 100, rel=0.03)
    assert fused.speedup.low < 66.5 / 16.5 < fused.speedup.high < 1.2 * fused.speedup.low
    assert fused.samples_per_s == pytest.approx(16.5 * 1000 / fused.time.value)
    assert fused.percentile_ms(50) < fused.time.value < fused.percentile_ms(90)
    assert not (fused.noise or fused.notes or unfused.noise or unfused.notes)
    assert not [x for x in summary.warnings(View({"": run})) if "verified" not in x]
    assert not gap.clear_pairs([[fused, unfused]])


def test_intervals_cover_the_true_speedup():
    runs = (unverified_run({"seed": seed}, **TRAFFIC) for seed in range(60))
    found = [measured(run, World(by_size, 0.02, n))[0][0].speedup for n, run in enumerate(runs)]
    assert sum(x.low < 66.5 / 16.5 < x.high for x in found) >= 53


def test_a_rare_slow_call_counts_in_the_time_the_speedup_and_a_gate():
    def run_with(slowest_ms):
        run = finished_run(**TRAFFIC)
        fused, unfused = run.cases[0].measurements
        usual = Block([10**6] * 5)
        fused.passes = [[usual, usual, Block([10**6] * 4 + [slowest_ms * 10**6])]] * 5
        unfused.passes = [[usual] * 3] * 5
        return stored(run, f"run-{slowest_ms}")

    steady, stalling = run_with(1), run_with(16)
    record = stalling.record(variant="fused")
    assert (record["time_ms"], record["speedup"]) == pytest.approx((2, 0.5))
    for on in ("time", "speedup"):
        assert rnnbench.compare(steady, stalling, on=on, fail_slower="10%").tripped


def test_rare_large_calls_of_a_log_are_in_every_pass():
    Path("log.csv").write_text("batch,steps,hidden\n" + "1,10,64\n" * 990 + "20,100,64\n" * 10)
    options = {"shapes": "log.csv", "mixed": True, "mode": "inference"}
    [[fused, _]] = measured(unverified_run(**options), World(by_size))
    assert fused.time.value == pytest.approx(0.299, rel=0.1) and not fused.notes
    [[fused, _]] = measured(unverified_run({"runs": 10}, **options), World(by_size))
    assert "may miss its rare, large calls" in fused.notes[0]


class Warming(World):
    """In each new worker, fused begins `extra` times slower, and sheds that call by call."""

    def __init__(self, extra, half_life, scale):
        made = Counter()

        def ms(spec, contender):
            if contender.variant != "fused":
                return scale * by_size(spec, contender)
            made[self._processes] += 1
            slowness = 1 + extra * 0.5 ** (made[self._processes] / half_life)
            return scale * by_size(spec, contender) * slowness

        super().__init__(ms)


def test_warming_goes_on_until_the_mean_has_settled():
    [[fused, _]] = measured(unverified_run(**TRAFFIC), Warming(9, 20, 0.05))
    assert fused.time.value == pytest.approx(0.05 * 18.15, rel=0.05) and not fused.notes


def test_a_worker_that_trains_on_mixed_shapes_has_run_no_other_network():
    fixed, mixed = World(by_size), World(by_size)
    measured(unverified_run(shape="16,110,256", mode="training"), fixed)
    measured(unverified_run(**TRAFFIC | {"mode": "training"}), mixed)
    assert fixed.primed and mixed.drawn and not mixed.primed


def test_a_mean_that_is_still_falling_at_the_time_limit_is_noted():
    [[fused, unfused]] = measured(unverified_run(**TRAFFIC), Warming(9, 20, 0.3))
    assert "had not settled after the warm-up in 5 of 5 passes" in fused.notes[0]
    assert not unfused.notes


def test_warmup_and_runs_count_calls_exactly():
    world = World(by_size)
    [rows] = measured(unverified_run({"warmup": 11, "runs": 7}, **TRAFFIC), world)
    assert [len(x[2]) for x in world.drawn if x[1] == "fused"] == [10, 4, 3] * 5
    assert rows[0].status == "ok"


def test_settings_and_instances_share_the_draws_and_are_gated():
    def ms(spec, contender):
        return by_size(spec, contender) * (1.5 if contender.instances > 1 else 1)

    run = unverified_run(instances=(1, 2), threads=(1,), **TRAFFIC)
    run.gate = model.Gate(0.05)
    [rows] = measured(run, World(ms))
    assert rows[2].setting_speedup.value == pytest.approx(2 / 1.5)
    assert View({"": run}).gates[""].passed


def test_a_budget_holds_and_nothing_is_estimated():
    shapes = [f"1..32,200..{steps},256" for steps in range(400, 2000, 100)]
    run, world = unverified_run(**TRAFFIC | {"shape": shapes}), World(by_size)
    run.budget_s, run.estimate = 200, True
    rows = [row for case in measured(run, world) for row in case]
    assert 100 < world.now <= 208 and {row.status for row in rows} == {"ok", "not-run"}
    assert not run.families and not any(row.estimated for row in rows)


def test_a_mixed_case_is_never_compared_with_the_fixed_one_of_its_means():
    mixed = stored(finished_run(**TRAFFIC), "mixed")
    fixed = stored(finished_run(shape="16,110,256", mode="inference"), "fixed")
    assert records.column_names(mixed._view.workload)[-2:] == ["mixed_batch", "mixed_steps"]
    assert fixed.record(variant="fused")["mixed_batch"] is None
    with pytest.raises(rnnbench.UsageError, match="no measured case and variant in common"):
        rnnbench.compare(fixed, mixed)


def packed_wins(spec, contender):
    return {"packed": 1, "unfused": 2}.get(contender.variant, 3)


def advice(run):
    return [x for x in opening.opening(View({"": run})).actions if "repeated shapes" in x]


def test_advice_from_repeated_shapes_says_so_once_with_a_command_that_parses():
    options = {"ms": packed_wins, "variants": ("fused", "unfused", "packed")}
    [line] = advice(finished_run(shape="1..4,40,32,64", layers=2, cell="gru", **options))
    words = shlex.split(line[line.index("rnnbench --") :])[1:]
    given = run_command.make_context("run", words).params
    [case] = cases_for(**{x: given[x] for x in ("cell", "shape", "mode", "layers", "mixed")})
    assert case.is_mixed and (case.spec["input"], case.spec["layers"]) == (32, 2)
    assert not advice(finished_run(**TRAFFIC, **options))
    assert not advice(finished_run())


def test_mixed_cases_give_no_threshold():
    def summaries(**options):
        return " ".join(opening.headlines(View({"": finished_run(**options)})))

    batches = [1, 2, 3, 4, 16, 24, 32, 48, 64]
    assert "losses of fused lie" in summaries(shape=[f"{n},25,64" for n in batches])
    assert "losses" not in summaries(shape=[f"{n},20..30,64" for n in batches], mixed=True)
