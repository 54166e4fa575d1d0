"""`--under-load`: finds the highest rate of random requests whose p99 is within the limit."""

import itertools
import random
from collections.abc import Callable

from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.harness import Harness
from rnnbench.measure.stages.base import Stage
from rnnbench.results import latency, load
from rnnbench.results.model import LoadTest
from rnnbench.results.rows import Row, rows_by_case

SendLoad = Callable[[float, int], LoadTest]
"""A function that takes a rate and a count, and sends that many requests at that rate."""

_HALVINGS = 4
_SEARCH_S, _CONFIRMING_S = 2.5, 12.0
_FEWEST_SEARCHED, _FEWEST_CONFIRMED = 200, 600
_MOST_REQUESTS = 2_000_000
"""The most requests in a test, since each latency is stored. It allows 160,000 a second."""
_ATTEMPTS, _STEP_DOWN = 4, 0.875
_WORTH_SEARCHING = 0.6
"""The share of the best rate so far down to which a row is searched. The best may yet fall."""
_LONGEST_S = 60.0
"""The most seconds for one test. A rate that would need longer is too low to tell."""
_WARM_UP_CALLS = 10


def _count(rate: float, seconds: float, fewest: int) -> int:
    """Returns how many requests fill `seconds` at this rate, within the fewest and the most."""
    return min(max(round(rate * seconds), fewest), _MOST_REQUESTS)


def arrivals(draw: random.Random, rate: float, count: int) -> list[int]:
    """Draws the requests' arrival times in nanoseconds, stretched to give exactly this rate."""
    times = list(itertools.accumulate(draw.expovariate(rate) for _ in range(count)))
    stretch = count / rate / times[-1]
    return [round(1e9 * stretch * each) for each in times]


def search(send: SendLoad, capacity: float, limit_s: float, lowest: float = 0.0) -> list[LoadTest]:
    """Searches for the highest rate within the limit, and returns the tests that it made.

    Halves the range between 0 and the rate of calls back to back. It gives up below `lowest`.
    """
    low, high, lowest = 0.0, capacity, max(lowest, _FEWEST_SEARCHED / _LONGEST_S)
    tried: list[LoadTest] = []
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        if tried and rate <= lowest:
            break
        # One stall of the machine can spoil a short run, and would rule out all higher rates.
        for _ in range(2):
            tried.append(send(rate, _count(rate, _SEARCH_S, _FEWEST_SEARCHED)))
            if is_kept := load.meets_limit(tried[-1], limit_s):
                break
        low, high = (rate, high) if is_kept else (low, rate)
    return tried


def confirm(send: SendLoad, found: float, limit_s: float) -> list[LoadTest]:
    """Runs longer tests from a little below the found rate downwards, and returns them.

    It stops at the first rate that is confirmed. The tests are independent of the search.
    """
    tried: list[LoadTest] = []
    for attempt in range(_ATTEMPTS):
        rate = found * latency.CONFIRMED_SHARE * _STEP_DOWN**attempt
        tried.append(send(rate, _count(rate, _CONFIRMING_S, _FEWEST_CONFIRMED)))
        if load.is_confirmed(tried[-1], limit_s) or _FEWEST_CONFIRMED / rate > _LONGEST_S:
            break
    return tried


class _Dropped(Exception):
    """The row's workers failed."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Load(Stage):
    budget_share = 0.5

    def after_cases(self, end: float) -> None:
        rows = (row for each in rows_by_case(self.run) for row in each)
        limit_s = self.run.latency_limit_s or 0
        bests = []
        for ranked in latency.by_network(rows, self.harness.workload.network).values():
            # Tests the most promising row next, until that row has had its confirming tests.
            while ranked := [row for row in ranked if not row.measurement.problem]:
                best = max(ranked, key=lambda row: latency.prospect(row, limit_s))
                if best.measurement.confirmation or not latency.prospect(best, limit_s):
                    bests.append((best, ranked))
                    break
                searched = (x for x in ranked if x.measurement.search)
                rival = max((latency.prospect(x, limit_s) for x in searched), default=0)
                self._advance(best, limit_s, rival)
        # For the chart: how the winner does at its other settings.
        for best, ranked in bests:
            alike = (
                x
                for x in ranked
                if x.case is best.case and x.contender.label == best.contender.label
            )
            for row in (each for each in alike if latency.is_open(each, limit_s)):
                self._advance(row, limit_s)

    def _advance(self, row: Row, limit_s: float, rival: float = 0.0) -> None:
        """Searches for the row's highest rate, or confirms it.

        `rival` is the most samples per second that another row was found to serve.
        """
        measurement = row.measurement
        self.tracker.report(f"{row.label} on {row.case.title}, under load")
        try:
            send = _load_sender(self.harness, row, limit_s)
            if not measurement.search:
                lowest = _WORTH_SEARCHING * rival / latency.served(row, 1)
                measurement.search = search(send, row.calls_per_s or 0, limit_s, lowest)
            else:
                found = load.highest_rate_within(measurement.search, limit_s)
                measurement.confirmation = confirm(send, found, limit_s)
        except _Dropped as error:
            faults = {row.contender: error.fault}
            self.harness.record_faults(row.case, {row.contender: measurement}, faults)
        self.tracker.save()


def _load_sender(harness: Harness, row: Row, limit_s: float) -> SendLoad:
    """Starts new workers for the row, and returns a function that sends them requests."""
    contender, pool = row.contender, harness.timing_pool
    pool.stop()
    workers = harness.workers_for(pool, row.case, [contender])
    workers.build_case(row.case)
    workers.request(contender, "time", calls=_WARM_UP_CALLS)

    # Another stream for the confirming runs than for the search.
    draw = random.Random(f"{harness.config.procedure.seed} {len(row.measurement.search)}")

    def send(rate: float, count: int) -> LoadTest:
        due_ns = arrivals(draw, rate, count)
        while True:
            pool.allow({contender: 60 + 2 * count / rate})
            pauses = harness.clock.pauses
            limits = {
                "limit_ns": round(1e9 * limit_s),
                "most_late": int(count * 2 * load.LATE_SHARE),
            }
            served = workers.request(contender, "serve", due_ns=due_ns, **limits)
            if workers.faults:
                raise _Dropped(workers.faults[contender])
            # A test during which the run was paused is repeated: the delay is not the model's.
            if harness.clock.pauses == pauses:
                return LoadTest(rate, [max(ns // 1000, 1) for _, ns in sorted(served)], count)

    return send
