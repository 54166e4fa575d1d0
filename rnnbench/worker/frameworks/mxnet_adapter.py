"""What a timed task needs of MXNet: its description, its profiler and its memory pool."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Callable

import numpy

from rnnbench.graph.ir.mxnet_api import IS_V2, context, context_of, mx

from .. import memory
from ..protocol import Job, Unsupported
from ..task import Array, OperatorTime, Task

_OMP_PAUSE_SOFT = 1
FEATURES = sorted(feature.name for feature in mx.runtime.feature_list() if feature.enabled)


def describe() -> dict[str, Any]:
    return {
        "version": mx.__version__,
        "numpy": numpy.__version__,
        "features": FEATURES,
        "gpus": _gpu_names(),
        "releases_openmp": hasattr(mx.base._LIB, "omp_pause_resource_all"),
    }


def gpu_count() -> int:
    try:
        return (mx.device if IS_V2 else mx.context).num_gpus() if "CUDA" in FEATURES else 0
    except mx.MXNetError:  # a CUDA build without a working driver
        return 0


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


def context_name(array: Any) -> str:
    """As `--ctx` spells it."""
    ctx = context_of(array)
    return f"{ctx.device_type}:{ctx.device_id}" if ctx.device_id else str(ctx.device_type)


def array_view(values: Array) -> Any:
    """NumPy's own memory as an array for Gluon to copy from. Never compute on it.

    NumPy asks for huge pages, which a user's parameters would not have.
    """
    return (mx.npx if IS_V2 else mx.nd).from_numpy(values, zero_copy=True)


def _empty_pool(ctx: Any) -> None:
    mx.nd.waitall()
    with contextlib.suppress(mx.MXNetError):  # before first use there is no pool
        ctx.empty_cache()


def release_openmp_team() -> None:
    """Copying data from NumPy gives this thread an OpenMP team beside the engine's.

    With more threads than cores, libgomp sleeps between operators, which slows cells by up to half.
    """
    with contextlib.suppress(AttributeError):
        mx.base._LIB.omp_pause_resource_all(_OMP_PAUSE_SOFT)


class MxnetTask(Task):
    runs_on_ctx = True
    """False for a task whose case names its own contexts."""

    def __init__(self, job: Job) -> None:
        if self.runs_on_ctx and job.on_gpu and job.device_index >= gpu_count():
            raise Unsupported(f"MXNet {mx.__version__} has no such GPU here")
        if job.spec.get("dtype") == "float16" and not job.on_gpu:
            raise Unsupported("MXNet computes float16 only on a GPU")
        self.job = job
        self.ctx = context(job.ctx)
        mx.random.seed(job.seed)

    def settle(self) -> None:
        release_openmp_team()

    def peak_mb(self) -> float | None:
        return memory.gpu_mb() if self.job.on_gpu else super().peak_mb()

    def device_cleanup(self) -> Callable[[], None]:
        # The pool frees nothing until the device is nearly full, which would starve other workers.
        return functools.partial(_empty_pool, self.ctx) if self.job.on_gpu else lambda: None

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
            trace = Path(folder, "profile.json").read_text()  # `dumps` writes it too
        # Every trace but a process's first begins its list with a comma, which is not JSON.
        self.timeline = trace.replace("[\n,", "[", 1)
        return [
            OperatorTime(name, totals["Total"], totals["Count"])
            for name, totals in report["Time"].get("operator", {}).items()
        ]


class SharedWorkerTask(memory.AddedMemory, MxnetTask):
    """For cases too many and too quick for a process each."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        _empty_pool(self.ctx)  # pooled memory would hide what the case needs
        self.note_memory()
