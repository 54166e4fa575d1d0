"""The calls that a worker answers. It holds one task at a time."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import platform
import sys
from types import ModuleType
from typing import Any, Sequence

from . import memory, onednn
from .frameworks import FRAMEWORKS, lazy_operators
from .protocol import Job
from .task import OperatorTime, Task
from .team import Team


def _module(name: str) -> ModuleType:
    return importlib.import_module(name, __package__)


def _per_step(times: list[OperatorTime], steps: int) -> list[OperatorTime]:
    totals: dict[str, OperatorTime] = {}
    for name, milliseconds, calls in times:
        _, sum_ms, sum_calls = totals.get(name, (name, 0.0, 0.0))
        totals[name] = OperatorTime(name, sum_ms + milliseconds / steps, sum_calls + calls / steps)
    return list(totals.values())


class Service:
    def __init__(self) -> None:
        self._task: Task | None = None
        self._team = Team()

    @property
    def task(self) -> Task:
        assert self._task is not None, "nothing is built"
        return self._task

    def installed(self) -> dict[str, Any]:
        """What this interpreter has, without loading any of it."""
        installed = [
            name for name, x in FRAMEWORKS.items() if all(map(importlib.util.find_spec, x.packages))
        ]
        return {"python": platform.python_version(), "installed": installed}

    def ask(self, module: str, function: str, arguments: dict[str, Any]) -> Any:
        """Answer a question that needs the framework, such as which operators it has."""
        return getattr(_module(module), function)(**arguments)

    def load(self, framework: str, preload: str = "", team: Sequence[int] = ()) -> Any:
        self._team = Team(*team)
        # Every pass pays for this import, so it goes without the optional packages that MXNet
        # would load, and without the collector, since the objects all stay.
        for package in {"scipy", "onnx"} - set(FRAMEWORKS[framework].packages):
            sys.modules.setdefault(package, None)  # type: ignore[arg-type]
        gc.disable()
        try:
            if preload:
                _module(preload)
            return _module(".frameworks." + framework + "_adapter").describe()
        finally:
            gc.freeze()
            gc.enable()

    def build(self, job: dict[str, Any]) -> None:
        self.release()
        module, _, name = job["module"].partition(":")
        self._task = getattr(_module(module), name or "build")(Job(**job))
        self._task.settle()
        # The seeded data passed through NumPy, which is no part of the variant's memory.
        memory.reset_peak()

    def time(self, steps: int, lead_in: int = 0) -> list[int]:
        return self._team.time(self.task, steps, lead_in)

    def serve(self, due_ns: list[int], limit_ns: int, most_late: int) -> list[list[int]]:
        return self._team.serve(self.task, due_ns, limit_ns, most_late)

    def first_step(self) -> int:
        """Without the time in which MXNet compiled functions that a plain import would have."""
        before = lazy_operators.seconds_spent
        [duration] = self.task.time(1)
        return max(duration - round((lazy_operators.seconds_spent - before) * 1e9), 1)

    def footprint(self) -> dict[str, Any]:
        task = self.task
        peak_mb = task.peak_mb()  # first, since an approximation's other inputs take memory too
        return {
            "peak_mb": peak_mb,
            "devices": sorted(task.devices()),
            "note": task.note(),
            "error": task.error(),
        }

    def snapshot(self, folder: str | None) -> list[str]:
        """Save the last step's tensors, if given a folder, and name those that are not finite."""
        import numpy

        not_finite = []
        for name, array in self.task.tensors():
            if not numpy.isfinite(array).all():
                not_finite.append(name)
            if folder is not None:
                with open(os.path.join(folder, name + ".npy"), "wb") as file:
                    # Given a real file, NumPy writes it in C and loses a full disk's errno.
                    numpy.save(_Writer(file), array)  # type: ignore[call-overload,unused-ignore]
        return not_finite

    def kernel(self) -> str:
        """Take a step and name the kernel that ran. Needs oneDNN's trace switched on at load."""
        with onednn.trace() as primitives:
            self.task.time(1)
        return self.task.kernel({each.name for each in primitives})

    def profile(self, steps: int, timeline: bool) -> dict[str, Any]:
        """Operators, oneDNN primitives and the whole step, each averaged over `steps`."""
        durations: list[int] = []
        with onednn.trace() as primitives:
            operators = self.task.profile(lambda: durations.extend(self.task.time(steps)))
        return {
            "operators": _per_step(operators, steps),
            "primitives": _per_step(primitives, steps),
            "step_ms": sum(durations) / steps / 1e6,
            "timeline": self.task.timeline if timeline else "",
        }

    def release(self) -> None:
        if self._task is not None:
            free_device_memory, self._task = self._task.device_cleanup(), None
            gc.collect()
            free_device_memory()


class _Writer:
    def __init__(self, file: Any) -> None:
        self.write = file.write
