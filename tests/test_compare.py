import math
import random
from pathlib import Path

import pytest
from made_up import finished_run, stored, usual_ms
from running import REAL, cli

import rnnbench
from rnnbench.outcome import Results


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


def test_more_cases_need_stronger_evidence():
    def tripped(shape):
        pair = (results(x, noise=0, shape=shape, mode="inference") for x in (1, 1.33))
        return rnnbench.compare(*pair, fail_slower="10%").tripped

    assert (tripped("1,1,64"), tripped("1..128,1..128,64")) == (True, False)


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


def test_the_command_lists_differences_first_and_unmatched_cases_last():
    stored(results(shape=["1,2,64", "2,2,64"])._run, "old")
    stored(results(3, shape="1,2,64", settings={"hybridize": "off"})._run, "new")
    stored(results(shape="9,9,9")._run, "unrelated")
    done = cli("compare old new --fail-slower 10%", REAL)
    assert done.returncode == 1
    assert done.stdout.splitlines()[0] == "Differs: hybridize: static -> off"
    assert done.stdout.splitlines()[-1].startswith("only in old: lstm-training-b2")
    blind = cli("compare old new --fail-slower 10% --on speedup --format markdown", REAL)
    assert (blind.returncode, "slowing together" in blind.stdout) == (0, True)
    apart = cli("compare old unrelated", REAL)
    assert (apart.returncode, "in common" in apart.stderr) == (2, True)
