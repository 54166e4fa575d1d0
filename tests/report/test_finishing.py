"""What an author needs to finish a figure or a table: names, a caption, a scale and columns."""

import re
from pathlib import Path

import pytest
from drawn import assert_legible, figures_in, tick_labels
from made_up import finished_run, stored
from matplotlib.text import Text
from running import REAL, cli
from stored_runs import FINDINGS, opened

import rnnbench
from rnnbench.report.charts import of_report
from rnnbench.report.charts.drawing import draw_narrow
from rnnbench.report.content.case_table import case_table
from rnnbench.report.formats.latex import latex_report
from rnnbench.results.model import CaseResult, Measurement
from rnnbench.workloads.charts import Curve


def made_up(*times, **options):
    return rnnbench.Results(finished_run(*times, noise=0, **options), Path("run"))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def all_text(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


@pytest.mark.parametrize("kind", ["lines", "bars", "scatter", "map", None])
def test_a_renamed_thing_has_its_old_name_nowhere(kind):
    runs = [stored(finished_run(shape="1..2,9,8", mode="training"), x) for x in ("old", "new")]
    runs[1]._run.environment.host.cpu = "another CPU"
    names = {"old": "Zen 3", "new": "Zen 4", "fused": "Layer", "unfused": "Cells", "lstm": "LSTM"}
    names |= {"batch": "B=$b$", "training": "learning"} | ({"speedup": "Gain"} if kind else {})
    typed = [f"{old}={new}" for old, new in names.items()]
    options = {"kind": kind, "x": kind and "batch", "by": "run"}
    figure = rnnbench.chart(*runs, rename=typed, **options)
    text = all_text(figure).replace("Shapes are batch,", "").replace("Each speedup is", "")
    assert [old for old in names if re.search(rf"\b{old}\b", text)] == []
    assert [new for new in names.values() if new not in text] == ([] if kind else ["B=$b$"])
    assert figures_in(figure) == figures_in(rnnbench.chart(*runs, **options))


def test_a_value_with_an_equals_sign_can_be_renamed():
    run = opened(FINDINGS / "tuned")[0].select(hidden=1024)
    figure = rnnbench.chart(run, y="time", x="env", rename="DNNL_MAX_CPU_ISA=AVX2=ISA=AVX2")
    assert "ISA=AVX2" in tick_labels(figure.axes[0].xaxis)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rename": "unfsued=cells"}, "called 'unfsued'; did you mean unfused?"),
        ({"rename": "cells"}, "is not OLD=NEW"),
        ({"rename": ["fused=a", "fused=b"]}, "two different texts"),
        ({"rename": {"fused": "unfused"}, "y": "time"}, "would call both fused and unfused"),
        ({"scale": "sqrt"}, "the choices are log, linear"),
        ({"by": "setting"}, "only a run of `rnnbench tune`"),
    ],
)
def test_a_wrong_finish_names_the_cause(options, words):
    with pytest.raises(rnnbench.UsageError, match=words):
        rnnbench.chart(made_up(shape="1,9,8"), **options)


def test_a_caption_replaces_ours_and_an_empty_one_takes_no_room():
    run = made_up(shape="1..4,9,8", mode="training")
    ours, mine, none = (rnnbench.chart(run, size="4x3", caption=x) for x in (None, "Mine.", ""))
    assert mine.texts[1].get_text() == "Mine." and "threads" in " ".join(mine.usual_caption)
    heights = [figure.axes[0].get_position().height for figure in (ours, mine, none)]
    assert heights == sorted(set(heights))
    assert_legible(none)
    assert none.axes[0].xaxis.label.get_window_extent().y0 < 0.15 * none.dpi


@pytest.mark.parametrize(
    ("scale", "drawn"), [(None, "function"), ("log", "log"), ("linear", "linear")]
)
def test_the_scale_is_the_one_asked_for_and_log_is_never_stretched(scale, drawn):
    run = opened(FINDINGS / "deepbench")[0]
    figure = rnnbench.chart(run, x="tokens", where="cell=gru", scale=scale)
    assert {axes.get_yscale() for axes in figure.axes} == {drawn}


@pytest.mark.parametrize("x", [None, "batch"])
def test_the_bar_of_a_loss_is_as_long_as_that_of_an_equal_gain(x):
    def times(spec, who):
        return {1: 50, 2: 0.02}[spec["batch"]] if who.variant == "fused" else 1

    figure = rnnbench.chart(made_up(times, shape="1..2,9,8", mode="training"), kind="bars", x=x)
    assert figures_in(figure).measured == pytest.approx([0.02, 50], rel=1e-3)
    assert_legible(figure)
    loss, gain = (bar.get_window_extent() for bar in figure.axes[0].patches)
    assert abs(loss.size) == pytest.approx(abs(gain.size), rel=1e-3)


def test_series_panels_and_bars_follow_the_order_of_where():
    run = made_up(shape="1..4,9,8", cell="gru,lstm", variants=("fused", "unfused", "packed"))
    where = ["variant=packed,unfused,fused", "cell=lstm,gru", "batch=4,1,2", "mode=inference"]
    figure = rnnbench.chart(run, where=where, x="batch", y="time")
    assert legend(figure) == ["packed", "unfused", "fused"]
    assert [axes.get_title("left") for axes in figure.axes] == ["lstm", "gru"]
    assert tick_labels(figure.axes[0].xaxis) == ["1", "2", "4"]
    bars = rnnbench.chart(run, where=where, x="batch", y="time", kind="bars")
    assert tick_labels(bars.axes[0].xaxis) == ["4", "1", "2"]
    part = run.select(shape=[(4, 9, 8), (1, 9, 8)], cell="gru", mode="training", variant="fused")
    assert tick_labels(rnnbench.chart(part).axes[0].yaxis) == ["4,9,8", "1,9,8"]


