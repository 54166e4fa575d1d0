"""What a kind of case tells the engine and the reports about itself."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from rnnbench.results.model import Case, Run
from rnnbench.results.rows import Row
from rnnbench.values import MAX_DIMENSION, choices
from rnnbench.workloads.charts import Chart
from rnnbench.workloads.variant import Variant

Spec = dict[str, Any]
Ask = Callable[[str, str, list[dict[str, Any]]], list[list[Any]]]
"""Calls a function in a worker module beside MXNet, and gives each interpreter's answers."""

ENGINE_WRAPPERS = re.compile(r"CachedOp|foreach|DeleteVariable|DeleteOperator|WaitForVar|SetupExec")
"""In MXNet's profile, these hold other operators or are the engine's own housekeeping."""

# For checking stored specs.
Count = Annotated[int, Meta(ge=0, le=2**62)]
Size = Annotated[int, Meta(ge=1, le=MAX_DIMENSION)]
Shape = list[Count]
Mode = Literal["inference", "training"]
Dtype = Literal["float16", "float32", "float64"]

MAX_ELEMENTS = 2**31 - 2
"""In one tensor, for an MXNet built without INT64_TENSOR_SIZE."""


class Surroundings(NamedTuple):
    """What a workload may consult while it makes its cases."""

    ask: Ask
    ctx: str | None = None
    """None where the user named no context."""
    verify: bool = True
    variants: Sequence[str] = ()


@dataclass(frozen=True)
class CaseList:
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    overview: list[str] = field(default_factory=list)
    delivery: dict[str, str] = field(default_factory=dict)
    """What `Delivering.deliver` is to do once the cases are measured."""


class Target(NamedTuple):
    """Where a variant will run."""

    build_features: Sequence[str]
    on_gpu: bool
    tuning_stops_threads: bool = False
    """Whether it has several threads, of which MXNet's operator tuning will use only one."""


class Cost(NamedTuple):
    """Seconds, for one variant."""

    step: float
    setup: float
    """Building and warming up."""


class Effect(NamedTuple):
    """An option that must change the output. A kernel may silently ignore it."""

    with_it: Spec
    without: Spec
    complaint: str
    explains_errors: bool = False
    """Whether ignoring it would also cause a difference from the reference."""


class Judge(NamedTuple):
    """The computation that says which side is wrong."""

    variant: Variant
    name: str


class SecondOpinion(NamedTuple):
    """For a network in which rounding may grow until right variants differ."""

    spec: Spec
    """Those who fail at the measured shape are judged by this, which rounds less."""
    note: str


@dataclass(frozen=True)
class Checks:
    """How a case is verified."""

    tolerance: float
    """On a tensor's largest difference, relative to its largest element."""
    compared: Spec
    """At the measured shape. Where it is not the case's own spec, it is built apart."""
    small: Spec | None = None
    """The same structure, small enough for the reference, and for seeing which kernel runs."""
    effects: Sequence[Effect] = ()
    reference: Literal["to decide", "if it can", "always"] = "to decide"
    """When the reference runs at the measured shape.

    Variants that share no code need it only to decide between them. Others may share a fault. One
    that runs `if it can` need not have every tensor; the variants then compare the rest.
    """
    tensors: Sequence[str] = ("outputs",)
    """What is compared, in words. Training adds gradients."""
    devices: Sequence[str] = ()
    """Where the case's arrays belong, if not all on the run's `--ctx`."""
    judge: Judge | None = None
    """Where it is not the workload's `reference`."""
    second_opinion: SecondOpinion | None = None


