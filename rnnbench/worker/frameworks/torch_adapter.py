"""Loads PyTorch."""

from __future__ import annotations

from typing import Any, Callable

import numpy
import torch

from ..protocol import Job, Unsupported
from ..task import Array, OperatorTime, Task


def describe() -> dict[str, Any]:
    backends = {"ONEDNN": torch.backends.mkldnn, "MKL": torch.backends.mkl, "CUDA": torch.cuda}
    return {
        "version": str(torch.__version__),
        "numpy": numpy.__version__,
        "features": sorted(name for name, backend in backends.items() if backend.is_available()),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }


class TorchTask(Task):
    def __init__(self, job: Job) -> None:
        if job.on_gpu and job.device_index >= torch.cuda.device_count():
            raise Unsupported("this PyTorch build sees no such GPU")
        self.job = job
        self.device = torch.device("cuda", job.device_index) if job.on_gpu else torch.device("cpu")
        torch.set_num_threads(job.threads)
        torch.manual_seed(job.seed)
        if job.on_gpu:
            # TF32 keeps 10 bits of a float32, which is another computation.
            torch.backends.cudnn.allow_tf32 = False

    def tensor(self, values: Array) -> Any:
        return torch.from_numpy(values).to(self.device)

    def wait(self) -> None:
        if self.job.on_gpu:
            torch.cuda.synchronize(self.device)

    def peak_mb(self) -> float | None:
        if self.job.on_gpu:
            return float(torch.cuda.max_memory_reserved(self.device) / 2**20)
        return super().peak_mb()

    def profile(self, take_steps: Callable[[], None]) -> list[OperatorTime]:
        with torch.profiler.profile() as profiler:
            take_steps()
        own_time = "self_device_time_total" if self.job.on_gpu else "self_cpu_time_total"
        return [
            OperatorTime(event.key, getattr(event, own_time) / 1000, event.count)
            for event in profiler.key_averages()
            if event.key.startswith("aten::")
        ]
