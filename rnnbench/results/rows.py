"""One row per case and contender, computed from the raw samples. Every output starts here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rnnbench.base.accuracy import error_text
from rnnbench.base.units import count_text, duration_text
from rnnbench.results import load, stats
from rnnbench.results.extrapolation import Estimated, Extrapolation
from rnnbench.results.model import Case, CaseResult, Contender, Measurement, Pass, Run, Status
from rnnbench.results.settings import Role, roles, tuned_roles
from rnnbench.results.stats import Estimate

_ITSELF = Estimate(1.0, 1.0, 1.0)


@dataclass(frozen=True, slots=True)
class Row:
    run: Run
    case: Case
    result: CaseResult
    """Where the samples are: the case's own, or those of the case it is an alias of."""
    index: int
    """The contender's place among the run's."""
    role: Role
    status: Status
    reason: str
    time: Estimate | None
    speedup: Estimate | None
    speedup_logs: list[float]
    setting_speedup: Estimate | None
    """The speedup over the same variant at the first setting."""
    noise: str
    source: str
    """The run's name, where several are shown together."""
    default_speedup: Estimate | None = None
    """A tuned row's speedup with both sides at their default settings."""
    estimated: Estimated | None = None
    """The estimate from shorter cases, for a row that was not run."""

    @property
    def contender(self) -> Contender:
        return self.run.contenders[self.index]

    @property
    def network(self) -> Case:
        """Returns what this row computes: its case, or the one that it is timed against."""
        return self.case.of(self.contender)

    @property
    def measurement(self) -> Measurement:
        return self.result.measurements[self.index]

    @property
    def is_baseline(self) -> bool:
        return self.contender.label == self.run.procedure.baseline

    @property
    def at_first_setting(self) -> bool:
        return self.role.first in (None, self.index)

    @property
    def is_tuned(self) -> bool:
        """Says whether `tune` chose it over its variant's default setting."""
        return self.index >= len(self.result.chosen) > 0

    @property
    def label(self) -> str:
        return self.role.label + (f" ({self.source})" if self.source else "")

    @property
    def heading(self) -> str:
        """Returns the case's title, after its name unless the title begins with that."""
        name, title = self.case.name, self.case.title
        return f"{name}: {title}" if name and not f"{title} ".startswith(f"{name} ") else title

    @property
    def notes(self) -> list[str]:
        if self.case.alias_of:
            return [f"an alias of {self.result.case.name}, whose measurement it shares"]
        notes = [*self.result.notes, self.measurement.note]
        if unsettled := self.measurement.unsettled_passes:
            passes = count_text(len(self.measurement.passes), "pass")
            notes.append(
                f"its mean had not settled after the warm-up in {unsettled} of {passes}; "
                "try more calls with --warmup"
            )
        if self.result.is_cut_short:
            passes = count_text(self.result.passes_done, "pass")
            notes.append(f"the budget ended after {passes}, too few for an interval")
        return list(filter(None, notes))

    @property
    def verdict(self) -> str:
        if self.speedup is None:
            return ""
        return "baseline" if self.is_baseline else self.speedup.verdict

    def _per_second(self, amount: float | None) -> float | None:
        calls = self.calls_per_s
        return amount * calls if amount and calls else None

    @property
    def calls_per_s(self) -> float | None:
        """Returns the calls per second of all instances together."""
        return 1000 * self.contender.instances / self.time.value if self.time else None

    @property
    def error_text(self) -> str:
        """Returns an approximate row's error as text, to show beside its speed.

        It is empty for an exact row.
        """
        error = self.measurement.max_error
        return "" if not self.contender.approximate or error is None else error_text(error)

    @property
    def stays_float32(self) -> bool:
        """Says whether it is int8 in name only, since no part could be quantized."""
        said = ("so it stays in float32", "so all stay in float32")
        return self.contender.approximate and any(each in self.measurement.note for each in said)

    @property
    def samples_per_s(self) -> float | None:
        return self._per_second(self.case.mean_samples or self.case.samples)

    @property
    def gflops(self) -> float | None:
        return self._per_second(self.network.flops and self.network.flops / 1e9)

    def percentile_ms(self, percent: int) -> float | None:
        if self.time and (test := self.measurement.confirmation[-1:]):
            return load.percentile_ms(test[0], percent)
        if self.measurement.tail and self.time:
            return stats.percentile(self.measurement.tail, percent).value
        has_calls = self.time and self.contender.instances == 1 and not self.run.under_load
        return stats.percentile_ms(self.measurement.passes, percent) if has_calls else None

    @property
    def p99(self) -> Estimate | None:
        """Returns the p99 in milliseconds, where calls were taken for it.

        Under load, at the last rate tried.
        """
        if self.measurement.confirmation:
            return load.p99(self.measurement.confirmation[-1])
        return stats.percentile(self.measurement.tail, 99) if self.measurement.tail else None

    @property
    def requests_per_s(self) -> float | None:
        """Returns the request rate that was confirmed to meet the latency limit, or None."""
        limit_s, test = self.run.latency_limit_s or 0, self.measurement.confirmation
        return next((x.rate for x in test if load.is_confirmed(x, limit_s)), None)

    def profiled_ms(self, category: str) -> float | None:
        """Returns the time in one category of work, by the framework's profiler."""
        explanation = self.measurement.explanation
        entries = explanation.operators if explanation else []
        return sum(entry.ms for entry in entries if entry.category == category) or None


