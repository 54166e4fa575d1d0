"""What to deploy within a latency limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.findings.approximation import Approximation, approximation
from rnnbench.results import latency
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate


class Latency(NamedTuple):
    typical_ms: float | None
    p99: Estimate | None
    samples: int
    """The calls or the requests that the p99 is taken from."""
    seconds: float | None
    """Under load, the time over which those requests arrived."""


@dataclass(frozen=True)
class Deployment:
    """A network's best row within the latency limit or, if none meets it, the nearest."""

    network: str
    limit_s: float
    under_load: bool
    meets_limit: bool
    label: str
    case: str
    contender: str
    instances: int
    threads: int
    batch: int | None
    per_second: float | None
    """Requests under load, or else samples, or calls where a case has no samples."""
    latency: Latency
    approximation: Approximation | None
    undecided: int
    """Rows that might do better, but got no p99 before the run ended."""


def deployment(network: str, ranked: Sequence[Row], limit_s: float) -> Deployment:
    """Picks a network's best row within the latency limit or, if none meets it, the nearest."""
    best = latency.recommended(ranked, limit_s)
    under_load = ranked[0].run.under_load
    if best and under_load:
        prospect = latency.prospect(best, limit_s)
        ahead = [row for row in ranked if latency.prospect(row, limit_s) > prospect]
    else:
        ahead = list(ranked[: next((n for n, row in enumerate(ranked) if row is best), None)])
    sampled = [row for row in ranked if row.p99]
    row = best or min(sampled or ranked, key=lambda row: (row.p99 or row.time or (0,))[0])
    return Deployment(
        network=network,
        limit_s=limit_s,
        under_load=under_load,
        meets_limit=best is not None,
        label=row.label,
        case=row.heading,
        contender=row.contender.label,
        instances=row.contender.instances,
        threads=row.contender.threads,
        batch=row.case.samples,
        per_second=row.requests_per_s if under_load else latency.throughput(row),
        latency=_latency(row),
        approximation=approximation([row]),
        undecided=sum(_is_undecided(each, limit_s) for each in ahead),
    )


def _latency(row: Row) -> Latency:
    typical_ms = row.time.value if row.time else None
    if test := row.measurement.confirmation:
        requests = len(test[-1].latencies)
        return Latency(typical_ms, row.p99, requests, requests / test[-1].rate)
    return Latency(typical_ms, row.p99, len(row.measurement.tail), None)


def _is_undecided(row: Row, limit_s: float) -> bool:
    """Says whether the row might meet the limit, but has not been tested enough to tell."""
    if row.run.under_load:
        return not row.measurement.confirmation and latency.prospect(row, limit_s) > 0
    return latency.is_open(row, limit_s)