def test_every_tile_of_a_map_has_its_number_or_the_size_is_refused():
    run = opened(FINDINGS / "deepbench")[0].select(cell="lstm", steps=25)
    options = {"kind": "map", "x": "batch", "by": "hidden", "panel": "mode"}
    figure = rnnbench.chart(run, size="7x3", **options)
    found = figures_in(figure)
    written = [
        float(text.get_text().split()[0].strip("(≈)")) for x in figure.axes for text in x.texts
    ]
    assert sorted(written) == pytest.approx(sorted(found.measured + found.hollow), abs=0.006)
    with pytest.raises(rnnbench.UsageError, match="not legible at 4x3"):
        rnnbench.chart(run, size="4x3", **options)


def test_a_scatter_leaves_out_and_counts_the_rows_without_its_x():
    run = opened(FINDINGS / "deepbench")[0].select(cell="lstm", mode="training", variant="fused")
    rates = sorted(x["gflops"] for x in run.records() if x["gflops"])
    figure = rnnbench.chart(run, x="gflops")
    assert sorted(figure.axes[0].lines[0].get_xdata()) == rates
    assert f"{len(run.records()) - len(rates)} rows without gflops" in all_text(figure)


def test_a_tuned_run_draws_default_against_tuned():
    """The figures are those of the findings' table."""
    run = opened(FINDINGS / "tuned")[0]
    figure = rnnbench.chart(run, by="setting", kind="bars")
    assert legend(figure) == ["default", "tuned"]
    default, tuned = (sorted(bars.datavalues) for bars in figure.axes[0].containers)
    assert default + tuned == pytest.approx([2.49, 3.74, 1.26, 1.71], abs=0.005)
    times = rnnbench.chart(run, where=["setting=default", "hidden=1024"], y="time")
    fused, unfused = figures_in(times).measured
    assert unfused / fused == pytest.approx(3.74, abs=0.01)
    assert "default" in times.texts[0].get_text()


def test_a_case_that_tuning_did_not_reach_does_not_pass_for_a_default():
    run = rnnbench.load(FINDINGS / "tuned")._run
    run.cases[1] = CaseResult(run.cases[1].case, [Measurement() for _ in run.contenders])
    results = rnnbench.Results(run, Path())
    assert "Each variant is at its best setting." in all_text(rnnbench.chart(results))
    both = figures_in(rnnbench.chart(results, by="setting")).measured
    assert both == pytest.approx([1.26, 3.74], abs=0.005)


def test_a_table_holds_the_chosen_columns_in_their_order():
    run = made_up(lambda _, who: 4 if who.variant == "fused" else 2, shape="2,9,8", mode="training")
    assert case_table(run._view, ["speedup", "throughput"]) == (
        ["case", "fused vs unfused", "fused samples/s", "unfused samples/s"],
        [["lstm training 2,9,8", "0.50x (0.50-0.50)", "500", "1,000"]],
    )
    with pytest.raises(rnnbench.UsageError, match="the choices are speedup, time"):
        rnnbench.plot(run, columns="speed")
    with pytest.raises(rnnbench.UsageError, match="have no speedup; they have time"):
        rnnbench.plot(run.select(variant="unfused"), columns=["speedup"])


def test_a_table_of_speedups_keeps_a_failure_and_the_estimates_without_their_times():
    run = finished_run(shape="1..2,9,8", mode="training")
    run.cases[0].measurements[0].problem = "failed"
    assert case_table(rnnbench.Results(run, Path())._view, ["speedup"])[1][0][1] == "failed"
    part = opened(FINDINGS / "deepbench")[0].select(cell="gru", mode="training")
    table = latex_report(part._view, ["speedup"])
    assert "estimated" in table and not re.search(r"\bms\b", table)


@pytest.mark.slow
def test_the_commands_take_these_options():
    stored(finished_run(shape="2,9,8", mode="training"), "run")
    done = cli("report run --columns speedup --format markdown", REAL)
    assert "| case | fused vs unfused |\n" in done.stdout
    assert "| case | fused vs unfused |\n" in Path("run/report.md").read_text()
    assert " ms" not in cli("report run --columns speedup --format latex", REAL).stdout
    rnnbench.plot("run", columns="time")
    assert "| case | fused ms | unfused ms |\n" in Path("run/report.md").read_text()
    done = cli(
        "chart run --rename unfused=cells --caption Mine --scale linear --output a.svg", REAL
    )
    assert "over cells" in Path("a.svg").read_text() and ">Mine<" in Path("a.svg").read_text()
    assert "Your caption replaces: Whiskers" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepbench", "model", "operators", "tuned", "variants"])
def test_a_reports_charts_are_legible_at_a_phones_width(name):
    view = opened(FINDINGS / name)[0]._view
    wanted = [*of_report.answers(view), *of_report.of_workload(view, Curve("batch"))]
    for chart, part, request in wanted:
        narrow = draw_narrow(part, request)
        assert narrow and narrow.width < 3.5, chart
        assert_legible(narrow.figure, chart)


def test_the_page_shows_throughput_once():
    files = rnnbench.plot(made_up(shape="2,9,8", mode="training"), output="out")
    assert {"speedup.png", "throughput.png"} <= {file.name for file in files}
    assert files[-1].read_text().count("<figure") == 1
