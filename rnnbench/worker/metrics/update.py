"""`mxnet`: one update of an MXNet metric, and reading its value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2, context, gluon_array, mx

from ..frameworks.mxnet_adapter import SharedWorkerTask, context_name, gpu_count
from ..protocol import Job
from ..task import Tensors
from .data import TOP_K, labels_and_predictions
from .kinds import kind_of

_OPTIONS: dict[str, dict[str, object]] = {
    "top_k_acc": {"top_k": TOP_K},
    "perplexity": {"ignore_label": None},
}


_METRICS = mx.gluon.metric if IS_V2 else mx.metric


def registered() -> list[str]:
    """Lists the names of the metrics in MXNet's registry."""
    return sorted(mx.registry.get_registry(_METRICS.EvalMetric))


class MetricUpdate(SharedWorkerTask):
    runs_on_ctx = False

    def __init__(self, job: Job) -> None:
        name, params = job.spec["metric"], job.spec["params"]
        # Memory is read from the GPU only in a case that uses it.
        is_on_cpu = params["label_ctx"] == params["prediction_ctx"] == "cpu"
        super().__init__(replace(job, ctx="cpu") if is_on_cpu else job)
        contexts = [context(params[role]) for role in ("label_ctx", "prediction_ctx")]
        if any(each.device_type == "gpu" and each.device_id >= gpu_count() for each in contexts):
            raise Unsupported(f"MXNet {mx.__version__} has no such GPU here")
        if name not in registered():
            raise Unsupported(f"MXNet {mx.__version__} has no such metric")
        if kind_of(name) == "top_k_acc" and params["classes"] < TOP_K:
            raise Unsupported(f"it takes the top {TOP_K} classes, so it needs at least that many")
        if IS_V2:
            mx.npx.set_np()
        self._metric = _METRICS.create(name, **_OPTIONS.get(kind_of(name), {}))
        self._labels, self._predictions = map(gluon_array, labels_and_predictions(job), contexts)
        mx.nd.waitall()

    def restore(self) -> None:
        self._metric.reset()
        mx.nd.waitall()

    def call(self) -> None:
        self._metric.update([self._labels], [self._predictions])
        # MXNet 2.0 updates asynchronously; reading the value waits for it.
        self._value = float(self._metric.get()[1])

    def tensors(self) -> Tensors:
        yield "value", np.array([self._value])

    def devices(self) -> set[str]:
        return {context_name(self._labels), context_name(self._predictions)}

    def kernel(self, primitives: set[str]) -> str:
        return "metric"
