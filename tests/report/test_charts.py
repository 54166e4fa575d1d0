"""The charts that a run makes."""

import pytest
from drawn import assert_legible, figures_in
from made_up import finished_run, usual_ms
from msgspec.structs import replace
from needs import ROOT

import rnnbench
from rnnbench import api
from rnnbench.findings.thresholds import crossovers
from rnnbench.findings.words.speedups import crossover_text
from rnnbench.report.charts import frames
from rnnbench.report.charts.series import colour, marker
from rnnbench.report.content.view import View
from rnnbench.results import store
from rnnbench.results.stats import Estimate

FINDINGS = ROOT / "docs/findings"
SEVEN = ("fused", "unfused", "packed", "native", "foreach", "torch", "onnxruntime")
RUNS = {
    "one": ({}, set()),
    "one of seven": ({"variants": SEVEN}, set()),
    "sweep of seven": (
        {"shape": "1..512,25,512", "mode": "inference", "variants": SEVEN},
        {"curve-batch"},
    ),
    "threads": ({"threads": (1, 2)}, {"curve-threads", "scaling", "settings"}),
    "environments": ({"envs": ("", "MXNET_USE_OPERATOR_TUNING=0", "A=1 B=2")}, {"settings"}),
    "deepbench": (
        {"preset": "deepbench"},
        {"overview", "map", "curve-batch", "curve-steps", "curve-hidden"},
    ),
}


@pytest.mark.parametrize("kind", RUNS)
def test_the_supported_charts_are_drawn_with_no_label_overlapping_or_cut_off(kind):
    options, extra = RUNS[kind]
    drawn = dict(frames(View({"": finished_run(noise=0.05, **options)})))
    assert set(drawn) == {"speedup", "throughput", *extra}
    for name, frame in drawn.items():
        assert_legible(frame.figure, name)
        assert "Made-up CPU" in frame.figure.texts[1].get_text()


@pytest.mark.parametrize("workload", ["rnn", "ops", "metrics"])
def test_the_charts_of_real_runs_are_legible(workload):
    drawn = dict(frames(View({"": store.load(ROOT / f"tests/data/format-1-{workload}")})))
    assert drawn
    for name, frame in drawn.items():
        assert_legible(frame.figure, name)


def test_scaling_is_over_the_same_variant_at_the_first_thread_count():
    run = finished_run(noise=0, threads=(2, 1), variants=("fused",))
    scaling = dict(frames(View({"": run})))["scaling"].figure
    assert figures_in(scaling).measured == pytest.approx([0.5, 1])


def test_no_scaling_is_drawn_where_the_instances_change_with_the_threads():
    run = finished_run(threads=(2, 1))
    run.contenders = [replace(each, instances=3 - each.threads) for each in run.contenders]
    assert "scaling" not in dict(frames(View({"": run})))


def lines_of(run, **options):
    figure = rnnbench.chart(rnnbench.Results(run, ROOT), y="time", **options)
    return {line.get_label(): line for axes in figure.axes for line in axes.lines}


def test_a_variant_keeps_its_colour_whoever_else_runs():
    pair, seven = (lines_of(finished_run(variants=x)) for x in (("torch", "fused"), SEVEN))
    assert pair["torch"].get_color() == seven["torch"].get_color()
    assert len({seven[name].get_color() for name in SEVEN}) == 7


def test_a_crossover_lies_between_a_clear_loss_and_a_clear_win():
    loss, win, unclear = Estimate(0.5, 0.4, 0.6), Estimate(2, 1.8, 2.2), Estimate(1.1, 0.8, 1.5)
    assert crossovers([(1, loss), (4, loss), (16, win)]) == [(pytest.approx(8), 4, 16)]
    assert crossovers([(4, loss), (16, win)]) == [], "two points are no curve"
    assert crossovers([(1, loss), (2, loss), (1500, win)]) == [], "nor are two far apart"
    [vague] = crossovers([(1, loss), (2, loss), (4, unclear), (8, unclear), (16, win)])
    assert crossover_text(vague) == "near 3.7 (2 to 16)"
    assert crossovers([(4, loss), (16, unclear), (64, loss)]) == []


