"""What every part of a running benchmark shares. None of it is the `Run`: the engine owns that."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass

from rnnbench.measure.execution.clock import Clock
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool
from rnnbench.measure.execution.session import CaseSession
from rnnbench.measure.planning.cost import CostModel
from rnnbench.measure.verification.tensors import Snapshot, take_snapshots
from rnnbench.measure.verification.verdicts import CheckResult
from rnnbench.results import privacy
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.results.store import RunFolder
from rnnbench.workloads.base import Judge, Spec, Workload

_TIMEOUT_MULTIPLE = 20
SHORTEST_DEFAULT_TIMEOUT_S = 120.0

Measurements = dict[Contender, Measurement]


@dataclass(frozen=True)
class Context:
    workload: Workload
    config: WorkerConfig
    folder: RunFolder
    costs: CostModel
    timing_pool: WorkerPool
    tracing_pool: WorkerPool
    """Workers that show which kernels run, and so are never timed."""
    clock: Clock
    timeout_s: float | None = None

    def copies(self, result: CaseResult) -> Measurements:
        """To work on, so that an interruption leaves a case with whole passes only."""
        return dict(zip(self.config.contenders, map(copy.copy, result.measurements), strict=True))

    def session(self, pool: WorkerPool, case: Case, contenders: Iterable[Contender]) -> CaseSession:
        return CaseSession(pool, self.config, {x: self._timeout(case, x) for x in contenders})

    def _timeout(self, case: Case, contender: Contender) -> float:
        if self.timeout_s is not None:
            return self.timeout_s or math.inf
        settings, cost = self.config.settings, self.costs.of(case, contender)
        steps = 3 + (settings.warmup or 0) + (settings.runs or 0)
        return max(SHORTEST_DEFAULT_TIMEOUT_S, _TIMEOUT_MULTIPLE * (cost.setup + steps * cost.step))

    def judge(self, case: Case) -> Judge | None:
        variant = self.config.reference_variant
        usual = Judge(variant, self.workload.reference_name) if variant else None
        return self.workload.checks(case).judge or usual

    def reference(self, pool: WorkerPool, case: Case, spec: Spec) -> Snapshot | Fault | None:
        """The reference's tensors for `spec`; None for a workload that has no reference."""
        judge = self.judge(case)
        if judge is None:
            return None
        contender = self.config.as_reference(judge.variant)
        session = self.session(pool, case, [contender])
        session.compute(spec)
        snapshots = take_snapshots(session, self.folder.scratch)
        return snapshots.get(contender) or session.faults[contender]

    def record_faults(self, case: Case, into: Measurements, faults: dict[Contender, Fault]) -> None:
        for contender, fault in faults.items():
            reason = privacy.concealed(fault.reason, self.config.private)
            if fault.status != "unsupported":
                name = f"{case.id}-{contender.label}"
                output = privacy.concealed(fault.log.decode(errors="replace"), self.config.private)
                log = f"{output}\n{fault.status}: {reason}\n".encode(errors="replace")
                reason += f" (log: {self.folder.keep('logs', name, '.log', log)})"
            into[contender].problem = fault.status
            into[contender].reason = reason.encode(errors="replace").decode()


def record_checks(into: Measurements, checks: dict[Contender, CheckResult]) -> None:
    for contender, (error, mismatch) in checks.items():
        measurement = into[contender]
        if error is not None:
            measurement.max_error = max(error, measurement.max_error or 0)
        if mismatch and not measurement.problem:
            measurement.problem, measurement.reason = "mismatch", mismatch


def in_trouble(
    faults: dict[Contender, Fault], checks: dict[Contender, CheckResult]
) -> set[Contender]:
    broken = {each for each, fault in faults.items() if fault.status != "unsupported"}
    return broken | {each for each, check in checks.items() if check.mismatch}
