"""Has the workload hand over its files, once every case is measured."""

import math
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.measure.environment.probe import question
from rnnbench.measure.execution.case_workers import start_workers
from rnnbench.measure.stages.base import Stage
from rnnbench.results import privacy
from rnnbench.results.rows import Row, rows_by_case
from rnnbench.workloads.model.workload import ModelWorkload


class Delivery(Stage):
    def after_cases(self, end: float) -> None:
        run, workload = self.run, self.harness.workload
        if any(each.pending for each in self.tracker.cases) or not isinstance(
            workload, ModelWorkload
        ):
            return
        self.tracker.report("saving")
        self.harness.timing_pool.deadline = math.inf
        lines, faults, problem = workload.deliver(run, rows_by_case(run), self._ask_as)
        by_id = {result.case.id: result for result in run.cases}
        for (case_id, index), reason in faults.items():
            measurement = by_id[case_id].measurements[index]
            measurement.problem, measurement.reason = (
                "mismatch",
                privacy.concealed(reason, run.private),
            )
        if problem:
            raise UsageError(problem)
        run.delivered = [privacy.concealed(line, run.private) for line in lines]
        self.tracker.save()

    def _ask_as(self, row: Row, module: str, function: str, arguments: dict[str, Any]) -> Any:
        """Calls a function in a new worker at the row's setting, and returns its answer."""
        pool = self.harness.timing_pool
        pool.stop()
        workers = start_workers(pool, self.harness.config, {row.contender: math.inf})
        arguments = privacy.revealed(arguments, self.run.private)
        answer = workers.request(row.contender, "ask", **question(module, function, arguments))
        return {"problem": workers.faults[row.contender].reason} if workers.faults else answer
