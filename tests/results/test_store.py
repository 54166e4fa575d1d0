"""Stored results: old formats, damage, shards."""

import contextlib
import csv
import io
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import empty_run, finished_run
from msgspec.structs import replace
from needs import ROOT

import rnnbench
from rnnbench.base.errors import UsageError
from rnnbench.report import files
from rnnbench.report.content.view import View
from rnnbench.report.formats import markdown, page, terminal
from rnnbench.results import shards, store
from rnnbench.results.model import FORMAT_VERSION, Measurement
from rnnbench.workloads.registry import checked

DATA = ROOT / "tests/data"


@pytest.mark.parametrize("workload", ["rnn", "ops", "metrics"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_whole_and_gives_the_figures_it_gave(version, workload):
    folder = DATA / f"format-{version}-{workload}"
    written = rnnbench.plot(folder, output="out")
    then, now = (
        list(csv.DictReader(io.StringIO(x.read_text())))
        for x in (folder / "results.csv", written[0])
    )
    assert then == [{column: row[column] for column in then[0]} for row in now]
    assert {"rnn": "roofline.png", "ops": "time.png", "metrics": "metrics.png"}[workload] in {
        x.name for x in written
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b'{"format_version": 1, "cases": [', "damaged"),
        (b'{"format_version": 1}', "missing required field"),
        (b"[]", "damaged"),
        (b"\xff\x00\xfe", "damaged"),
        (b'{"format_version": 99}', "format 99.*upgrade rnnbench"),
    ],
)
def test_damaged_or_newer_results_get_a_clear_message(content, message):
    with pytest.raises(UsageError, match=message):
        store.parse(content, "results.json")


@pytest.mark.parametrize(
    "block", [[], [0], [1, 2**63], [1.5], [True], ["1"], [[1]], "12", {"1": 1}, None]
)
def test_a_round_that_holds_no_times_is_damage(block):
    content = json.loads((DATA / "format-1-rnn/results.json").read_text())
    content["cases"][0]["measurements"][0]["passes"][0][0] = block
    with pytest.raises(UsageError, match=r"damaged.*passes\[0\]\[0\]"):
        store.parse(json.dumps(content).encode(), "results.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_saved_again_by_an_editor_open(encoding):
    text = (DATA / "format-1-rnn/results.json").read_text()
    assert store.parse(text.encode(encoding), "") == store.parse(text.encode(), "")


def places(node):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node[:2])
        if isinstance(node, list)
        else []
    )
    for key, child in children:
        yield node, key
        yield from places(child)


@given(
    st.sampled_from(["rnn", "ops", "metrics"]),
    st.integers(0, 10**6),
    st.sampled_from([..., None, 0, -1, 1, 10**18, 1e300, "", "x", [], [[]], {}, True]),
)
def test_any_one_damaged_value_gives_a_report_or_a_clear_error(workload, place, value):
    content = json.loads((DATA / f"format-1-{workload}/results.json").read_text())
    found = list(places(content))
    parent, key = found[place % len(found)]
    parent.pop(key) if value is ... else parent.__setitem__(key, value)
    with contextlib.suppress(UsageError):
        view = View({"": checked(store.parse(json.dumps(content).encode(), ""), "")})
        terminal.print_results(terminal.console_on(io.StringIO()), view)
        assert all(
            [files.results_csv(view), markdown.markdown_report(view), page.page_html(view, [])]
        )


def test_shards_are_disjoint_complete_balanced_and_independent_of_order():
    cases = [result.case for result in empty_run(preset="deepbench").cases]
    shares, reversed_shares = (
        [
            {x.id for x in shards.take_share(order, k, 4, lambda case: case.flops)[0]}
            for k in (1, 2, 3, 4)
        ]
        for order in (cases, cases[::-1])
    )
    loads = [sum(case.flops for case in cases if case.id in share) for share in shares]
    assert shares == reversed_shares
    assert sum(map(len, shares)) == len(set().union(*shares)) == 177
    assert max(loads) < 1.01 * min(loads)


def shard(index, **options):
    run = finished_run(shape="1..8,2,3", **options)
    mine, run.shard = shards.take_share([x.case for x in run.cases], index, 3, lambda case: 1)
    run.cases = [result for result in run.cases if result.case in mine]
    return str(index), run


def test_merge_tells_of_missing_and_repeated_shards():
    merged = shards.merge([shard(1), shard(3), shard(3)])
    assert merged.notes[:2] == ["Missing shards: 2/3.", "Repeated shards: 3/3."]
    assert len(merged.cases) == 5
    assert shards.merge([shard(1), shard(2), shard(3)]).notes == []


def test_cpus_of_one_name_are_told_apart_where_both_runs_know_the_generation():
    def on(generation, number):
        name, run = shard(number)
        run.environment.host.cpu_generation = generation
        return name, run

    with pytest.raises(UsageError, match="CPU generation: model 1 -> model 17"):
        shards.merge([on("model 1", 1), on("model 17", 2)])
    assert shards.merge([on("", 1), on("model 17", 2), on("model 17", 3)]).notes == []


def test_merge_refuses_unlike_hardware_settings_and_splits():
    name, other = shard(2)
    other.environment.host = replace(other.environment.host, cpu="Other")
    for second, message in (
        ((name, other), "CPU: Made-up CPU -> Other"),
        (shard(2, threads=(1,)), "threads: 2 -> 1"),
        (shard(2, cell="gru"), "different lists of cases"),
    ):
        with pytest.raises(UsageError, match=message):
            shards.merge([shard(1), second])


def test_merge_keeps_the_measurement_in_any_order():
    measured, untouched, refused, half, begun = (finished_run(seed=n) for n in range(5))
    refusal = Measurement("not-run", "needs 9 GB")
    untouched.cases[0].measurements = [Measurement(), Measurement()]
    refused.cases[0].measurements, half.cases[0].measurements[0] = [refusal] * 2, refusal
    begun.cases[0].planned_passes = 9
    best_first = [measured, half, begun, refused]
    for start in range(3):
        for order in itertools.permutations([*best_first[start:], untouched]):
            assert shards.merge([("", run) for run in order]).cases == best_first[start].cases


def recorded(number, **facts):
    name, run = shard(number)
    run.environment.rnnbench = facts.pop("rnnbench", "1")
    framework = run.environment.interpreters["default"].frameworks["mxnet"]
    framework.numpy, framework.releases_openmp = facts.pop("numpy", "1.26"), facts.pop("team", True)
    run.environment.variables = facts
    return name, run


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"rnnbench": "2"}, "rnnbench: 1 -> 2"),
        ({"numpy": "1.23"}, "NumPy beside mxnet: 1.26 -> 1.23"),
        ({"team": False}, "OpenMP team: released -> kept"),
        ({"GLIBC_TUNABLES": "x"}, "GLIBC_TUNABLES: none -> x"),
    ],
)
def test_all_shards_are_checked_against_each_other_in_what_they_record(facts, message):
    without_records = shard(1)
    assert shards.merge([without_records, recorded(2, **facts)]).cases
    with pytest.raises(UsageError, match=message):
        shards.merge([without_records, recorded(2), recorded(3, **facts)])
