"""The division of a gap, from workers whose true costs are known."""

import re
import shlex
from functools import partial
from pathlib import Path

import made_up
import pytest
from made_up import FakePool, World, unverified_run
from running import cli

import rnnbench
from rnnbench import api
from rnnbench.base.units import speedup_text
from rnnbench.measure.environment import host
from rnnbench.report import charts
from rnnbench.report.charts import wording
from rnnbench.report.content import reasons
from rnnbench.report.content.view import View
from rnnbench.results import gap
from rnnbench.results.profiled import Work

PROFILER_MS = 0.02
"""What the fake profiler adds to each operator."""


def truth(spec, contender):
    """Each operator's count and work in ms. Running one costs 0.005 ms more."""
    size, steps = spec["batch"] * spec["hidden"] ** 2 / 1e6, spec["steps"]
    if contender.variant == "fused":
        return {"RNN": (1, 0.1 * size * steps), "_rnn_param_concat": (1, spec["hidden"] ** 2 / 5e4)}
    gates = spec["batch"] * spec["hidden"] * steps / 2e4
    return {
        "FullyConnected": (2 * steps, 0.125 * size * steps),
        "sigmoid": (10 * steps, gates),
        "SliceChannel": (steps, gates / 10),
    }


def true_ms(spec, contender):
    return sum(0.005 * count + ms for count, ms in truth(spec, contender).values())


@pytest.fixture
def world(monkeypatch):
    real, world = FakePool._answer, World(true_ms)
    world.profiled, world.slowdown, world.kernel = [], 1.0, "onednn"

    def answer(pool, contender, call, **arguments):
        if call == "kernel":
            return world.kernel if contender.variant == "fused" else "cells"
        if call != "profile":
            return real(pool, contender, call, **arguments)
        spec = pool._specs[contender]
        world.profiled.append((spec["batch"], spec["steps"], spec["hidden"]))
        operators = [
            [name, world.slowdown * ((0.005 + PROFILER_MS) * count + ms), count]
            for name, (count, ms) in truth(spec, contender).items()
        ]
        return {"operators": operators, "primitives": [], "call_ms": sum(x[1] for x in operators)}

    monkeypatch.setattr(FakePool, "_answer", answer)
    monkeypatch.setattr(host, "has_avx512", lambda: False)
    return world


def viewed(world, shape, budget_s=None, **options):
    run = unverified_run(shape=shape, mode="inference", **options)
    run.seeks_reasons, run.budget_s = True, budget_s
    made_up.measured(run, world)
    return View({"": run})


def test_the_line_gives_the_true_causes_and_none_of_the_profilers(world):
    assert reasons.lines(viewed(world, "64,50,500")) == [
        "Why fused is faster than unfused on lstm inference 64,50,500, by 106 ms a call: gate "
        "arithmetic -80 ms, matrix products -20 ms, data movement -8.0 ms, fixed cost of operators "
        "-3.2 ms, preparing weights +5.0 ms."
    ]


def test_a_large_run_explains_its_largest_win_and_its_largest_loss_and_no_more(world):
    view = viewed(world, ["64,50,500", "1,672,32", "1,25,512", "1,2,512"])
    win, loss = reasons.lines(view)
    assert "faster than unfused on lstm inference 1,672,32" in win
    assert "call: fixed cost of operators -44 ms" in win
    assert "slower than unfused on lstm inference 1,2,512" in loss
    assert "call: preparing weights +5.2 ms" in loss
    assert set(world.profiled) == {(1, 672, 32), (1, 672, 1), (1, 2, 512), (1, 2, 1)}


def test_explain_gives_every_case_its_reason(world, monkeypatch):
    monkeypatch.setattr("rnnbench.measure.stages.profiling.measure_peaks", lambda *_: None)
    shapes = ["64,50,500", "1,672,32", "1,2,512"]
    assert len(reasons.lines(viewed(world, shapes, settings={"profile": True}))) == 3


def test_the_reason_fits_in_a_budget(world):
    view = viewed(world, ["1..64,25,512", "1..64,50,1024"], budget_s=60)
    assert reasons.lines(view) and world.now <= 60


def test_drift_is_allowed_for_and_a_worse_fit_is_unexplained(world):
    world.slowdown = 1.3
    assert "gate arithmetic -80 ms" in reasons.lines(viewed(world, "64,50,500"))[0]
    world.slowdown = 0.5
    assert ", unexplained -30 ms." in reasons.lines(viewed(world, "64,50,500"))[0]
    world.slowdown = 0.1
    assert "cannot be told apart" in reasons.lines(viewed(world, "64,50,500"))[0]


