"""Defines what a kind of case tells the engine and the reports about itself."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from rnnbench.base.values import MAX_DIMENSION, choices
from rnnbench.findings.advice import Advice
from rnnbench.results.model import Case, Run
from rnnbench.results.rows import Row
from rnnbench.worker.protocol import CallShape
from rnnbench.workloads.measuring import Measuring
from rnnbench.workloads.presentation import Presentation
from rnnbench.workloads.variant import Variant

Spec = dict[str, Any]
Ask = Callable[[str, str, list[dict[str, Any]]], list[list[Any]]]
"""Calls a function in a worker module beside MXNet, and gives each interpreter's answers."""

ENGINE_WRAPPERS = re.compile(r"CachedOp|foreach|DeleteVariable|DeleteOperator|WaitForVar|SetupExec")
"""The entries of MXNet's profile that hold other operators, or are the engine's housekeeping."""

# For checking stored specs.
Count = Annotated[int, Meta(ge=0, le=2**62)]
Size = Annotated[int, Meta(ge=1, le=MAX_DIMENSION)]
Shape = list[Count]
Mode = Literal["inference", "training"]
Dtype = Literal["float16", "float32", "float64"]

MAX_ELEMENTS = 2**31 - 2
"""The most elements of one tensor, in an MXNet built without INT64_TENSOR_SIZE."""


class CaseRequest(NamedTuple):
    """Holds what a workload may consult while it makes its cases."""

    ask: Ask
    ctx: str | None = None
    """The context that the user named, if any."""
    verify: bool = True
    variants: Sequence[str] = ()


@dataclass(frozen=True)
class CaseList:
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    overview: list[str] = field(default_factory=list)
    delivery: dict[str, str] = field(default_factory=dict)
    """What `ModelWorkload.deliver` is to do once the cases are measured."""
    ctx: str | None = None
    """The context to record for the run in place of `--ctx`, if the workload decides it."""


class Target(NamedTuple):
    """Describes where a variant will run."""

    build_features: Sequence[str]
    on_gpu: bool
    tuning_stops_threads: bool = False
    """Whether it has several threads, of which MXNet's operator tuning will use only one."""


CALLS_IN_SETUP = 1.5
"""The calls of warm-up in a guessed setup, if the guess has a part for `kernels`."""


class Cost(NamedTuple):
    """Holds the seconds that one variant takes."""

    call_s: float
    setup_s: float
    """The time to build and warm up."""
    kernels: float = 0.0
    """The part of a guessed call that a GPU would take over from the CPU."""


class Effect(NamedTuple):
    """Describes an option that must change the output. A kernel may silently ignore it."""

    with_it: Spec
    without: Spec
    complaint: str
    explains_errors: bool = False
    """Whether ignoring it would also cause a difference from the reference."""


class Judge(NamedTuple):
    """The computation that decides which variant is wrong when they disagree."""

    variant: Variant
    name: str


class SecondOpinion(NamedTuple):
    """A second comparison, for a network whose rounding errors can make correct variants differ."""

    spec: Spec
    """The spec that judges a variant which fails at the measured shape. It rounds less."""
    note: str
    shapes: Sequence[CallShape] = ()


class ExtraCheck(NamedTuple):
    """One more comparison with the reference before a case is timed, on other values."""

    spec: Spec
    tolerance: float
    where: str
    """The words for those values, as in "on large values"."""
    hint: str


@dataclass(frozen=True)
class Checks:
    """Says how a case is verified."""

    tolerance: float
    """The limit on a tensor's largest difference, relative to its largest element."""
    compared: Spec
    """The spec that is compared at the measured shape.

    If it is not the case's own spec, it is built separately from what is timed.
    """
    small: Spec | None = None
    """A small spec of the same structure, for the reference and for seeing which kernel runs."""
    effects: Sequence[Effect] = ()
    reference: Literal["to decide", "if it can", "always"] = "to decide"
    """When the reference runs at the measured shape.

    `to decide` runs it only to decide between variants, which suits those that share no code or
    faults. With `if it can` it may lack some tensors, which are then compared among the variants.
    """
    tensors: Sequence[str] = ("outputs",)
    """What is compared, in words. Training adds gradients."""
    devices: Sequence[str] = ()
    """Where the case's arrays belong, if not all on the run's `--ctx`."""
    judge: Judge | None = None
    """The judge, where that is not the workload's `reference`."""
    second_opinion: SecondOpinion | None = None
    extra: ExtraCheck | None = None
    shapes: Sequence[CallShape] = ()
    """The shapes at which a mixed case is compared, in the place of the measured one."""


