"""Several instances at once, and the search for the highest rate of requests."""

import itertools
import math
import random
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest
from made_up import World, measured, queued, steady, stored, unverified_run
from running import by_variant, cli, csv_rows

import rnnbench
from rnnbench.measure.environment import host
from rnnbench.measure.execution.instances import per_call_overall
from rnnbench.measure.planning.memory_check import FreeMemory, admit
from rnnbench.measure.stages import load as load_stage
from rnnbench.measure.stages.tuning.candidates import candidates, changed
from rnnbench.report import charts
from rnnbench.results import load
from rnnbench.results.model import LoadTest, Tuning
from rnnbench.worker.task import Task
from rnnbench.worker.team import Team, file_size


def under_load(limit_s=0.02, **options):
    run = unverified_run(**options)
    run.latency_limit_s, run.under_load, run.budget_s = limit_s, True, 0
    return run


def test_the_advised_rate_is_just_below_that_of_a_queue_whose_answer_is_known():
    # With one server, latency is exponential with the rate of service less that of arrival.
    true = 1000 - math.log(100) / 0.02
    shares = []
    for seed in range(12):
        [[row]] = measured(under_load(variants=("fused",)), World(steady(1, 1), seed=seed))
        searched = {each.rate for each in row.measurement.search}
        assert searched.isdisjoint(each.rate for each in row.measurement.confirmation)
        shares.append(row.requests_per_s / true)
    assert min(shares) > 0.67 and max(shares) < 1


def test_a_high_rate_is_confirmed_for_twelve_seconds_at_the_very_rate_that_is_advised(monkeypatch):
    monkeypatch.setattr(load_stage, "_CONFIRMING_S", 12.0)

    def send(rate, count):
        due_ns = load_stage.arrivals(random.Random(0), rate, count)
        assert due_ns[-1] == pytest.approx(12e9, 1e-4) and due_ns == sorted(due_ns)
        assert len(due_ns) / (due_ns[-1] / 1e9) == pytest.approx(rate)
        return LoadTest(rate, [1] * count, count)

    [confirmed] = load_stage.confirm(send, 20_000, 0.01)
    assert len(confirmed.latencies) == 204_000


def test_a_run_that_was_throttled_while_timed_says_so(monkeypatch):
    for step, is_said in ((0, False), (1, True)):
        counts, run = itertools.count(5, step), unverified_run()
        monkeypatch.setattr(host, "throttled_periods", lambda _, counts=counts: next(counts))
        measured(run, World())
        assert ["CPU quota throttled" in note for note in run.notes] == [True] * is_said


