"""Provides what a timed task needs of MXNet: its description, its profiler and its memory pool."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Callable

import numpy

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import (
    IS_V2,
    RELEASE,
    context,
    context_of,
    mx,
    release_openmp_team,
    require_release,
)

from .. import memory
from ..protocol import Job
from ..task import OperatorTime, Task


def _features() -> list[str]:
    """Lists the features that MXNet was built with. Releases before 1.5 do not tell."""
    if RELEASE < (1, 5):
        return []
    listed = importlib.import_module("mxnet.runtime").feature_list()
    return sorted(feature.name for feature in listed if feature.enabled)


FEATURES = _features()
GPU_RNN_KERNEL = "cudnn" if "CUDNN" in FEATURES or RELEASE < (1, 5) else "native"
"""The RNN operator's kernel on a GPU. Before 1.5, it had no other than cuDNN's."""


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
        return int((mx.device if IS_V2 else mx.context).num_gpus())
    except mx.MXNetError:  # a CUDA build without a working driver
        return 0


def run_a_kernel(index: int) -> None:
    """Computes something small on that GPU. Raises MXNetError if this build cannot."""
    (mx.nd.ones(1, mx.gpu(index)) + 1).wait_to_read()


def start_gpu(index: int) -> None:
    # An error is ignored here: the first case raises it again, and fails only this variant.
    with contextlib.suppress(mx.MXNetError):
        run_a_kernel(index)


def free_gpu_bytes(index: int) -> int:
    return int((mx.device if IS_V2 else mx.context).gpu_memory_info(index)[0])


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
    """Spells the array's device as `--ctx` does."""
    ctx = context_of(array)
    return f"{ctx.device_type}:{ctx.device_id}" if ctx.device_id else str(ctx.device_type)


def array_view(values: Array) -> Any:
    """Wraps NumPy's own memory as an array for Gluon to copy from. Never compute on it.

    NumPy asks for huge pages, which a user's parameters would not have.
    """
    if RELEASE < (1, 5):  # it has no such view
        return mx.nd.array(values, dtype=values.dtype)
    return (mx.npx if IS_V2 else mx.nd).from_numpy(values, zero_copy=True)


def raise_pending_errors(arrays: list[Any]) -> None:
    """Raises the error of any operator that failed to compute these arrays.

    Before 1.5, `waitall` keeps quiet about a failed operator, which would then look fast.
    """
    if RELEASE < (1, 5):
        for array in arrays:
            array.wait_to_read()


def _empty_pool(ctx: Any) -> None:
    mx.nd.waitall()
    if RELEASE >= (1, 5):
        with contextlib.suppress(mx.MXNetError):  # before first use there is no pool
            ctx.empty_cache()


class MxnetTask(Task):
    runs_on_ctx = True
    """Whether it runs on `--ctx`. A task whose case names its own contexts does not."""
    profiled_from = (1, 7)
    """The first release whose profiler sees all operators of a hybridized graph."""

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

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        require_release(self.profiled_from, "a profile")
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
            make_calls()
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
    """A task that shares its worker, as its cases are too many and quick for a process each."""

    profiled_from = (1, 6)
    """The first release whose profiler counts single operators rightly.

    The profiler of 1.5 counts every operator twice, and that of 1.4 gives no totals.
    """

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        _empty_pool(self.ctx)  # pooled memory would hide what the case needs
        self.note_memory()
