"""The messages between the driver and a worker: one JSON object per line.

A request is `{"call": name, "args": {...}}`, naming a method of `service.Service`. A reply is
`{"value": ...}`, or `{"error": status, "message": text}`.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from rnnbench.graph.ir.errors import Unsupported as Unsupported
from rnnbench.graph.ir.errors import summarize as summarize

DISK_FULL = "disk-full"


@dataclass(frozen=True)
class Job:
    """One case, and how a worker is to build it."""

    module: str
    spec: dict[str, Any]
    ctx: str
    threads: int
    hybridize: str
    seed: int
    max_error: float | None = None
    """For an approximate variant."""
    cache: str = ""
    """A folder that the run's workers share, for compiled code."""

    @property
    def on_gpu(self) -> bool:
        return self.ctx.startswith("gpu")

    @property
    def device_index(self) -> int:
        return int(self.ctx.partition(":")[2] or 0)


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(line)
    return message