def test_the_bound_on_a_p99_allows_for_bursts():
    true_ms, covered, covered_if_independent = 1000 * math.log(100) / 300, 0, 0
    for seed in range(60):
        draw, due = random.Random(seed), [0.0]
        while len(due) < 6000:
            due.append(due[-1] + draw.expovariate(700e-9))
        latencies = list(queued(due, 1e6, 1, draw))
        covered += load.p99(LoadTest(700, [x // 1000 + 1 for x in latencies], 6000)).high >= true_ms
        covered_if_independent += load.stats.percentile(latencies, 99).high >= true_ms
    assert covered_if_independent < 42 and covered >= 48


def test_the_best_division_of_the_cores_is_advised_drawn_and_kept_on_resuming():
    run = under_load(threads=(1,), instances=(1, 2))
    world = World(steady(2, 30))
    [rows] = measured(run, world)
    assert [x.label for x in rows if x.measurement.search] == ["fused i=1", "fused i=2"]
    results = stored(run, "out")
    best = rnnbench.load("out").record(recommended=True)
    assert (best["instances"], best["time_ms"]) == (2, pytest.approx(2))
    assert best["samples_per_s"] == pytest.approx(16_000) and best[
        "setting_speedup"
    ] == pytest.approx(2)
    assert 300 < best["requests_per_s"] < 1000 and best["p99_high_ms"] <= 20
    text = repr(results)
    assert (
        "run fused in 2 processes of 1 thread at batch 16" in text
        and "in each of 2 processes" in text
    )
    assert "load" in dict(charts.frames(results._view))
    before = world.now
    measured(run, world)
    assert world.now == before


def test_no_rate_is_advised_if_none_keeps_the_limit():
    run = under_load(0.003, variants=("fused",))
    measured(run, World(steady(2, 2)))
    assert "Nothing is shown to have a p99 within 3 ms under load" in repr(stored(run, "out"))


def test_a_stall_counts_against_the_throughput():
    assert per_call_overall([10, 10, 10, 130, 40, 40, 40, 40], 2) == [20]


def test_the_memory_check_and_tune_know_of_instances():
    run = unverified_run(variants=("fused",), instances=(1, 8))
    harness = World().engine(run)._tracker.harness
    found = admit(run.cases[0], harness.workload, harness.config, FreeMemory(2**30)).measurements
    assert [each.problem for each in found] == [None, "not-run"]
    default = run.contenders[0]
    for is_served, wanted in ((False, []), (True, [(2, 1)])):
        tried = [
            changed(default, x) for x in candidates(harness.config, default, Tuning(), is_served)
        ]
        assert [(x.instances, x.threads) for x in tried if x.instances > 1] == wanted


class Sleeping(Task):
    tensors = kernel = None

    def __init__(self, seconds):
        self.seconds, self.spans = seconds, []

    def call(self):
        began = time.monotonic()
        time.sleep(self.seconds)
        self.spans.append((began, time.monotonic()))


def test_a_quick_instance_stays_busy_until_a_slow_one_is_timed():
    quick, slow = Sleeping(0.001), Sleeping(0.02)
    with tempfile.TemporaryFile() as file:
        file.truncate(file_size(2))
        thread = threading.Thread(target=Team(file.fileno(), 1, 2).time, args=(slow, 5, 0))
        thread.start()
        timed = Team(file.fileno(), 0, 2).time(quick, 5, 0)
        thread.join()
    assert len(timed) == 5 < len(quick.spans) and quick.spans[-1][1] > slow.spans[4][0]


def test_latency_counts_from_when_a_request_was_due():
    served = Team().serve(Sleeping(0.01), [0] * 9, limit_ns=5_000_000, most_late=3)
    assert [number for number, _ in served] == [0, 1, 2, 3]
    assert all(ns >= (number + 1) * 10_000_000 for number, ns in served)


def test_real_instances_are_verified_summed_and_share_one_queue():
    options = (
        "--shape 1,3,8 --mode inference --variants sound --instances 1,3 --runs 4 --output out"
    )
    done = cli(f"{options} --latency-limit 5s --under-load")
    one, three = csv_rows()
    assert done.returncode == 0 and (three["instances"], three["status"]) == ("3", "ok")
    assert float(three["peak_mb"]) > 2.5 * float(one["peak_mb"])
    # The CSV holds six digits.
    assert float(three["samples_per_s"]) == pytest.approx(3000 / float(three["time_ms"]), rel=1e-4)
    assert ("3 instances with 1 each" in done.stderr) == (host.usable_cores() < 3)
    for test in (
        x for each in rnnbench.load("out")._run.cases[0].measurements for x in each.search
    ):
        assert len(test.latencies) == test.planned
    assert "plan for" in done.stdout


def test_a_dead_instance_fails_its_row_and_leaves_no_process():
    done = cli(
        "--shape 1,2,13 --mode inference --variants sound,one-dies --instances 2 --output out"
    )
    rows = by_variant()
    assert (done.returncode, rows["sound"]["status"]) == (1, "ok")
    assert "crashed" in rows["one-dies"]["reason"]
    pids = [int(each.stem) for each in Path().glob("*.pid")]
    assert len(pids) >= 2 and not any(map(psutil.pid_exists, pids))


def test_under_load_needs_a_limit():
    with pytest.raises(rnnbench.UsageError, match="try --latency-limit"):
        rnnbench.run(shape="1,1,1", under_load=True)
