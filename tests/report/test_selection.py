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
        for name in ("table", "markdown", "latex", *view.workload.exports):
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
