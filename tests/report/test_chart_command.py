"""`rnnbench chart`."""

import inspect
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import needs
import pytest
from drawn import assert_legible, figures_in, words_of
from made_up import finished_run, stored
from matplotlib.figure import Figure
from msgspec.structs import replace
from needs import ROOT
from running import REAL, cli
from stored_runs import COLUMNS, FINDINGS, RUNS, opened, random_selection

import rnnbench
from rnnbench.cli import main

FIGURES = {
    "speedup": "speedup",
    "throughput": "samples_per_s",
    "time": "time_ms",
    "gflops": "gflops",
    "memory": "peak_mb",
}


def expected(rows, y):
    """The measured figures, the estimated ones, and the intervals where the CSV has them."""
    sound = [x for x in rows if x["status"] == "ok" and x[FIGURES[y]]]
    estimates = [x for x in rows if x["estimated_speedup"]] if y == "speedup" else []
    if y == "speedup":
        sound = [x for x in sound if x["variant"] != x["baseline"]]
    ends = {"speedup": ("speedup_low", "speedup_high"), "time": ("time_low_ms", "time_high_ms")}
    intervals = [tuple(float(x[end]) for end in ends.get(y, ())) for x in sound]
    intervals += [tuple(float(x[f"estimated_{end}"]) for end in ends[y]) for x in estimates]
    return (
        sorted(float(x[FIGURES[y]]) for x in sound),
        sorted(float(x["estimated_speedup"]) for x in estimates),
        intervals,
    )


def check_random_chart(seed):
    """Whether it was drawn. It may be refused, but only for a reason that holds."""
    draw = random.Random(seed)
    results, rows = opened(draw.choice(RUNS[:1] * 3 + RUNS))
    where, rows = random_selection(draw, rows)
    axes = draw.sample([*COLUMNS, "shape", "peak_mb", "tokens"], 3)
    options = {name: x for name, x in zip(("x", "by", "panel"), axes) if draw.random() < 0.35}  # noqa: B905
    options["kind"] = draw.choice([None, None, "bars", "lines", "dots", "scatter", "map"])
    options["size"] = draw.choice([None, None, None, "3.3x2.5", "6x4", "13.3x7.5"])
    y = draw.choice(["speedup", *FIGURES])
    if "tokens" in options.values() and not rows[0]["steps"]:
        return False
    options["scale"] = draw.choice([None, None, "log", "linear"])
    options["caption"] = draw.choice([None, None, None, ""])
    if options.get("x") == "peak_mb" and any(expected([x for x in rows if x["peak_mb"]], y)[:2]):
        rows = [x for x in rows if x["peak_mb"]]
    measured, hollow, intervals = expected(rows, y)
    what = f"seed {seed}: {results.folder.name} {where} {y} {options}"
    try:
        figure = rnnbench.chart(results, where=where, y=y, **options)
    except rnnbench.UsageError as error:
        is_of_the_request = re.search("--where|only a scatter|only with --scale log", str(error))
        assert bool(is_of_the_request) == bool(measured or hollow), (what, error)
        return False
    found = figures_in(figure)
    assert found.measured == pytest.approx(measured, rel=1e-5), what
    assert found.hollow == pytest.approx(hollow, rel=1e-5), what
    if options["kind"] != "map" and y != "memory":
        assert len(found.intervals) == len(intervals), what
        for end in (0, 1) if y in ("speedup", "time") else ():
            got, wanted = (sorted(x[end] for x in each) for each in (found.intervals, intervals))
            assert got == pytest.approx(wanted, rel=1e-5), what
    caption = figure.texts[1].get_text()
    assert caption == "" if options["caption"] == "" else re.search("AMD EPYC|Xeon", caption), what
    if options["kind"] == "map" and "too many tiles" not in " ".join(figure.usual_caption):
        assert sum(len(axes.texts) for axes in figure.axes) == len(measured + hollow), what
    assert_legible(figure, what)
    if options["size"]:
        assert "{:g}x{:g}".format(*figure.get_size_inches()) == options["size"]
    return True


@pytest.mark.slow
def test_a_random_chart_holds_exactly_the_csvs_values_and_is_legible():
    assert sum(map(check_random_chart, range(80))) >= 45


def test_that_check_fails_when_a_figure_is_planted(monkeypatch):
    from rnnbench.report.charts import measures

    of = measures.Measure.of
    off = lambda self, row: (x := of(self, row)) and x._replace(value=1.001 * x.value)  # noqa: E731
    monkeypatch.setattr(measures.Measure, "of", off)
    with pytest.raises(AssertionError):
        for seed in range(5):
            check_random_chart(seed)


