"""Which row to deploy under a limit on the 99th percentile of a call's time."""

from collections.abc import Callable, Iterable, Sequence

from rnnbench.results import load, stats
from rnnbench.results.model import Case
from rnnbench.results.rows import Row

CONFIRMED_SHARE = 0.85
"""The share of the highest rate found at which confirming starts, as it passed partly by luck."""
_BUSIEST = 0.85
"""The largest share of its throughput that a row is expected to serve under load."""


def throughput(row: Row) -> float:
    """Returns the row's samples per second, or its calls where the case has no batch."""
    return row.samples_per_s or row.calls_per_s or 0.0


def by_network(rows: Iterable[Row], network: Callable[[Case], str]) -> dict[str, list[Row]]:
    """Groups the `ok` rows by network, each group with the highest throughput first.

    Training is left out of a run that also measures inference.
    """
    rows = [row for row in rows if not row.contender.is_against]
    serving = [row for row in rows if row.case.spec.get("mode") != "training"] or rows
    found: dict[str, list[Row]] = {}
    for row in (each for each in serving if each.status == "ok"):
        found.setdefault(network(row.case), []).append(row)
    return {name: sorted(each, key=throughput, reverse=True) for name, each in found.items()}


def calls_allowed_over(planned: int) -> int:
    """Returns how many of `planned` calls may be past the limit.

    With any more, the p99's upper bound is past the limit too.
    """
    return planned - stats.percentile_ranks(planned, 99)[1]


def meets(row: Row, limit_s: float) -> bool:
    """Says whether the row's p99 was shown to be within the latency limit."""
    if row.run.under_load:
        return row.requests_per_s is not None
    complete = len(row.measurement.tail) >= row.measurement.tail_planned
    return bool(complete and row.p99 and row.p99.high and row.p99.high <= 1000 * limit_s)


def is_open(row: Row, limit_s: float) -> bool:
    """Says whether the row is yet to be tested against the latency limit, and might meet it.

    A row whose typical call is past the limit cannot.
    """
    is_tried = row.measurement.tail or row.measurement.search
    return bool(not is_tried and row.time and row.time.value <= 1000 * limit_s)


def served(row: Row, requests_per_s: float | None) -> float:
    """Returns the samples per second at this rate, by which rows of different batches compare."""
    return (requests_per_s or 0) * (row.case.samples or 1)


def prospect(row: Row, limit_s: float) -> float:
    """Returns the most samples per second that the row may yet be shown to serve under load."""
    measurement = row.measurement
    if measurement.confirmation:
        return served(row, row.requests_per_s)
    if measurement.search:
        return served(row, CONFIRMED_SHARE * load.highest_rate_within(measurement.search, limit_s))
    return _BUSIEST * throughput(row) if is_open(row, limit_s) else 0.0


def recommended(ranked: Sequence[Row], limit_s: float) -> Row | None:
    """Returns the row that serves the most among those that meet the limit, or None."""
    within = [row for row in ranked if meets(row, limit_s)]
    return max(within, key=lambda row: served(row, row.requests_per_s), default=None)
