"""The messages between the driver and a worker: one JSON object per line.

A request is `{"call": name, "args": {...}}`, naming a method of `service.Service`. A reply is
`{"value": ...}`, or `{"error": status, "message": text}`.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

DISK_FULL = "disk-full"
FRAMEWORK_PACKAGES = {
    "mxnet": ("mxnet",),
    "numpy": ("numpy",),
    "torch": ("torch",),
    "onnxruntime": ("onnxruntime", "onnx"),
}


class Unsupported(Exception):
    """This variant cannot compute this case; the message says why."""


@dataclass(frozen=True)
class Job:
    """One case, and how a worker is to build it."""

    module: str
    spec: dict[str, Any]
    ctx: str
    threads: int
    hybridize: str
    seed: int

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


def summarize(error: Exception) -> str:
    """One line of an error. MXNet puts a C++ traceback before or after what it has to say."""
    frames = re.compile(r"Traceback|Stack trace|File \"|\[bt\]|\d+: ")
    lines = [line.strip() for line in str(error).splitlines()]
    text = " ".join(line for line in lines if line and not frames.match(line))
    text = re.sub(r"\[\d\d:\d\d:\d\d\] \S+:\d+: ", "", text)
    name = type(error).__name__
    return (text if text.startswith(name) else f"{name}: {text}")[:400]
