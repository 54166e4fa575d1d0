"""Makes the short cases that are timed for estimates, and says what a pass over them costs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.harness import Harness
from rnnbench.measure.planning.cost import Effort
from rnnbench.results.model import Case, CaseResult, Family, Measurement, Run
from rnnbench.workloads.rnn.workload import RnnWorkload

EFFORT = Effort(passes=2, sampling_s=0.1)
"""The passes of a probe. The second is taken only where time is left for it."""
SHORTEST_CASE = 12
USUAL_LENGTH = 32
_LONGEST_PROBE = 128
_SHORTEST_LONG_PROBE = 8
_SHARED = "-shared"
"""The end of a short probe's id. Families of other batch sizes list it, so no case may have it."""


@dataclass(eq=False)
class Cases:
    """The run's cases of one family."""

    name: str
    network: str
    """The same text for families that differ only in batch size."""
    batch: int
    results: list[CaseResult] = field(default_factory=list)


class Probing(NamedTuple):
    """One pass over each of a few probes of one network."""

    probes: list[tuple[Cases, CaseResult]]
    families: list[Cases]
    """The families that are fitted together from then on."""
    estimated: list[CaseResult]
    """The cases that get an estimate. None do where the probes only serve as a check."""
    seconds: float


def total_seconds(plan: Iterable[Probing]) -> float:
    return sum(each.seconds for each in plan)


def is_short(probe: CaseResult) -> bool:
    """Says whether it is the short probe that all batch sizes of a network share."""
    return probe.case.id.endswith(_SHARED)


class Probes:
    """A run's probes: a short one for each network, and longer ones for each batch size."""

    def __init__(self, run: Run, harness: Harness) -> None:
        assert isinstance(harness.workload, RnnWorkload)
        self._run, self._harness, self._workload = run, harness, harness.workload
        self.family_of: dict[str, Cases] = {}
        self.networks: dict[str, list[Cases]] = {}
        self._usual: dict[str, int] = {}
        self._shortened: dict[tuple[str, int], Case] = {}
        families: dict[str, Cases] = {}
        for result in filter(self.length, run.cases):
            case, name = result.case, self._workload.family(result.case)
            if name not in families:
                network = f"{case.group}: {self._workload.describe(case, ('steps', 'batch'))}"
                families[name] = Cases(name, network, case.samples or 1)
                self.networks.setdefault(network, []).append(families[name])
            families[name].results.append(result)
            self.family_of[case.id] = families[name]

    def length(self, result: CaseResult) -> int:
        return self._workload.length(result.case)

    def is_stored(self, family: Cases) -> bool:
        return family.name in self._run.families

    def taken(self, family: Cases) -> list[CaseResult]:
        """Returns the family's probes that the run has stored."""
        return self._run.families[family.name].probes if self.is_stored(family) else []

    def long_ones(self, family: Cases) -> list[CaseResult]:
        return [each for each in self.taken(family) if not is_short(each)]

    def short_one(self, network: str) -> tuple[Cases, CaseResult] | None:
        """Returns the network's stored short probe with the family that holds it, or None."""
        found = ((x, each) for x in self.networks[network] for each in self.taken(x))
        return next((each for each in found if is_short(each[1])), None)

    def longest_timed(self, family: Cases) -> int:
        """Returns the most steps among the family's finished cases and long probes, or 0."""
        measured = [each for each in family.results if each.passes_done and not each.pending]
        return max(map(self.length, measured + self.long_ones(family)), default=0)

    def usual_length(self, target: CaseResult) -> int:
        """Returns the number of steps of a long probe.

        A long probe's steps must outweigh the cost of a call, or noise decides the slope.
        """
        case = target.case
        if case.id not in self._usual:
            length = USUAL_LENGTH
            while length < _LONGEST_PROBE and not self._steps_outweigh(case, length):
                length *= 2
            self._usual[case.id] = min(length, self.length(target) // 3)
        return self._usual[case.id]

    def _steps_outweigh(self, case: Case, length: int) -> bool:
        """Says whether each variant is guessed to take at least twice as long as for one step."""
        workload, config = self._workload, self._harness.config
        variants = {each.variant: config.variant(each) for each in config.contenders}.values()
        short, long = (workload.at_length(case, size) for size in (1, length))
        return all(
            workload.guess(long, x).call_s >= 2 * workload.guess(short, x).call_s for x in variants
        )

    def affordable_length(self, target: CaseResult, most_s: float) -> int:
        """Gives the usual length, or half of it if that would take too long."""
        usual = self.usual_length(target)
        if self.seconds(self.long(target, usual)) <= most_s:
            return usual
        return max(usual // 2, min(usual, _SHORTEST_LONG_PROBE))

    def long(self, target: CaseResult, length: int) -> CaseResult:
        """Makes a long probe, without the contenders that cannot compute the full case."""
        key = target.case.id, length
        if key not in self._shortened:  # every new plan asks again
            self._shortened[key] = self._workload.at_length(target.case, length)
        case = self._shortened[key]
        measurements = [Measurement(skipped=x.problem is not None) for x in target.measurements]
        return CaseResult(case, measurements, EFFORT.passes, EFFORT.sampling_s, target.paired)

    def short(self, family: Cases, long: int) -> CaseResult:
        """Makes the short probe, which measures the fixed cost of a call for all batch sizes."""
        runnable = min(family.results, key=lambda x: sum(bool(y.problem) for y in x.measurements))
        probe = self.long(runnable, max(long // 8, 2))
        probe.case = replace(probe.case, id=probe.case.id + _SHARED)
        return probe

    def seconds(self, probe: CaseResult) -> float:
        """Predicts the seconds of the probe's next pass."""
        costs = self._harness.costs
        if probe.begun:
            return costs.pass_seconds(probe, EFFORT.sampling_s)
        return costs.remaining_seconds(probe, EFFORT._replace(passes=1), fresh=False)

    def probing(
        self,
        probes: list[tuple[Cases, CaseResult]],
        families: Sequence[Cases],
        estimated: list[CaseResult],
    ) -> Probing:
        """Returns a `Probing` of these probes, with its predicted seconds."""
        seconds = sum(self.seconds(probe) for _, probe in probes)
        return Probing(probes, list(families), estimated, seconds)

    def store(self, probing: Probing) -> None:
        """Adds the probes to the run, and lists the network's short one in each of its families."""
        stored = self._run.families
        for family in probing.families:
            lengths = {each.case.id: self.length(each) for each in family.results}
            known = stored.get(family.name, Family({}))
            stored[family.name] = Family(lengths | known.lengths, list(known.probes))
        for family, probe in probing.probes:
            stored[family.name].lengths[probe.case.id] = self.length(probe)
            if not any(probe is each for each in self.taken(family)):
                stored[family.name].probes.append(probe)
        for family in probing.families:
            if short := self.short_one(family.network):
                stored[family.name].lengths[short[1].case.id] = self.length(short[1])
