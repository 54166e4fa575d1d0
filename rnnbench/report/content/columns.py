"""The columns that people read, shared by the terminal, Markdown and the page."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rnnbench.base.units import UNRESOLVED, figure, is_resolved, speedup_text
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row


class Column(NamedTuple):
    heading: str
    text: Callable[[Row], str]
    number: Callable[[Row], float | None] | None = None
    """Returns the number to sort by. It is None for a column of words."""
    terse: bool = True
    """Whether it is worth its width on a narrow terminal. The others are dropped first."""


def time_text(row: Row) -> str:
    if not row.time:
        return ""
    value, low, high = row.time
    if low is None or high is None:
        return figure(value)
    if not is_resolved(row.time):
        return UNRESOLVED
    return f"{figure(value)} ({figure(low)}-{figure(high)})"


def _speedup(row: Row) -> str:
    return speedup_text(row.speedup) if row.speedup and not row.is_baseline else ""


def _setting_speedup(row: Row) -> str:
    shown = row.setting_speedup and (not row.at_first_setting or row.is_tuned)
    return speedup_text(row.setting_speedup) if row.setting_speedup and shown else ""


def _figures(heading: str, number: Callable[[Row], float | None], terse: bool = True) -> Column:
    """Returns a column that shows one number of each row."""
    return Column(heading, lambda row: figure(number(row)), number, terse)


def _outcome(row: Row) -> str:
    return (row.verdict or "ok") if row.status == "ok" else row.status


def _error(row: Row) -> str:
    return "float32" if row.stays_float32 else row.error_text


def _percentile(percent: int, terse: bool) -> Column:
    return _figures(f"p{percent} ms", lambda row: row.percentile_ms(percent), terse)


def columns_for(view: View, rows: Sequence[Row]) -> list[Column]:
    """Picks the columns that some row fills."""
    alone = len(view.rows) == len(view.cases)
    # With several instances, what counts is how much they serve.
    is_single = not any(row.contender.instances > 1 or row.run.under_load for row in rows)
    is_mixed = any(row.case.is_mixed for row in rows)
    time = "mean ms" if is_mixed and all(row.case.is_mixed for row in rows) else "ms/call"
    candidates = [
        Column("variant", lambda row: row.label),
        Column(f"{time} (95%)", time_text, lambda row: row.time and row.time.value, is_single),
        *(
            _percentile(x, alone)
            for x in (50, 90, 99)
            if view.workload.presentation.shows_percentiles
        ),
        *(_percentile(x, True) for x in (50, 99) if view.networks),
        *(_percentile(x, True) for x in (50, 90, 99) if is_mixed),
        _figures("samples/s", lambda row: row.samples_per_s),
        _figures("requests/s", lambda row: row.requests_per_s),
        _figures("GFLOP/s", lambda row: row.gflops),
        _figures("engine fwd ms", lambda row: row.profiled_ms("forward"), False),
        _figures("engine bwd ms", lambda row: row.profiled_ms("backward"), False),
        _figures("MB", lambda row: row.measurement.peak_mb),
        _figures("first call ms", lambda row: row.measurement.first_call_ms, False),
        Column("kernel", lambda row: row.measurement.kernel, terse=False),
        Column("speedup (95%)", _speedup, lambda row: row.speedup and row.speedup.value),
        Column(
            "vs default" if any(row.is_tuned for row in rows) else "vs first setting",
            _setting_speedup,
            lambda row: row.setting_speedup and row.setting_speedup.value,
            is_single,
        ),
        Column("error", _error, lambda row: row.measurement.max_error),
        Column("verdict", _outcome),
    ]
    return [column for column in candidates if any(map(column.text, rows))]
