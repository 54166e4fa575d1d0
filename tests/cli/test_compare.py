import itertools
import math
import random
import runpy
from pathlib import Path

import pytest
from made_up import empty_run, finished_run, stored, usual_ms
from needs import ROOT
from running import REAL, cli

import rnnbench
from rnnbench.outcome import Results
from rnnbench.report.content import gate_text
from rnnbench.report.formats import changes
from rnnbench.results.block import Block
from rnnbench.results.model import Gate


def results(factor=1.0, only=None, **options):
    def ms(spec, contender):
        return usual_ms(spec, contender) * (factor if only in (None, contender.variant) else 1)

    return Results(finished_run(ms, **options), Path())


@pytest.mark.parametrize(
    ("factor", "drift", "verdict", "tripped"),
    [
        (2.0, None, "slower", True),
        (0.5, None, "faster", False),
        (1.15, None, "inconclusive", False),
        (1.25, None, "slower", True),
        (1.09, "0%", "slower", False),
        (1.15, "0%", "slower", True),
        (1.03, "0%", "same", False),
        (1.0, None, "inconclusive", False),
    ],
)
def test_verdicts_and_the_gate(factor, drift, verdict, tripped):
    comparison = rnnbench.compare(results(), results(factor), fail_slower="10%", drift=drift)
    assert ({x["verdict"] for x in comparison.records()}, comparison.tripped) == (
        {verdict},
        tripped,
    )
    assert comparison.records()[0]["slower_pct"] == pytest.approx(100 * (factor - 1), abs=1e-3)


@pytest.mark.parametrize("on", ["time", "speedup"])
@pytest.mark.parametrize(
    ("lacking", "rows"), [({"shape": "1..2,4,64"}, 6), ({"variants": ("fused", "unfused")}, 4)]
)
def test_rows_that_the_new_run_lacks_fail_the_gate(on, lacking, rows):
    whole = {"shape": "1..8,4,64", "mode": "inference", "variants": ("fused", "unfused", "packed")}
    old, new = results(**whole), results(**whole | lacking)
    options = {"on": on, "fail_slower": "10%", "drift": "0%"}
    comparison = rnnbench.compare(old, new, **options)
    assert (comparison.passed, comparison.tripped) == (False, True)
    assert last_line(comparison).startswith(f"Gate failed: {rows} rows missing from the new run")
    assert rnnbench.compare(new, old, strict=True, **options).passed


def test_without_a_margin_there_is_no_gate():
    assert not rnnbench.compare(results(), results(5)).tripped


def test_drift_between_runs_rarely_trips_the_gate_even_with_many_cases():
    draw = random.Random(0)

    def drifted(seed):
        return results(math.exp(draw.gauss(0, 0.06)), noise=0.05, seed=seed, shape="1..128,1..4,64")

    trips = [
        rnnbench.compare(drifted(n), drifted(-n), fail_slower="10%").tripped for n in range(1, 41)
    ]
    assert sum(trips) <= 1


@pytest.mark.parametrize(("only", "tripped"), [("fused", True), (None, False)])
def test_on_speedup_sees_only_the_ratio(only, tripped):
    assert (
        rnnbench.compare(results(), results(2, only), on="speedup", fail_slower="10%").tripped
        == tripped
    )


@pytest.mark.parametrize("on", ["time", "speedup"])
def test_a_case_that_now_fails_trips_the_gate(on):
    new = results()
    new._run.cases[0].measurements[1].problem = "mismatch"
    comparison = rnnbench.compare(results(), new, on=on, fail_slower="10%")
    assert (comparison.tripped, comparison.records()[-1]["verdict"]) == (True, "ok -> mismatch")


def test_threads_are_matched_only_where_a_run_has_several():
    assert len(rnnbench.compare(results(threads=(1,)), results(threads=(2,))).changes) == 2
    comparison = rnnbench.compare(results(threads=(1, 2)), results(threads=(2,)))
    assert [record["threads"] for record in comparison.records()] == [2, 2]


def test_the_command_lists_differences_first_and_the_gate_last():
    stored(results(shape=["1,2,64", "2,2,64"])._run, "old")
    stored(results(3, shape="1,2,64", settings={"hybridize": "off"})._run, "new")
    stored(results(shape="9,9,9")._run, "unrelated")
    done = cli("compare old new --fail-slower 10%", REAL)
    assert done.returncode == 1
    assert done.stdout.splitlines()[0] == "Differs: hybridize: static -> off"
    assert done.stdout.splitlines()[-1].startswith("Gate failed: 4 rows")
    assert "only in old: lstm-training-b2" in done.stdout
    blind = cli("compare new old --fail-slower 10% --on speedup --format markdown", REAL)
    assert (blind.returncode, "slowing together" in blind.stdout) == (0, True)
    apart = cli("compare old unrelated", REAL)
    assert (apart.returncode, "in common" in apart.stderr) == (2, True)
    assert cli("compare old unrelated --fail-slower 10% --format csv", REAL).returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize(("noise_of", "tries"), [("quick", 600), ("deepbench", 100)])
