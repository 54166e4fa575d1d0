"""`--where` and `select`, which charts, reports and gates share."""

import random

import pytest
from drawn import figures_in
from made_up import finished_run, stored, usual_ms
from running import REAL, cli
from stored_runs import FINDINGS, RUNS, opened, random_selection

import rnnbench


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("shape=1,25,512", 3),
        ("shape=1x25x512", 3),
        ({"shape": (32, 25, 256), "variant": ["fused", "packed"]}, 4),
        (["bidirectional=false", " batch >= 32.0 "], 6),
        ("tokens=25", 3),
        ({"tokens": 800, "variant": "fused"}, 2),
        (["name=", "cell!=gru,lstm"], 3),
        ({"layers": 1, "dropout": 0.0, "cell": "gru"}, 3),
    ],
)
def test_a_selection_takes_values_as_people_write_them(where, count):
    run = opened(FINDINGS / "quick")[0]
    assert len(figures_in(rnnbench.chart(run, where=where, y="time")).measured) == count


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("cell=lstm,GRU", "no row has 'cell=GRU'; cell is lstm or gru$"),
        ("cell!=GRU", "no row has 'cell=GRU'; cell is lstm or gru$"),
        ("cell!=gru,lsmt,rnn", "no row has 'cell=lsmt,rnn'"),
        (["mode=training", "batch=2,3"], "no row has 'batch=3'; batch is 2 or 4$"),
        ({"cell": ["lstm", "gru "]}, "no row has 'cell=gru '"),
        ({"shape": [(2, 9, 8), (4, 9, 7)]}, "no row has 'shape=4,9,7'; shape is 2,9,8 or 4,9,8$"),
        ("shape=2x9x8,4x9x7", "no row has 'shape=4x9x7'"),
        ("shape!=2,9,7", "no row has 'shape=2,9,7'"),
        ("bidirectional!=ture", "bidirectional is false$"),
    ],
)
def test_a_value_that_no_row_has_is_an_error_wherever_rows_are_chosen(where, message):
    old, new = (stored(finished_run(shape="2..4,9,8", cell="lstm,gru"), x) for x in ("old", "new"))
    attempts = [
        lambda: rnnbench.chart(old, where=where),
        lambda: rnnbench.plot(old, new, where=where),
        lambda: rnnbench.compare(old, new, fail_slower="10%", where=where),
    ]
    if isinstance(where, dict):
        attempts.append(lambda: old.select(mode="training").select(**where))
    for attempt in attempts:
        with pytest.raises(rnnbench.UsageError, match=message):
            attempt()


def test_a_value_may_be_in_one_run_only_or_in_rows_that_another_condition_drops():
    lstm = stored(finished_run(shape="2,9,8", cell="lstm"), "lstm")
    gru = stored(finished_run(shape="4,9,8", cell="gru"), "gru")
    assert len(rnnbench.api.overlay(lstm, gru, where="cell=lstm,gru").rows) == 8
    for where in (["cell=gru", "batch=2,4"], ["batch=2,4", "cell=gru"], ["cell=gru", "batch!=2"]):
        assert len(rnnbench.api.overlay(lstm, gru, where=where).rows) == 4


def test_a_mistyped_value_does_not_pass_a_gate():
    stored(finished_run(shape="2,9,8", cell="lstm,gru"), "run")
    done = cli("compare run run --fail-slower 10% --where cell=lstm,GRU", REAL)
    assert done.returncode == 2 and "no row has 'cell=GRU'; cell is lstm or gru" in done.stderr


def test_a_selected_part_keeps_its_speedups_and_never_replaces_the_whole_report():
    whole = stored(finished_run(noise=0, shape="2..32,9,8"), "run")
    part = whole.select(mode="training").select(variant="fused", batch=[2, 32])
    assert list(part.to_pandas()["speedup"]) == pytest.approx([0.5, 2], rel=1e-4)
    assert figures_in(rnnbench.chart(part)).measured == pytest.approx([0.5, 2], rel=1e-4)
    assert rnnbench.plot(part)[0].parent != whole.folder
    for attempt in (rnnbench.plot, rnnbench.merge):
        with pytest.raises(rnnbench.UsageError, match="whole run"):
            attempt(part, output="run")
    done = cli("report run --where mode=training --where batch>=16 --format csv", REAL)
    assert len(done.stdout.splitlines()) == 5


def test_any_selection_can_be_reported():
    from rnnbench.cli.output import print_view
    from rnnbench.report.formats.page import page_html

    for seed in range(40):
        draw = random.Random(seed)
        results, rows = opened(draw.choice(RUNS[1:]))
        where, rows = random_selection(draw, rows)
        view = rnnbench.api.overlay(results, where=where)
        assert len(view.rows) == len(rows) and "<h1>" in page_html(view, [])
        for name in ("table", "markdown", "latex", *view.workload.presentation.exports):
            print_view(view, name)


def test_compare_gates_the_selected_rows_and_sees_one_that_broke():
    def slower(spec, who):
        return usual_ms(spec, who) * (3 if spec["mode"] == "training" else 1)

    stored(finished_run(shape="2,9,8"), "old")
    new = finished_run(slower, shape="2,9,8")
    stored(new, "slower")
    new.cases[0].measurements[0].problem = "failed"
    stored(new, "broken")
    gate = "--fail-slower 10% --where mode=inference"
    assert cli(f"compare old slower {gate}", REAL).returncode == 0
    assert cli(f"compare old broken {gate} --where status=ok", REAL).returncode == 1
    assert rnnbench.compare("old", "slower", fail_slower="10%", where="mode=training").tripped
