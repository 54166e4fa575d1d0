"""Rows as plain values: the CSV's columns, and what `Results.records()` gives."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from rnnbench.report.content.tuned import SETTING, setting
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.base import Workload

Reader = Callable[[Row], Any]

# Programs read these: add at the end, and never rename or remove.
_HEADER = (
    "case_id,workload,name,cell,mode,batch,steps,input,hidden,layers,bidirectional,layout,dropout,"
    "full_step,dtype,params,ctx,threads,hybridize,variant,baseline,kernel,"
    "status,reason,time_ms,time_low_ms,time_high_ms,samples_per_s,gflops,speedup,speedup_low,"
    "speedup_high,max_error,peak_mb,verdict,first_step_ms,p50_ms,p90_ms,p99_ms,passes,paired,"
    "noise,notes,alias_of,engine_forward_ms,engine_backward_ms,run,"
    "env,setting_speedup,setting_speedup_low,setting_speedup_high,min_steps,projection,"
    "recommended,p99_low_ms,p99_high_ms,"
    "estimated_speedup,estimated_speedup_low,estimated_speedup_high,estimated_time_ms"
)
_LAST = ["instances", "requests_per_s", "classes", "mixed_batch", "mixed_steps"]
"""The columns that come after a workload's own, so that those keep their positions."""
TOKENS = "tokens"
"""Batch x steps. A chart or a selection can name it, but the CSV has no such column."""


def column_names(workload: Workload) -> list[str]:
    return [*_HEADER.split(","), *workload.presentation.extra_columns, *_LAST]


def _with_interval(
    name: str, of: Callable[[Row], Estimate | None], unit: str = ""
) -> dict[str, Reader]:
    """Returns the readers of three columns: a figure, and its interval's low and high ends."""

    def reader(place: int) -> Reader:
        return lambda row: estimate[place] if (estimate := of(row)) else None

    return {name + end + unit: reader(place) for place, end in enumerate(("", "_low", "_high"))}


_OF_ROW: dict[str, Reader] = {
    "case_id": attrgetter("case.id"),
    "workload": attrgetter("run.procedure.workload"),
    "name": lambda row: row.case.name or None,
    "ctx": attrgetter("run.procedure.ctx"),
    "threads": attrgetter("contender.threads"),
    "env": lambda row: row.contender.env or None,
    "instances": attrgetter("contender.instances"),
    "variant": attrgetter("contender.label"),
    "baseline": attrgetter("run.procedure.baseline"),
    "kernel": lambda row: row.measurement.kernel or None,
    "status": attrgetter("status"),
    "reason": lambda row: row.reason or None,
    **_with_interval("time", attrgetter("time"), "_ms"),
    **_with_interval("speedup", attrgetter("speedup")),
    **_with_interval("setting_speedup", attrgetter("setting_speedup")),
    **_with_interval("estimated_speedup", lambda row: row.estimated and row.estimated.speedup),
    "estimated_time_ms": lambda row: row.estimated and row.estimated.time_ms,
    "samples_per_s": attrgetter("samples_per_s"),
    "requests_per_s": attrgetter("requests_per_s"),
    "gflops": attrgetter("gflops"),
    "max_error": attrgetter("measurement.max_error"),
    "peak_mb": attrgetter("measurement.peak_mb"),
    "verdict": lambda row: row.verdict or None,
    "first_step_ms": attrgetter("measurement.first_call_ms"),
    "p50_ms": lambda row: row.percentile_ms(50),
    "p90_ms": lambda row: row.percentile_ms(90),
    "p99_ms": lambda row: row.percentile_ms(99),
    "p99_low_ms": lambda row: row.p99 and row.p99.low,
    "p99_high_ms": lambda row: row.p99 and row.p99.high,
    "passes": lambda row: len(row.measurement.passes),
    "paired": lambda row: row.result.paired if row.time else None,
    "noise": lambda row: row.noise or None,
    "notes": lambda row: "; ".join(row.notes) or None,
    "alias_of": attrgetter("case.alias_of"),
    "engine_forward_ms": lambda row: row.profiled_ms("forward"),
    "engine_backward_ms": lambda row: row.profiled_ms("backward"),
    "run": lambda row: row.source or None,
    SETTING: setting,
}


def reader(view: View, column: str) -> Reader:
    """Returns a function that reads one column of a row, without computing the others."""
    if column == "hybridize":
        takes_it = {variant.name for variant in view.workload.variants if variant.hybridizes}
        return lambda x: x.contender.hybridize if x.contender.plain_variant in takes_it else None
    if column == "recommended":
        return lambda row: view.is_recommended(row) if row.run.latency_limit_s else None
    if column == TOKENS:
        return lambda row: tokens(view, row)
    return _OF_ROW.get(column) or (lambda row: view.case_columns(row.case).get(column))


def tokens(view: View, row: Row) -> int | None:
    """Returns batch x steps, or None for a case that lacks either."""
    columns = view.case_columns(row.case)
    batch, steps = columns.get("batch"), columns.get("steps")
    return batch * steps if isinstance(batch, int) and isinstance(steps, int) else None


def records(view: View) -> list[dict[str, Any]]:
    readers = {name: reader(view, name) for name in column_names(view.workload)}
    return [{name: read(row) for name, read in readers.items()} for row in view.rows]


def plain(value: Any) -> str:
    """Spells a value as the CSV does."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
