"""Lets a contender's instances start together, and share a queue of requests, through one file."""

from __future__ import annotations

import mmap
import os
import time
from typing import Sequence

from .task import Task

_NEXT_REQUEST, _LATE, _START, _PHASES = range(4)
"""Places in the file, of eight bytes each. Each instance's phase follows."""
_POLL_S = 2e-4
_LEAD_NS = 2_000_000


def file_size(instances: int) -> int:
    return 8 * (_PHASES + instances)


class Team:
    def __init__(self, descriptor: int = -1, index: int = 0, size: int = 1) -> None:
        """Joins a team through the file that it shares. Without a file, it is a team of one."""
        self._descriptor, self._place, self.size = descriptor, _PHASES + index, size
        self._shared = memoryview(mmap.mmap(descriptor, file_size(size))).cast("q")

    def _meet(self, task: Task | None = None) -> None:
        """Waits until all instances have come this far.

        Meanwhile it makes untimed calls of `task`, or sleeps if there is none.
        """
        self._shared[self._place] += 1
        while min(self._shared[_PHASES:]) < self._shared[self._place]:
            task.time(1) if task else time.sleep(_POLL_S)

    def time(self, task: Task, calls: int, lead_in: int) -> list[int]:
        """Times this instance's calls, while all the others are kept busy too."""
        self._meet()
        durations = task.time(lead_in + calls)[lead_in:]
        self._meet(task)
        return durations

    def serve(
        self, task: Task, due_ns: Sequence[int], limit_ns: int, most_late: int
    ) -> list[list[int]]:
        """Answers queued requests as it becomes free, and returns each one's number and latency.

        The arrival times are known beforehand, so no process has to send the requests. All
        instances stop once more than `most_late` requests have exceeded the limit.
        """
        if self._place == _PHASES:
            self._shared[_NEXT_REQUEST] = self._shared[_LATE] = 0
        self._meet()
        if self._place == _PHASES:
            self._shared[_START] = time.monotonic_ns() + _LEAD_NS
        self._meet()
        served = []
        while self._shared[_LATE] <= most_late and (number := self._add(_NEXT_REQUEST)) < len(
            due_ns
        ):
            due = self._shared[_START] + due_ns[number]
            task.restore()
            if (early := due - time.monotonic_ns()) > 0:
                time.sleep(early / 1e9)
            task.call()
            served.append([number, time.monotonic_ns() - due])
            if served[-1][1] > limit_ns:
                self._add(_LATE)
        return served

    def _add(self, place: int) -> int:
        """Adds 1 to a shared counter, and returns the count from before."""
        if self.size > 1:
            os.lockf(self._descriptor, os.F_LOCK, 0)
        before = self._shared[place]
        self._shared[place] = before + 1
        if self.size > 1:
            os.lockf(self._descriptor, os.F_ULOCK, 0)
        return before
