"""An operator's outputs in float64 NumPy. It has no gradients."""

from __future__ import annotations

from dataclasses import replace

from ..protocol import Job
from .in_numpy import InNumpy


def build(job: Job) -> InNumpy:
    """Builds the reference: the NumPy counterpart in inference, on float64 inputs."""
    task = InNumpy(replace(job, ctx="cpu", spec={**job.spec, "mode": "inference"}))
    task.arrays = [x.astype("float64") if x.dtype.kind == "f" else x for x in task.arrays]
    return task
