"""Loads ONNX Runtime."""

from __future__ import annotations

import json
import os
import tempfile
from abc import abstractmethod
from typing import Any, Callable

import numpy
import onnxruntime

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..protocol import Job
from ..task import OperatorTime, Task


def describe() -> dict[str, Any]:
    return {
        "version": onnxruntime.__version__,
        "numpy": numpy.__version__,
        "features": sorted(onnxruntime.get_available_providers()),
    }


def open_session(model: bytes, threads: int, profile_prefix: str = "") -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.enable_profiling = bool(profile_prefix)
    options.profile_file_prefix = profile_prefix
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxTask(Task):
    def __init__(self, job: Job, feeds: dict[str, Array]) -> None:
        if job.on_gpu:
            raise Unsupported("rnnbench runs ONNX Runtime on the CPU only")
        self.job = job
        self.feeds = feeds
        self.session = open_session(self.model(), job.threads)
        self.results: list[Array] = []

    @abstractmethod
    def model(self) -> bytes:
        """Returns the serialized graph.

        It is made anew when needed, since it is as big as the weights.
        """

    def call(self) -> None:
        self.results = self.session.run(None, self.feeds)

    def kernel(self, primitives: set[str]) -> str:
        return "onnxruntime"

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        with tempfile.TemporaryDirectory() as folder:
            self.session = open_session(self.model(), self.job.threads, os.path.join(folder, "p"))
            self.call()
            make_calls()
            with open(self.session.end_profiling()) as file:
                self.timeline = file.read()
        events = json.loads(self.timeline)
        first_run = next(event for event in events if event["name"] == "model_run")
        return [
            OperatorTime(event["args"]["op_name"], event["dur"] / 1000, 1)
            for event in events
            if event["name"].endswith("_kernel_time")
            and event["ts"] >= first_run["ts"] + first_run["dur"]
        ]
