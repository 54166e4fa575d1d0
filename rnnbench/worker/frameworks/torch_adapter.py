"""Loads PyTorch."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any, Callable

import numpy
import torch

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from .. import memory
from ..protocol import Job
from ..task import OperatorTime, Task


def describe() -> dict[str, Any]:
    backends = {"ONEDNN": torch.backends.mkldnn, "MKL": torch.backends.mkl, "CUDA": torch.cuda}
    return {
        "version": str(torch.__version__),
        "numpy": numpy.__version__,
        "features": sorted(name for name, backend in backends.items() if backend.is_available()),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }


def start_gpu(index: int) -> None:
    torch.cuda.synchronize(index)


def free_gpu_bytes(index: int) -> int:
    return int(torch.cuda.mem_get_info(index)[0])


class TorchTask(Task):
    def __init__(self, job: Job) -> None:
        if job.on_gpu and job.device_index >= torch.cuda.device_count():
            raise Unsupported("this PyTorch build sees no such GPU")
        self.job = job
        self.device = torch.device("cuda", job.device_index) if job.on_gpu else torch.device("cpu")
        torch.set_num_threads(job.threads)
        torch.manual_seed(job.seed)
        if job.on_gpu:
            # As for MXNet: off, unless the user has switched TF32 on.
            tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0"
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32

    def tensor(self, values: Array) -> Any:
        return torch.from_numpy(values).to(self.device)

    def wait(self) -> None:
        if self.job.on_gpu:
            torch.cuda.synchronize(self.device)

    def peak_mb(self) -> float | None:
        return memory.gpu_mb() if self.job.on_gpu else super().peak_mb()

    def device_cleanup(self) -> Callable[[], None]:
        return torch.cuda.empty_cache if self.job.on_gpu else lambda: None

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        with torch.profiler.profile() as profiler:
            make_calls()
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(str(Path(folder, "trace.json")))
            self.timeline = Path(folder, "trace.json").read_text()
        own_time = "self_device_time_total" if self.job.on_gpu else "self_cpu_time_total"
        return [
            OperatorTime(event.key, getattr(event, own_time) / 1000, event.count)
            for event in profiler.key_averages()
            if event.key.startswith("aten::")
        ]