def test_any_number_of_variants_and_settings_can_be_told_apart():
    assert len({colour(index) for index in range(40)}) == len(set(map(marker, range(40)))) == 40
    run = finished_run(variants=SEVEN, threads=(1, 2, 3), envs=("", "A=1"))
    assert len({str(line.get_marker()) for line in lines_of(run).values()}) == 7 * 3 * 2


def test_a_small_run_opens_with_both_throughputs_beside_the_speedup():
    run = finished_run(noise=0, shape="32,10,100")
    name, frame = next(frames(View({"": run})))
    assert (name, frame.title) == (
        "speedup",
        "fused against unfused: 2.00x (2.00-2.00) in inference and 2.00x (2.00-2.00) in training",
    )
    rates = [32_000 / usual_ms(run.cases[0].case.spec, each) for each in run.contenders]
    assert figures_in(frame.figure).measured == pytest.approx(sorted([2, *rates] * 2), rel=1e-5)


@pytest.fixture(scope="module")
def deepbench():
    return dict(frames(api.overlay(FINDINGS / "deepbench")))


def test_a_large_run_opens_with_one_slide_by_cell_and_mode(deepbench):
    assert list(deepbench)[:2] == ["overview", "speedup"]
    overview = deepbench["overview"]
    assert overview.title == (
        "fused against unfused: all 9 losses lie at batch x steps of 50 or below; overall 1.55x "
        "(geometric mean of 177 cases: 103 measured, 74 estimated)"
    )
    gru_training = overview.figure.axes[3]
    assert (gru_training.get_xscale(), gru_training.get_yscale()) == ("log", "log")
    assert [line.get_xdata()[0] for line in gru_training.lines[:2]] == [32 * 1, 32 * 187]
    assert gru_training.texts[0].get_text() == (
        "mean 1.78x; faster in 18, slower in 1\n1 measured, 18 estimated"
    )
    assert [axes.get_title("left") for axes in overview.figure.axes] == [
        f"{cell} {mode}"
        for mode in ("inference", "training")
        for cell in ("gru", "lstm", "rnn-relu")
    ]
    assert overview.figure.get_size_inches()[1] < 7.5
    for name, frame in deepbench.items():
        assert_legible(frame.figure, name)


def test_outliers_do_not_flatten_the_list_of_all_cases(deepbench):
    axes = deepbench["speedup"].figure.axes[0]
    (lower, _), (higher, _) = axes.transData.transform([(1.2, 0), (2, 0)])
    assert higher - lower > axes.bbox.width / 8
    assert axes.get_xlim()[0] < 0.026 and axes.get_xlim()[1] > 32.3


@pytest.mark.parametrize("name", ["curve-steps", "curve-batch", "curve-hidden", "map"])
def test_every_panel_of_a_curve_holds_a_measurement(deepbench, name):
    panels = [axes for axes in deepbench[name].figure.axes if axes.get_label() != "<colorbar>"]
    assert panels and all(figures_in(axes).measured for axes in panels if axes.get_title("left"))


def test_an_overlay_draws_each_speedup_within_its_run_on_the_shared_cases():
    view = api.overlay(FINDINGS / "quick", FINDINGS / "deepbench")
    drawn = dict(frames(view))
    assert next(iter(drawn)) == "throughput"
    speedups = figures_in(drawn["speedup"].figure).measured
    assert (len(speedups), max(speedups)) == (9, pytest.approx(11.0, abs=0.05))
    caption = drawn["speedup"].figure.texts[1].get_text()
    assert "quick: AMD EPYC (family 25, model 17)" in caption
    assert "deepbench: AMD EPYC (family 25, model 1)" in caption
