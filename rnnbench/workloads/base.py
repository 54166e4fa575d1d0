"""What the engine needs to know about a kind of case."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from rnnbench.errors import UsageError
from rnnbench.results.model import Case, ProfileEntry
from rnnbench.worker.task import OperatorTime
from rnnbench.worker.variants import Variant

Spec = dict[str, Any]

MAX_CASES = 20_000
MAX_ELEMENTS = 2**31 - 2
"""In one tensor, for an MXNet built without INT64_TENSOR_SIZE."""


class Cost(NamedTuple):
    """Seconds, for one variant."""

    step: float
    setup: float
    """Building and warming up."""


class Effect(NamedTuple):
    """A random setting that cannot be compared, but must at least change the output."""

    with_it: Spec
    without: Spec
    complaint: str


@dataclass(frozen=True)
class Checks:
    """How a case is verified."""

    tolerance: float
    """On a tensor's largest difference, relative to its largest element."""
    compared: Spec
    """At the measured shape. Where it is not the case's own spec, it is built apart."""
    small: Spec | None = None
    """The same structure, small enough for the reference, and for seeing which kernel runs."""
    effect: Effect | None = None


class Workload(ABC):
    name: str
    default_variants: tuple[str, ...]
    baseline: str
    fresh_first_pass = False
    """Whether each case's first pass gets workers of its own, for an unspoilt peak memory."""
    needs_ctx = True
    """Whether a missing `--ctx` stops the run, rather than making some cases unsupported."""
    sampling_s = 0.5
    """How long to time each variant in each pass, when the budget allows."""

    @abstractmethod
    def guess(self, case: Case, variant: Variant) -> Cost:
        """A fixed formula, the same on every machine. Measurements correct it."""

    @abstractmethod
    def position(self, case: Case) -> Sequence[float]:
        """Coordinates in which nearby cases are misjudged alike by `guess`."""

    @abstractmethod
    def memory(self, case: Case, variant: Variant) -> float:
        """Bytes that the variant needs, beyond the framework's own."""

    @abstractmethod
    def checks(self, case: Case) -> Checks: ...

    def too_large(self, case: Case, variant: Variant, features: Sequence[str]) -> str | None:
        """Why a framework with these build features cannot hold the case."""
        return None

    def devices(self, case: Case, ctx: str) -> list[str]:
        """Where the case's arrays belong in a run on `ctx`."""
        return [ctx]

    def notes(self, case: Case) -> list[str]:
        return []

    def calibration(self, cases: Sequence[Case]) -> list[Case]:
        """A few quick cases whose times seed the predictions for these."""
        return []

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        """Sort one step's profile into categories."""
        return [ProfileEntry(name, "other", ms, calls) for name, ms, calls in operators]


def distinct(cases: Sequence[Case]) -> list[Case]:
    """Merge identical cases, keeping every name that the user gave them."""
    merged: dict[str, Case] = {}
    names: dict[str, dict[str, None]] = {}
    for case in cases:
        names.setdefault(case.id, {})[case.name] = None
        if case.id not in merged or case.named:
            merged[case.id] = case
    return [
        replace(case, name=" / ".join(filter(None, names[case.id]))) for case in merged.values()
    ]


def check_count(count: int) -> None:
    if count > MAX_CASES:
        raise UsageError(f"that makes more than {MAX_CASES:,} cases, the limit for one run")


def element_limit(tensors: dict[str, int], features: Sequence[str]) -> str | None:
    name = max(tensors, key=tensors.__getitem__)
    if tensors[name] <= MAX_ELEMENTS or "INT64_TENSOR_SIZE" in features:
        return None
    return f"{name} has {tensors[name]:,} elements, past MXNet's limit of {MAX_ELEMENTS:,}"
