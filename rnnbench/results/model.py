"""The data model. These classes, field for field, are the format of `results.json`.

A new field needs a default. Any other change needs a new FORMAT_VERSION and a migration in `store`.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from rnnbench.results.block import Amount, Block, Count, Positive, Rate
from rnnbench.results.profiled import Explanation, Work

FORMAT_VERSION = 1
MIN_PASSES = 3
"""For an interval."""

Status = Literal["ok", "mismatch", "unsupported", "failed", "timeout", "out-of-memory", "not-run"]
FAULTS = ("mismatch", "failed", "timeout", "out-of-memory")

Pass = Annotated[list[Block], Meta(min_length=1)]


class Case(Struct, frozen=True):
    """One thing to compute."""

    id: str
    title: str
    group: str
    """What it is summarized and drawn with, such as `lstm training`."""
    spec: dict[str, Any]
    """What a worker builds. But for `mode`, only its workload reads it."""
    name: str = ""
    flops: Amount | None = None
    samples: Count | None = None
    named: bool = False
    """The user spelled it out, so the default budget does not cut it."""
    alias_of: str | None = None
    """The id of the case whose measurement it shares."""
    against: "Case | None" = None
    """Another network that is timed in the same rounds, by variants named like `lstm/fused`."""

    def of(self, contender: "Contender") -> "Case":
        """The network that this contender computes."""
        return self.against if self.against and contender.is_against else self

    def networks(self, contenders: Iterable["Contender"]) -> list[tuple["Case", list["Contender"]]]:
        """Each network that some of these compute, with those that do."""
        everyone = list(contenders)
        both = [self, self.against] if self.against else [self]
        found = [(case, [x for x in everyone if self.of(x) is case]) for case in both]
        return [(case, members) for case, members in found if members]

    @property
    def mode(self) -> str:
        """`inference` or `training`; empty for a workload that has no modes."""
        return str(self.spec.get("mode", ""))

    @property
    def trains(self) -> bool:
        return self.mode == "training"


class Contender(Struct, frozen=True):
    """A variant under one setting: what one worker runs. `settings.py` lists the axes."""

    label: str
    variant: str
    interpreter: str
    threads: Positive
    hybridize: str = ""
    """Where a stored run has none, that of its `settings`."""
    env: str = ""
    """Environment variables that this setting adds, as shell words."""
    instances: Positive = 1
    """How many workers run it at once."""
    approximate: bool = False
    """Whether it is held to the settings' `max_error`, and not to the workload's tolerance."""

    @property
    def is_against(self) -> bool:
        return "/" in self.variant

    @property
    def plain_variant(self) -> str:
        """As its workload names it: `fused` for `lstm/fused`."""
        return self.variant.rpartition("/")[2]


class Offered(Struct):
    """Requests that arrived at random, at one rate."""

    rate: Rate
    """A second."""
    latencies: Annotated[list[Positive], Meta(min_length=1)]
    """Microseconds from when each was due until it was answered, in their order."""
    planned: Positive
    """There are fewer where the limit was clearly passed."""


class Measurement(Struct):
    """One contender on one case."""

    problem: Status | None = None
    reason: str = ""
    passes: list[Pass] = []
    """With several instances, one time for each round: that per call completed among them all."""
    pilot: list[Pass] = []
    """Only in runs of 0.2.0 and earlier: passes that sized the run, and are not in the estimate."""
    kernel: str = ""
    devices: list[str] = []
    max_error: Amount | None = None
    peak_mb: Amount | None = None
    first_step_ms: Amount | None = None
    setup_s: Amount | None = None
    """Building and warming up, in the first pass."""
    explanation: Explanation | None = None
    work: Work | None = None
    tail: list[Positive] = []
    """The nanoseconds of consecutive steps, taken apart from the passes, for a p99."""
    tail_planned: Count = 0
    """How many were to be taken. There are fewer where the limit was clearly passed."""
    skipped: bool = False
    """The contender is in the run for another case's sake."""
    note: str = ""
    """What a reader of this row alone should know."""
    operators: Count | None = None
    """Only in runs of 0.3.0: how many the forward graph has."""
    search: list[Offered] = []
    """Under load: the rates that were tried in the search for the highest."""
    confirmation: list[Offered] = []
    """Fresh runs at falling rates, until one kept the limit."""

    @property
    def is_timed(self) -> bool:
        return self.problem in (None, "mismatch") and not self.skipped


