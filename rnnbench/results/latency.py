"""Which row to deploy under a limit on the 99th percentile of a step's time."""

from collections.abc import Callable, Iterable, Sequence

from rnnbench.results import stats
from rnnbench.results.model import Case
from rnnbench.results.rows import Row


def throughput(row: Row) -> float:
    """Samples per second; calls, where a case has no batch."""
    return row.samples_per_s or (1000 / row.time.value if row.time else 0.0)


def by_network(rows: Iterable[Row], network: Callable[[Case], str]) -> dict[str, list[Row]]:
    """The verified rows that could stand in for each other, the highest throughput first.

    Training is left out of a run that also measures inference.
    """
    rows = list(rows)
    serving = [row for row in rows if row.case.spec.get("mode") != "training"] or rows
    found: dict[str, list[Row]] = {}
    for row in (each for each in serving if each.status == "ok"):
        found.setdefault(network(row.case), []).append(row)
    return {name: sorted(each, key=throughput, reverse=True) for name, each in found.items()}


def steps_allowed_over(planned: int) -> int:
    """With more of `planned` steps past the limit, the p99's upper bound is past it too."""
    return planned - stats.percentile_ranks(planned, 99)[1]


def meets(row: Row, limit_s: float) -> bool:
    complete = len(row.measurement.tail) >= row.measurement.tail_planned
    return bool(complete and row.p99 and row.p99.high and row.p99.high <= 1000 * limit_s)


def is_open(row: Row, limit_s: float) -> bool:
    """Whether only more steps could tell. A typical step past the limit settles it."""
    return bool(not row.measurement.tail and row.time and row.time.value <= 1000 * limit_s)


def recommended(ranked: Sequence[Row], limit_s: float) -> Row | None:
    return next((row for row in ranked if meets(row, limit_s)), None)