class Workload(ABC):
    """What every workload does. What only some can do is in `abilities`."""

    name: str
    command = ""
    """The command that runs it, if that is not its name."""
    options: type
    """A dataclass of `rnnbench.options` fields, which says what to compute."""
    variants: list[Variant]
    """Their order fixes their colours in the charts, so add at the end."""
    default_variants: tuple[str, ...]
    baseline: str
    reference: Variant | None = None
    """The computation that says which side is wrong."""
    reference_name = "the float64 NumPy reference"
    other_references: tuple[Variant, ...] = ()
    """Those that some cases' checks name in its place."""
    fresh_first_pass = False
    """Whether each case's first pass gets workers of its own, for an unspoilt peak memory."""
    needs_ctx = True
    """Whether a missing `--ctx` stops the run, rather than making some cases unsupported."""
    needs: tuple[str, ...] = ()
    """Frameworks that it needs whatever the variants, such as to make its cases."""
    is_deployed = False
    """Whether its cases are networks, for which a latency limit makes sense."""
    sampling_s = 0.5
    """How long to time each variant in each pass, when the budget allows."""

    extra_columns: tuple[str, ...] = ()
    """CSV columns of its own, after those that all runs have."""
    kind_columns: tuple[str, ...] = ("name", "mode")
    """The CSV columns that say what kind of thing a case computes."""
    shape_traits: tuple[str, ...] = ()
    """The traits that its `shape` spells out."""
    usual_traits: Mapping[str, Any] = {"dtype": "float32"}
    """Values that go without saying."""
    twin_traits: tuple[tuple[str, str], ...] = ()
    """Pairs of which the first usually equals the second, and then needs no mention."""
    charts: tuple[Chart, ...] = ()
    title_note = ""
    """How to read its cases' titles, for a chart's caption."""
    shows_percentiles = False
    exports: Mapping[str, Callable[[list[list[Row]]], Any]] = {}
    """Further JSON formats by name: each is a `--format`, and a file in the run's folder."""

    # Making cases

    @abstractmethod
    def cases(self, options: Any, surroundings: Surroundings) -> CaseList: ...

    @abstractmethod
    def check_spec(self, spec: Spec) -> None:
        """Of a stored case. Raises ValueError, or msgspec's ValidationError."""

    def variant(self, name: str) -> Variant | None:
        return next((each for each in self.variants if each.name == name), None)

    def chosen_variants(self, options: Any, asked: Sequence[str]) -> list[str]:
        """From the names given with `--variants`, if any. `all` stays as it is."""
        known = [variant.name for variant in self.variants]
        return choices(asked or self.default_variants, "--variants", [*known, "all"])

    def before_resuming(self, run: Run) -> None:  # noqa: B027
        """Raises UsageError if the user's files have changed."""

    # Measuring them

    def features(self, case: Case) -> list[str]:
        """What the case needs that not every variant may have."""
        return ["training"] if case.trains else []

    def unsupported(self, case: Case, variant: Variant) -> str:
        """Why the variant cannot compute the case; empty if it can."""
        lacking = [each for each in self.features(case) if each not in variant.supports]
        return f"{variant.name} does not support {' or '.join(lacking)}" if lacking else ""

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

    def too_large(self, case: Case, variant: Variant, target: Target) -> str | None:
        """Why the framework cannot hold the case."""
        return None

    def notes(self, case: Case) -> list[str]:
        return []

    def row_note(self, case: Case, variant: Variant, kernel: str, target: Target) -> str:
        """What to say of one variant, once its kernel is known."""
        return ""

    # Reporting them

    def columns(self, case: Case) -> dict[str, Any]:
        """The case's values under the CSV columns that apply to it."""
        return {}

    def dimensions(self, case: Case) -> dict[str, Any]:
        """All that tells the cases of a group apart; None or False for what goes without saying."""
        return {}

    def traits(self, case: Case) -> dict[str, Any]:
        """All that tells cases of one kind apart, under the names by which a chart asks for it."""
        return self.dimensions(case)

    def shape(self, case: Case) -> str:
        """The case's sizes as its title gives them."""
        dtype = case.spec.get("dtype")
        rest = case.title.removeprefix(case.name).split()
        return " ".join(word for word in rest if word not in (case.mode, dtype))

    def describe(self, case: Case, without: Collection[str]) -> str:
        """The case's dimensions in words, but for some."""
        shown = {k: v for k, v in self.dimensions(case).items() if v and k not in without}
        return ", ".join(k if v is True else f"{k} {v}" for k, v in shown.items())

    def network(self, case: Case) -> str:
        """Equal for cases that differ only in how much is computed in one call."""
        return ", ".join(filter(None, (case.group, self.describe(case, ("batch", "size")))))

    def sort_key(self, case: Case) -> Sequence[float]:
        return ()

    def answers(self, cases: list[list[Row]]) -> list[str]:
        """What one run's results say first, where it asked more than which variant is faster."""
        return []

    def advice(self, cases: list[list[Row]]) -> list[str]:
        """What one run's results suggest doing."""
        return []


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


def element_limit(tensors: dict[str, int], features: Sequence[str]) -> str | None:
    name = max(tensors, key=tensors.__getitem__)
    if tensors[name] <= MAX_ELEMENTS or "INT64_TENSOR_SIZE" in features:
        return None
    return f"{name} has {tensors[name]:,} elements, past MXNet's limit of {MAX_ELEMENTS:,}"
