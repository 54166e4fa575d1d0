"""Refuses, before anything is built, what a variant cannot compute or cannot fit."""

from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.results.model import CaseResult, Measurement
from rnnbench.units import size_text
from rnnbench.workloads.base import Workload

_FRAMEWORK_BYTES = 200 * 2**20
_ONE_AT_A_TIME = "measured one variant at a time, not paired: together they need about {} of {}"


class Admission(NamedTuple):
    measurements: list[Measurement]
    paired: bool
    notes: list[str]


def admit(
    result: CaseResult, workload: Workload, config: WorkerConfig, available: float
) -> Admission:
    """For a case that has not begun. A resumed run asks again, since it may have more memory."""
    case, measurements, total = result.case, [], 0.0
    for contender, measurement in zip(config.contenders, result.measurements, strict=True):
        variant, network = config.variant(contender), case.of(contender)
        if measurement.skipped or measurement.problem not in (None, "not-run"):
            measurements.append(measurement)
            continue
        if reason := workload.unsupported(network, variant):
            measurements.append(replace(measurement, problem="unsupported", reason=reason))
            continue
        # On a GPU the host holds little, and the device reports its own shortage.
        need = _FRAMEWORK_BYTES + (0 if config.on_gpu else workload.memory(network, variant))
        need *= contender.instances
        reasons = [workload.too_large(network, variant, config.target(contender))]
        if need > available:
            reasons.append(
                f"needs about {size_text(need)} of memory; {size_text(available)} is free"
            )
        reason = "; ".join(filter(None, reasons))
        measurements.append(
            replace(measurement, problem="not-run" if reason else None, reason=reason)
        )
        total += 0 if reason else need
    notes = workload.notes(case)
    if total > available:
        notes.append(_ONE_AT_A_TIME.format(size_text(total), size_text(available)))
    return Admission(measurements, total <= available, notes)
