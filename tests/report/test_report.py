"""Tables, sentences and files, from made-up samples."""

import csv
import io
import re
import subprocess
from pathlib import Path

import needs
import pytest
from made_up import finished_run, stored, usual_ms
from markdown_it import MarkdownIt
from msgspec.structs import replace
from needs import ROOT
from running import REAL, cli

import rnnbench
from rnnbench import api
from rnnbench.findings.choices import leaders
from rnnbench.findings.words.sentences import leaders_text
from rnnbench.report import files
from rnnbench.report.charts import frames
from rnnbench.report.content import opening, summary
from rnnbench.report.content.found import Findings
from rnnbench.report.content.view import View
from rnnbench.report.formats import markdown, terminal
from rnnbench.workloads.rnn.advice import per_call_contrast

LABELS = ["<b>x</b>", "=1+1", "a|b", "[red]", "$x_$", "*a* `b` [c](d) &amp;"]


def view_of(times, **options):
    run = finished_run(lambda _, who: times[who.variant], variants=tuple(times), **options)
    return View({"": run})


def printed(view, is_terminal=False):
    console = terminal.console_on(text := io.StringIO())
    console._force_terminal, console._color_system = is_terminal, None
    terminal.print_results(console, view)
    return text.getvalue()


@pytest.mark.parametrize("label", LABELS)
def test_a_label_stays_text_everywhere(label):
    run = finished_run()
    run.cases[0].case = replace(run.cases[0].case, name=label)
    view = View({"": run})
    assert f"{label}: lstm" in printed(view)
    name = next(csv.DictReader(io.StringIO(files.results_csv(view))))["name"]
    assert name == ("'" + label if label.startswith("=") else label)
    tokens = MarkdownIt().enable("table").parse(markdown.markdown_report(view))
    cells = [[(x.type, x.content) for x in token.children] for token in tokens if token.children]
    assert [("text", f"{label}: lstm inference 16,25,512")] in cells
    tick = dict(frames(view))["speedup"].figure.axes[0].get_yticklabels()[0]
    assert (tick.get_text(), tick.get_parse_math()) == (f"{label}: 16,25,512", False)


def test_a_label_cannot_steer_the_terminal():
    run = finished_run()
    run.cases[0].case = replace(run.cases[0].case, name="\x1b[2J")
    assert "\x1b" not in printed(View({"": run}))


def test_the_table_fits_80_columns():
    view = view_of(
        {"fused": 1234.5, "unfused": 1234.5, "onnxruntime": 0.5}, noise=0.2, shape="128,50,500"
    )
    text = printed(view, is_terminal=True)
    assert "no clear difference" in text
    assert max(map(len, text.splitlines())) <= 80


def test_summaries_use_the_geometric_mean_and_count_their_cases():
    view = View(
        {"": finished_run(noise=0, shape=["2,9,64", "32,9,64", "64,9,64"], mode="training")}
    )
    assert opening.headlines(view) == [
        "fused runs at 1.41x the speed of unfused (geometric mean of 3 cases): "
        "faster in 2, slower in 1."
    ]


@pytest.mark.parametrize(
    ("times", "fastest", "advice"),
    [
        ({"fused": 1, "unfused": 2}, "fused.", None),
        ({"fused": 1, "unfused": 1}, "unfused, not clearly ahead of fused", None),
        ({"fused": 2, "unfused": 1}, "unfused.", "Try --variants fused,unfused,packed"),
        ({"fused": 3, "unfused": 2, "packed": 1}, "packed.", "pack(net.layer)"),
        ({"fused": 3, "unfused": 1, "packed": 2}, "unfused.", "so does packed, at 0.50x"),
        ({"fused": 3, "unfused": 1, "packed": 1}, "", "packed does not clearly beat the cells"),
        ({"fused": 1, "unfused": 2, "native": 3}, "fused.", "gains only through the oneDNN"),
    ],
)
def test_conclusions_follow_from_the_measurements(times, fastest, advice):
    view = view_of(times)
    rest = [each.sentence() for each in Findings(view).advice]
    if fastest == "packed.":
        assert "rests on repeated shapes" in rest.pop()
    assert f"{leaders_text(leaders(view.cases[0]))}.".startswith(fastest)
    assert [advice in sentence for sentence in rest] == ([True] if advice else [])


