"""`native`: the stock layer, in a worker started without oneDNN's RNN kernel."""

from __future__ import annotations

from ..protocol import Job, Unsupported
from .fused import Fused


def build(job: Job) -> Fused:
    if job.on_gpu:
        raise Unsupported("it turns off oneDNN, which only the CPU uses")
    return Fused(job)
