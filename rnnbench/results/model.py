"""Defines what a run stores. These classes, field for field, are the format of `results.json`.

A new field needs a default. Any other change needs a new FORMAT_VERSION and a step in `migrations`.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from rnnbench.results.block import Amount, Block, Count, Positive, Rate
from rnnbench.results.profiled import Explanation, Work

FORMAT_VERSION = 1
MIN_PASSES = 3
"""The fewest passes that give an interval."""

Status = Literal["ok", "mismatch", "unsupported", "failed", "timeout", "out-of-memory", "not-run"]
FAULTS = ("mismatch", "failed", "timeout", "out-of-memory")

Pass = Annotated[list[Block], Meta(min_length=1)]


class Case(Struct, frozen=True):
    """One thing to compute."""

    id: str
    title: str
    group: str
    """The name under which cases are summarized and drawn together, such as `lstm training`."""
    spec: dict[str, Any]
    """What a worker builds. Apart from `mode` and `mixed`, only the case's workload reads it."""
    name: str = ""
    flops: Amount | None = None
    samples: Count | None = None
    named: bool = False
    """Whether the user spelled it out, so that the default budget does not cut it."""
    alias_of: str | None = None
    """The id of the case whose measurement it shares."""
    against: "Case | None" = None
    """Another network that is timed in the same rounds, by variants named like `lstm/fused`."""
    code: str = ""
    """A digest of the code that loading a user's cell took. It is the same in any folder."""
    mean_samples: Amount | None = None
    """A mixed case's mean batch, which `samples` rounds."""

    def of(self, contender: "Contender") -> "Case":
        """Returns the network that this contender computes."""
        return self.against if self.against and contender.is_against else self

    def networks(self, contenders: Iterable["Contender"]) -> list[tuple["Case", list["Contender"]]]:
        """Returns this case and its `against`, each with the given contenders that compute it."""
        everyone = list(contenders)
        both = [self, self.against] if self.against else [self]
        found = [(case, [x for x in everyone if self.of(x) is case]) for case in both]
        return [(case, members) for case, members in found if members]

    @property
    def mode(self) -> str:
        """Returns `inference` or `training`, or nothing for a workload that has no modes."""
        return str(self.spec.get("mode", ""))

    @property
    def trains(self) -> bool:
        return self.mode == "training"

    @property
    def is_mixed(self) -> bool:
        """Says whether each call draws its own shape. The case's time is then the mean call."""
        return bool(self.spec.get("mixed"))


class Contender(Struct, frozen=True):
    """A variant under one setting, which one worker runs.

    `settings.py` lists the axes.
    """

    label: str
    variant: str
    interpreter: str
    threads: Positive
    hybridize: str = ""
    """The hybridize mode. Where a stored run has none, its procedure's applies."""
    env: str = ""
    """The environment variables that the setting adds, as shell words."""
    instances: Positive = 1
    """How many workers run it at once."""
    approximate: bool = False
    """Whether it is held to the procedure's `max_error`, and not to the workload's tolerance."""

    @property
    def is_against(self) -> bool:
        """Says whether it computes the `--against` network, as `lstm/fused` does."""
        return "/" in self.variant

    @property
    def plain_variant(self) -> str:
        """Names the variant as its workload does: `fused` for `lstm/fused`."""
        return self.variant.rpartition("/")[2]


class LoadTest(Struct):
    """One test under load: requests that arrived at random, at one rate."""

    rate: Rate
    """Requests per second."""
    latencies: Annotated[list[Positive], Meta(min_length=1)]
    """Each request's microseconds from when it was due until it was answered, in their order."""
    planned: Positive
    """The number of requests planned. Fewer are sent where the limit is clearly passed."""


