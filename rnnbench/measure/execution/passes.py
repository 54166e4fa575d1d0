"""One pass over one case: build, warm up, time in rounds and, the first time, verify."""

import itertools
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from rnnbench.measure.context import Context, in_trouble, record_checks
from rnnbench.measure.environment import host
from rnnbench.measure.execution import schedule
from rnnbench.measure.execution.instances import per_call_overall
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.execution.session import CaseSession
from rnnbench.measure.execution.warm_up import WarmUp
from rnnbench.measure.verification import verdicts
from rnnbench.measure.verification.measured import Verifier
from rnnbench.measure.verification.tensors import Snapshot, discard_snapshots, take_snapshots
from rnnbench.results import privacy
from rnnbench.results.block import Block
from rnnbench.results.model import CaseResult, Contender, Measurement, Pass, Settings

_MOST_RETAKES = 10
"""Of paused rounds in one pass, so that a machine which always stalls still comes to an end."""


class PassResult(NamedTuple):
    measurements: list[Measurement]
    """The case's, with this pass added."""
    notes: list[str]
    seconds: float
    was_throttled: bool
    """Whether a CPU quota stopped the workers while calls were timed."""


class Lengthening(NamedTuple):
    seconds: float
    """The most that a pass may add to its usual rounds."""
    is_noisy: Callable[[Mapping[Contender, Pass]], bool]
    """Whether these rounds scatter too much. It must not depend on where they lie."""


def run_pass(
    context: Context, result: CaseResult, settings: Settings, longer: Lengthening | None = None
) -> PassResult:
    began = context.clock()
    attempt = _Attempt(context, result, settings, longer)
    # An earlier case may have corrupted the worker's memory, so only a fresh one can be blamed.
    if suspects := attempt.reused & in_trouble(attempt.faults, attempt.checks):
        context.timing_pool.stop()
        first, attempt = attempt, _Attempt(context, result, settings, longer)
        for each in suspects - in_trouble(attempt.faults, attempt.checks):
            cause = first.faults[each].reason if each in first.faults else "its results were wrong"
            attempt.notes.append(_tried_again(context, each, cause))
    context.record_faults(result.case, attempt.measurements, attempt.faults)
    record_checks(attempt.measurements, attempt.checks)
    measurements, seconds = list(attempt.measurements.values()), context.clock() - began
    return PassResult(measurements, attempt.notes, seconds, attempt.was_throttled)


def _tried_again(context: Context, contender: Contender, cause: str) -> str:
    cause = privacy.concealed(cause, context.config.private)
    return f"{contender.label} failed in one pass, which was tried again in new workers: {cause}"


