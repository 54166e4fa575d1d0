"""How a run reaches a precision, on fake workers and a fake clock."""

import math
import random

import pytest
from made_up import World, finished_run, measured, steady, stored, unverified_run
from msgspec.structs import replace

import rnnbench
from rnnbench.measure.stages.precision import AIM_S
from rnnbench.report.content import summary
from rnnbench.report.content.view import View
from rnnbench.results import stats
from rnnbench.runner import Benchmark


def precise(noise, seed=0, budget=None):
    run = unverified_run({"precision": 0.02})
    run.budget_s = budget
    world = World(steady(300, 600), noise, seed)
    return measured(run, world)[0][0], world


@pytest.mark.slow
def test_precision_is_usually_reached_and_the_interval_stays_honest():
    rows = [precise(0.04, seed)[0] for seed in range(40)]
    assert sum(row.speedup.margin <= 0.02 for row in rows) >= 26
    assert sum(row.speedup.low <= 2 <= row.speedup.high for row in rows) >= 36
    assert all(row.result.pilot_passes == 5 for row in rows)


def test_a_quiet_machine_needs_no_more_than_five_passes():
    assert len(precise(0.001)[0].measurement.passes) == 5


@pytest.mark.parametrize(("precision", "is_advised"), [(None, True), (0.05, False)])
def test_a_noisy_run_advises_a_precision_only_if_it_had_none(precision, is_advised):
    run = finished_run(noise=0.5, preset="quick")
    run.procedure = replace(run.procedure, precision=precision)
    [line] = [x for x in summary.warnings(View({"": run})) if "was noisy" in x]
    assert ("--precision" in line) == is_advised


def test_precision_says_when_the_budget_cannot_reach_it():
    row, world = precise(0.1, budget=120)
    assert row.status == "ok"
    assert world.now <= 132
    assert "the budget cannot reach --precision 2%" in row.notes[0]
    assert "--precision 2% was not reached" in summary.warnings(View({"": row.run}))[-1]


def test_a_budget_that_ends_after_the_pilot_keeps_all_passes():
    run = unverified_run({"precision": 0.001})
    run.budget_s = 100
    world = World(lambda _, who: 100 if world.now < 25 else 3000, 0.05)
    [(row, _)] = measured(run, world)
    assert (row.status, row.measurement.pilot) == ("ok", [])
    assert len(row.measurement.passes) >= 5


def test_a_preview_counts_the_passes_after_the_pilot():
    plain, precise = (
        World().engine(unverified_run({"precision": x})).preview()[0].seconds for x in (None, 0.01)
    )
    assert precise > 10 * plain


def aimed(between_rounds, between_workers=0.0, seed=0, aim=0.1, **options):
    draw, run = random.Random(seed), unverified_run(**options)
    run.aim = aim

    def ms(spec, who):
        return steady(200, 400)(spec, who) * math.exp(draw.gauss(0, between_rounds))

    world = World(ms, between_workers, seed)
    return measured(run, world)[0][0], world


def test_on_a_quiet_machine_the_aim_costs_no_time():
    assert aimed(0.005, 0.005)[1].now == pytest.approx(aimed(0.005, 0.005, aim=None)[1].now)


def test_noise_between_rounds_lengthens_the_passes_and_noise_between_workers_adds_some():
    passes = aimed(0.08)[0].measurement.passes
    assert len(passes) == 5 and sum(map(len, passes)) >= 30
    passes = aimed(0, 0.12, seed=2)[0].measurement.passes
    assert len(passes) > 5 and list(map(len, passes)) == [2] + [3] * (len(passes) - 1)


@pytest.mark.slow
def test_the_default_aim_is_usually_met_and_its_interval_is_honest():
    rows = [aimed(0.08, 0.02, seed)[0] for seed in range(200)]
    assert sum(row.speedup.margin <= 0.1 for row in rows) >= 170
    assert 184 <= sum(row.speedup.low <= 2 <= row.speedup.high for row in rows) <= 198


def test_an_aim_out_of_reach_ends_in_a_minute_and_names_the_option_that_would_reach_it():
    row, world = aimed(0.4, 0.2, shape="64,50,500")
    assert 0.8 * AIM_S < world.now <= 60
    [line] = summary.warnings(View({"": row.run}))[1:]
    assert line.endswith("since times were noisy. For ±10%, run with --precision 10%.")


@pytest.mark.parametrize(
    ("options", "aim"),
    [
        ({"shape": "2,3,4"}, 0.1),
        ({"shape": "2,3,4", "budget": "1m"}, 0.1),
        ({"shape": "2,3,4", "precision": "none"}, None),
        ({"shape": "2,3,4", "runs": 3}, None),
        ({"shape": "2,3,4", "variants": "fused"}, None),
        ({"shape": "1..8,3,4"}, None),
        ({"preset": "quick"}, None),
    ],
)
def test_only_a_few_named_cases_get_the_default_aim(options, aim):
    run = Benchmark.new("rnn", options, None).get_run()
    assert (run.aim, run.procedure.precision) == (aim, None)


def test_steins_interval_has_the_pilots_scatter_and_the_mean_of_all():
    logs = [-0.2, -0.1, 0, 0.1, 0.2] + [0.04] * 15
    # 2.776 is Student's t for the pilot's four degrees of freedom.
    reach = 2.776445 * math.sqrt(0.025 / 20)
    assert stats.estimate(logs, 5) == pytest.approx(
        [math.exp(0.03 + x * reach) for x in (0, -1, 1)]
    )
    assert stats.passes_for(math.expm1(reach) + 1e-6, math.sqrt(0.025), 5, 500) == 20


def test_noise_that_grows_after_the_pilot_widens_the_interval():
    logs = [0, 0.001, 0, 0.001, 0, *[-0.3, 0.3] * 5]
    assert stats.estimate(logs, 5) == stats.estimate(logs)


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_pilot_that_0_2_0_held_apart_joins_the_passes_of_an_unfinished_case(is_finished):
    run = finished_run(settings={"verify": False, "precision": 0.01})
    for each in run.cases[0].measurements:
        each.pilot, each.passes = each.passes, each.passes[:3] if is_finished else []
    run.cases[0].planned_passes, run.budget_s = 3 if is_finished else 400, 20
    [(row, _)] = measured(rnnbench.load(stored(run, "old").folder)._run, World())
    assert row.status == "ok"
    if is_finished:
        assert (len(row.measurement.pilot), len(row.measurement.passes)) == (5, 3)
    else:
        assert (row.measurement.pilot, row.result.pilot_passes) == ([], 5)
        assert len(row.measurement.passes) >= 5