class Measurement(Struct):
    """Holds what was measured of one contender on one case."""

    problem: Status | None = None
    reason: str = ""
    passes: list[Pass] = []
    """The timed rounds of each pass.

    With several instances, a round has one time among them all.
    """
    pilot: list[Pass] = []
    """In finished runs of 0.2.0 and earlier, the passes that sized the run and are not counted."""
    kernel: str = ""
    devices: list[str] = []
    max_error: Amount | None = None
    peak_mb: Amount | None = None
    first_call_ms: Amount | None = field(default=None, name="first_step_ms")
    setup_s: Amount | None = None
    """The seconds that building and warming up took in the first pass."""
    explanation: Explanation | None = None
    work: Work | None = None
    tail: list[Positive] = []
    """The nanoseconds of consecutive calls, taken apart from the passes, for a p99."""
    tail_planned: Count = 0
    """The number of such calls planned. Fewer are taken where the limit is clearly passed."""
    skipped: bool = False
    """Whether the contender is in the run only for another case's sake."""
    note: str = ""
    """What a reader of this row alone should know."""
    operators: Count | None = None
    """The number of operators in the forward graph, which only runs of 0.3.0 have."""
    search: list[LoadTest] = []
    """The tests under load that searched for the highest rate."""
    confirmation: list[LoadTest] = []
    """The fresh tests that followed at falling rates, until one met the limit."""
    tf32: bool | None = None
    """Whether the GPU was allowed to multiply float32 in TF32. It is None on a CPU."""
    pointwise_fusion: bool | None = None
    """Whether MXNet joined pointwise operators into kernels of its own making, as on a GPU."""
    operators_per_step: Count | None = None
    """The operators that the GPU ran for each time step of a cell."""
    unsettled_passes: Count = 0
    """The passes of a mixed case whose warm-up ended while the mean call was still changing."""

    @property
    def is_timed(self) -> bool:
        """Says whether the contender is to be timed: not skipped, and at worst a mismatch."""
        return self.problem in (None, "mismatch") and not self.skipped


class CaseResult(Struct):
    case: Case
    measurements: list[Measurement]
    """A measurement for each of the run's contenders, in their order."""
    planned_passes: Count = 0
    sampling_s: Amount = 0.0
    """How long each variant is timed in each pass. It gets at least two rounds."""
    paired: bool = True
    notes: list[str] = []
    predicted_s: Amount | None = None
    spent_s: Amount = 0.0
    chosen: list[Count] = []
    """The contenders that tuning chose, one for each variant.

    The run's first contenders are the variants' defaults, in the same order.
    """
    retry: "CaseResult | None" = None
    """A second attempt under raised limits.

    It replaces this one once it has finished, unless it measured fewer contenders.
    """
    pilot_passes: Count = 0
    """The number of first passes whose scatter decided how many followed."""

    @property
    def begun(self) -> bool:
        return any(each.passes for each in self.measurements)

    @property
    def is_piloted(self) -> bool:
        """Says whether its first passes have already decided how many it takes in all."""
        return bool(self.pilot_passes)

    @property
    def passes_done(self) -> int:
        return min((len(each.passes) for each in self.measurements if each.is_timed), default=0)

    @property
    def is_cut_short(self) -> bool:
        """Says whether the budget ended it with too few passes for an interval."""
        return 0 < self.planned_passes == self.passes_done < MIN_PASSES

    @property
    def pending(self) -> bool:
        """Says whether the case still has passes to take."""
        unfinished = not self.planned_passes or self.passes_done < self.planned_passes
        return unfinished and not self.case.alias_of and any(m.is_timed for m in self.measurements)

    @property
    def latest(self) -> "CaseResult":
        """Returns the retry if there is one, or else this result."""
        return self.retry or self


class Family(Struct):
    """Cases that differ only in length, so that those which were not measured can be estimated."""

    lengths: dict[str, Positive]
    """The length of each of the run's cases and of the probes, by case id."""
    probes: list[CaseResult] = []
    """Short cases that are timed for the estimates alone.

    Families that list the same probe are one network at several batch sizes.
    """


class Procedure(Struct, frozen=True):
    """Says how all of a run's cases are measured.

    Samples of another procedure are never mixed in.
    """

    workload: str
    baseline: str
    ctx: str = "cpu"
    hybridize: str = "static"
    """The hybridize mode of the first setting."""
    seed: Count = 0
    verify: bool = True
    profile: bool = False
    precision: Amount | None = None
    warmup: Count | None = None
    runs: Positive | None = None
    max_error: Amount | None = None
    """The largest error of an approximate variant, if the run has one."""


class Framework(Struct):
    version: str
    numpy: str = ""
    features: list[str] = []
    gpus: list[str] = []
    releases_openmp: bool | None = None
    """Whether the OpenMP team that loaded the data is ended before timing. None if not known."""


class Interpreter(Struct):
    path: str | None
    """The interpreter's path, or None for the one that runs rnnbench."""
    python: str
    frameworks: dict[str, Framework] = {}
    is_own: bool = False
    """Whether rnnbench's own environment stands in, since the one that runs it has no MXNet."""


class Host(Struct):
    cpu: str
    architecture: str
    system: str
    physical_cores: Count
    logical_cores: Count
    usable_cores: Amount
    memory_gb: Amount
    cpu_generation: str = ""
    """The processor's design, since virtual machines give one name to processors years apart.

    It is empty where it is not known.
    """


