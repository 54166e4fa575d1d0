"""Rows as plain values: the CSV's columns, and what `Results.records()` gives."""

from typing import Any

from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.base import Workload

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
_LAST = ["instances", "requests_per_s"]
"""These come after a workload's own columns, which were released before them."""


def column_names(workload: Workload) -> list[str]:
    return [*_HEADER.split(","), *workload.extra_columns, *_LAST]


def records(view: View) -> list[dict[str, Any]]:
    """None stands where a column does not apply."""
    names = column_names(view.workload)
    found = ({**view.workload.columns(x.case), **_values(x, view)} for x in view.rows)
    return [{name: values.get(name) for name in names} for values in found]


def _estimate(name: str, estimate: Estimate | None, unit: str = "") -> dict[str, Any]:
    names = (name + bound + unit for bound in ("", "_low", "_high"))
    return dict(zip(names, estimate, strict=True)) if estimate else {}


def _values(row: Row, view: View) -> dict[str, Any]:
    settings, contender, measurement = row.run.settings, row.contender, row.measurement
    variant = view.workload.variant(contender.variant)
    return {
        "case_id": row.case.id,
        "workload": settings.workload,
        "name": row.case.name or None,
        "ctx": settings.ctx,
        "threads": contender.threads,
        "hybridize": contender.hybridize if variant and variant.hybridizes else None,
        "env": contender.env or None,
        "variant": contender.label,
        "baseline": settings.baseline,
        "kernel": measurement.kernel or None,
        "status": row.status,
        "reason": row.reason or None,
        **_estimate("time", row.time, "_ms"),
        **_estimate("speedup", row.speedup),
        **_estimate("setting_speedup", row.setting_speedup),
        "samples_per_s": row.samples_per_s,
        "gflops": row.gflops,
        "max_error": measurement.max_error,
        "peak_mb": measurement.peak_mb,
        "verdict": row.verdict or None,
        "first_step_ms": measurement.first_step_ms,
        **{f"p{percent}_ms": row.percentile_ms(percent) for percent in (50, 90, 99)},
        "passes": len(measurement.passes),
        "paired": row.result.paired if row.time else None,
        "noise": row.noise or None,
        "notes": "; ".join(row.notes) or None,
        "alias_of": row.case.alias_of,
        "engine_forward_ms": row.profiled_ms("forward"),
        "engine_backward_ms": row.profiled_ms("backward"),
        "run": row.source or None,
        "recommended": view.is_recommended(row) if row.run.latency_limit_s else None,
        "p99_low_ms": row.p99 and row.p99.low,
        "p99_high_ms": row.p99 and row.p99.high,
        **_estimate("estimated_speedup", row.estimated and row.estimated.speedup),
        "estimated_time_ms": row.estimated and row.estimated.time_ms,
        "instances": contender.instances,
        "requests_per_s": row.requests_per_s,
    }
