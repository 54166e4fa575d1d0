"""Runs several workers for one contender at once. To the pool they are one worker."""

import contextlib
import selectors
import statistics
import tempfile
from typing import Any

from rnnbench.measure.execution.process import WorkerProcess
from rnnbench.worker.team import file_size


class WorkerTeam:
    def __init__(self, python: str, environment: dict[str, str], size: int) -> None:
        self._members: list[WorkerProcess] = []
        self._replies: dict[WorkerProcess, dict[str, Any]] = {}
        self._method = ""
        with contextlib.ExitStack() as stack:
            self._shared = stack.enter_context(tempfile.TemporaryFile())
            self._shared.truncate(file_size(size))
            self._waiting = stack.enter_context(selectors.DefaultSelector())
            for _ in range(size):
                self._members.append(WorkerProcess(python, environment, [self._shared.fileno()]))
                stack.callback(self._members[-1].close)
                self._waiting.register(self._members[-1], selectors.EVENT_READ, self._members[-1])
            self.close = stack.pop_all().close
        self._blamed = self._members[0]

    def fileno(self) -> int:
        """Returns a file descriptor that is ready to read whenever a member is."""
        return int(self._waiting.fileno())  # type: ignore[attr-defined,unused-ignore]

    def send(self, method: str, arguments: dict[str, Any]) -> None:
        self._method, self._replies = method, {}
        for index, member in enumerate(self._members):
            own: dict[str, Any] = {}
            if method == "load":
                own = {"team": [self._shared.fileno(), index, len(self._members)]}
            elif method == "snapshot" and index:
                own = {"folder": None}  # the first is compared, and the others must be finite
            member.send(method, arguments | own)

    def read(self) -> dict[str, Any] | None:
        """Returns the members' replies merged, or the first error, or None while some are due.

        Raises EOFError if a member has died.
        """
        for key, _ in self._waiting.select(0):
            self._blamed = key.data
            if (reply := self._blamed.read()) is not None:
                self._replies[self._blamed] = reply
                # Returns at once, since the others may wait for ever for the member that failed.
                if "error" in reply and "is_reusable" not in reply:
                    return dict(reply)
        if len(self._replies) < len(self._members):
            return None
        replies = [self._replies[each] for each in self._members]
        refusal = next((each for each in replies if "error" in each), None)
        return refusal or {"value": _merged(self._method, [each["value"] for each in replies])}

    def resume(self) -> None:
        for member in (each for each in self._members if each not in self._replies):
            member.resume()

    def resident_bytes(self) -> int:
        return sum(each.resident_bytes() for each in self._members)

    def exit_code(self) -> int | None:
        return self._blamed.exit_code()

    def log(self) -> bytes:
        return self._blamed.log()

    def kill(self) -> None:
        for member in self._members:
            member.kill()


def _merged(method: str, values: list[Any]) -> Any:
    """Combines the instances' answers to one request into a single answer."""
    if method in ("time", "serve", "snapshot"):
        return [item for each in values for item in each]
    if method == "footprint":
        sizes = [each["peak_mb"] for each in values]
        return values[0] | {"peak_mb": None if None in sizes else sum(sizes)}
    return max(values) if method == "first_call" else values[0]


def per_call_overall(durations: list[int], instances: int) -> list[int]:
    """Returns the calls' times, or for several instances one time: that per call among them all.

    It rests on means: a median would miss the few long calls of a worker that lost its core.
    """
    if instances == 1:
        return durations
    count = len(durations) // instances
    means = [statistics.fmean(durations[n : n + count]) for n in range(0, len(durations), count)]
    return [max(round(statistics.harmonic_mean(means) / instances), 1)]
