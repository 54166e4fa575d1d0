"""Answers the driver's requests, each of which names a method here. It holds one task at a time."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import platform
import sys
from types import ModuleType
from typing import Any, Sequence

from rnnbench.base.errors import Unsupported

from . import memory, onednn
from .frameworks import FRAMEWORKS, lazy_operators
from .protocol import CallShape, Job
from .task import OperatorTime, Task
from .team import Team


def _module(name: str) -> ModuleType:
    return importlib.import_module(name, __package__)


def _per_call(times: list[OperatorTime], calls: int) -> list[OperatorTime]:
    """Adds up each operator's entries, and divides them by the number of profiled calls."""
    totals: dict[str, OperatorTime] = {}
    for name, milliseconds, count in times:
        _, sum_ms, sum_count = totals.get(name, (name, 0.0, 0.0))
        totals[name] = OperatorTime(name, sum_ms + milliseconds / calls, sum_count + count / calls)
    return list(totals.values())


class Service:
    def __init__(self) -> None:
        self._task: Task | None = None
        self._team = Team()
        self._gpu: int | None = None

    @property
    def task(self) -> Task:
        assert self._task is not None, "nothing is built"
        return self._task

    def installed(self) -> dict[str, Any]:
        """Returns Python's version and the installed frameworks, without importing them."""
        installed = [
            name for name, x in FRAMEWORKS.items() if all(map(importlib.util.find_spec, x.packages))
        ]
        return {"python": platform.python_version(), "installed": installed}

    def ask(self, module: str, function: str, arguments: dict[str, Any]) -> Any:
        """Calls a function of a worker's module, for a question that needs the framework."""
        return getattr(_module(module), function)(**arguments)

    def load(
        self, framework: str, preload: str = "", team: Sequence[int] = (), gpu: int | None = None
    ) -> Any:
        """Imports the framework, joins the team, starts any GPU, and describes the framework.

        Starting a GPU takes seconds, which would otherwise count as part of the first case.
        """
        self._team = Team(*team)
        # Every pass pays for this import, so it goes without the optional packages that MXNet
        # would load, and without the collector, since the objects all stay.
        for package in {"scipy", "onnx"} - set(FRAMEWORKS[framework].packages):
            sys.modules.setdefault(package, None)  # type: ignore[arg-type]
        gc.disable()
        try:
            if preload:
                _module(preload)
            self._adapter = _module(".frameworks." + framework + "_adapter")
            description = self._adapter.describe()
            if gpu is not None and gpu < len(description.get("gpus", [])):
                self._adapter.start_gpu(gpu)
                self._gpu = gpu
            return description
        finally:
            gc.freeze()
            gc.enable()

    def free_gpu_bytes(self) -> int | None:
        """Returns the GPU's free memory, or None if this worker has started no GPU."""
        return None if self._gpu is None else int(self._adapter.free_gpu_bytes(self._gpu))

    def build(self, job: dict[str, Any]) -> None:
        self.release()
        module, _, name = job["module"].partition(":")
        self._task = getattr(_module(module), name or "build")(Job(**job))
        self._task.settle()
        # The seeded data passed through NumPy, which is no part of the variant's memory.
        memory.reset_peak()

    def time(self, calls: int, lead_in: int = 0, shapes: Sequence[CallShape] = ()) -> list[int]:
        """Times calls. In a mixed case, `shapes` has one for each, the lead-in calls first."""
        if shapes:
            self.task.expect(shapes)
        return self._team.time(self.task, calls, lead_in)

    def serve(self, due_ns: list[int], limit_ns: int, most_late: int) -> list[list[int]]:
        """Answers requests as they fall due, and returns each one's number and latency."""
        return self._team.serve(self.task, due_ns, limit_ns, most_late)

    def first_call(self) -> int:
        """Times one call, less the time that MXNet spent on compiling operators lazily."""
        before = lazy_operators.seconds_spent
        [duration] = self.task.time(1)
        return max(duration - round((lazy_operators.seconds_spent - before) * 1e9), 1)

    def footprint(self) -> dict[str, Any]:
        """Returns the task's peak memory, devices, note and error of approximation."""
        task = self.task
        peak_mb = task.peak_mb()  # first, before the calls below can add to the peak
        return {
            "peak_mb": peak_mb,
            "devices": sorted(task.devices()),
            "note": task.note(),
            "error": task.error(),
        }

    def snapshot(self, folder: str | None, shapes: Sequence[CallShape] = ()) -> list[str]:
        """Saves the last call's tensors, if given a folder, and names those that are not finite.

        Given `shapes`, it makes a new call at each shape and takes the tensors of those calls.
        """
        import numpy

        not_finite = []
        for name, array in self.task.tensors_at(shapes) if shapes else self.task.tensors():
            if not numpy.isfinite(array).all():
                not_finite.append(name)
            if folder is not None:
                with open(os.path.join(folder, name + ".npy"), "wb") as file:
                    # Given a real file, NumPy writes it in C and loses a full disk's errno.
                    numpy.save(_Writer(file), array)  # type: ignore[call-overload,unused-ignore]
        return not_finite

    def kernel(self) -> str:
        """Makes a call and names the kernel that ran.

        It needs oneDNN's trace switched on at load.
        """
        with onednn.trace() as primitives:
            self.task.time(1)
        return self.task.kernel({each.name for each in primitives})

    def known_fault(self) -> str:
        return self.task.known_fault()

    def launches(self) -> dict[str, float]:
        """Counts the operators of one call by name. A GPU may run others than the graph holds."""
        try:
            operators = self.profile(1, timeline=False)["operators"]
        except Unsupported:  # the driver then judges by MXNet's version
            return {}
        return {name: calls for name, _, calls in operators}

    def profile(self, calls: int, timeline: bool) -> dict[str, Any]:
        """Profiles some calls. Returns the mean times of operators, primitives and the call."""
        series: list[tuple[list[int], list[OperatorTime]]] = []

        def make_calls() -> None:
            with onednn.trace() as primitives:
                series.append((self.task.time(calls), primitives))

        operators = self.task.profile(make_calls)
        # A model goes on to profile its recurrent parts alone, which are no part of its call.
        durations, primitives = series[0]
        return {
            "operators": _per_call(operators, calls),
            "primitives": _per_call(primitives, calls),
            "call_ms": sum(durations) / calls / 1e6,
            "timeline": self.task.timeline if timeline else "",
        }

    def release(self) -> None:
        """Drops the task, and frees its memory."""
        if self._task is not None:
            free_device_memory, self._task = self._task.device_cleanup(), None
            gc.collect()
            free_device_memory()


class _Writer:
    """Shows only a file's `write`, so that NumPy writes through Python."""

    def __init__(self, file: Any) -> None:
        self.write = file.write
