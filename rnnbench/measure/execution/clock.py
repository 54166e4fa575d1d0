"""Provides a clock that stands still while the run is paused, as by Ctrl-Z or a laptop's sleep."""

import contextlib
import threading
import time
from collections.abc import Iterator

_TICK_S = 0.1
_SHORTEST_PAUSE_S = 0.5


class Clock:
    def __init__(self) -> None:
        self._pauses, self._paused_s, self._watched = 0, 0.0, False
        self._lock = threading.Lock()
        self._last = _readings()

    def __call__(self) -> float:
        """Returns seconds, as `time.monotonic` counts them, less the pauses."""
        with self._lock:
            now = _readings()
            steady, wall, computing = (a - b for a, b in zip(now, self._last, strict=True))
            self._last = now
            # A stopped process shows on the steady clock, but a suspend only on the wall clock.
            if self._watched and max(steady, wall) - computing > _SHORTEST_PAUSE_S:
                self._pauses += 1
                self._paused_s += max(steady - computing - _TICK_S, 0)
            return now[0] - self._paused_s

    @property
    def pauses(self) -> int:
        """Returns how many pauses there have been up to now."""
        self()
        return self._pauses

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Detects pauses during the block, as long gaps between a thread's frequent readings."""
        done = threading.Event()

        def tick() -> None:
            while not done.wait(_TICK_S):
                self()

        self._last, self._watched = _readings(), True
        thread = threading.Thread(target=tick, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._watched = False


def _readings() -> tuple[float, float, float]:
    return time.monotonic(), time.time(), time.process_time()
