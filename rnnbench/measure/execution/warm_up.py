"""Builds a case in each worker, and makes the calls that come before its timing."""

from dataclasses import dataclass, field

from rnnbench.measure.execution import pass_rules, settling
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.harness import Harness, Measurements
from rnnbench.results.model import Case, CaseResult, Contender, Procedure
from rnnbench.worker.protocol import CallShape


@dataclass
class WarmUp:
    """Holds what warming up showed of each contender."""

    call_s: dict[Contender, float]
    """The best guess at a call's seconds, from which the first turn is sized."""
    setup_s: dict[Contender, float] = field(default_factory=dict)
    first_call_ms: dict[Contender, float] = field(default_factory=dict)
    times_second_call: bool = False
    """Whether the second warm-up call is timed as an extra round."""
    unsettled: list[Contender] = field(default_factory=list)
    """The contenders of a mixed case whose mean call was still changing at the end."""

    def add_to(self, measurements: Measurements) -> None:
        for contender, seconds in self.setup_s.items():
            measurements[contender].setup_s = seconds
            measurements[contender].first_call_ms = self.first_call_ms.get(contender)


def warm_up(
    harness: Harness, workers: CaseWorkers, result: CaseResult, procedure: Procedure
) -> WarmUp:
    """Builds the case in each worker, makes the untimed calls, and returns what they showed."""
    clock, case = harness.clock, result.case
    warmed = WarmUp({each: harness.costs.of(case, each).call_s for each in workers.members})

    began = clock()
    if procedure.warmup is None and not case.is_mixed:
        _prime_new_workers(harness, workers, case, warmed.call_s)
    workers.build_case(case)
    share_of_building_s = (clock() - began) / max(len(workers.members), 1)
    warmed.setup_s = dict.fromkeys(workers.members, share_of_building_s)
    if procedure.warmup == 0:
        return warmed

    first_s = {}
    for contender in workers.members:
        began, pauses_before = clock(), clock.pauses
        nanoseconds = workers.request(contender, "first_call")
        warmed.setup_s[contender] += clock() - began
        if nanoseconds:
            first_s[contender] = nanoseconds / 1e9
            if clock.pauses == pauses_before:
                warmed.first_call_ms[contender] = nanoseconds / 1e6

    if case.is_mixed:
        _settle(harness, workers, result, procedure, warmed)
        return warmed

    is_shortened = result.sampling_s < harness.workload.measuring.sampling_s
    if procedure.warmup is None and not procedure.runs and result.paired:
        if result.begun:
            lengths_s = [min(seconds, warmed.call_s[each]) for each, seconds in first_s.items()]
        else:
            # So far a call's length is known only from the first, which may take twice as long.
            lengths_s = [seconds / 2 for seconds in first_s.values()]
        is_thorough = result.begun and not is_shortened
        warmed.times_second_call = pass_rules.times_second_call(lengths_s, case.trains, is_thorough)

    for contender, seconds in first_s.items():
        if warmed.times_second_call:
            warmed.call_s[contender] = seconds
            warmed.setup_s[contender] += seconds
            continue
        began = clock()
        if procedure.warmup is not None:
            latest_s = _call(workers, contender, procedure.warmup - 1) or seconds
        else:
            likely_s = min(warmed.call_s[contender], seconds)
            latest_s = seconds
            if pass_rules.needs_second_warm_up(likely_s, case.trains, is_shortened):
                latest_s = _call(workers, contender, 1) or latest_s
            rehearsal = pass_rules.rehearsal_calls(latest_s)
            if rehearsal:
                latest_s = _call(workers, contender, rehearsal) or latest_s
        warmed.call_s[contender] = latest_s
        warmed.setup_s[contender] += clock() - began
    return warmed


def _settle(
    harness: Harness, workers: CaseWorkers, result: CaseResult, procedure: Procedure, warmed: WarmUp
) -> None:
    """Warms each contender of a mixed case up on drawn shapes, other than those to be timed."""
    seed = f"{procedure.seed} {result.case.id} pass {result.passes_done} warm-up"
    limit_s = settling.LIMIT_PER_SAMPLING * result.sampling_s
    exactly = None if procedure.warmup is None else procedure.warmup - 1

    def draw(number: int, count: int) -> list[CallShape]:
        return harness.workload.draw(result.case, f"{seed} {number}", count)

    for contender in workers.members:
        began = harness.clock()
        if settled := settling.settle(workers, contender, draw, limit_s, exactly):
            warmed.call_s[contender] = settled.call_s
            warmed.unsettled += [] if settled.is_settled else [contender]
        warmed.setup_s[contender] += harness.clock() - began


def _call(workers: CaseWorkers, contender: Contender, count: int) -> float | None:
    """Makes that many calls, and returns the seconds of the last one, if there was any."""
    durations = workers.request(contender, "time", calls=count)
    return durations[-1] / 1e9 if durations else None


def _prime_new_workers(
    harness: Harness, workers: CaseWorkers, case: Case, call_s: dict[Contender, float]
) -> None:
    """Makes some calls at a tiny shape, so that the heap has settled before the real ones.

    glibc keeps a thread's first seven small free blocks of each size apart, where they stop
    large blocks from merging. Until then, every call grows the heap and has page faults.

    It is only for fixed shapes. On mixed ones, a primed heap gives more of its memory back to the
    system after each call, and cells had twice the page faults that they have in a user's loop.
    """
    new = [each for each in workers.members if each not in workers.reused]
    longest_s = max((call_s[each] for each in new), default=0)
    if not pass_rules.needs_priming(longest_s, case.trains):
        return
    for network, members in case.networks(new):
        small = harness.workload.checks(network).small
        if small and small != network.spec:
            workers.build(small, only=members)
            for contender in members:
                _call(workers, contender, pass_rules.PRIMING_CALLS)