def test_a_kernel_that_hides_its_parts_gets_only_that_said(world):
    world.kernel = "native"
    [line] = reasons.lines(viewed(world, "64,50,500"))
    assert line.endswith("told apart, since the native kernel does all its work in one operator.")
    assert not world.profiled


def test_a_stored_run_without_the_evidence_gives_no_reason():
    run = made_up.finished_run(shape="64,50,500")
    run.cases[0].measurements[0].operators, run.cases[0].measurements[1].operators = 6, 652
    assert reasons.lines(View({"": run})) == []


@pytest.mark.parametrize(
    ("products", "has_avx512", "is_advised"), [(9, True, True), (9, False, False), (4, True, False)]
)
def test_slow_products_under_avx512_point_to_tune(products, has_avx512, is_advised):
    options = {"shape": "4,5,6,7", "cell": "gru", "layers": 2, "bidirectional": True}
    run = made_up.finished_run(made_up.steady(3, 10), 0, mode="training", **options)
    fused, cells = run.cases[0].measurements
    fused.work = Work({"matrix products": 3}, 0, has_avx512)
    cells.work = Work({"matrix products": products, "elementwise": 10 - products}, 0, has_avx512)
    _, *advice = reasons.lines(View({"": run}))
    assert len(advice) == is_advised
    for sentence in advice:
        words = shlex.split(sentence.partition("gain: rnnbench ")[2])
        assert run.cases[0].case.id in cli([*words, "--dry-run"]).stdout


def test_the_chart_steps_from_one_time_to_the_other(world):
    view = viewed(world, "64,50,500")
    [axes] = dict(charts.frames(view))["why"].figure.axes
    first, *steps, last = axes.patches
    [pair] = reasons.with_evidence(view)
    assert [first.get_width(), last.get_width()] == [pair.baseline.time.value, pair.row.time.value]
    assert [x.get_width() for x in steps] == pytest.approx([-80, -20, -8, -3.24, 5], 0.01)
    assert steps[-1].get_x() + steps[-1].get_width() == pytest.approx(last.get_width(), 0.01)
    drawn = [x.get_text().replace("\N{MINUS SIGN}", "-") for x in axes.texts[1:-1]]
    assert drawn == re.findall(r"([-+][\d.]+) ms", reasons.lines(view)[0])


def test_parts_that_save_more_than_the_call_takes_are_not_shown():
    run = made_up.finished_run(made_up.steady(222, 73), 0)
    fused, cells = run.cases[0].measurements
    fused.work = Work({"weight preparation": 220}, 0, False)
    cells.work = Work({"matrix products": 110, "elementwise": 90}, 0, False)
    view = View({"": run})
    [line] = reasons.lines(view)
    assert line.endswith("since the profile does not fit the measured times.")
    assert "why" not in dict(charts.frames(view))


def test_a_title_states_no_figure_that_its_row_withholds():
    for noise, has_figures in ((0.01, True), (2, False)):
        run = made_up.finished_run(noise=noise, variants=("fused", "packed", "unfused"))
        view = api.overlay(made_up.stored(run, f"run{noise}"))
        assert ("x for fused" in wording.finding(view, view.rows)) == has_figures


def test_an_interval_that_is_no_figure_is_not_printed_and_stays_in_the_csv():
    assert speedup_text((0.09, 0.0023, 3.52)) == "not resolved"
    assert speedup_text((0.24, 0.096, 0.58)) == "0.24x (0.096-0.58)"
    results = made_up.stored(made_up.finished_run(noise=2), "run")
    record = results.record(variant="fused")
    assert record["speedup_high"] > 10 * record["speedup_low"]
    assert "could not be resolved against unfused" in " ".join(str(results).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "shape", "most"),
    [("rnn-relu", "1,200,8", gap.FIXED), ("gru", "1,1,768", "preparing weights")],
)
def test_a_real_run_has_the_evidence(cell, shape, most):
    """These causes lead by a factor of ten or more on any CPU.

    On a busy machine the profile may not fit the timed calls, and the sentence then rightly names
    no cause. So this reads the profile, and the tests with a fake worker cover the sentence.
    """
    view = rnnbench.run(cell=cell, shape=shape, mode="inference", output="run")._view
    [pair] = reasons.with_evidence(view)
    name_of = partial(reasons.category_name, view.workload)
    assert name_of(next(iter(pair.causes()))) == most
    assert "Why fused is" in Path("run/report.md").read_text()
