"""What is said of the stored runs, and of runs made to tempt a wrong answer."""

import re
from pathlib import Path

import pytest
from made_up import cases_for, finished_run, steady
from msgspec.structs import replace
from needs import ROOT
from running import REAL, cli

import rnnbench
from rnnbench import api
from rnnbench.cli import main
from rnnbench.report.charts import wording
from rnnbench.report.content.found import Findings
from rnnbench.report.content.opening import opening
from rnnbench.report.content.view import View
from rnnbench.report.formats import terminal
from rnnbench.results import store
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.advice import HOW_TO_GET

FINDINGS = ROOT / "docs/findings"


def screen(name):
    """The run's summary on a terminal of 80 columns."""
    console = terminal.console_on()
    console._force_terminal, console._color_system, console.width = True, None, 80
    with console.capture() as captured:
        terminal.print_results(console, api.overlay(FINDINGS / name), "The rest is elsewhere.")
    return captured.get()


def group_means(text):
    return dict(re.findall(r"^(\S+ (?:inference|training)) +([\d.]+x|no mean) ", text, re.M))


def test_the_default_runs_answer_fits_one_screen_and_agrees_with_the_hours():
    short, hour = screen("deepbench-15m"), screen("deepbench")
    # The command adds a warning of two lines, the folder, and a longer last line.
    assert len(short.splitlines()) <= 40 - 4
    means, truths = group_means(short), group_means(hour)
    assert len(means) == 6 and list(means) == list(truths)
    withheld = [group for group, mean in means.items() if mean == "no mean"]
    assert withheld == ["lstm training", "rnn-relu training"]
    assert "no mean where too many cases lack a figure" in " ".join(short.split())
    for group in means.keys() - withheld:
        assert float(means[group][:-1]) == pytest.approx(float(truths[group][:-1]), rel=0.1)
    for text in (short, hour):
        assert "All 9 losses of fused lie at batch x steps of 50 or below" in " ".join(text.split())


@pytest.mark.slow
def test_the_command_prints_every_row_only_if_asked_for_the_table():
    command = f"report {FINDINGS}/deepbench-15m --output out"
    done = cli(command, REAL)
    assert len((done.stdout + done.stderr).splitlines()) <= 40 and "--format table" in done.stdout
    assert cli(f"{command} --format table", REAL).stdout.count("baseline\n") == 62
    first = done.stdout.splitlines()[2]
    assert first.startswith("fused runs at 1.57x")
    assert all(first in Path("out", x).read_text() for x in ("report.md", "report.html"))


def test_a_summary_does_not_hide_a_fault():
    run = finished_run(shape=["1..64,5,8", "1..64,9,8"])
    run.cases[3].measurements[0].problem = "mismatch"
    run.cases[3].measurements[0].reason = "its outputs differ"
    text = repr(rnnbench.Results(run, Path()))
    assert "ms/call" not in text
    assert f"mismatch in 1 row, that of fused on {run.cases[3].case.title}: its outputs" in text


@pytest.mark.parametrize(
    ("is_loss", "limit"),
    [
        (lambda x: x["batch"] * x["steps"] <= 20, 20),
        (lambda x: x["batch"] * x["steps"] <= 20 or (x["batch"], x["hidden"]) == (3, 8), 20),
        (lambda x: x["hidden"] == 8, None),
        (lambda x: x["batch"] * x["steps"] > 20, None),
        (lambda x: False, None),
        (lambda x: True, None),
    ],
    ids=["small", "small, with a stray", "narrow", "large", "never", "always"],
)
def test_a_threshold_is_stated_only_where_the_losses_follow_the_size(is_loss, limit):
    def ms(spec, who):
        return 1 if who.variant == "unfused" else 2 if is_loss(spec) else 0.5

    shapes = [f"1..32,{steps},{hidden}" for steps in (5, 20) for hidden in (8, 16)] + ["3,90,8"]
    view = View({"": finished_run(ms, shape=shapes, mode="inference")})
    assert [each.limit for each in Findings(view).thresholds] == ([limit] if limit else [])
    assert ("batch x steps" in " ".join(opening(view).actions)) == bool(limit)


