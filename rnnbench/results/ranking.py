"""Which of a case's rows is the faster."""

from collections.abc import Sequence

from rnnbench.results import stats
from rnnbench.results.gate import DEFAULT_DRIFT, Shift
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate


def versus(row: Row, other: Row) -> Estimate:
    """Returns how many times as fast `row` is as `other`. Both must be `ok`."""
    passes = other.measurement.passes, row.measurement.passes
    if row.run is other.run:
        return stats.estimate(
            stats.speedup_logs(*passes, row.result.paired, row.case.is_mixed),
            row.result.pilot_passes,
        )
    # Rows of two runs shared no rounds, so the drift between runs counts.
    slower, faster = (stats.time_logs(each, row.case.is_mixed) for each in passes)
    shift = Shift.between(faster, slower)
    if shift is None:
        return Estimate(stats.estimate(slower).value / stats.estimate(faster).value)
    return shift.interval(DEFAULT_DRIFT["time"])


def fastest(rows: Sequence[Row]) -> list[Row]:
    """Returns the quickest `ok` row, then all that it does not clearly beat.

    It returns nothing with fewer than two rows to rank. An int8 row that quantized nothing is left
    out.
    """
    sound = [row for row in rows if row.status == "ok" and not row.stays_float32]
    sound.sort(key=lambda row: -(row.calls_per_s or 0))
    if len(sound) < 2:
        return []
    return [sound[0], *(row for row in sound[1:] if versus(sound[0], row).verdict != "faster")]