class CaseResult(Struct):
    case: Case
    measurements: list[Measurement]
    """In the order of the run's contenders."""
    planned_passes: Count = 0
    sampling_s: Amount = 0.0
    """How long each variant is timed in each pass, at least two rounds' worth."""
    paired: bool = True
    notes: list[str] = []
    predicted_s: Amount | None = None
    spent_s: Amount = 0.0
    chosen: list[Count] = []
    """After tuning, each variant's best contender. The run's first ones are their defaults."""
    retry: "CaseResult | None" = None
    """A second attempt under raised limits. It replaces this one only once it has finished."""
    pilot_passes: Count = 0
    """The scatter of this many first passes decided how many followed."""

    @property
    def begun(self) -> bool:
        return any(each.passes or each.pilot for each in self.measurements)

    @property
    def is_piloted(self) -> bool:
        return bool(self.pilot_passes) or any(each.pilot for each in self.measurements)

    @property
    def passes_done(self) -> int:
        return min((len(each.passes) for each in self.measurements if each.is_timed), default=0)

    @property
    def is_cut_short(self) -> bool:
        """Whether the budget ended it with a result, but with too few passes for an interval."""
        return 0 < self.planned_passes == self.passes_done < MIN_PASSES

    @property
    def pending(self) -> bool:
        unfinished = not self.planned_passes or self.passes_done < self.planned_passes
        return unfinished and not self.case.alias_of and any(m.is_timed for m in self.measurements)

    @property
    def latest(self) -> "CaseResult":
        return self.retry or self


class Family(Struct):
    """Cases that differ only in length, from which those not measured are estimated."""

    lengths: dict[str, Positive]
    """By case id, of the run's cases and of the probes."""
    probes: list[CaseResult] = []
    """Short cases, timed for the estimates alone."""


class Settings(Struct, frozen=True):
    """How cases are run. Samples taken under other settings are never mixed in."""

    workload: str
    baseline: str
    ctx: str = "cpu"
    hybridize: str = "static"
    """That of the first setting."""
    seed: Count = 0
    verify: bool = True
    profile: bool = False
    precision: Amount | None = None
    warmup: Count | None = None
    runs: Positive | None = None
    max_error: Amount | None = None
    """Only in a run that has an approximate variant."""


class Framework(Struct):
    version: str
    numpy: str = ""
    features: list[str] = []
    gpus: list[str] = []
    releases_openmp: bool | None = None
    """Whether the OpenMP team that loaded the data is ended before timing. None if not known."""


class Interpreter(Struct):
    path: str | None
    """None for the one that runs rnnbench."""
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
    """Virtual machines give one name to processors years apart. Empty where it is not known."""


class Environment(Struct):
    host: Host
    interpreters: dict[str, Interpreter]
    variables: dict[str, str] = {}
    """The user's environment variables that may steer a framework. Most values are hidden."""
    rnnbench: str = ""
    """The version that measured. Where it is empty, fewer kinds of variable were recorded."""


class MachinePeaks(Struct):
    """What this machine was measured to reach, with this many threads."""

    threads: Positive
    dtype: str
    gflops: Rate
    bandwidth: Annotated[list[tuple[Positive, Rate]], Meta(min_length=1)]
    """GB/s by the size in bytes of the matrix being read."""


class Shard(Struct, frozen=True):
    index: Positive
    count: Positive
    digest: str
    """Of all shards' cases, to tell whether shards belong together."""


class Gate(Struct, frozen=True):
    """When a slowdown fails a run."""

    margin: Amount
    strict: bool = False


class Tuning(Struct, frozen=True):
    """What the user asked `tune` to try. Where a list is empty, the usual candidates are."""

    threads: list[Positive] = []
    hybridize: list[str] = []
    env: list[str] = []
    """These come on top of the usual ones."""
    instances: list[Positive] = []


class Run(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    rnnbench_version: str
    created: str
    command: list[str]
    label: str = ""
    """The user's name for the run."""
    commit: str = ""
    """Of the git repository in which the run was started."""
    settings: Settings
    environment: Environment
    contenders: Annotated[list[Contender], Meta(min_length=1)]
    budget_s: Amount | None = None
    """None for the default, and 0 for no limit; likewise the timeout."""
    timeout_s: Amount | None = None
    max_memory_mb: Amount | None = None
    elapsed_s: Amount = 0.0
    aim: Amount | None = None
    """The precision that a small run tries for, briefly, where the user asked for none."""
    shard: Shard | None = None
    gate: Gate | None = None
    tuning: Tuning | None = None
    latency_limit_s: Rate | None = None
    under_load: bool = False
    """Whether the limit is for requests that arrive at random, and not for one caller."""
    overview: list[str] = []
    """What the workload found in the user's input, said before any figure."""
    delivery: dict[str, str] = {}
    """What the workload is to hand over once all is measured. Only it reads this."""
    delivered: list[str] = []
    """What it then said."""
    notes: list[str] = []
    peaks: list[MachinePeaks] = field(default_factory=list, name="limits")
    estimate: bool = False
    """Whether part of the budget goes to estimating the cases that it cannot cover."""
    seeks_reasons: bool = False
    """Whether it profiles its largest win and its largest loss."""
    families: dict[str, Family] = {}
    cases: list[CaseResult] = field(default_factory=list)
    private: dict[str, str] = {}
    """The real values behind the placeholders of `privacy.py`. `results.json` never holds them."""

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
            replace(each, hybridize=each.hybridize or self.settings.hybridize)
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
