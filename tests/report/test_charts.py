import itertools

import pytest
from made_up import finished_run
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from msgspec.structs import replace
from needs import ROOT

from rnnbench.report.charts import curve, frames
from rnnbench.report.charts.frame import house_style
from rnnbench.report.charts.series import SeriesStyles, colour, marker
from rnnbench.report.content.view import View
from rnnbench.results import store
from rnnbench.results.stats import Estimate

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
    "deepbench": ({"preset": "deepbench"}, {"map", "curve-batch", "curve-steps", "curve-hidden"}),
}


def visible_texts(figure):
    """The boxes of all that is written, as it is drawn."""
    with house_style():
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        texts = [x for x in figure.findobj(Text) if x.get_visible() and x.get_text()]
        return [
            (x.get_text(), x.get_window_extent(canvas.get_renderer()).padded(-1)) for x in texts
        ]


def assert_legible(name, frame):
    texts = visible_texts(frame.figure)
    inside = frame.figure.bbox
    assert [x for x, box in texts if not all(inside.contains(*p) for p in box.corners())] == [], (
        name
    )
    clashes = [
        (a, b) for (a, box), (b, other) in itertools.combinations(texts, 2) if box.overlaps(other)
    ]
    assert clashes == [], name


@pytest.mark.parametrize("kind", RUNS)
def test_the_supported_charts_are_drawn_with_no_label_overlapping_or_cut_off(kind):
    options, extra = RUNS[kind]
    drawn = dict(frames(View({"": finished_run(noise=0.05, **options)})))
    assert set(drawn) == {"speedup", "throughput", *extra}
    for name, frame in drawn.items():
        assert_legible(name, frame)
        assert "Made-up CPU" in frame.figure.texts[1].get_text()


@pytest.mark.parametrize("workload", ["rnn", "ops", "metrics"])
def test_the_charts_of_real_runs_are_legible(workload):
    drawn = dict(frames(View({"": store.load(ROOT / f"tests/data/format-1-{workload}")})))
    assert drawn
    for name, frame in drawn.items():
        assert_legible(name, frame)


def test_scaling_is_over_the_same_variant_at_the_first_thread_count():
    run = finished_run(noise=0, threads=(2, 1), variants=("fused",))
    [axes] = curve.scaling(View({"": run})).figure.axes
    [measured] = (
        line for line in axes.lines if line.get_linestyle() == "-" and line.get_marker() != "None"
    )
    assert list(measured.get_ydata()) == pytest.approx([0.5, 1])


def test_no_scaling_is_drawn_where_the_instances_change_with_the_threads():
    run = finished_run(threads=(2, 1))
    run.contenders = [replace(each, instances=3 - each.threads) for each in run.contenders]
    assert curve.scaling(View({"": run})) is None


def test_a_variant_keeps_its_colour_whoever_else_runs():
    pair, seven = (
        SeriesStyles(View({"": finished_run(variants=x)})) for x in (("torch", "fused"), SEVEN)
    )
    assert pair.of("torch")["color"] == seven.of("torch")["color"]
    assert len({seven.of(name)["color"] for name in SEVEN}) == 7


def test_a_crossover_lies_between_a_clear_loss_and_a_clear_win():
    loss, win, unclear = Estimate(0.5, 0.4, 0.6), Estimate(2, 1.8, 2.2), Estimate(1.1, 0.8, 1.5)
    assert curve.crossovers([(4, loss), (16, win)]) == [(pytest.approx(8), 4, 16)]
    [vague] = curve.crossovers([(1, loss), (2, loss), (4, unclear), (8, unclear), (16, win)])
    assert str(vague) == "near 3.7 (2 to 16)"
    assert curve.crossovers([(4, loss), (16, unclear), (64, loss)]) == []


def test_any_number_of_variants_and_settings_can_be_told_apart():
    assert len({colour(index) for index in range(40)}) == len(set(map(marker, range(40)))) == 40
    view = View({"": finished_run(variants=SEVEN, threads=(1, 2, 3), envs=("", *"ABCDE"))})
    styles = SeriesStyles(view)
    assert len({tuple(styles.of(row.label).values()) for row in view.rows}) == 7 * 3 * 6
