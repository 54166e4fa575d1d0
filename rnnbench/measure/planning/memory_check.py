"""Refuses, before anything is built, what a variant cannot compute or cannot fit."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.base.units import size_text
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.workloads.base import Workload

_FRAMEWORK_BYTES = 200 * 2**20
_HOST, _GPU = "memory", "GPU memory"


class FreeMemory(NamedTuple):
    host_bytes: float = math.inf
    gpu_bytes: float = math.inf


class Admission(NamedTuple):
    measurements: list[Measurement]
    paired: bool
    notes: list[str]


def admit(
    result: CaseResult, workload: Workload, config: WorkerConfig, memory: FreeMemory
) -> Admission:
    """Decides which variants can compute a case that has not begun, and whether they fit together.

    A resumed run asks again, as it may have more memory.
    """
    free = {_HOST: memory.host_bytes, _GPU: memory.gpu_bytes}
    measurements, together = [], dict.fromkeys(free, 0.0)
    for contender, measurement in zip(config.contenders, result.measurements, strict=True):
        variant, network = config.variant(contender), result.case.of(contender)
        if measurement.skipped or measurement.problem not in (None, "not-run"):
            measurements.append(measurement)
            continue
        if reason := workload.unsupported(network, variant):
            measurements.append(replace(measurement, problem="unsupported", reason=reason))
            continue
        needs = _needs(network, contender, workload, config)
        reasons = [workload.too_large(network, variant, config.target(contender))] + [
            f"needs about {size_text(need)} of {kind}; {size_text(free[kind])} is free"
            for kind, need in needs.items()
            if need > free[kind]
        ]
        reason = "; ".join(filter(None, reasons))
        measurements.append(
            replace(measurement, problem="not-run" if reason else None, reason=reason)
        )
        if not reason:
            together = {kind: together[kind] + needs[kind] for kind in free}
    shortages = [
        f"measured one variant at a time, not paired: together they need about {size_text(need)} "
        f"of {kind}, and {size_text(free[kind])} is free"
        for kind, need in together.items()
        if need > free[kind]
    ]
    return Admission(measurements, not shortages, workload.notes(result.case) + shortages)


def _needs(
    case: Case, contender: Contender, workload: Workload, config: WorkerConfig
) -> dict[str, float]:
    """Returns the bytes of host and GPU memory that all the contender's instances need."""
    variant = config.variant(contender)
    gpu_bytes = workload.gpu_memory(case, variant) if config.on_gpu else 0.0
    host_bytes = 0.0 if gpu_bytes else workload.memory(case, variant)
    return {
        _HOST: (_FRAMEWORK_BYTES + host_bytes) * contender.instances,
        _GPU: gpu_bytes * contender.instances,
    }
