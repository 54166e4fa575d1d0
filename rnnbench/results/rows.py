"""One row per case and contender, computed from the raw samples. Every output starts here."""

import json
from dataclasses import dataclass
from typing import Any

from rnnbench.results import stats
from rnnbench.results.model import Case, CaseResult, Contender, Measurement, Run, Status
from rnnbench.results.stats import Estimate
from rnnbench.units import duration_text
from rnnbench.worker.variants import find_variant

_SPEC_COLUMNS = (
    "cell,mode,batch,steps,input,hidden,layers,bidirectional,layout,dropout,full_step,dtype"
)
# Programs read these: add at the end, and never rename or remove.
_HEADER = (
    f"case_id,workload,name,{_SPEC_COLUMNS},params,ctx,threads,hybridize,variant,baseline,kernel,"
    "status,reason,time_ms,time_low_ms,time_high_ms,samples_per_s,gflops,speedup,speedup_low,"
    "speedup_high,max_error,peak_mb,verdict,first_step_ms,p50_ms,p90_ms,p99_ms,passes,paired,"
    "noise,notes,alias_of,engine_forward_ms,engine_backward_ms,run"
)
COLUMNS = _HEADER.split(",")


@dataclass(frozen=True)
class Row:
    run: Run
    case: Case
    result: CaseResult
    """Where the samples are: the case's own, or those of the case it is an alias of."""
    contender: Contender
    measurement: Measurement
    status: Status
    reason: str
    time: Estimate | None
    speedup: Estimate | None
    speedup_logs: list[float]
    noise: str
    source: str = ""
    """The run's name, where several are shown together."""

    @property
    def is_baseline(self) -> bool:
        return self.contender.label == self.run.settings.baseline

    @property
    def label(self) -> str:
        """The contender's, with its threads where the run has several counts."""
        several = len(self.run.thread_counts) > 1
        threads = f" t={self.contender.threads}" if several else ""
        return self.contender.label + threads + (f" ({self.source})" if self.source else "")

    @property
    def heading(self) -> str:
        case = self.case
        labelled = case.name and self.run.settings.workload == "rnn"
        return f"{case.name}: {case.title}" if labelled else case.title

    @property
    def notes(self) -> list[str]:
        shared = [f"an alias of {self.result.case.name}, whose measurement it shares"]
        return shared if self.case.alias_of else self.result.notes

    @property
    def verdict(self) -> str:
        if self.speedup is None:
            return ""
        return "baseline" if self.is_baseline else self.speedup.verdict

    def _per_second(self, amount: float | None) -> float | None:
        return amount * 1000 / self.time.value if amount and self.time else None

    @property
    def samples_per_s(self) -> float | None:
        return self._per_second(self.case.samples)

    @property
    def gflops(self) -> float | None:
        return self._per_second(self.case.flops and self.case.flops / 1e9)

    def percentile_ms(self, percent: int) -> float | None:
        return stats.percentile_ms(self.measurement.passes, percent) if self.time else None

    def engine_ms(self, direction: str) -> float | None:
        """An operator's own `forward` or `backward` time, by the framework's profiler."""
        explanation = self.measurement.explanation
        entries = explanation.operators if explanation else []
        return sum(entry.ms for entry in entries if entry.category == direction) or None

    def record(self) -> dict[str, Any]:
        """The row as plain values under COLUMNS; None where a column does not apply."""
        settings, spec, measurement = self.run.settings, self.case.spec, self.measurement
        variant = find_variant(settings.workload, self.contender.variant)
        time, speedup = self.time or (None,) * 3, self.speedup or (None,) * 3
        values = {
            **{column: spec.get(column) for column in _SPEC_COLUMNS.split(",")},
            "case_id": self.case.id,
            "workload": settings.workload,
            "name": self.case.name or None,
            "params": json.dumps(spec["params"]) if "params" in spec else None,
            "ctx": settings.ctx,
            "threads": self.contender.threads,
            "hybridize": settings.hybridize if variant and variant.hybridizes else None,
            "variant": self.contender.label,
            "baseline": settings.baseline,
            "kernel": measurement.kernel or None,
            "status": self.status,
            "reason": self.reason or None,
            **dict(zip(("time_ms", "time_low_ms", "time_high_ms"), time, strict=True)),
            "samples_per_s": self.samples_per_s,
            "gflops": self.gflops,
            **dict(zip(("speedup", "speedup_low", "speedup_high"), speedup, strict=True)),
            "max_error": measurement.max_error,
            "peak_mb": measurement.peak_mb,
            "verdict": self.verdict or None,
            "first_step_ms": measurement.first_step_ms,
            **{f"p{percent}_ms": self.percentile_ms(percent) for percent in (50, 90, 99)},
            "passes": len(measurement.passes),
            "paired": self.result.paired if self.time else None,
            "noise": self.noise or None,
            "notes": "; ".join(self.notes) or None,
            "alias_of": self.case.alias_of,
            "engine_forward_ms": self.engine_ms("forward"),
            "engine_backward_ms": self.engine_ms("backward"),
            "run": self.source or None,
        }
        return {column: values[column] for column in COLUMNS}


def rows_by_case(run: Run) -> list[list[Row]]:
    by_id = {result.case.id: result for result in run.cases}
    return [
        _case_rows(run, each.case, by_id[each.case.alias_of or each.case.id]) for each in run.cases
    ]


def _status(result: CaseResult, measurement: Measurement) -> tuple[Status, str]:
    if measurement.problem:
        return measurement.problem, measurement.reason
    if measurement.passes and not result.pending:
        return "ok", ""
    if measurement.passes:
        return "not-run", f"stopped after {result.passes_done} of {result.planned_passes} passes"
    if result.predicted_s is None:
        return "not-run", "not reached"
    return "not-run", f"not reached; predicted to take {duration_text(result.predicted_s)}"


def _case_rows(run: Run, case: Case, result: CaseResult) -> list[Row]:
    statuses = [_status(result, each) for each in result.measurements]
    baselines = [run.baseline_of(index) for index in range(len(statuses))]
    compared = {
        index: baseline
        for index, baseline in enumerate(baselines)
        if baseline not in (None, index)
        if baseline is not None and statuses[index][0] == statuses[baseline][0] == "ok"
    }
    rows = []
    for index, (status, reason) in enumerate(statuses):
        measurement = result.measurements[index]
        passes = measurement.passes if measurement.is_timed and not result.pending else []
        logs: list[float] = []
        if index in compared:
            against = result.measurements[compared[index]].passes
            logs = stats.speedup_logs(against, passes, result.paired)
        # A baseline with nothing to stand against gets no speedup, not even its own 1x.
        own = Estimate(1.0, 1.0, 1.0) if index in compared.values() else None
        time = stats.estimate(stats.time_logs(passes)) if passes else None
        speedup = stats.estimate(logs) if logs else own
        contender, noise = run.contenders[index], stats.noise(passes)
        rows.append(
            Row(
                run,
                case,
                result,
                contender,
                measurement,
                status,
                reason,
                time,
                speedup,
                logs,
                noise,
            )
        )
    return rows
