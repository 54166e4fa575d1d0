"""Verifies a case's variants at the shapes at which they were timed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.harness import Harness, Measurements
from rnnbench.measure.verification import verdicts
from rnnbench.measure.verification.tensors import (
    Snapshot,
    discard_snapshots,
    take_snapshots,
    with_gpu_limits,
)
from rnnbench.results.model import Case, Contender
from rnnbench.workloads.base import SecondOpinion

Snapshots = Mapping[Contender, Snapshot]


@dataclass
class Findings:
    checks: dict[Contender, verdicts.CheckResult] = field(default_factory=dict)
    faults: dict[Contender, Fault] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def save_tensors(
    harness: Harness, workers: CaseWorkers, case: Case, has_peers: bool
) -> dict[Contender, Snapshot]:
    """Saves the results of the last timed call, so that the steady state is what gets checked.

    A mixed case's warmed blocks make one more call at each shape to check. Where those cannot be
    compared, as with dropout, the workers compute a spec that can.
    """
    scratch = harness.folder.scratch
    shapes = harness.workload.checks(case).shapes
    not_finite: dict[Contender, Snapshot] = {}
    for network, members in case.networks(workers.members):
        compared = harness.workload.checks(network).compared
        if compared != network.spec:
            timed = take_snapshots(workers, scratch, keep=False, only=members, shapes=shapes)
            not_finite |= {each: got for each, got in timed.items() if got.not_finite}
            workers.compute(compared, members)
    keep = has_peers or harness.config.reference_variant is not None
    return take_snapshots(workers, scratch, keep=keep, shapes=shapes) | not_finite


def verify_case(
    harness: Harness,
    case: Case,
    snapshots: Snapshots,
    measurements: Measurements,
    own_errors: Mapping[Contender, float],
) -> Findings:
    """Compares the saved tensors network by network, and then deletes them."""
    # The run's own order, so that verdicts do not depend on which worker started first.
    sound = [each for each in measurements if each in snapshots and not measurements[each].problem]
    findings = Findings()
    for network, members in case.networks(sound):
        its = with_gpu_limits({each: snapshots[each] for each in members}, network, measurements)
        found = _Verifier(harness, network).verify(its, own_errors)
        findings.checks |= found.checks
        findings.faults |= found.faults
        findings.notes += found.notes
    discard_snapshots(harness.folder.scratch)
    return findings


class _Verifier:
    def __init__(self, harness: Harness, case: Case) -> None:
        self._harness, self._case = harness, case
        self._checks, judge = harness.workload.checks(case), harness.judge(case)
        self._name = judge.name if judge else ""
        self._found = Findings()
        self._failure: Fault | None = None
        """Why the reference could not run, once it was tried."""

    def verify(self, snapshots: Snapshots, own_errors: Mapping[Contender, float]) -> Findings:
        """Compares the variants' tensors, and returns what that found.

        `own_errors` are those that approximate variants measured on further inputs.
        """
        baseline = self._harness.config.procedure.baseline
        order = sorted(snapshots, key=lambda each: each.label != baseline)
        exact = {each: snapshots[each] for each in order if not each.approximate}
        if exact:
            self._verify_exact(exact)
        if self._checks.second_opinion:
            self._ask_again(self._checks.second_opinion)
        if loose := {each: got for each, got in snapshots.items() if each.approximate}:
            right = (exact[x] for x, check in self._found.checks.items() if not check.mismatch)
            self._verify_approximations(loose, next(right, None) or self._truth, own_errors)
        return self._found

    @cached_property
    def _truth(self) -> Snapshot | None:
        """Computes the reference's tensors once; None if there is no reference or it fails."""
        harness = self._harness
        if harness.workload.measuring.fresh_first_pass:
            harness.timing_pool.stop()  # frees their memory; the next case gets new ones anyway
        checks = self._checks
        truth = harness.reference(harness.timing_pool, self._case, checks.compared, checks.shapes)
        if isinstance(truth, Fault):
            self._failure = truth
            return None
        return truth

    def _verify_exact(self, snapshots: Snapshots) -> None:
        found, tolerance, name = self._found, self._checks.tolerance, self._name
        when = self._checks.reference
        if when == "to decide":
            found.checks = verdicts.among_variants(snapshots, tolerance, lambda: self._truth, name)
            if self._failure and len(snapshots) == 1:
                cause = self._failure.reason
                found.notes.append(
                    f"verified at a small shape only, since the reference failed: {cause}"
                )
            return
        truth, failure = self._truth, self._failure
        if truth and when == "always":
            found.checks = verdicts.against_reference(snapshots, truth, tolerance, name)
        elif truth:
            found.checks = verdicts.against_partial_reference(snapshots, truth, tolerance, name)
        elif failure and when == "always":
            fault = Fault("failed", f"{name} could not run: {failure.reason}", failure.log)
            found.faults |= dict.fromkeys(snapshots, fault)
        elif failure:
            found.checks = verdicts.among_variants(snapshots, tolerance, lambda: None, name)
            found.notes.append(
                f"checked only against each other, with no reference: {failure.reason}"
            )

    def _ask_again(self, opinion: SecondOpinion) -> None:
        """Rechecks the mismatched contenders against the reference, on a spec that rounds less.

        Only finite differences are rechecked. A first verdict stands unless the second clears it.
        """
        harness, first = self._harness, self._found.checks
        doubted = {each: x.error for each, x in first.items() if x.mismatch and x.error}
        if not doubted:
            return
        workers = harness.workers_for(harness.timing_pool, self._case, doubted)
        workers.compute(opinion.spec)
        snapshots = take_snapshots(workers, harness.folder.scratch, shapes=opinion.shapes)
        harness.timing_pool.stop()
        truth = harness.reference(harness.timing_pool, self._case, opinion.spec, opinion.shapes)
        if not isinstance(truth, Snapshot):
            return
        second = verdicts.against_reference(snapshots, truth, self._checks.tolerance, self._name)
        for each, check in second.items():
            if not check.mismatch:
                first[each] = check
                note = opinion.note.format(error=doubted[each])
                self._found.notes.append(f"{each.label} was {note}")

    def _verify_approximations(
        self, got: Snapshots, truth: Snapshot | None, own_errors: Mapping[Contender, float]
    ) -> None:
        if truth is None:
            fault = Fault("failed", "its error is unknown, since no exact variant ran")
            self._found.faults |= dict.fromkeys(got, fault)
        else:
            limit = self._harness.config.procedure.max_error or 0.0
            self._found.checks |= verdicts.approximations(got, truth, limit, own_errors)