class _Attempt:
    """Making one takes the pass."""

    def __init__(
        self, context: Context, result: CaseResult, settings: Settings, longer: Lengthening | None
    ) -> None:
        self.measurements = context.copies(result)
        self.faults: dict[Contender, Fault] = {}
        self.checks: dict[Contender, verdicts.CheckResult] = {}
        self.reused: set[Contender] = set()
        self.notes: list[str] = []
        self.was_throttled = False
        self._context, self._result, self._case = context, result, result.case
        self._settings, self._longer = settings, longer
        self._seed = f"{settings.seed} {result.case.id}"
        self._first = not result.begun
        self._step_s: dict[Contender, float] = {}
        self._snapshots: dict[Contender, Snapshot] = {}
        self._own_errors: dict[Contender, float] = {}
        self._run()

    def _run(self) -> None:
        context, result = self._context, self._result
        verify = self._first and self._settings.verify
        timed = [each for each, measurement in self.measurements.items() if measurement.is_timed]
        # Whatever a worker gains by starting or warming up last must not always go to the same one.
        timed = schedule.rotated(timed, f"{self._seed} start", result.passes_done)
        for group in [timed] if result.paired else [[each] for each in timed]:
            if not result.paired:
                context.timing_pool.stop()
            session = context.session(context.timing_pool, self._case, group)
            warm_up = WarmUp(context, session, result, self._settings, self.measurements)
            odd_round, self._step_s = warm_up.run(), warm_up.step_s
            throttled = host.throttled_periods(host.control_groups())
            for contender, rounds in self._time_rounds(session, odd_round).items():
                measurement = self.measurements[contender]
                measurement.passes = [*measurement.passes, rounds]
            self.was_throttled |= host.throttled_periods(host.control_groups()) > throttled
            self.notes += [_tried_again(context, k, x.reason) for k, x in session.restarted.items()]
            if self._first:
                self._read_footprints(session)
            if verify:
                self._save_tensors(session, len(timed))
            session.call_all("release")
            self.faults |= session.faults
            self.reused |= session.reused
        if verify:
            self._verify()

    def _in_order(self, contenders: Container[Contender]) -> list[Contender]:
        """As the run lists them, so that rounds and verdicts do not depend on who started first."""
        return [each for each in self.measurements if each in contenders]

    def _time_rounds(self, session: CaseSession, odd_round: bool) -> dict[Contender, Pass]:
        clock, members = self._context.clock, self._in_order(session.members)
        rounds: dict[Contender, Pass] = {each: [] for each in members}
        end = clock() + self._result.sampling_s * len(members)
        retakes, longer, last_end = 0, self._longer, None
        for pair in range(1) if self._settings.runs else itertools.count():
            orders = schedule.pair_of_rounds(members, self._seed, self._result.passes_done + pair)
            if odd_round and not pair:
                orders.insert(0, orders[-1])
            while True:
                began, pauses = clock(), clock.pauses
                blocks = self._time_pair(session, orders)
                if clock.pauses == pauses or retakes == _MOST_RETAKES:
                    break
                retakes += 1
            for contender, block in blocks:
                rounds[contender].append(block)
                self._step_s[contender] = block.median * contender.instances / 1e9
            next_end = clock() + 2 * (clock() - began) / len(orders)
            if next_end <= end and pair + 1 < schedule.MOST_PAIRS:
                continue
            last_end = last_end or clock() + (longer.seconds if longer else 0)
            if not (longer and session.members and next_end < last_end and longer.is_noisy(rounds)):
                break
        return {each: rounds[each] for each in session.members}

    def _time_pair(
        self, session: CaseSession, orders: list[list[Contender]]
    ) -> list[tuple[Contender, Block]]:
        blocks = []
        for half, order in enumerate(orders):
            for contender in order:
                turn = self._turn(contender, half)
                if turn.steps and (block := session.call(contender, "time", **turn._asdict())):
                    blocks.append((contender, Block(per_call_overall(block, contender.instances))))
        return blocks

    def _turn(self, contender: Contender, half: int) -> schedule.Turn:
        if runs := self._settings.runs:
            return schedule.Turn((runs + 1 - half) // 2, 0)
        return schedule.turn(self._step_s[contender], contender.instances)

    def _read_footprints(self, session: CaseSession) -> None:
        ctx = self._settings.ctx
        expected = set(self._context.workload.checks(self._case).devices or [ctx])
        for contender, footprint in session.call_all("footprint").items():
            measurement = self.measurements[contender]
            measurement.peak_mb, measurement.devices = footprint["peak_mb"], footprint["devices"]
            measurement.note = footprint.get("note") or measurement.note
            self._own_errors[contender] = footprint.get("error") or 0.0
            if strays := set(measurement.devices) - expected:
                where = ", ".join(sorted(strays))
                session.faults[contender] = Fault("failed", f"it has arrays on {where}, not {ctx}")

    def _save_tensors(self, session: CaseSession, contenders: int) -> None:
        """Of the last timed step, which proves the steady state and not just a first call."""
        context, scratch = self._context, self._context.folder.scratch
        for network, members in self._case.networks(session.members):
            compared = context.workload.checks(network).compared
            if compared != network.spec:
                timed = take_snapshots(session, scratch, keep=False, only=members)
                self._snapshots |= {each: got for each, got in timed.items() if got.not_finite}
                session.compute(compared, members)
        keep = contenders > 1 or context.config.reference_variant is not None
        self._snapshots = take_snapshots(session, scratch, keep=keep) | self._snapshots

    def _verify(self) -> None:
        sound = [
            each
            for each in self._in_order(self._snapshots)
            if not self.measurements[each].problem and each not in self.faults
        ]
        for network, members in self._case.networks(sound):
            snapshots = {each: self._snapshots[each] for each in members}
            found = Verifier(self._context, network).verify(snapshots, self._own_errors)
            self.checks |= found.checks
            self.faults |= found.faults
            self.notes += found.notes
        discard_snapshots(self._context.folder.scratch)