def test_the_manuals_commands_give_its_pictures():
    page = (ROOT / "docs/charts.md").read_text() + (ROOT / "docs/reference/charts.md").read_text()
    commands = re.findall(r"^rnnbench chart (.*)", page.replace("\\\n", ""), re.M)
    assert len(commands) >= 7
    os.symlink(FINDINGS.parent, "docs")
    for command in commands:
        words = shlex.split(command)
        main.rnnbench.main(["chart", *words], standalone_mode=False)
        output = Path(words[words.index("--output") + 1])
        assert output.stat().st_size > 2000
        assert f"charts/{output.stem}.png)" in page


def made_up(**options):
    return rnnbench.Results(finished_run(noise=0.02, **options), Path("run"))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_rows_that_would_share_a_point_become_lines_or_panels_on_one_axis():
    run = made_up(shape=["1..8,25,64", "1..8,50,64"], cell="lstm,gru")
    figure = rnnbench.chart(run, x="batch", by="cell")
    assert legend(figure) == ["gru, steps 25", "gru, steps 50", "lstm, steps 25", "lstm, steps 50"]
    inference, training = figure.axes
    assert [x.get_title("left") for x in figure.axes] == ["inference", "training"]
    assert inference.get_shared_y_axes().joined(inference, training)
    lines = inference.lines[:4]
    assert [list(line.get_xdata()) for line in lines] == [[1, 2, 4, 8]] * 4
    assert len({line.get_marker() for line in lines}) == 4


def test_an_input_as_wide_as_the_state_does_not_split_a_sweep_of_widths():
    figure = rnnbench.chart(made_up(shape=[(4, 9, n) for n in (8, 16, 32)], mode="training"))
    assert list(figure.axes[0].lines[0].get_xdata()) == [8, 16, 32]
    assert figure.texts[0].get_text().replace("\n", " ") == (
        "Speedup of fused over unfused by hidden: lstm training, batch 4, steps 9"
    )


def test_a_scatter_has_a_mark_for_each_row_at_its_tokens_and_no_line():
    run = made_up(shape=["2,50,8", "4,25,8", "4,25,16", "3,7,8"], mode="training")
    wanted = [(x["batch"] * x["steps"], x["speedup"]) for x in run.records()[::2]]
    for options in ({"x": "tokens"}, {"kind": "scatter"}):
        figure = rnnbench.chart(run, **options)
        [axes] = figure.axes
        assert sorted(map(tuple, axes.lines[0].get_xydata())) == sorted(wanted)
        assert axes.lines[0].get_linestyle() == "None" and axes.get_xlabel() == "batch x steps"
        assert "also differ in steps, hidden." in words_of(figure)


def test_a_line_along_tokens_joins_only_rows_that_differ_in_one_factor():
    run = made_up(shape=["1..4,25,8", "1..4,50,8"], mode="training")
    figure = rnnbench.chart(run, x="tokens")
    assert legend(figure) == ["steps 25", "steps 50"]
    assert list(figure.axes[0].lines[1].get_xdata()) == [50, 100, 200]
    assert legend(rnnbench.chart(run, x="tokens", by="batch")) == ["batch 1", "batch 2", "batch 4"]


def test_bars_differ_without_colour():
    figure = rnnbench.chart(made_up(variants=("fused", "unfused", "torch")), kind="bars", y="time")
    assert len({bar.get_hatch() for bar in figure.axes[0].patches}) == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "cell=lsmt"}, "no row has 'cell=lsmt'; cell is "),
        ({"where": ["cell=gru", "steps=25"]}, "where cell=gru, steps is 1, 187, 375, 750 or 1500"),
        ({"where": "hiden=512"}, "did you mean hidden?"),
        ({"where": "batch"}, "is not COLUMN=A,B"),
        ({"where": "batch<__import__('os')"}, "needs one number"),
        ({"where": "cell>3"}, "cell holds no numbers"),
        ({"where": "variant=unfused", "y": "speedup"}, "--y can be throughput, time"),
        ({"x": "steps"}, r"differ in cell \(gru, lstm or rnn-relu\) and mode .* and batch \(1, 2"),
        ({"x": "cell", "by": "cell"}, "different columns"),
        ({"size": "3.3"}, "is not WxH"),
        ({"size": "3.3x2.5", "kind": "dots"}, "not legible at 3.3x2.5 inches"),
        ({"output": "chart.jpg"}, "must end in .png, .svg or .pdf"),
    ],
)
def test_a_wrong_request_names_the_cause(options, words):
    with pytest.raises(rnnbench.UsageError, match=words):
        rnnbench.chart(opened(RUNS[0])[0], **options)
    assert not list(Path().iterdir())


