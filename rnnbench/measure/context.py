"""What every part of a running benchmark shares."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rnnbench.measure.cost import CostModel
from rnnbench.measure.crew import Crew, Fault
from rnnbench.measure.errand import Errand
from rnnbench.measure.lineup import Lineup
from rnnbench.measure.tensors import Snapshot, take_snapshots
from rnnbench.measure.verify import Finding
from rnnbench.results.model import Case, CaseResult, Contender, Measurement, Run
from rnnbench.results.store import RunFolder
from rnnbench.workloads.base import Spec, Workload

_TIMEOUT_MULTIPLE = 20
_SHORTEST_TIMEOUT_S = 120.0

Measurements = dict[Contender, Measurement]


@dataclass(frozen=True)
class Context:
    run: Run
    workload: Workload
    lineup: Lineup
    folder: RunFolder
    costs: CostModel
    timers: Crew
    tracers: Crew
    """Workers that show which kernels run, and so are never timed."""
    clock: Callable[[], float] = time.monotonic

    def drafts(self, result: CaseResult) -> Measurements:
        """Copies to work on, so that an interruption leaves a case with whole passes only."""
        return dict(zip(self.run.contenders, map(copy.copy, result.measurements), strict=True))

    def errand(self, crew: Crew, case: Case, contenders: Iterable[Contender]) -> Errand:
        return Errand(crew, self.lineup, {each: self._timeout(case, each) for each in contenders})

    def _timeout(self, case: Case, contender: Contender) -> float:
        if self.run.timeout_s is not None:
            return self.run.timeout_s or math.inf
        settings, cost = self.run.settings, self.costs.of(case, contender)
        steps = 3 + (settings.warmup or 0) + (settings.runs or 0)
        return max(_SHORTEST_TIMEOUT_S, _TIMEOUT_MULTIPLE * (cost.setup + steps * cost.step))

    def reference(self, crew: Crew, case: Case, spec: Spec) -> Snapshot | Fault | None:
        """The reference's tensors for `spec`; None for a workload that has no reference."""
        contender = self.lineup.reference
        if contender is None:
            return None
        errand = self.errand(crew, case, [contender])
        errand.compute(spec)
        snapshots = take_snapshots(errand, self.folder.scratch)
        return snapshots.get(contender) or errand.faults[contender]

    def record_faults(self, case: Case, into: Measurements, faults: dict[Contender, Fault]) -> None:
        for contender, fault in faults.items():
            reason = fault.reason
            if fault.status != "unsupported":
                name = f"{case.id}-{contender.label}"
                log = fault.log + f"\n{fault.status}: {reason}\n".encode(errors="replace")
                reason += f" (log: {self.folder.keep_log(name, log)})"
            into[contender].problem = fault.status
            into[contender].reason = reason.encode(errors="replace").decode()


def record_findings(into: Measurements, findings: dict[Contender, Finding]) -> None:
    for contender, (error, mismatch) in findings.items():
        measurement = into[contender]
        if error is not None:
            measurement.max_error = max(error, measurement.max_error or 0)
        if mismatch and not measurement.problem:
            measurement.problem, measurement.reason = "mismatch", mismatch
