"""Decides from saved tensors who computed the right thing."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rnnbench.measure.tensors import Difference, Snapshot, largest_difference
from rnnbench.results.model import Contender


class Finding(NamedTuple):
    error: float | None = None
    mismatch: str = ""
    """Empty if the contender is right."""


def _not_finite(contender: Contender, snapshot: Snapshot) -> Finding:
    return Finding(None, f"{contender.label}'s {snapshot.not_finite[0]} is not finite")


def _finding(difference: Difference, tolerance: float, blame: str, other: str) -> Finding:
    error, tensor = difference
    if error <= tolerance:
        return Finding(error)
    if error == math.inf:
        return Finding(None, f"{blame}: {tensor} is missing or shaped unlike {other}")
    amount = f"by {error:.2g} (limit {tolerance:g})"
    return Finding(error, f"{blame}: {tensor} differs from {other} {amount}")


def against_reference(
    snapshots: Mapping[Contender, Snapshot], reference: Snapshot, tolerance: float, where: str
) -> dict[Contender, Finding]:
    return {
        each: _not_finite(each, snapshot)
        if snapshot.not_finite
        else _finding(
            largest_difference(snapshot, reference),
            tolerance,
            f"{each.label} is wrong",
            f"the float64 NumPy reference at {where}",
        )
        for each, snapshot in snapshots.items()
    }


def among_variants(
    snapshots: Mapping[Contender, Snapshot],
    tolerance: float,
    reference: Callable[[], Snapshot | None],
) -> dict[Contender, Finding]:
    """Compare each with the first. The slow reference is asked only on a dispute or for a loner."""
    findings = {each: _not_finite(each, got) for each, got in snapshots.items() if got.not_finite}
    finite = {each: got for each, got in snapshots.items() if each not in findings}
    if not finite:
        return findings
    anchor, *others = finite
    differences = {each: largest_difference(finite[each], finite[anchor]) for each in others}
    agreeing = [each for each in differences.values() if each.error <= tolerance]
    if (not others or len(agreeing) < len(others)) and (truth := reference()):
        return findings | against_reference(finite, truth, tolerance, "this shape")
    blame = "one side is wrong, with no reference to say which"
    for each, difference in differences.items():
        findings[each] = _finding(difference, tolerance, blame, f"{anchor.label}'s")
    if agreeing or not others:
        findings[anchor] = Finding(max(agreeing).error if agreeing else None)
    else:
        findings[anchor] = _finding(
            differences[others[0]], tolerance, blame, f"{others[0].label}'s"
        )
    return findings