def test_text_stays_text_in_the_files_and_nothing_global_changes():
    run = finished_run(shape="1..2,9,8", mode="training")
    run.cases[0].case = replace(run.cases[0].case, name=r"$\frac$ <b>")
    stored(run, "run")
    code = """
import sys, matplotlib, rnnbench
sys.modules["mxnet"] = None
matplotlib.use("pdf")
before = dict(matplotlib.rcParams)
figure = rnnbench.chart("run", title="from $5 to $x_$", output="a.svg")
figure.savefig("b.pdf")
assert dict(matplotlib.rcParams) == before and "matplotlib.pyplot" not in sys.modules
"""
    assert cli(["-c", code], [sys.executable]).returncode == 0
    assert ">from $5 to $x_$</text>" in Path("a.svg").read_text()
    assert r">$\frac$ &lt;b&gt;: 1,9,8</text>" in Path("a.svg").read_text()
    assert b"/Type3" not in Path("b.pdf").read_bytes()
    text = subprocess.check_output([needs.program("pdftotext"), "b.pdf", "-"], text=True)
    assert "from $5 to $x_$" in text


def test_a_chart_replaces_only_an_unchanged_chart():
    run = made_up()
    assert isinstance(rnnbench.chart(run), Figure) and not list(Path().iterdir())
    rnnbench.chart(run, output="out/a.svg")
    rnnbench.chart(run, y="time", output="out/a.svg")
    rnnbench.chart(run).savefig("out/mine.png")
    edited = Path("out/a.svg").read_text().replace("Time", "My time")
    Path("out/a.svg").write_text(edited)
    for name in ("out/a.svg", "out/mine.png"):
        with pytest.raises(rnnbench.UsageError, match=f"would overwrite {name}"):
            rnnbench.chart(run, output=name)
    assert Path("out/a.svg").read_text() == edited


def test_a_notebook_shows_charts_and_help_lists_the_options():
    run = made_up()
    assert 'src="data:image/png;base64,iVBOR' in run._repr_html_()
    assert rnnbench.chart(run)._repr_png_().startswith(b"\x89PNG")
    listed = re.findall(r"^  (\w+)=(\S+):", inspect.getdoc(rnnbench.run), re.M)
    assert {("verify", "False"), ("budget", "TIME"), ("cell", "LIST")} <= set(listed)


@pytest.mark.slow
def test_a_choice_by_result_is_disclosed():
    figure = rnnbench.chart(FINDINGS / "deepbench", where=["speedup>2", "cell=lstm"])
    assert "Only rows where speedup>2." in words_of(figure)
    for form in ("table", "markdown", "latex"):
        command = f"report {FINDINGS}/quick --where speedup>2 --format {form} --output {form}"
        done = cli(command, REAL)
        assert "Only rows where speedup" in done.stdout + done.stderr


def test_each_speedup_names_its_baseline():
    runs = FINDINGS / "quick", FINDINGS / "int8"
    figure = rnnbench.chart(*runs, where="shape=1,25,512", x="variant", kind="bars")
    assert "quick over unfused, int8 over onnxruntime" in words_of(figure)
    for title in ("Mine", ""):
        figure = rnnbench.chart(FINDINGS / "lengths", title=title)
        assert figure.texts[0].get_text() == title
        assert "Speedups are over unfused." in words_of(figure)


@pytest.mark.parametrize("options", [{}, {"x": "variant"}, {"x": "variant", "size": "12x5"}])
def test_a_variant_has_one_colour_in_every_workload(options):
    colours = set()
    for name, where in (("variants", "shape=1,25,512"), ("model-wide", None)):
        figure = rnnbench.chart(FINDINGS / name, where=where, y="time", kind="bars", **options)
        [time] = [
            x["time_ms"]
            for x in opened(FINDINGS / name)[0].records()
            if x["variant"] == "onnxruntime" and (name != "variants" or x["batch"] == 1)
            if x["time_ms"]
        ][:1]
        bars = [bar for axes in figure.axes for bar in axes.patches]
        colours |= {x.get_facecolor() for x in bars if time in (x.get_width(), x.get_height())}
    assert colours == {(0, 0, 0, 1)}


def test_what_is_not_drawn_or_not_approximated_is_named():
    runs = FINDINGS / "deepbench", FINDINGS / "deepbench-15m"
    where = {"cell": "lstm", "mode": "training", "hidden": 2048}
    figure = rnnbench.chart(*runs, where=where, by="run", x="batch", y="time")
    assert "(all of deepbench-15m) not measured" in words_of(figure)
    assert "all stay in float32" in words_of(rnnbench.chart(FINDINGS / "model-ocr"))


def test_runs_of_different_models_share_one_legend():
    runs = [FINDINGS / name for name in ("model", "model-wide", "model-ocr")]
    assert len(legend(rnnbench.chart(*runs))) == 4
