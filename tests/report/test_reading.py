"""What people read first: the opening of a report, hints, help and progress."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from drawn import assert_legible
from made_up import finished_run, stored, usual_ms
from running import REAL, cli
from test_report import printed, view_of

import rnnbench
from rnnbench import api
from rnnbench.base import options, values
from rnnbench.cli.progress import _Status
from rnnbench.measure.environment import host
from rnnbench.measure.options import MeasuringOptions
from rnnbench.measure.tracker import Progress
from rnnbench.report.charts import frames
from rnnbench.report.charts.text import wrapped
from rnnbench.report.content.opening import opening
from rnnbench.report.content.view import View
from rnnbench.results.profiled import Explanation, ProfileEntry
from rnnbench.workloads.registry import WORKLOADS


@pytest.mark.parametrize(
    ("times", "shape", "words"),
    [
        ({"fused": 1, "unfused": 2}, "4,9,8", "use fused: 2.0"),
        ({"fused": 2, "unfused": 1}, "4,9,8", "keep unfused"),
        ({"fused": 1, "unfused": 1}, "4,9,8", "no clear difference"),
        ({"fused": 2, "unfused": 3, "packed": 1}, "1..4,9,8", "the others in all 3 cases"),
    ],
)
def test_a_report_opens_with_what_to_do(times, shape, words):
    first = opening(view_of(times, shape=shape, mode="training")).actions[0]
    assert first.startswith("In training, ") and words in first


def test_the_opening_gives_no_mean_of_a_part_of_the_list_and_chooses_within_that_part():
    run = finished_run(noise=0, variants=("fused", "unfused", "torch", "native"), shape="2..32,9,8")
    for result in run.cases:
        _, _, torch, native = result.measurements
        spec = result.case.spec
        torch.problem = "unsupported" if spec["batch"] < 8 or spec["mode"] == "training" else None
        native.problem = "unsupported" if spec["batch"] > 2 else None
    actions, _, headings, lines = opening(View({"": run}))
    assert headings[:3] == ["group", "variant", "speedup"] and headings[-1] == "no figure"
    assert [[*line[:3], line[-1]] for line in lines[:3]] == [
        ["lstm inference", "fused", "1.00x", "0"],
        ["lstm inference", "torch", "no mean", "2"],
        ["lstm inference", "native", "no mean", "4"],
    ]
    assert actions[0] == (
        "In the 3 of 5 inference cases measured for all variants, choose by case: torch is the "
        "fastest on average, at 1.67x the speed of unfused (geometric mean of 3 cases), but is "
        "clearly beaten in 1 of 3 cases. That leaves out native, with too few cases."
    )


def test_the_table_has_one_form_of_interval_and_fits_80_columns_without_apology():
    text = printed(view_of({"fused": 1234.5, "unfused": 2}, noise=0.05), is_terminal=True)
    assert "±" not in text and "No room" not in text
    heading, _, *rows = text.split("\n\n")[1].splitlines()
    assert heading.split()[:2] == ["variant", "ms/call"] and heading.endswith("verdict")
    assert [row.split()[-1] for row in rows] == ["slower", "baseline"]
    assert max(map(len, rows)) <= 80


def with_evidence(times, **options):
    run = view_of(times, **options).runs[""]
    for result in run.cases:
        for each, error in zip(result.measurements, (2.14e-6, 0), strict=True):
            each.max_error = error
    return run


def test_a_line_says_what_was_proved():
    run = with_evidence({"fused": 1, "unfused": 2}, shape="64,50,500")
    assert printed(View({"": run})).splitlines()[-1] == (
        "Checked: outputs, states and gradients agree within 2.1e-06 (limit 1e-04)."
    )


def test_a_loss_points_to_explain_only_if_the_run_was_not_explained():
    run = with_evidence({"fused": 2, "unfused": 1})
    assert "`rnnbench explain` for the cause" in " ".join(printed(View({"": run})).split())
    for each in (each for result in run.cases for each in result.measurements):
        each.explanation = Explanation([ProfileEntry("RNN", "matrix products", 1, 1)], 1)
    text = " ".join(printed(View({"": run})).split())
    assert "Try --variants fused,unfused,packed." in text and "rnnbench explain" not in text


def test_only_what_was_measured_is_claimed():
    assert "Why" not in printed(View({"": with_evidence({"fused": 2, "unfused": 1})}))
    assert "gradients" not in printed(View({"": with_evidence({"fused": 1, "unfused": 2})}))
    assert "Checked" not in printed(view_of({"fused": 1, "unfused": 2}))


def test_many_variants_get_one_sentence_and_not_one_each():
    text = printed(view_of({"fused": 2, "unfused": 4, "packed": 1, "torch": 3}, noise=0))
    assert text.split("\n\n")[-1].startswith("In inference, use packed: 4.00x")
    assert "runs at" not in text and "Fastest" not in text


def test_a_report_is_rebased_without_changing_the_run_and_shows_its_chart():
    stored(finished_run(noise=0, shape="32,9,8", mode="inference"), "out")
    before = Path("out/results.json").read_bytes()
    done = cli("report out --baseline fused", REAL)
    assert "unfused runs at 0.50x (0.50-0.50) the speed of fused" in done.stdout
    assert (
        "![unfused against fused: 0.50x (0.50-0.50) in inference](speedup.png)"
        in Path("out/report.md").read_text()
    )
    assert Path("out/results.json").read_bytes() == before
    with pytest.raises(rnnbench.UsageError, match="the choices are unfused, fused"):
        rnnbench.plot("out", baseline="torch")


def test_three_runs_give_a_trend_in_the_order_of_their_dates():
    for day in (3, 1, 2):
        run = finished_run(lambda spec, who, day=day: day * usual_ms(spec, who), noise=0)
        run.created, run.commit = f"2026-01-0{day}T00:00:00+00:00", "abcdef01" * 5
        run.label = f"$build {day}" if day < 3 else ""
        stored(run, f"day{day}")
    frame = dict(frames(api.overlay("day3", "day1", "day2")))["trend"]
    [axes] = frame.figure.axes
    assert [x.get_text() for x in axes.get_xticklabels()] == [
        "2026-01-01 abcdef0\n$build 1",
        "2026-01-02 abcdef0\n$build 2",
        "2026-01-03 abcdef0\nday3",
    ]
    times = axes.lines[0].get_ydata()
    assert list(times / times[0]) == pytest.approx([1, 2, 3])
    fused, unfused = (x.get_transform().transform(x.get_xydata())[:, 0] for x in axes.lines)
    assert 1 < min(abs(fused - unfused)) < 10, "side by side, near their run's tick"
    assert_legible(frame.figure)
    assert "trend" not in dict(frames(api.overlay("day1", "day2")))


def test_the_commit_is_that_of_the_current_folder():
    assert host.git_commit() == ""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"]):
        subprocess.run([*git, *words], check=True)
    assert host.git_commit() == subprocess.getoutput("git log --format=%H")


def test_a_title_keeps_each_size_with_its_name():
    assert wrapped("lstm: steps 25, hidden 512", 1.6, 9) == ["lstm: steps 25,", "hidden 512"]


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("onnx", ["onnxruntime"]), ("Fussed", ["fused"]), ("tensorflow", []), ("", [])],
)
def test_a_hint_is_close_or_absent(typed, hint):
    assert values.closest(typed, [each.name for each in WORKLOADS["rnn"].variants]) == hint


def test_a_hint_names_only_what_would_work():
    with pytest.raises(rnnbench.UsageError, match="a CPU runs float32 and float64"):
        rnnbench.run(shape="1,1,1", dtype="bfloat16")
    with pytest.raises(rnnbench.UsageError, match="not known; see `rnnbench ops --list`"):
        rnnbench.run_ops(names="flash_attention")


@pytest.mark.parametrize("kind", [MeasuringOptions, *(each.options for each in WORKLOADS.values())])
def test_a_wrong_type_is_never_another_error(kind):
    for name in options.declared(kind):
        for value in (object(), [object()], 2.5, b"x", {1: None}, [[None]], len):
            try:
                options.parse(kind, {name: value})
            except rnnbench.UsageError as error:
                assert str(error)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rnnbench.load(3),
        lambda: rnnbench.resume(None),
        lambda: rnnbench.compare(3, 4),
        lambda: rnnbench.plot("out", output=3),
        lambda: rnnbench.merge("out", output=3),
        lambda: rnnbench.run(shape="1,1,1", progress=3),
        lambda: rnnbench.run(shape=object()),
        lambda: rnnbench.run_model(3),
        lambda: rnnbench.run_ops(names="dot", inputs=3),
    ],
)
def test_a_wrong_type_is_a_usage_error(call):
    stored(finished_run(), "out")
    with pytest.raises(rnnbench.UsageError):
        call()


@pytest.mark.parametrize(
    "words", ["shapes", "shapes --format csv", "compare out out", "--help", "--version"]
)
def test_a_closed_pipe_is_not_a_tripped_gate(words):
    stored(finished_run(), "out")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*REAL, *words.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_help_has_groups_and_examples():
    headings = re.findall(r"^ *([A-Z][a-z ]+):$", cli("run --help", REAL).stdout, re.M)
    assert headings[:2] == ["What to measure", "Where to run"] and headings[-1] == "Examples"


def test_progress_advances_before_any_case_is_done(monkeypatch):
    monkeypatch.setattr("time.monotonic", iter([0, 10, 30]).__next__)
    status = _Status()
    assert status.text(Progress(0, 2, 30, "a")) == "25%, about 30s left: a"
    assert status.text(Progress(1, 2, 10, "b")) == "75%, about 10s left, 1 of 2 cases done: b"


def test_progress_goes_back_when_the_plan_grows_but_not_for_a_small_setback(monkeypatch):
    monkeypatch.setattr("time.monotonic", iter([0, 90, 90, 90]).__next__)
    status = _Status()
    shares = [status.text(Progress(0, 2, left, "a")).split(",")[0] for left in (10, 15, 810)]
    assert shares == ["90%", "90%", "10%"]
