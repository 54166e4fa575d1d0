"""What is learnt of a case before it is timed, at a small shape with the same structure."""

import json
from dataclasses import dataclass, field

from rnnbench.measure.context import Context, Measurements, record_findings
from rnnbench.measure.crew import Fault
from rnnbench.measure.errand import Errand
from rnnbench.measure.tensors import discard_snapshots, largest_difference, take_snapshots
from rnnbench.measure.verify import Finding, against_reference
from rnnbench.results.model import Case, Contender
from rnnbench.workloads.base import Checks, Effect


@dataclass
class _Report:
    kernels: dict[Contender, str] = field(default_factory=dict)
    findings: dict[Contender, Finding] = field(default_factory=dict)
    faults: dict[Contender, Fault] = field(default_factory=dict)


class Inspector:
    """Sees which kernel runs, checks it against the reference, and tests that dropout drops."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._reports: dict[str, _Report] = {}

    def inspect(self, case: Case, measurements: Measurements) -> None:
        checks = self._context.workload.checks(case)
        contenders = [each for each, measurement in measurements.items() if measurement.is_timed]
        key = json.dumps([checks.small or case.spec, checks.effect, list(map(repr, contenders))])
        report = self._reports.get(key) or self._examine(case, checks, contenders)
        # A crash may be chance, so it is not held against the next case.
        if all(fault.status == "unsupported" for fault in report.faults.values()):
            self._reports[key] = report
        for contender, kernel in report.kernels.items():
            measurements[contender].kernel = kernel
        record_findings(measurements, report.findings)
        self._context.record_faults(case, measurements, report.faults)

    def _examine(self, case: Case, checks: Checks, contenders: list[Contender]) -> _Report:
        context, scratch = self._context, self._context.folder.scratch
        errand = context.errand(context.tracers, case, contenders)
        errand.build(checks.small or case.spec)
        report = _Report(errand.each("kernel"))
        if context.run.settings.verify and checks.small and errand.members:
            snapshots = take_snapshots(errand, scratch)
            truth = context.reference(context.tracers, case, checks.small)
            if isinstance(truth, Fault):
                fault = Fault("failed", f"the reference could not run: {truth.reason}", truth.log)
                errand.faults |= dict.fromkeys(errand.members, fault)
            elif truth:
                where = "a small shape"
                report.findings = against_reference(snapshots, truth, checks.tolerance, where)
            if checks.effect:
                self._test_effect(errand, checks.effect, checks.tolerance, report)
            discard_snapshots(scratch)
        errand.each("release")
        report.faults = errand.faults
        return report

    def _test_effect(
        self, errand: Errand, effect: Effect, tolerance: float, report: _Report
    ) -> None:
        snapshots = []
        for spec in (effect.without, effect.with_it):
            errand.compute(spec)
            snapshots.append(take_snapshots(errand, self._context.folder.scratch))
        for contender, with_it in snapshots[1].items():
            finding = report.findings.get(contender, Finding())
            unchanged = largest_difference(with_it, snapshots[0][contender]).error <= tolerance
            if unchanged and not finding.mismatch:
                kernel = report.kernels[contender]
                complaint = effect.complaint.format(variant=contender.label, kernel=kernel)
                report.findings[contender] = Finding(finding.error, complaint)
