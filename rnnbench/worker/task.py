"""What every variant of every workload builds: something that can take a step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from time import perf_counter_ns
from typing import Callable, Iterator, NamedTuple, Tuple

from rnnbench.graph.ir.nodes import Array as Array

from . import memory
from .protocol import Unsupported

Tensors = Iterator[Tuple[str, Array]]


class OperatorTime(NamedTuple):
    """One operator's totals over a profile."""

    name: str
    milliseconds: float
    calls: float


class Task(ABC):
    timeline = ""
    """The last profile as Chrome trace events, which Perfetto opens."""

    @abstractmethod
    def step(self) -> None:
        """Compute once and wait for the device. This is the timed region."""

    def settle(self) -> None:  # noqa: B027
        """Clear away whatever building left behind that would slow the steps."""

    def restore(self) -> None:  # noqa: B027
        """Undo, untimed, what the last step did to its inputs."""

    def device_cleanup(self) -> Callable[[], None]:
        """What to call once the task is gone, so that an idle worker holds no GPU memory."""
        return lambda: None

    @abstractmethod
    def tensors(self) -> Tensors:
        """The last step's results as NumPy arrays, named alike in every variant."""

    @abstractmethod
    def kernel(self, primitives: set[str]) -> str:
        """Name what ran, given the oneDNN primitives seen during a step."""

    def devices(self) -> set[str]:
        """Where the task's arrays are."""
        return set()

    def note(self) -> str:
        """What a reader of this row should know, if that depends on the case's size or weights."""
        return ""

    def error(self) -> float | None:
        """Of an approximation, on any inputs that it tried beside those of `tensors`."""
        return None

    def peak_mb(self) -> float | None:
        """Peak memory where the task computes, or None if the device does not tell."""
        return memory.peak_mb()

    def profile(self, take_steps: Callable[[], None]) -> list[OperatorTime]:
        """Call `take_steps` under the framework's profiler."""
        raise Unsupported("this variant has no profiler")

    def time(self, steps: int) -> list[int]:
        """Nanoseconds for each step. Every time that rnnbench reports comes from this loop."""
        durations = []
        for _ in range(steps):
            self.restore()
            start = perf_counter_ns()
            self.step()
            durations.append(max(perf_counter_ns() - start, 1))
        return durations
