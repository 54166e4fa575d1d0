"""Holds the equipment with which cases are measured: the workers, a clock and a cost model."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rnnbench.measure.environment import host
from rnnbench.measure.execution.case_workers import CaseWorkers, start_workers
from rnnbench.measure.execution.clock import Clock
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool, memory_floor
from rnnbench.measure.planning.cost import CostModel
from rnnbench.measure.planning.memory_check import FreeMemory
from rnnbench.measure.verification.tensors import Snapshot, take_snapshots
from rnnbench.measure.verification.verdicts import CheckResult
from rnnbench.results import privacy
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.results.store import RunFolder
from rnnbench.worker.protocol import CallShape
from rnnbench.workloads.base import Judge, Spec, Workload

_TIMEOUT_MULTIPLE = 20
SHORTEST_DEFAULT_TIMEOUT_S = 120.0

Measurements = dict[Contender, Measurement]


@dataclass(frozen=True)
class Harness:
    workload: Workload
    config: WorkerConfig
    folder: RunFolder
    costs: CostModel
    timing_pool: WorkerPool
    tracing_pool: WorkerPool
    """The workers that show which kernels run. That slows them, so they are never timed."""
    clock: Clock
    timeout_s: float | None = None
    free_gpu_bytes: float = math.inf

    def free_memory(self) -> FreeMemory:
        free = host.available_memory()
        host_bytes = min(free - memory_floor(free), self.timing_pool.max_memory)
        return FreeMemory(host_bytes, self.free_gpu_bytes)

    def copy_measurements(self, result: CaseResult) -> Measurements:
        """Copies a case's measurements for a pass, so an interruption leaves whole passes."""
        return dict(zip(self.config.contenders, map(copy.copy, result.measurements), strict=True))

    def workers_for(
        self, pool: WorkerPool, case: Case, contenders: Iterable[Contender]
    ) -> CaseWorkers:
        """Returns the contenders' workers with timeouts for the case, starting any missing ones."""
        return start_workers(pool, self.config, {x: self._timeout(case, x) for x in contenders})

    def _timeout(self, case: Case, contender: Contender) -> float:
        if self.timeout_s is not None:
            return self.timeout_s or math.inf
        procedure, cost = self.config.procedure, self.costs.of(case, contender)
        calls = 3 + (procedure.warmup or 0) + (procedure.runs or 0)
        return max(
            SHORTEST_DEFAULT_TIMEOUT_S, _TIMEOUT_MULTIPLE * (cost.setup_s + calls * cost.call_s)
        )

    def judge(self, case: Case) -> Judge | None:
        """Returns the reference that the case's variants are checked against, if there is one."""
        variant = self.config.reference_variant
        usual = Judge(variant, self.workload.measuring.reference_name) if variant else None
        return self.workload.checks(case).judge or usual

    def reference(
        self, pool: WorkerPool, case: Case, spec: Spec, shapes: Sequence[CallShape] = ()
    ) -> Snapshot | Fault | None:
        """Computes the reference's tensors for `spec`, if the workload has a reference."""
        judge = self.judge(case)
        if judge is None:
            return None
        contender = self.config.as_reference(judge.variant)
        workers = self.workers_for(pool, case, [contender])
        workers.compute(spec)
        snapshots = take_snapshots(workers, self.folder.scratch, shapes=shapes)
        return snapshots.get(contender) or workers.faults[contender]

    def record_faults(self, case: Case, into: Measurements, faults: dict[Contender, Fault]) -> None:
        """Writes each fault into its measurement, and saves its log unless it is `unsupported`."""
        private = self.config.private
        for contender, fault in faults.items():
            reason = privacy.without_folders(fault.reason, private)
            if fault.status != "unsupported":
                name = f"{case.id}-{contender.label}"
                output = privacy.without_folders(fault.log.decode(errors="replace"), private)
                log = f"{output}\n{fault.status}: {reason}\n".encode(errors="replace")
                reason += f" (log: {self.folder.keep('logs', name, '.log', log)})"
            into[contender].problem = fault.status
            into[contender].reason = reason.encode(errors="replace").decode()


def record_checks(into: Measurements, checks: dict[Contender, CheckResult]) -> None:
    """Writes each check's error and mismatch into its measurement; an earlier problem stays."""
    for contender, (error, mismatch) in checks.items():
        measurement = into[contender]
        if error is not None:
            measurement.max_error = max(error, measurement.max_error or 0)
        if mismatch and not measurement.problem:
            measurement.problem, measurement.reason = "mismatch", mismatch


def in_trouble(
    faults: dict[Contender, Fault], checks: dict[Contender, CheckResult]
) -> set[Contender]:
    """Returns the contenders with wrong results, or with a fault other than `unsupported`."""
    broken = {each for each, fault in faults.items() if fault.status != "unsupported"}
    return broken | {each for each, check in checks.items() if check.mismatch}
