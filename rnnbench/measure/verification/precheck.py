"""What is learnt of a case before it is timed, at a small shape with the same structure."""

import json
from dataclasses import dataclass, field

from rnnbench.measure.context import Context, Measurements, in_trouble, record_checks
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.execution.session import CaseSession
from rnnbench.measure.verification import tensors
from rnnbench.measure.verification.verdicts import CheckResult, against_reference
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.workloads.base import Checks, Effect


@dataclass
class _Report:
    kernels: dict[Contender, str] = field(default_factory=dict)
    checks: dict[Contender, CheckResult] = field(default_factory=dict)
    faults: dict[Contender, Fault] = field(default_factory=dict)
    reused: set[Contender] = field(default_factory=set)


class Precheck:
    """Sees which kernel runs, checks it against the reference, and tests that options act."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._reports: dict[str, _Report] = {}

    def run(self, result: CaseResult) -> list[Measurement]:
        """The case's measurements, with what the check found."""
        measurements = self._context.copies(result)
        timed = [each for each, measurement in measurements.items() if measurement.is_timed]
        for network, contenders in result.case.networks(timed):
            self._check(network, contenders, measurements)
        return list(measurements.values())

    def _check(self, case: Case, contenders: list[Contender], measurements: Measurements) -> None:
        config, workload = self._context.config, self._context.workload
        checks = workload.checks(case)
        key = json.dumps([checks.small or case.spec, checks.effects, list(map(repr, contenders))])
        report = self._reports.get(key)
        if report is None:
            report = self._examine(case, checks, contenders)
            # An earlier case may have corrupted the worker, so only a fresh one can be blamed.
            if report.reused & in_trouble(report.faults, report.checks):
                self._context.tracing_pool.stop()
                report = self._examine(case, checks, contenders)
        # A crash may be chance, so it is not held against the next case.
        if all(fault.status == "unsupported" for fault in report.faults.values()):
            self._reports[key] = report
        for contender, kernel in report.kernels.items():
            variant, target = config.variant(contender), config.target(contender)
            measurements[contender].kernel = kernel
            measurements[contender].note = workload.row_note(case, variant, kernel, target)
        record_checks(measurements, report.checks)
        self._context.record_faults(case, measurements, report.faults)

    def _examine(self, case: Case, checks: Checks, contenders: list[Contender]) -> _Report:
        context, scratch = self._context, self._context.folder.scratch
        session = context.session(context.tracing_pool, case, contenders)
        session.build(checks.small or case.spec)
        report = _Report(session.call_all("kernel"))
        judge = context.judge(case)
        if context.config.settings.verify and checks.small and session.members:
            snapshots = tensors.take_snapshots(session, scratch)
            truth = context.reference(context.tracing_pool, case, checks.small)
            optional = checks.reference == "if it can"
            if isinstance(truth, Fault) and not optional:
                fault = Fault("failed", f"the reference could not run: {truth.reason}", truth.log)
                session.faults |= dict.fromkeys(session.members, fault)
            elif judge and isinstance(truth, tensors.Snapshot):
                where = f"{judge.name} at a small shape"
                report.checks = against_reference(
                    snapshots, truth, checks.tolerance, where, partial=optional
                )
            for effect in checks.effects:
                self._test_effect(session, effect, checks.tolerance, report)
            tensors.discard_snapshots(scratch)
        session.call_all("release")
        report.faults, report.reused = session.faults, session.reused
        return report

    def _test_effect(
        self, session: CaseSession, effect: Effect, tolerance: float, report: _Report
    ) -> None:
        snapshots = []
        for spec in (effect.without, effect.with_it):
            session.compute(spec)
            snapshots.append(tensors.take_snapshots(session, self._context.folder.scratch))
        for contender, with_it in snapshots[1].items():
            earlier = report.checks.get(contender, CheckResult())
            unchanged = (
                tensors.largest_difference(with_it, snapshots[0][contender]).error <= tolerance
            )
            if unchanged and (effect.explains_errors or not earlier.mismatch):
                kernel = report.kernels[contender]
                complaint = effect.complaint.format(variant=contender.label, kernel=kernel)
                report.checks[contender] = CheckResult(earlier.error, complaint)
