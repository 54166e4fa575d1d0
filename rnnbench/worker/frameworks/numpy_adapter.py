"""NumPy, which computes the references."""

from __future__ import annotations

from typing import Any

import numpy

from ..task import Task


def describe() -> dict[str, Any]:
    return {"version": numpy.__version__}


class NumpyTask(Task):
    def kernel(self, primitives: set[str]) -> str:
        return "numpy"
