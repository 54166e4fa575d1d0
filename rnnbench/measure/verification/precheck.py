"""Tries a case before it is timed, at a small shape with the same structure."""

import json
from dataclasses import dataclass, field

from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.harness import Harness, Measurements, in_trouble, record_checks
from rnnbench.measure.verification import tensors
from rnnbench.measure.verification.verdicts import CheckResult, against_reference
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.workloads.base import ENGINE_WRAPPERS, Checks, Effect, ExtraCheck, Spec

_GENERATED_KERNEL = "_FusedOp"
"""The name that MXNet's profiler gives to pointwise operators that it has joined."""


@dataclass
class _Report:
    kernels: dict[Contender, str] = field(default_factory=dict)
    launches: dict[Contender, dict[str, float]] = field(default_factory=dict)
    """How often MXNet ran each operator in one call on a GPU."""
    checks: dict[Contender, CheckResult] = field(default_factory=dict)
    faults: dict[Contender, Fault] = field(default_factory=dict)
    reused: set[Contender] = field(default_factory=set)


class Precheck:
    """Sees which kernel runs, checks it against the reference, and tests that options act."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._reports: dict[str, _Report] = {}

    def run(self, result: CaseResult) -> list[Measurement]:
        """Checks the case at a small shape, and returns its measurements with what was found."""
        measurements = self._harness.copy_measurements(result)
        timed = [each for each, measurement in measurements.items() if measurement.is_timed]
        for network, contenders in result.case.networks(timed):
            self._check(network, contenders, measurements)
        return list(measurements.values())

    def _check(self, case: Case, contenders: list[Contender], measurements: Measurements) -> None:
        """Examines one network, or reuses an earlier report, and records that in `measurements`."""
        config, workload = self._harness.config, self._harness.workload
        checks = workload.checks(case)
        key = json.dumps([checks.small or case.spec, checks.effects, list(map(repr, contenders))])
        report = self._reports.get(key)
        if report is None:
            report = self._examine(case, checks, contenders, measurements)
            # An earlier case may have corrupted the worker, so only a fresh one can be blamed.
            if report.reused & in_trouble(report.faults, report.checks):
                self._harness.tracing_pool.stop()
                report = self._examine(case, checks, contenders, measurements)
        # A crash may be chance, so it is not held against the next case.
        if all(fault.status == "unsupported" for fault in report.faults.values()):
            self._reports[key] = report
        for contender, kernel in report.kernels.items():
            variant, target = config.variant(contender), config.target(contender)
            measurements[contender].kernel = kernel
            measurements[contender].note = workload.row_note(case, variant, kernel, target)
        self._record_gpu_use(checks.small or case.spec, report, measurements)
        record_checks(measurements, report.checks)
        self._harness.record_faults(case, measurements, report.faults)

    def _record_gpu_use(self, spec: Spec, report: _Report, measurements: Measurements) -> None:
        config = self._harness.config
        if not config.on_gpu:
            return
        steps = self._harness.workload.time_steps(spec)
        for contender in report.kernels:
            measurements[contender].tf32 = config.allows_tf32(contender)
            # A fused layer's graph has no pointwise operators to join.
            has_pointwise = not steps or config.variant(contender).stepwise
            if has_pointwise and config.has_unseen_pointwise_fusion(contender):
                measurements[contender].pointwise_fusion = True
        for contender, launches in report.launches.items():
            measurement = measurements[contender]
            measurement.pointwise_fusion = any(_GENERATED_KERNEL in name for name in launches)
            if steps and config.variant(contender).stepwise:
                # An operator that runs once for the whole sequence rounds down to nothing.
                counts = (n for name, n in launches.items() if not ENGINE_WRAPPERS.search(name))
                measurement.operators_per_step = int(sum(count // steps for count in counts))

    def _launches(self, workers: CaseWorkers) -> dict[Contender, dict[str, float]]:
        """Returns how often each MXNet worker runs each operator in a call; nothing on a CPU."""
        config = self._harness.config
        if not config.on_gpu:
            return {}
        in_mxnet = [x for x in workers.members if config.variant(x).framework == "mxnet"]
        return {k: x for k, x in workers.request_all("launches", only=in_mxnet).items() if x}

    def _examine(
        self, case: Case, checks: Checks, contenders: list[Contender], measurements: Measurements
    ) -> _Report:
        """Runs the small shape in tracing workers, and reports kernels, checks and faults."""
        harness, scratch = self._harness, self._harness.folder.scratch
        workers = harness.workers_for(harness.tracing_pool, case, contenders)
        workers.build(checks.small or case.spec)
        report = _Report(workers.request_all("kernel"))
        report.launches = self._launches(workers)
        # The limits below depend on this. `_check` records it too, since it may reuse a report.
        self._record_gpu_use(checks.small or case.spec, report, measurements)
        judge = harness.judge(case)
        if harness.config.procedure.verify and checks.small and workers.members:
            snapshots = tensors.take_snapshots(workers, scratch)
            snapshots = tensors.with_gpu_limits(snapshots, case, measurements)
            truth = harness.reference(harness.tracing_pool, case, checks.small)
            optional = checks.reference == "if it can"
            if isinstance(truth, Fault) and not optional:
                fault = Fault("failed", f"the reference could not run: {truth.reason}", truth.log)
                workers.faults |= dict.fromkeys(workers.members, fault)
            elif judge and isinstance(truth, tensors.Snapshot):
                where = f"{judge.name} at a small shape"
                report.checks = against_reference(
                    snapshots, truth, checks.tolerance, where, partial=optional
                )
                self._name_known_faults(workers, report)
                if checks.extra:
                    self._check_extra(workers, case, checks.extra, judge.name, report)
            for effect in checks.effects:
                self._test_effect(workers, effect, checks.tolerance, report)
            tensors.discard_snapshots(scratch)
        workers.request_all("release")
        report.faults, report.reused = workers.faults, workers.reused
        return report

    def _name_known_faults(self, workers: CaseWorkers, report: _Report) -> None:
        """Adds to each mismatch its cause, where the worker knows of one."""
        wrong = [each for each, check in report.checks.items() if check.mismatch]
        for contender, cause in (
            workers.request_all("known_fault", only=wrong).items() if wrong else ()
        ):
            if cause:
                error, mismatch = report.checks[contender]
                report.checks[contender] = CheckResult(error, f"{mismatch}; {cause}")

    def _check_extra(
        self, workers: CaseWorkers, case: Case, extra: ExtraCheck, judge: str, report: _Report
    ) -> None:
        """Compares the variants with the reference on further values.

        Its limit is wider, so only a failure counts, and not the size of a passing error.
        """
        harness = self._harness
        truth = harness.reference(harness.tracing_pool, case, extra.spec)
        if not isinstance(truth, tensors.Snapshot):
            return  # the user's own code refuses these values
        workers.compute(extra.spec)
        snapshots = tensors.take_snapshots(workers, harness.folder.scratch)
        found = against_reference(snapshots, truth, extra.tolerance, f"{judge} {extra.where}")
        for contender, (error, mismatch) in found.items():
            if mismatch and not report.checks[contender].mismatch:
                report.checks[contender] = CheckResult(error, f"{mismatch}; {extra.hint}")

    def _test_effect(
        self, workers: CaseWorkers, effect: Effect, tolerance: float, report: _Report
    ) -> None:
        """Records a mismatch for each contender whose output an option leaves unchanged."""
        snapshots = []
        for spec in (effect.without, effect.with_it):
            workers.compute(spec)
            snapshots.append(tensors.take_snapshots(workers, self._harness.folder.scratch))
        for contender, with_it in snapshots[1].items():
            earlier = report.checks.get(contender, CheckResult())
            unchanged = (
                tensors.largest_difference(with_it, snapshots[0][contender]).error <= tolerance
            )
            if unchanged and (effect.explains_errors or not earlier.mismatch):
                kernel = report.kernels[contender]
                complaint = effect.complaint.format(variant=contender.label, kernel=kernel)
                report.checks[contender] = CheckResult(earlier.error, complaint)
