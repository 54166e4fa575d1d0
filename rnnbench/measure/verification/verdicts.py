"""Decides from saved tensors who computed the right thing."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rnnbench.base.accuracy import error_text
from rnnbench.measure.verification.tensors import Difference, Snapshot, largest_difference
from rnnbench.results.model import Contender


class CheckResult(NamedTuple):
    error: float | None = None
    mismatch: str = ""
    """Why the contender is wrong. It is empty if it is right."""


def _not_finite(contender: Contender, snapshot: Snapshot) -> CheckResult:
    return CheckResult(None, f"{contender.label}'s {snapshot.not_finite[0]} is not finite")


def _judged(difference: Difference, tolerance: float, blame: str, other: str) -> CheckResult:
    """Turns a difference into a check's result, with a message if it is past the tolerance."""
    error, tensor, least_limit = difference
    tolerance = max(tolerance, least_limit)
    if error <= tolerance:
        return CheckResult(error)
    if error == math.inf:
        return CheckResult(None, f"{blame}: {tensor} is missing or shaped unlike {other}")
    amount = f"by {error:.2g} (limit {tolerance:g})"
    return CheckResult(error, f"{blame}: {tensor} differs from {other} {amount}")


def against_reference(
    snapshots: Mapping[Contender, Snapshot],
    reference: Snapshot,
    tolerance: float,
    name: str,
    partial: bool = False,
) -> dict[Contender, CheckResult]:
    return {
        each: _not_finite(each, snapshot)
        if snapshot.not_finite
        else _judged(
            largest_difference(snapshot, reference, partial),
            tolerance,
            f"{each.label} is wrong",
            name,
        )
        for each, snapshot in snapshots.items()
    }


def approximations(
    snapshots: Mapping[Contender, Snapshot],
    truth: Snapshot,
    limit: float,
    known: Mapping[Contender, float],
) -> dict[Contender, CheckResult]:
    """Judges approximate variants by their error against `truth`.

    `known` holds the errors that workers have measured on further inputs.
    """
    results = {}
    for each, snapshot in snapshots.items():
        error, tensor, _ = max(
            largest_difference(snapshot, truth, outputs_only=True),
            Difference(known.get(each, 0.0), "an output"),
            key=lambda found: round(found.error, 6),
        )
        past = f"{each.label} errs by {error_text(error)} in {tensor}, "
        past += f"past --max-error {100 * limit:g}%"
        if snapshot.not_finite:
            results[each] = _not_finite(each, snapshot)
        elif error == math.inf:
            results[each] = CheckResult(None, f"{each.label}'s {tensor} has the wrong shape")
        else:
            results[each] = CheckResult(error, past if error > limit else "")
    return results


def against_partial_reference(
    snapshots: Mapping[Contender, Snapshot], reference: Snapshot, tolerance: float, name: str
) -> dict[Contender, CheckResult]:
    """Checks variants on the tensors that the reference has, then against each other on all.

    Only those that pass the first check take part in the second.
    """
    results = against_reference(snapshots, reference, tolerance, name, partial=True)
    passed = {each: got for each, got in snapshots.items() if not results[each].mismatch}
    for each, (error, mismatch) in among_variants(passed, tolerance, lambda: None).items():
        results[each] = CheckResult(max(error or 0, results[each].error or 0), mismatch)
    return results


def among_variants(
    snapshots: Mapping[Contender, Snapshot],
    tolerance: float,
    reference: Callable[[], Snapshot | None],
    name: str = "the reference",
) -> dict[Contender, CheckResult]:
    """Compares each variant with the first, or with the reference if they differ or are alone.

    The reference is slow, so it is computed only then.
    """
    results = {each: _not_finite(each, got) for each, got in snapshots.items() if got.not_finite}
    finite = {each: got for each, got in snapshots.items() if each not in results}
    if not finite:
        return results
    first, *others = finite
    differences = {each: largest_difference(finite[each], finite[first]) for each in others}
    agreeing = [
        each for each in differences.values() if each.error <= max(tolerance, each.least_limit)
    ]
    if (not others or len(agreeing) < len(others)) and (truth := reference()):
        return results | against_reference(finite, truth, tolerance, f"{name} at this shape")
    blame = "the variants disagree, and no reference could run to show which is wrong"
    for each, difference in differences.items():
        results[each] = _judged(difference, tolerance, blame, f"{first.label}'s")
    if agreeing or not others:
        results[first] = CheckResult(max(agreeing).error if agreeing else None)
    else:
        results[first] = _judged(differences[others[0]], tolerance, blame, f"{others[0].label}'s")
    return results