def test_winners_are_counted_only_where_the_table_is_too_long_to_show_them():
    times = {"fused": 1, "unfused": 2, "torch": 3}
    assert not opening.winners(Findings(view_of(times, shape="1..4,25,512")))
    many = view_of(times, shape="1..16,25,512")
    assert opening.winners(Findings(many)) == ["Fastest of 10 cases: fused in 10."]


def test_a_mismatch_is_never_named_the_fastest():
    run = view_of({"fused": 1, "unfused": 3, "packed": 2}).runs[""]
    run.cases[0].measurements[0].problem = "mismatch"
    assert leaders_text(leaders(View({"": run}).cases[0])) == "packed"


@pytest.mark.parametrize(("noise", "warned"), [(0.01, False), (0.3, True)])
def test_noise_earns_a_warning(noise, warned):
    assert bool(summary.warnings(View({"": finished_run(noise=noise)}))) == warned


def test_report_overlays_runs_without_mxnet_and_keeps_their_own_reports(tmp_path):
    stored(finished_run(), "laptop")
    stored(finished_run(seed=1), "server")
    Path("mxnet.py").write_text("raise ImportError")
    done = cli("report laptop server --output both", REAL, PYTHONPATH=str(tmp_path))
    assert done.returncode == 0
    assert "fused (laptop)" in done.stdout
    assert "fused (server)" in Path("both/report.html").read_text()
    with pytest.raises(rnnbench.UsageError, match="holds another run"):
        rnnbench.plot("laptop", "server", output="server")


@pytest.mark.parametrize(
    ("case", "cost", "others"),
    [
        (1, "83%, 10.3 ms", ["packed", "native", "torch", "layerwise"]),
        (6, "84%, 16.4 ms", ["packed", "native"]),
    ],
    ids=["inference", "training"],
)
def test_a_per_call_cost_is_set_against_only_the_variants_whose_profiles_show_one(
    case, cost, others
):
    rows = rnnbench.load(ROOT / "tests/report/explained")._view.cases[case]
    sentence = per_call_contrast(rows)[0]
    assert sentence.startswith(f"Most of fused's time ({cost}) is a per-call cost")
    assert re.findall(r"(\S+) pays", sentence) == others


def test_an_overlay_does_not_make_the_slower_run_look_better():
    def slower(spec, who):
        return usual_ms(spec, who) * (2 if who.variant == "fused" else 4)

    view = View({"old": finished_run(noise=0), "new": finished_run(slower, noise=0)})
    name, first = next(frames(view))
    rates = {x.get_label(): x.get_xdata()[0] for x in first.figure.axes[0].lines}
    assert (name, rates["fused, new"] / rates["fused, old"]) == ("throughput", pytest.approx(0.5))
    assert opening.headlines(view)[-1].startswith("Speed in new, over old: fused 0.50x")
    assert leaders_text(leaders(view.cases[0])) == "fused (old)"


@pytest.mark.parametrize("name", ["results.csv", "report.md", "throughput.png", "map.svg"])
def test_a_report_never_replaces_a_users_file(name):
    run = stored(finished_run(), "run")
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    attempts = (
        lambda: rnnbench.plot(run, output="mine"),
        lambda: rnnbench.merge(run, output="mine"),
        lambda: rnnbench.run(shape="1,1,1", output="mine"),
    )
    for attempt in attempts:
        with pytest.raises(rnnbench.UsageError, match=f"would overwrite mine/{name}"):
            attempt()
    assert {x.name: x.read_text() for x in Path("mine").glob("[!.]*")} == {name: "mine"}