def rows_by_case(run: Run, source: str = "") -> list[list[Row]]:
    by_id, places = {result.case.id: result for result in run.cases}, roles(run)
    if run.tuning:
        places = tuned_roles(run)
    cases = [
        _case_rows(run, each.case, by_id[each.case.alias_of or each.case.id], places, source)
        for each in run.cases
    ]
    estimates = Extrapolation(run).estimates()
    for rows in cases if estimates else ():
        # An approximation's error, and how instances share the cores, do not follow from length.
        for n, row in enumerate(rows):
            if not row.contender.approximate and row.contender.instances == 1:
                rows[n] = replace(row, estimated=estimates.get((row.case.id, row.index)))
    return cases


def _status(result: CaseResult, measurement: Measurement, pending: bool) -> tuple[Status, str]:
    if measurement.problem:
        return measurement.problem, measurement.reason
    if measurement.passes and not pending:
        return "ok", ""
    if measurement.passes:
        return "not-run", f"stopped after {result.passes_done} of {result.planned_passes} passes"
    if result.predicted_s is None:
        return "not-run", "not reached"
    return "not-run", f"not reached; predicted to take {duration_text(result.predicted_s)}"


def _ratios(
    result: CaseResult, against: Sequence[int | None], sound: set[int]
) -> dict[int, tuple[Estimate, list[float]]]:
    """Returns each `sound` contender's speedup over `against[index]`, and its log in each pass."""
    found: dict[int, tuple[Estimate, list[float]]] = {}
    for index in sound:
        other = against[index]
        if other is not None and other != index and other in sound:
            passes = (result.measurements[each].passes for each in (other, index))
            logs = stats.speedup_logs(
                next(passes), next(passes), result.paired, result.case.is_mixed
            )
            found[index] = stats.estimate(logs, result.pilot_passes), logs
            # Only here, so that a baseline with nothing to stand against gets no 1x of its own.
            found.setdefault(other, (_ITSELF, []))
    return found


def _time(passes: list[Pass], result: CaseResult, instances: int) -> Estimate:
    """Estimates one call's time. The passes hold the time per call among all instances."""
    logs = [each + math.log(instances) for each in stats.time_logs(passes, result.case.is_mixed)]
    return stats.estimate(logs, result.pilot_passes)


def _case_rows(
    run: Run, case: Case, result: CaseResult, places: list[Role], source: str
) -> list[Row]:
    pending = result.pending
    statuses = [_status(result, each, pending) for each in result.measurements]
    sound = {index for index, (status, _) in enumerate(statuses) if status == "ok"}
    speedups = _ratios(result, [each.baseline for each in places], sound)
    by_setting = _ratios(result, [each.first for each in places], sound)
    rows = []
    for index, measurement in enumerate(result.measurements):
        passes = measurement.passes if measurement.is_timed and not pending else []
        speedup, logs = speedups.get(index, (None, []))
        rows.append(
            Row(
                run=run,
                case=case,
                result=result,
                index=index,
                role=places[index],
                status=statuses[index][0],
                reason=statuses[index][1],
                time=_time(passes, result, run.contenders[index].instances) if passes else None,
                speedup=speedup,
                speedup_logs=logs,
                setting_speedup=by_setting[index][0] if index in by_setting else None,
                # Mixed shapes scatter by nature, which says nothing of the machine.
                noise=stats.noise(passes) if passes and not case.is_mixed else "",
                source=source,
            )
        )
    if result.chosen:
        return _tuned_rows(rows, sound)
    return [row for row in rows if not row.measurement.skipped]


def _tuned_rows(rows: list[Row], sound: set[int]) -> list[Row]:
    """Makes a row for each variant, at its best setting and against the baseline at its own."""
    result = rows[0].result
    best = [rows[index] for index in result.chosen]
    baseline = next((row.index for row in best if row.is_baseline), None)
    speedups = _ratios(result, [baseline] * len(rows), sound & set(result.chosen))
    found = []
    for default, row in zip(rows, best, strict=False):
        speedup, logs = speedups.get(row.index, (None, []))
        label = row.contender.label + ("" if row is default else " (tuned)")
        found.append(
            replace(
                row,
                role=Role(label, "", baseline, None),
                speedup=speedup,
                speedup_logs=logs,
                setting_speedup=row.setting_speedup or (_ITSELF if row.status == "ok" else None),
                default_speedup=default.speedup,
            )
        )
    return found
