"""An operator case's inputs and results, the same in every library."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported, summarize

from ..protocol import Job
from .fills import Draw
from .rule import Rule, as_tuples


class Inputs:
    def __init__(self, job: Job, rule: Rule) -> None:
        self._job, self._rule = job, rule
        self.names: list[str] = job.spec["inputs"]
        self._params = {key: as_tuples(value) for key, value in job.spec["params"].items()}
        self.arguments = {key: x for key, x in self._params.items() if key not in self.names}

    def values(self, name: str) -> Array:
        spec, params = self._job.spec, self._params
        if stored := spec.get("arrays", {}).get(name):
            return np.load(io.BytesIO(base64.b64decode(stored)))
        draw = Draw(
            self._job.seed, name, params[name], spec["dtype"], params[self.names[0]], params
        )
        try:
            return self._rule.fill_for(name).make(draw)
        except (ValueError, IndexError) as error:
            raise Unsupported(self._rule.misfit(summarize(error))) from error

    def has_gradient(self, name: str) -> bool:
        return self._rule.fill_for(name).differentiable and not name.startswith("moving_")

    def head_gradient(self, index: int, shape: Any, dtype: str) -> Array:
        return seeded.uniform(self._job.seed, f"head{index}", tuple(shape), dtype, -1, 1)

    def comparable(self, result: Array) -> Array:
        """Returns a result in the form in which the libraries' results are compared."""
        # The libraries differ over axes of length 1, and over bool or float for truth.
        values = np.atleast_1d(np.squeeze(result))
        values = values if values.dtype.kind == "f" else values.astype("float64")
        # Random values cannot be compared; times zero, they still show shape and finiteness.
        return values * 0 if self._rule.random else values
