"""Defines the messages between the driver and a worker: one JSON object per line.

A request is `{"method": name, "args": {...}}`, naming a method of `service.Service`. A reply is
`{"value": ...}`, or `{"error": status, "message": text}`. After an error the driver stops the
worker, unless the reply also holds `"is_reusable": true`.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Tuple

DISK_FULL = "disk-full"
IMPORT_LOG = "RNNBENCH_IMPORT_LOG"
"""The variable that names the file in which a worker lists the modules of a user's cell."""
CallShape = Tuple[int, int]
"""The batch and the steps of one call of a mixed case."""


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
    """The largest error that an approximate variant may have."""
    cache: str = ""
    """The folder for compiled code, which the run's workers share."""

    @property
    def on_gpu(self) -> bool:
        return self.ctx.startswith("gpu")

    @property
    def device_index(self) -> int:
        return int(self.ctx.partition(":")[2] or 0)


def source_key(source: str) -> str:
    """Returns the short digest that stands for a spec's `source` in the import log."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(line)
    return message
