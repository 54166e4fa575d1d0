"""What the engine does around the passes, for runs that ask: tuning, profiles, tails, delivery."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.measure.context import Context
from rnnbench.measure.environment.probe import question
from rnnbench.measure.execution import profiling, tail
from rnnbench.measure.execution.pool import BudgetSpent, Fault
from rnnbench.measure.execution.session import CaseSession
from rnnbench.measure.tuning.candidates import candidates
from rnnbench.measure.tuning.search import search
from rnnbench.results import latency
from rnnbench.results.model import CaseResult, Contender, Measurement, Run
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.results.settings import roles


@dataclass(frozen=True)
class Stages:
    run: Run
    context: Context
    report: Callable[[str], None]
    save: Callable[[], None]

    def tune(self, result: CaseResult, seconds: float) -> None:
        """Adds each variant's best setting to the case, beside its default."""
        context, tuning, chosen = self.context, self.run.tuning, []
        assert tuning is not None
        labels = list(dict.fromkeys(each.label for each in self.run.contenders))
        end = context.clock() + seconds
        for index, best in enumerate(self.run.contenders[: len(labels)]):
            if result.measurements[index].is_timed:
                self.report(f"tuning {best.label} on {result.case.title}")
                share = (end - context.clock()) / (len(labels) - index)
                context.timing_pool.deadline = context.clock() + share
                best, notes = search(
                    context, result.case, best, candidates(context.config, best, tuning)
                )
                result.notes = result.notes + notes
            chosen.append(best)
        result.chosen = list(map(self._index_of, chosen))
        for index in result.chosen:
            result.measurements[index].skipped = False
        self.save()

    def _index_of(self, contender: Contender) -> int:
        if contender not in self.run.contenders:
            self.run.contenders.append(contender)  # the workers' configuration shares this list
            for result in self.run.cases:
                for attempt in filter(None, (result, result.retry)):
                    attempt.measurements.append(Measurement(skipped=True))
        return self.run.contenders.index(contender)

    def profile(self, result: CaseResult) -> None:
        context, run, case = self.context, self.run, result.case
        if not run.settings.profile or result.pending or not result.passes_done:
            return
        if any(each.explanation for each in result.measurements):
            return
        self.report(f"profiling {case.title}")
        if traffic := context.workload.traffic(case):
            known = {each.threads for each in run.peaks if each.dtype == traffic.dtype}
            for threads in (count for count in run.thread_counts if count not in known):
                peaks = profiling.measure_peaks(context, case, threads, traffic.dtype)
                run.peaks = run.peaks + ([peaks] if peaks else [])
        measurements = context.copies(result)
        for role, (contender, measurement) in zip(roles(run), measurements.items(), strict=True):
            found = profiling.profile(context, case, contender) if measurement.is_timed else None
            if isinstance(found, str):
                result.notes = [*result.notes, f"no profile of {role.label}: {found}"]
            else:
                measurement.explanation = found
        result.measurements = list(measurements.values())

    def sample_tails(self, end: float) -> None:
        """From the highest throughput down, until one row is shown to meet the latency limit."""
        if (limit_s := self.run.latency_limit_s) is None:
            return
        self.context.timing_pool.deadline = end
        rows = (row for each in rows_by_case(self.run) for row in each)
        networks = list(latency.by_network(rows, self.context.workload.network).values())
        with contextlib.suppress(BudgetSpent):
            for done, ranked in enumerate(networks):
                for row in ranked:
                    if latency.is_open(row, limit_s):
                        share = (end - self.context.clock()) / (len(networks) - done)
                        self._sample_tail(row, limit_s, share)
                    if latency.meets(row, limit_s):
                        break

    def _sample_tail(self, row: Row, limit_s: float, seconds: float) -> None:
        self.report(f"sampling the p99 of {row.label} on {row.case.title}")
        found = tail.sample_tail(self.context, row.case, row.contender, limit_s, seconds)
        if isinstance(found, Fault):
            self.context.record_faults(
                row.case, {row.contender: row.measurement}, {row.contender: found}
            )
        else:
            row.measurement.tail, row.measurement.tail_planned = found
        self.save()

    def deliver(self) -> None:
        run = self.run
        if not run.delivery or run.delivered:
            return
        self.report("saving")
        self.context.timing_pool.deadline = math.inf
        lines, faults, problem = self.context.workload.deliver(run, rows_by_case(run), self._ask_as)
        by_id = {result.case.id: result for result in run.cases}
        for (case_id, index), reason in faults.items():
            measurement = by_id[case_id].measurements[index]
            measurement.problem, measurement.reason = "mismatch", reason
        if problem:
            raise UsageError(problem)
        run.delivered = lines
        self.save()

    def _ask_as(self, row: Row, module: str, function: str, arguments: dict[str, Any]) -> Any:
        pool = self.context.timing_pool
        pool.stop()
        session = CaseSession(pool, self.context.config, {row.contender: math.inf})
        answer = session.call(row.contender, "ask", **question(module, function, arguments))
        return {"problem": session.faults[row.contender].reason} if session.faults else answer
