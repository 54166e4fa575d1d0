"""Defines the task, which every variant of every workload builds, and the loop that times it."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from time import perf_counter_ns
from typing import Callable, Iterator, NamedTuple, Sequence, Tuple

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from . import memory
from .protocol import CallShape

Tensors = Iterator[Tuple[str, Array]]


class OperatorTime(NamedTuple):
    """Holds one operator's totals over a profile."""

    name: str
    milliseconds: float
    calls: float


class Task(ABC):
    timeline = ""
    """The last profile as Chrome trace events, which Perfetto opens."""
    _shapes: Iterator[CallShape] | None = None

    @abstractmethod
    def call(self) -> None:
        """Computes once and waits for the device. This is the timed region."""

    def settle(self) -> None:  # noqa: B027
        """Clears away whatever building left behind that would slow the calls."""

    def restore(self) -> None:  # noqa: B027
        """Undoes, untimed, what the last call did to its inputs."""

    def resize(self, batch: int, steps: int) -> None:
        """Replaces the inputs, untimed, with those of this shape. The network stays the same."""
        raise Unsupported("this variant takes only one shape")

    def expect(self, shapes: Sequence[CallShape]) -> None:
        """Sets the shapes of the next calls, which take them in turn and then start over."""
        self._shapes = itertools.cycle(shapes)

    def tensors_at(self, shapes: Sequence[CallShape]) -> Tensors:
        """Makes a call at each shape, and yields its results with the shape in their names."""
        for batch, steps in shapes:
            self.expect([(batch, steps)])
            self.time(1)
            for name, array in self.tensors():
                yield f"{name} at batch {batch} and length {steps}", array

    def device_cleanup(self) -> Callable[[], None]:
        """Returns what to call once the task is gone, to free its GPU memory."""
        return lambda: None

    @abstractmethod
    def tensors(self) -> Tensors:
        """Gives the last call's results as NumPy arrays, named alike in every variant."""

    @abstractmethod
    def kernel(self, primitives: set[str]) -> str:
        """Names the kernel that ran, given the oneDNN primitives seen during a call."""

    def devices(self) -> set[str]:
        """Says where the task's arrays are."""
        return set()

    def note(self) -> str:
        """Returns a note for the row that depends on the case's size or weights, if any."""
        return ""

    def known_fault(self) -> str:
        """Names a fault of the framework's that would explain a wrong result of this task."""
        return ""

    def error(self) -> float | None:
        """Returns an approximation's error on other inputs than the timed ones, or None."""
        return None

    def peak_mb(self) -> float | None:
        """Gives the peak memory where the task computes, or None if the device does not tell."""
        return memory.peak_mb()

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        """Runs `make_calls` under the framework's profiler, and returns the operators' times."""
        raise Unsupported("this variant has no profiler")

    def time(self, calls: int) -> list[int]:
        """Makes that many calls, and returns each one's nanoseconds.

        Every time per call comes from this loop. Latencies under load come from `Team.serve`.
        """
        durations = []
        for _ in range(calls):
            self.restore()
            if self._shapes:
                self.resize(*next(self._shapes))
            start = perf_counter_ns()
            self.call()
            durations.append(max(perf_counter_ns() - start, 1))
        return durations
