"""Loads MXNet and hides the differences between 1.9 and 2.0."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import subprocess
import tempfile
from typing import Any, Callable

import numpy

from .. import memory
from ..protocol import Job, Unsupported
from ..task import Array, OperatorTime, Task
from .mxnet_import import import_mxnet

mx = import_mxnet()
_OMP_PAUSE_SOFT = 1
IS_V2 = int(mx.__version__.split(".")[0]) >= 2
FEATURES = sorted(feature.name for feature in mx.runtime.feature_list() if feature.enabled)


def describe() -> dict[str, Any]:
    return {
        "version": mx.__version__,
        "numpy": numpy.__version__,
        "features": FEATURES,
        "gpus": _gpu_names(),
    }


def gpu_count() -> int:
    return (mx.device if IS_V2 else mx.context).num_gpus() if "CUDA" in FEATURES else 0


def _gpu_names() -> list[str]:
    count = gpu_count()
    if not count:
        return []
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        models = sorted(set(subprocess.check_output(query, text=True, timeout=30).splitlines()))
    except (OSError, subprocess.SubprocessError):
        models = []
    # nvidia-smi numbers devices its own way, so a mixed machine cannot be told apart by index.
    return [" or ".join(models) or "CUDA device on " + platform.machine()] * count


def context(name: str) -> Any:
    kind, _, index = name.partition(":")
    return getattr(mx, kind)(int(index or 0))


def context_of(array: Any) -> Any:
    return array.device if IS_V2 and isinstance(array, mx.np.ndarray) else array.context


def context_name(array: Any) -> str:
    """As `--ctx` spells it."""
    ctx = context_of(array)
    return f"{ctx.device_type}:{ctx.device_id}" if ctx.device_id else str(ctx.device_type)


def gluon_array(values: Array, ctx: Any) -> Any:
    """An array of the kind that this version's Gluon takes."""
    if IS_V2:
        return mx.np.array(values, dtype=values.dtype, device=ctx)
    return mx.nd.array(values, dtype=values.dtype, ctx=ctx)


class MxnetTask(Task):
    def __init__(self, job: Job) -> None:
        if job.spec.get("dtype") == "float16" and not job.on_gpu:
            raise Unsupported("MXNet computes float16 only on a GPU")
        self.job = job
        self.ctx = context(job.ctx)
        mx.random.seed(job.seed)

    def settle(self) -> None:
        # Copying our data from NumPy gave this thread an OpenMP team beside the engine's. With more
        # threads than cores, libgomp sleeps between operators, which slows cells by up to half.
        with contextlib.suppress(AttributeError):
            mx.base._LIB.omp_pause_resource_all(_OMP_PAUSE_SOFT)

    def peak_mb(self) -> float | None:
        if not self.job.on_gpu:
            return super().peak_mb()
        # The pool keeps what it has allocated, so what the process holds now is its peak.
        query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,nounits"]
        try:
            for line in subprocess.check_output(query, text=True, timeout=30).splitlines():
                pid, _, used = line.partition(",")
                if pid == str(os.getpid()):
                    return float(used)
        except (OSError, ValueError, subprocess.SubprocessError):
            pass
        return None

    def profile(self, take_steps: Callable[[], None]) -> list[OperatorTime]:
        # MXNet deletes whatever stands at `filename`, so that must be a path of our own.
        with tempfile.TemporaryDirectory() as folder:
            mx.profiler.set_config(
                profile_symbolic=True,
                profile_imperative=True,
                profile_memory=False,
                profile_api=False,
                aggregate_stats=True,
                continuous_dump=False,
                filename=os.path.join(folder, "profile.json"),
            )
            mx.profiler.set_state("run")
            take_steps()
            mx.profiler.set_state("stop")
        report = json.loads(mx.profiler.dumps(reset=True, format="json"))
        return [
            OperatorTime(name, totals["Total"], totals["Count"])
            for name, totals in report["Time"].get("operator", {}).items()
        ]


class SharedWorkerTask(MxnetTask):
    """For cases too many and too quick for a process each: memory is what the case adds."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        # Pooled memory would hide what the case needs. Before first use there is no pool.
        with contextlib.suppress(mx.MXNetError):
            self.ctx.empty_cache()
        memory.reset_peak()
        self._before_mb = super().peak_mb() or 0.0

    def peak_mb(self) -> float | None:
        peak = super().peak_mb()
        return None if peak is None else max(peak - self._before_mb, 0.0)
