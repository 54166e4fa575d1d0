"""A bare matrix product, from which this machine's arithmetic rate and bandwidth are measured."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from rnnbench.base.arrays import Array

from .protocol import Job
from .task import Task, Tensors


def _in_mxnet(job: Job, data: Array, weight: Array) -> Callable[[], Any]:
    from rnnbench.base.mxnet_api import context, mx

    x, w = (mx.nd.array(each, context(job.ctx), each.dtype) for each in (data, weight))
    return lambda: mx.nd.FullyConnected(x, w, no_bias=True, num_hidden=len(weight)).wait_to_read()


class Matmul(Task):
    def __init__(self, job: Job) -> None:
        spec = job.spec
        data = np.full((spec["rows"], spec["side"]), 0.5, spec["dtype"])
        weight = np.full((spec["side"], spec["side"]), 0.5, spec["dtype"])
        in_mxnet = spec["framework"] == "mxnet"
        self._multiply = _in_mxnet(job, data, weight) if in_mxnet else lambda: data @ weight.T

    def call(self) -> None:
        self._multiply()

    def tensors(self) -> Tensors:
        return iter(())

    def kernel(self, primitives: set[str]) -> str:
        return "matmul"
