"""One pass over one case: build, warm up, time in rounds and, the first time, verify."""

import statistics
from collections.abc import Container

from rnnbench.measure import schedule
from rnnbench.measure.context import Context, record_findings
from rnnbench.measure.crew import Fault
from rnnbench.measure.errand import Errand
from rnnbench.measure.tensors import Snapshot, discard_snapshots, take_snapshots
from rnnbench.measure.verify import Finding, among_variants
from rnnbench.results.model import CaseResult, Contender, Pass, Settings


class Visit:
    def __init__(self, context: Context, result: CaseResult, settings: Settings) -> None:
        self._context, self._result, self._case = context, result, result.case
        self._settings = settings
        self._measurements = context.drafts(result)
        self._seed = f"{settings.seed} {result.case.id}"
        self._first = not result.begun
        self._verify = self._first and settings.verify
        self._step_s: dict[Contender, float] = {}
        self._snapshots: dict[Contender, Snapshot] = {}

    def make(self) -> None:
        context, result = self._context, self._result
        began = context.clock()
        timed = [each for each, measurement in self._measurements.items() if measurement.is_timed]
        # Whatever a worker gains by starting or warming up last must not always go to the same one.
        timed = schedule.rotated(timed, f"{self._seed} start", result.passes_done)
        for group in [timed] if result.paired else [[each] for each in timed]:
            if not result.paired:
                context.timers.dismiss()
            errand = context.errand(context.timers, self._case, group)
            self._warm_up(errand)
            for contender, rounds in self._time_rounds(errand).items():
                measurement = self._measurements[contender]
                measurement.passes = [*measurement.passes, rounds]
            if self._first:
                self._read_footprints(errand)
            if self._verify:
                self._save_tensors(errand, len(timed))
            errand.each("release")
            context.record_faults(self._case, self._measurements, errand.faults)
        if self._verify:
            self._judge()
        result.spent_s += context.clock() - began
        result.measurements = list(self._measurements.values())

    def _in_order(self, contenders: Container[Contender]) -> list[Contender]:
        """As the run lists them, so that rounds and verdicts do not depend on who started first."""
        return [each for each in self._measurements if each in contenders]

    def _warm_up(self, errand: Errand) -> None:
        clock = self._context.clock
        began = clock()
        errand.build(self._case.spec)
        building_s = (clock() - began) / max(len(errand.members), 1)
        for contender in errand.members:
            began = clock()
            expected_s = self._context.costs.of(self._case, contender).step
            durations = self._untimed_steps(errand, contender, expected_s)
            self._step_s[contender] = durations[-1] if durations else expected_s
            if self._first:
                measurement = self._measurements[contender]
                measurement.first_step_ms = durations[0] * 1000 if durations else None
                measurement.setup_s = building_s + clock() - began

    def _untimed_steps(self, errand: Errand, who: Contender, expected_s: float) -> list[float]:
        """The seconds that each warm-up step took."""

        def take(steps: int) -> list[float]:
            return [each / 1e9 for each in errand.one(who, "time", steps=steps) or []]

        if self._settings.warmup is not None:
            return take(self._settings.warmup)
        durations, training = take(1), self._case.spec.get("mode") == "training"
        if durations and schedule.needs_second_warm_up(min(expected_s, *durations), training):
            durations += take(1)
        if durations and (steps := schedule.rehearsal_steps(durations[-1])):
            durations += take(steps)
        return durations

    def _time_rounds(self, errand: Errand) -> dict[Contender, Pass]:
        clock, members = self._context.clock, self._in_order(errand.members)
        rounds: dict[Contender, Pass] = {each: [] for each in members}
        end = clock() + self._result.sampling_s * len(members)
        for pair in range(1 if self._settings.runs else schedule.MOST_PAIRS):
            began = clock()
            orders = schedule.pair_of_rounds(members, self._seed, self._result.passes_done + pair)
            for half, order in enumerate(orders):
                for contender in order:
                    turn = self._turn(contender, half)
                    if turn.steps and (block := errand.one(contender, "time", **turn._asdict())):
                        rounds[contender].append(block)
                        self._step_s[contender] = statistics.median(block) / 1e9
            # The clock alone ends a pass: stopping on the samples would bias them.
            if 2 * clock() - began > end:
                break
        return {each: rounds[each] for each in errand.members}

    def _turn(self, contender: Contender, half: int) -> schedule.Turn:
        if runs := self._settings.runs:
            return schedule.Turn((runs + 1 - half) // 2, 0)
        return schedule.turn(self._step_s[contender])

    def _read_footprints(self, errand: Errand) -> None:
        ctx = self._settings.ctx
        expected = set(self._context.workload.devices(self._case, ctx))
        for contender, footprint in errand.each("footprint").items():
            measurement = self._measurements[contender]
            measurement.peak_mb, measurement.devices = footprint["peak_mb"], footprint["devices"]
            if strays := set(measurement.devices) - expected:
                where = ", ".join(sorted(strays))
                errand.faults[contender] = Fault("failed", f"it has arrays on {where}, not {ctx}")

    def _save_tensors(self, errand: Errand, contenders: int) -> None:
        """Of the last timed step, which proves the steady state and not just a first call."""
        context, scratch = self._context, self._context.folder.scratch
        compared = context.workload.checks(self._case).compared
        if compared != self._case.spec:
            timed = take_snapshots(errand, scratch, keep=False)
            self._snapshots |= {each: got for each, got in timed.items() if got.not_finite}
            errand.compute(compared)
        keep = contenders > 1 or context.lineup.reference is not None
        self._snapshots = take_snapshots(errand, scratch, keep=keep) | self._snapshots

    def _judge(self) -> None:
        context, case = self._context, self._case
        checks = context.workload.checks(case)
        unavailable: list[Fault] = []

        def reference() -> Snapshot | None:
            if context.workload.fresh_first_pass:
                context.timers.dismiss()  # they have served their one case; make room
            truth = context.reference(context.timers, case, checks.compared)
            if isinstance(truth, Fault):
                unavailable.append(truth)
                return None
            return truth

        sound = [x for x in self._in_order(self._snapshots) if not self._measurements[x].problem]
        sound.sort(key=lambda each: each.label != self._settings.baseline)
        snapshots = {each: self._snapshots[each] for each in sound}
        findings: dict[Contender, Finding] = among_variants(snapshots, checks.tolerance, reference)
        record_findings(self._measurements, findings)
        if unavailable and len(sound) == 1:
            note = f"verified at a small shape only; the reference: {unavailable[0].reason}"
            self._result.notes = [*self._result.notes, note]
        discard_snapshots(context.folder.scratch)
