"""Binds an operator case to its counterpart in another library, or says why there is none."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any, Callable

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..protocol import Job
from .counterparts import VIEWS, Table
from .inputs import Inputs
from .rule import Operator
from .rules import rule_for

_INDICES = ("indices", "index", "Embedding data")
_OTHER_GRADIENTS = {"broadcast_mod": "the libraries round the quotient in its gradient differently"}


def key_in(table: Table, operator: Operator) -> str:
    """Returns the operator's key in the table, or an empty text if it has none."""
    return next((name for name in (operator.name, *operator.aliases) if name in table), "")


def why_missing(library: str, category: str) -> str:
    if category == "random":
        return f"random numbers and densities are not mapped to {library}"
    return f"{library} has no function that computes the same"


class LibraryCall:
    def __init__(self, job: Job, library: str, table: Table, copy: Callable[[Any], Any]) -> None:
        spec = job.spec
        if spec.get("problem") or "signature" not in spec:
            raise Unsupported(spec.get("problem") or "this case was stored without its signature")
        operator = Operator(*spec["signature"])
        rule, self._key = rule_for(operator), key_in(table, operator)
        if rule is None or not self._key:
            raise Unsupported(why_missing(library, rule.category if rule else ""))
        self._training = spec["mode"] == "training"
        if self._training and (not rule.gradient or self._key in _OTHER_GRADIENTS):
            raise Unsupported(_OTHER_GRADIENTS.get(self._key, "it has no gradient"))
        self.inputs, self._library = Inputs(job, rule), library
        self._function = partial(table[self._key], **self.inputs.arguments)
        self._copy = copy if self._key in VIEWS else None
        try:
            inspect.signature(table[self._key]).bind(*self.inputs.names, **self.inputs.arguments)
        except TypeError as error:
            raise Unsupported(f"these arguments are not mapped to {library}: {error}") from None

    def values(self) -> list[Array]:
        """Returns the inputs, with indices as integers where MXNet holds them as floats."""
        arrays = list(map(self.inputs.values, self.inputs.names))
        if difference := self._difference(arrays):
            raise Unsupported(f"MXNet and {self._library} define it differently {difference}")
        for at, name in enumerate(self.inputs.names):
            if name in _INDICES or f"{self._key} {name}" in _INDICES:
                arrays[at] = arrays[at].astype("int64")
            elif name == "condition":
                arrays[at] = arrays[at] != 0
        return arrays

    def _difference(self, arrays: list[Array]) -> str:
        """Names the case in these values that the library defines unlike MXNet, or returns "".

        Made-up inputs avoid such cases, but a user's own inputs, or very large ones, may not.
        """
        key, first, last = self._key, arrays[0], arrays[-1]
        if key in ("round", "rint") and (first % 1 == 0.5).any():
            return "halfway between two integers"
        if key == "broadcast_mod" and not last.all():
            return "for a divisor of 0"
        if key == "where" and first.shape != last.shape:
            return "for a condition of another shape"
        by_rank = key in ("argsort", "topk") or (self._training and key in ("max", "min", "sort"))
        tied = by_rank and np.unique(first).size < first.size
        if key in ("broadcast_maximum", "broadcast_minimum") and self._training:
            tied = (first == last).any()
        return "for equal elements" if tied else ""

    def __call__(self, arrays: list[Any]) -> list[Any]:
        try:
            result = self._function(*arrays)
        except (NotImplementedError, KeyError) as error:
            raise Unsupported(f"not mapped to {self._library}: {error}") from None
        except (ValueError, IndexError, TypeError, RuntimeError) as error:
            if "alloc" in str(error):
                raise
            raise Unsupported(f"{self._library} refuses these inputs: {error}"[:300]) from None
        outputs = result if isinstance(result, list) else [result]
        return list(map(self._copy, outputs)) if self._copy else outputs
