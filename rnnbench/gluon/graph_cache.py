"""Decides which shapes are frequent enough for a static graph of their own."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, Hashable

_RECENT_CALLS = 128


class GraphCache:
    """Keeps a few graphs, since each holds its memory between calls.

    Building one takes as long as several calls. So only the first key gets one at once, and a graph
    that is still in use never gives way to another.
    """

    def __init__(self, capacity: int = 4, least_uses: int = 16) -> None:
        """Holds up to `capacity` graphs. A later key needs `least_uses` among the recent calls."""
        self._capacity, self._least_uses = capacity, least_uses
        self._graphs: dict[Hashable, Any] = {}
        self._recent: deque[Hashable] = deque(maxlen=_RECENT_CALLS)

    def __len__(self) -> int:
        return len(self._graphs)

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Counts a call, and returns the key's graph, or None if it is not to have one."""
        self._recent.append(key)
        if key in self._graphs:
            return self._graphs[key]
        if self._graphs and self._recent.count(key) < self._least_uses:
            return None
        if len(self._graphs) >= self._capacity:
            unused = [each for each in self._graphs if each not in self._recent]
            if not unused:
                return None
            del self._graphs[unused[0]]
        self._graphs[key] = make()
        return self._graphs[key]