def test_a_report_replaces_its_own_files_unless_they_were_edited():
    run = stored(finished_run(), "run")
    written = rnnbench.plot(run)
    assert rnnbench.plot(run) == written
    Path("run/.rnnbench-files").unlink()  # as in a folder that version 0.1.0 wrote
    assert rnnbench.plot(run) == rnnbench.plot(run) == written
    with Path("run/results.csv").open("a") as file:
        file.write("my notes")
    with pytest.raises(rnnbench.UsageError, match="changed since"):
        rnnbench.plot(run)


def test_a_run_leaves_a_users_other_files_alone():
    names = [".scratch/notes", ".lock", ".results.json.partial", "logs/old.log"]
    for name in names:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text("mine")
    assert cli("--shape 1,1,4 --mode inference --variants sound --output out").returncode == 0
    assert [Path("out", name).read_text() for name in names] == ["mine"] * 4


def test_an_overlay_counts_only_what_every_run_measured():
    runs = [ROOT / "docs/findings" / name for name in ("deepbench", "deepbench-15m")]
    view = api.overlay(*runs)
    measured = [
        {x["case_id"] for x in rnnbench.load(y).select(status="ok").records()} for y in runs
    ]
    assert opening.winners(Findings(view))[0].startswith(
        f"Fastest of {len(measured[0] & measured[1])} cases"
    )
    assert [x.split(",")[0] for x in summary.left_to_run(view)] == [
        "deepbench: 74 cases not run",
        "deepbench-15m: 115 cases not run",
    ]


def test_markdown_has_a_line_for_each_case_and_its_commands_as_code():
    view = view_of({"fused": 4, "unfused": 2}, noise=0, shape="1..2,9,8", mode="training")
    text = markdown.markdown_report(view)
    assert (
        "| case | fused ms | unfused ms | fused vs unfused |\n| --- | --- | --- | --- |\n"
        "| lstm training 1,9,8 | 4.00 (4.00-4.00) | 2.00 (2.00-2.00) | 0.50x (0.50-0.50) |\n"
        "| lstm training 2,9,8 |"
    ) in text
    assert " `rnnbench explain` " in text


def test_the_latex_table_compiles_and_shows_each_name_as_text():
    names = [r"a_b 5% \input{x}", "[0] *#&^~$<|>", "x -- y^^M"]
    run = finished_run(shape="1..4,9,8", mode="training")
    run.environment.host.cpu = r"cpu^^M\input{x}"
    for result, name in zip(run.cases, names, strict=True):
        result.case = replace(result.case, name=name)
    stored(run, "out")
    table = cli("report out --format latex", REAL).stdout
    assert table.count(" \\\\\n") == 4
    Path("paper.tex").write_text(
        "\\documentclass{article}\\begin{document}\\tiny\n" + table + "\\end{document}"
    )
    command = [needs.program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    shown = subprocess.check_output([needs.program("pdftotext"), "-layout", "paper.pdf", "-"])
    assert rb"5% \input{x}: lstm" in shown and b"[0] *#&" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selection", "shown"),
    [
        ("variants", "unsupported"),
        ("model-wide", "error"),
        ("operators", "softmax"),
        ("deepbench --where cell=gru --where mode=training --where hidden=1024", "2.43x"),
    ],
)
def test_a_latex_table_fits_the_width_of_an_article(selection, shown):
    command = f"report {needs.ROOT}/docs/findings/{selection} --format latex --output out"
    table = cli(command, REAL).stdout
    Path("a.tex").write_text(
        "\\documentclass{article}\\begin{document}" + table + "\\end{document}"
    )
    command = [needs.program("pdflatex"), "-halt-on-error", "-no-shell-escape", "a.tex"]
    log = subprocess.check_output(command, stdin=subprocess.DEVNULL)
    assert b"Overfull \\hbox" not in log and shown in table