def test_advice_gives_the_gain_the_tie_and_the_way_there():
    def ms(spec, who):
        return {"unfused": 8, "onnxruntime": 1, "packed": 4 if spec["batch"] == 1 else 1}[
            who.variant
        ]

    variants = ("unfused", "packed", "onnxruntime")
    run = finished_run(ms, 0, variants=variants, shape="1..4,9,8", mode="inference")
    choice, route, caveat = opening(View({"": run})).actions
    assert caveat.startswith("The advice on packed rests on repeated shapes.")
    assert choice == (
        "In inference, use onnxruntime: 8.00x the speed of unfused (geometric mean of 3 cases). "
        "It clearly beats the others in 1 of 3, and ties with packed in 2."
    )
    assert route.startswith("To get onnxruntime: ") and "--to onnx " in route


def test_each_way_there_is_a_command_or_an_import_that_exists():
    for how in HOW_TO_GET.values():
        if command := re.search(r"`rnnbench convert (.*)`", how):
            main.rnnbench.commands["convert"].make_context("convert", command[1].split())
        elif name := re.search(r"from rnnbench.gluon import (\w+)", how):
            assert f"def {name[1]}(" in (ROOT / "rnnbench/gluon/__init__.py").read_text()


def test_a_choice_from_the_cheapest_cases_does_not_stand_for_the_list():
    run = finished_run(steady(2, 1), shape="1..16,9,8", mode="inference")
    for result in run.cases[2:]:
        result.planned_passes = 0
    headline = opening(View({"": run})).actions[0]
    assert "no mean" in headline and "2 measured, 3 without a figure" in headline


def test_int8_that_quantized_nothing_is_neither_advised_nor_shown_as_int8():
    results = rnnbench.load(FINDINGS / "model")
    lines = repr(results).splitlines()
    assert "In inference, use onnxruntime: 12.3x (10.0-15.2) the speed of original." in lines
    [note] = (n for n, line in enumerate(lines) if line.startswith("    note:"))
    assert lines[note - 1].split()[0] == "onnxruntime-int8" and "float32" in lines[note - 1]
    figure = rnnbench.chart(FINDINGS / "model", FINDINGS / "model-wide")
    text = " ".join(
        " ".join(x.get_text() for x in figure.findobj(lambda x: hasattr(x, "get_text"))).split()
    )
    assert "onnxruntime-int8 quantized nothing on tagger inference data=1,40, and" in text
    assert "<0.001%" not in text
    assert opening(api.overlay(FINDINGS / "model-wide")).actions[0].count("int8") == 1


def test_the_notes_by_which_float32_is_known_are_still_those_that_are_written():
    notes = {"graph/checks/int8.py": "all stay", "worker/rnn/onnx_graph.py": "it stays"}
    for file, words in notes.items():
        assert (ROOT / "rnnbench" / file).read_text().count(f"so {words} in float32") == 1


def test_a_title_gives_no_mean_of_fewer_cases_than_are_drawn():
    view = api.overlay(FINDINGS / "variants")
    assert wording.finding(view, view.rows) == "Speedup over unfused"
    view = api.overlay(FINDINGS / "variants", where="mode=inference")
    assert wording.finding(view, view.rows).endswith("(geometric mean of 4 cases)")


@pytest.mark.parametrize("is_tried", [False, True])
def test_a_wrong_stock_layer_advises_only_variants_that_were_not_run(is_tried):
    run = store.load(FINDINGS / "my-cell")
    names = [each.variant for each in run.contenders]
    if is_tried:
        other = {"label": "lstm/layerwise", "variant": "lstm/layerwise"}
        run.contenders[names.index("hoisted")] = replace(run.contenders[0], **other)
    padded = cases_for(shape="2,5,8", min_steps=3)[0]
    [effect] = WORKLOADS["rnn"].checks(padded).effects
    for result in run.cases:
        wrong = result.measurements[names.index("lstm/fused")]
        wrong.problem, wrong.reason = "mismatch", effect.complaint
    text = repr(rnnbench.Results(run, Path()))
    assert text.count("to --variants") == text.count("add lstm/layerwise to") == (not is_tried)


def test_the_cost_of_a_compiled_cell_is_its_time_over_the_fused_layers():
    results = rnnbench.load(FINDINGS / "my-cell")
    said = re.findall(r"In (\w+) 1,150,256.*Compiled, it takes ([\d.]+)x", repr(results))
    assert [mode for mode, _ in said] == ["inference", "training"]
    for mode, ratio in said:
        ours, fused = (results.record(mode=mode, variant=x) for x in ("compiled", "lstm/fused"))
        assert float(ratio) == pytest.approx(ours["time_ms"] / fused["time_ms"], rel=0.08)
    assert "compile_cell(cell)" in repr(results) and "hoist(cell)" not in repr(results)