def test_the_gates_error_rates_at_the_noise_of_real_runs(noise_of, tries):
    failure_rate = runpy.run_path(str(ROOT / "scripts/gate_rates.py"))["failure_rate"]
    assert failure_rate(noise_of, lambda row: 1, tries) <= 0.05
    assert failure_rate(noise_of, lambda row: 1.35, tries) >= 0.9
    assert failure_rate(noise_of, lambda row: 3 if row == 0 else 1, tries // 4) >= 0.95


def test_any_doubled_row_of_a_real_run_fails_the_gate():
    old = rnnbench.load(ROOT / "docs/findings/quick")
    for case, row in itertools.product(range(5), range(3)):
        new = rnnbench.load(ROOT / "docs/findings/quick")
        measurement = new._run.cases[case].measurements[row]
        measurement.passes = [[Block([round(2 * x.median)]) for x in y] for y in measurement.passes]
        assert rnnbench.compare(old, new, fail_slower="10%").tripped


def test_one_slow_variant_trips_the_gate_though_no_row_alone_would():
    options = {"shape": "1..128,1..128,64", "noise": 0.15}
    comparison = rnnbench.compare(
        results(**options), results(1.45, "fused", seed=1, **options), fail_slower="10%"
    )
    assert comparison.slow_groups[0].name == "fused"
    assert {x.new.label for x in comparison.changes if x.trips} == {"fused"}


def last_line(comparison):
    return changes.summary(comparison)[-1]


@pytest.mark.parametrize("passes", [4, 2, 1])
def test_an_unfinished_case_is_judged_by_the_passes_that_it_has(passes):
    new = results(10)
    for measurement in new._run.cases[0].measurements:
        del measurement.passes[passes:]
    assert rnnbench.compare(results(), new, fail_slower="10%").tripped


def refused(index):
    new = results()
    measurement = new._run.cases[0].measurements[index]
    measurement.problem, measurement.reason, measurement.passes = "not-run", "needs 9 GB", []
    return new


def test_a_row_that_no_longer_fits_in_memory_trips_the_gate():
    comparison = rnnbench.compare(results(), refused(0), fail_slower="10%")
    assert comparison.tripped
    assert "Broken: lstm inference 16,25,512, fused: needs 9 GB" in changes.summary(comparison)


@pytest.mark.parametrize(
    ("new", "on", "reason"),
    [
        (refused(1), "speedup", "its baseline has no samples"),
        (Results(empty_run(), Path()), "time", "not reached"),
    ],
)
def test_a_row_without_samples_fails_the_gate(new, on, reason):
    comparison = rnnbench.compare(results(), new, on=on, fail_slower="10%")
    assert comparison.tripped
    assert reason in comparison.records()[0]["reason"]
    assert last_line(comparison).startswith("Gate failed")


def with_problem(problem):
    run = results()
    run._run.cases[0].measurements[0].problem = problem
    return run


@pytest.mark.parametrize(
    ("old", "new", "tripped"),
    [
        ("failed", "failed", True),
        ("timeout", None, False),
        ("mismatch", "mismatch", True),
        ("mismatch", None, False),
        ("unsupported", "unsupported", False),
        (None, "unsupported", True),
    ],
)
def test_a_row_with_a_problem_fails_unless_it_was_mended_or_never_could_run(old, new, tripped):
    comparison = rnnbench.compare(with_problem(old), with_problem(new), fail_slower="10%")
    assert comparison.tripped == tripped


@pytest.mark.parametrize("new", [Results(empty_run(), Path()), results()])
def test_a_gate_that_compared_nothing_fails(new):
    comparison = rnnbench.compare(Results(empty_run(), Path()), new, fail_slower="10%")
    assert (comparison.tripped, "no row could be compared" in last_line(comparison)) == (True, True)


@pytest.mark.parametrize(("drift", "words"), [("6%", "2 inconclusive"), ("0%", "Gate passed")])
def test_passed_is_said_only_of_what_the_data_shows(drift, words):
    comparison = rnnbench.compare(results(), results(), fail_slower="10%", drift=drift, strict=True)
    assert words in last_line(comparison)
    assert comparison.tripped == (drift == "6%")


def mismatching(run, case, contender):
    measurement = run._run.cases[case].measurements[contender]
    measurement.problem, measurement.reason = "mismatch", "output differs"
    return run


@pytest.mark.parametrize("on", ["time", "speedup"])
@pytest.mark.parametrize("contender", [0, 1], ids=["fused", "baseline"])
@pytest.mark.parametrize("old", ["mismatched", "lacks the case", "failed"])
def test_a_mismatch_fails_the_gate_whatever_the_old_run_had(on, contender, old):
    both = {"shape": "1..2,4,64", "mode": "inference"}
    before = mismatching(results(**both), 1, contender)
    if old == "lacks the case":
        del before._run.cases[1]
    elif old == "failed":
        before._run.cases[1].measurements[contender].problem = "failed"
    options = {"on": on, "fail_slower": "10%", "drift": "0%"}
    assert not rnnbench.compare(before, results(**both), **options).tripped
    new = mismatching(results(**both), 1, contender)
    comparison = rnnbench.compare(before, new, **options)
    assert (comparison.tripped, comparison.passed) == (True, False)
    label = ("fused", "unfused")[contender]
    said = changes.summary(comparison)
    assert said.count(f"Broken: lstm inference 2,4,64, {label}: output differs") == 1
    assert said[-1].startswith("Gate failed")
    assert rnnbench.compare(before, new, where="batch=1", **options).passed


@pytest.mark.parametrize("wrong", [(), (0,), (2,), (0, 2)])
def test_a_mismatch_at_any_setting_fails_the_paired_gate(wrong):
    run = results(envs=("", "A=1"))
    run._run.gate = Gate(0.1)
    for contender in wrong:
        mismatching(run, 0, contender)
    assert (run.gate.tripped, run.gate.passed) == (bool(wrong), not wrong)
    said = gate_text.paired_gate(run._view)
    assert sum(line.startswith("Broken") for line in said) == len(wrong)
    assert said[-1].startswith(f"Gate failed: {len(wrong)} row" if wrong else "Gate passed")