class Workload(ABC):
    """A source of cases, such as RNN layers or operators."""

    name: str
    command = ""
    """The command that runs it, if that is not its name."""
    options: type
    """The dataclass of options that says what to compute."""
    variants: list[Variant]
    """The ways to compute a case. Their order fixes their colours in charts, so add at the end."""
    default_variants: tuple[str, ...]
    baseline: str
    """The variant that speedups are relative to, by default."""
    measuring = Measuring()
    presentation = Presentation()

    # Making cases

    @abstractmethod
    def cases(self, options: Any, request: CaseRequest) -> CaseList:
        """Makes the cases that the options ask for."""

    @abstractmethod
    def check_spec(self, spec: Spec) -> None:
        """Checks a stored case's spec. Raises ValueError, or msgspec's ValidationError."""

    def variant(self, name: str) -> Variant | None:
        return next((each for each in self.variants if each.name == name), None)

    def chosen_variants(self, options: Any, asked: Sequence[str]) -> list[str]:
        """Returns the checked names of `--variants`, or the defaults. `all` is not expanded."""
        known = [variant.name for variant in self.variants]
        return choices(asked or self.default_variants, "--variants", [*known, "all"])

    def before_resuming(self, run: Run) -> None:  # noqa: B027
        """Raises UsageError if the user's files have changed."""

    # Measuring them

    def features(self, case: Case) -> list[str]:
        """Lists what the case needs that not every variant may have."""
        return ["training"] if case.trains else []

    def unsupported(self, case: Case, variant: Variant) -> str:
        """Says why the variant cannot compute the case. It is empty if it can."""
        lacking = [each for each in self.features(case) if each not in variant.supports]
        return f"{variant.name} does not support {' or '.join(lacking)}" if lacking else ""

    @abstractmethod
    def guess(self, case: Case, variant: Variant) -> Cost:
        """Guesses the case's cost by a fixed formula, the same on every machine."""

    @abstractmethod
    def position(self, case: Case) -> Sequence[float]:
        """Returns the case's coordinates, in which `guess` errs alike for nearby cases."""

    @abstractmethod
    def memory(self, case: Case, variant: Variant) -> float:
        """Estimates the bytes that the variant needs, beyond the framework's own."""

    def gpu_memory(self, case: Case, variant: Variant) -> float:
        """Gives the bytes that the variant needs on a GPU, beyond its CUDA context."""
        return self.memory(case, variant)

    def time_steps(self, spec: Spec) -> int:
        """Counts the time steps of all cells in one call. It is 0 where there are no cells."""
        return 0

    @abstractmethod
    def checks(self, case: Case) -> Checks:
        """Returns how the case is verified: its tolerance, and what is compared."""

    def draw(self, case: Case, seed: str, count: int) -> list[CallShape]:
        """Draws the shapes of some calls of a mixed case. One seed always gives the same."""
        raise NotImplementedError(f"{self.name} has no mixed cases")

    def fewest_draws(self, case: Case) -> int:
        """Says how many calls a round needs, to stand for a mixed case. It is 0 for a fixed one."""
        return 0

    def calibration(self, cases: Sequence[Case], on_gpu: bool) -> list[Case]:
        """Lists a few quick cases whose times correct the guessed costs of `cases`."""
        return []

    def too_large(self, case: Case, variant: Variant, target: Target) -> str | None:
        """Says why the framework cannot hold the case, if it cannot."""
        return None

    def notes(self, case: Case) -> list[str]:
        """Returns remarks on the case as a whole, for the report."""
        return []

    def row_note(self, case: Case, variant: Variant, kernel: str, target: Target) -> str:
        """Returns a note for one variant's row, once its kernel is known, or an empty text."""
        return ""

    # Reporting them

    def columns(self, case: Case) -> dict[str, Any]:
        """Gives the case's values under the CSV columns that apply to it."""
        return {}

    def dimensions(self, case: Case) -> dict[str, Any]:
        """Returns the sizes and options that tell the cases of a group apart, by name.

        None or False marks what goes without saying.
        """
        return {}

    def traits(self, case: Case) -> dict[str, Any]:
        """Returns all that tells cases of one kind apart, under the names that charts use."""
        return self.dimensions(case)

    def shape(self, case: Case) -> str:
        """Spells the case's sizes as its title gives them."""
        dtype = case.spec.get("dtype")
        rest = case.title.removeprefix(case.name).split()
        return " ".join(word for word in rest if word not in (case.mode, dtype))

    def describe(self, case: Case, without: Collection[str]) -> str:
        """Gives the case's dimensions in words, leaving out those in `without`."""
        shown = {k: v for k, v in self.dimensions(case).items() if v and k not in without}
        return ", ".join(k if v is True else f"{k} {v}" for k, v in shown.items())

    def network(self, case: Case) -> str:
        """Names the case's network, which cases share if they differ only in batch or size."""
        return ", ".join(filter(None, (case.group, self.describe(case, ("batch", "size")))))

    def sort_key(self, case: Case) -> Sequence[float]:
        return ()

    def answers(self, cases: list[list[Row]]) -> list[Advice]:
        """Returns the findings that lead the report, beyond which variant is faster."""
        return []

    def advice(self, cases: list[list[Row]]) -> list[Advice]:
        """Gives what one run's results suggest doing."""
        return []

    def how_to_get(self, case: Case, variant: str) -> str:
        """Says how a user gets this variant for a network of their own, unless `advice` does."""
        return ""


def distinct(cases: Sequence[Case]) -> list[Case]:
    """Merges identical cases, keeping every name that the user gave them."""
    merged: dict[str, Case] = {}
    names: dict[str, dict[str, None]] = {}
    for case in cases:
        names.setdefault(case.id, {})[case.name] = None
        if case.id not in merged or case.named:
            merged[case.id] = case
    return [
        replace(case, name=" / ".join(filter(None, names[case.id]))) for case in merged.values()
    ]


def element_limit(tensors: dict[str, int], features: Sequence[str]) -> str | None:
    """Says why the largest tensor has too many elements for this MXNet, or returns None."""
    name = max(tensors, key=tensors.__getitem__)
    if tensors[name] <= MAX_ELEMENTS or "INT64_TENSOR_SIZE" in features:
        return None
    return f"{name} has {tensors[name]:,} elements, past MXNet's limit of {MAX_ELEMENTS:,}"
