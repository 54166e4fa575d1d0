"""Refuses, before anything is built, what cannot fit in memory or in the framework."""

from rnnbench.measure.lineup import Lineup
from rnnbench.results.model import CaseResult
from rnnbench.units import size_text
from rnnbench.workloads.base import Workload

_FRAMEWORK_BYTES = 200 * 2**20
_ONE_AT_A_TIME = "measured one variant at a time, not paired: together they need about {} of {}"


def screen(result: CaseResult, workload: Workload, lineup: Lineup, available: float) -> None:
    """Judge a case that has not begun, anew, since a resumed run may have more memory."""
    case, needs = result.case, []
    for contender, measurement in zip(lineup.contenders, result.measurements, strict=True):
        if measurement.problem not in (None, "not-run"):
            continue
        variant = lineup.variant(contender)
        # On a GPU the host holds little, and the device reports its own shortage.
        on_host = lineup.settings.ctx.startswith("cpu")
        need = _FRAMEWORK_BYTES + (workload.memory(case, variant) if on_host else 0)
        reasons = [workload.too_large(case, variant, lineup.framework(contender).features)]
        if need > available:
            reasons.append(
                f"needs about {size_text(need)} of memory; {size_text(available)} is free"
            )
        measurement.reason = "; ".join(filter(None, reasons))
        measurement.problem = "not-run" if measurement.reason else None
        if not measurement.reason:
            needs.append(need)
    result.paired = sum(needs) <= available
    result.notes = workload.notes(case)
    if not result.paired:
        result.notes.append(_ONE_AT_A_TIME.format(size_text(sum(needs)), size_text(available)))