class Environment(Struct):
    host: Host
    interpreters: dict[str, Interpreter]
    variables: dict[str, str] = {}
    """The user's environment variables that may steer a framework. Most values are hidden."""
    rnnbench: str = ""
    """The version that measured. Where it is empty, fewer kinds of variable were recorded."""


class MachinePeaks(Struct):
    """Holds what this machine was measured to reach, with this many threads."""

    threads: Positive
    dtype: str
    gflops: Rate
    bandwidth: Annotated[list[tuple[Positive, Rate]], Meta(min_length=1)]
    """GB/s by the size in bytes of the matrix being read."""


class Module(Struct, frozen=True):
    """A module that was imported for a user's cell."""

    path: str
    digest: str
    """The first digits of its file's SHA-256."""


class Shard(Struct, frozen=True):
    index: Positive
    count: Positive
    digest: str
    """A hash of the cases of all shards, to tell whether shards belong together."""


class Gate(Struct, frozen=True):
    """Says when a slowdown fails a run."""

    margin: Amount
    strict: bool = False


class Tuning(Struct, frozen=True):
    """Holds what the user asked `tune` to try. Where a list is empty, the usual candidates are."""

    threads: list[Positive] = []
    hybridize: list[str] = []
    env: list[str] = []
    """The variables to try on top of the usual ones."""
    instances: list[Positive] = []


class Run(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    rnnbench_version: str
    created: str
    command: list[str]
    label: str = ""
    """The user's name for the run."""
    commit: str = ""
    """The commit of the git repository in which the run was started."""
    procedure: Procedure = field(name="settings")
    environment: Environment
    contenders: Annotated[list[Contender], Meta(min_length=1)]
    budget_s: Amount | None = None
    """The time budget. Like the timeout, it is None for the default, and 0 for no limit."""
    timeout_s: Amount | None = None
    max_memory_mb: Amount | None = None
    elapsed_s: Amount = 0.0
    aim: Amount | None = None
    """The precision that a small run briefly tries for, where the user asked for none."""
    shard: Shard | None = None
    gate: Gate | None = None
    tuning: Tuning | None = None
    latency_limit_s: Rate | None = None
    under_load: bool = False
    """Whether the limit is for requests that arrive at random, and not for one caller."""
    overview: list[str] = []
    """What the workload found in the user's input. It is said before any figure."""
    delivery: dict[str, str] = {}
    """What the workload is to hand over once all is measured. Nothing else reads it."""
    delivered: list[str] = []
    """What the workload said when it had handed that over."""
    notes: list[str] = []
    peaks: list[MachinePeaks] = field(default_factory=list, name="limits")
    estimate: bool = False
    """Whether part of the budget goes to estimating the cases that it cannot cover."""
    seeks_reasons: bool = False
    """Whether it profiles its largest win and its largest loss."""
    families: dict[str, Family] = {}
    modules: dict[str, dict[str, Module]] = {}
    """What workers imported for each user's cell, by the cell's name and then the module's."""
    cases: list[CaseResult] = field(default_factory=list)
    private: dict[str, str] = {}
    """The real values behind the placeholders of `privacy.py`.

    `results.json` never holds them.
    """

    def __post_init__(self) -> None:
        attempts = [each for result in self.cases for each in (result, result.latest)]
        for family in self.families.values():
            attempts += family.probes
            if any(probe.case.id not in family.lengths for probe in family.probes):
                raise ValueError("a probe has no length")
        if any(len(result.measurements) != len(self.contenders) for result in attempts):
            raise ValueError("a case does not have one measurement per contender")
        if any(each.interpreter not in self.environment.interpreters for each in self.contenders):
            raise ValueError("a contender's interpreter is not in the environment")
        for chosen in (x.chosen for result in self.cases for x in (result, result.latest)):
            if any(index >= len(self.contenders) for index in chosen):
                raise ValueError("a case has chosen a contender that is not in the run")
        ids = {result.case.id for result in self.cases}
        if any(result.case.alias_of not in ids for result in self.cases if result.case.alias_of):
            raise ValueError("an alias names a case that is not in the run")
        self.contenders = [
            replace(each, hybridize=each.hybridize or self.procedure.hybridize)
            for each in self.contenders
        ]

    @property
    def thread_counts(self) -> list[int]:
        return list(dict.fromkeys(each.threads for each in self.contenders))

    @property
    def is_complete(self) -> bool:
        if self.delivery and not self.delivered:
            return False
        return not any(each.latest.pending or each.is_cut_short for each in self.cases)
