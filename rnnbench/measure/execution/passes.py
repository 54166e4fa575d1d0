"""Takes one pass over one case: build, warm up, time in rounds and, the first time, verify."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.environment import host
from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.execution.pool import Fault
from rnnbench.measure.execution.rounds import Lengthening, time_rounds
from rnnbench.measure.execution.warm_up import WarmUp, warm_up
from rnnbench.measure.harness import Harness, Measurements, in_trouble, record_checks
from rnnbench.measure.verification.measured import save_tensors, verify_case
from rnnbench.measure.verification.tensors import Snapshot
from rnnbench.measure.verification.verdicts import CheckResult
from rnnbench.results import privacy
from rnnbench.results.model import Case, CaseResult, Contender, Measurement, Procedure

_ONE_AT_A_TIME = "measured one variant at a time, not paired: together they ran out of GPU memory"


class PassResult(NamedTuple):
    measurements: list[Measurement]
    """The case's measurements, with this pass added."""
    notes: list[str]
    seconds: float
    was_throttled: bool
    """Whether a CPU quota stopped the workers while calls were timed."""
    paired: bool

    def add_to(self, result: CaseResult) -> None:
        result.measurements, result.paired = self.measurements, self.paired
        result.notes = result.notes + self.notes
        result.spent_s += self.seconds


@dataclass
class _Attempt:
    """Holds what one try at a pass found. Only the last try is kept."""

    measurements: Measurements
    paired: bool
    faults: dict[Contender, Fault] = field(default_factory=dict)
    checks: dict[Contender, CheckResult] = field(default_factory=dict)
    reused: set[Contender] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    was_throttled: bool = False

    @property
    def in_trouble(self) -> set[Contender]:
        return in_trouble(self.faults, self.checks)


def run_pass(
    harness: Harness,
    result: CaseResult,
    procedure: Procedure,
    lengthening: Lengthening | None = None,
) -> PassResult:
    """Takes the pass, and tries it again where the fault may not be the case's own."""
    began = harness.clock()
    attempt = _try_pass(harness, result, procedure, lengthening)

    # An earlier case may have corrupted a worker's memory, so only a fresh one can be blamed.
    suspects = attempt.reused & attempt.in_trouble
    if suspects:
        harness.timing_pool.stop()
        first_faults = attempt.faults
        attempt = _try_pass(harness, result, procedure, lengthening)
        for contender in suspects - attempt.in_trouble:
            fault = first_faults.get(contender)
            cause = fault.reason if fault else "its results were wrong"
            attempt.notes.append(_retry_note(harness, contender, cause))

    if _may_fit_one_at_a_time(harness, result, attempt):
        attempt = _try_pass(harness, replace(result, paired=False), procedure, None)
        attempt.notes.append(_ONE_AT_A_TIME)

    harness.record_faults(result.case, attempt.measurements, attempt.faults)
    record_checks(attempt.measurements, attempt.checks)
    return PassResult(
        list(attempt.measurements.values()),
        attempt.notes,
        harness.clock() - began,
        attempt.was_throttled,
        attempt.paired,
    )


def _try_pass(
    harness: Harness, result: CaseResult, procedure: Procedure, lengthening: Lengthening | None
) -> _Attempt:
    case, is_first_pass = result.case, not result.begun
    verifies = is_first_pass and procedure.verify
    attempt = _Attempt(harness.copy_measurements(result), result.paired)
    timed = [each for each, measurement in attempt.measurements.items() if measurement.is_timed]
    # Whatever a worker gains by starting or warming up last must not always go to the same one.
    timed = pass_rules.rotated(timed, f"{procedure.seed} {case.id} start", result.passes_done)
    groups = [timed] if result.paired else [[each] for each in timed]
    snapshots: dict[Contender, Snapshot] = {}
    own_errors: dict[Contender, float] = {}

    for group in groups:
        if not result.paired:
            harness.timing_pool.stop()  # frees the memory of the variant before
        workers = harness.workers_for(harness.timing_pool, case, group)
        warmed = warm_up(harness, workers, result, procedure)

        throttled_before = host.throttled_periods(host.control_groups())
        rounds = time_rounds(harness, workers, result, procedure, warmed, lengthening)
        if host.throttled_periods(host.control_groups()) > throttled_before:
            attempt.was_throttled = True
        for contender, its_rounds in rounds.items():
            measurement = attempt.measurements[contender]
            measurement.passes = [*measurement.passes, its_rounds]
            measurement.unsettled_passes += contender in warmed.unsettled

        if is_first_pass:
            attempt.notes += _too_few_draws(harness, case, procedure, warmed, attempt.notes)
            warmed.add_to(attempt.measurements)
            own_errors |= _read_footprints(harness, workers, case, attempt.measurements)
        elif case.is_mixed:
            _raise_peaks(workers, attempt.measurements)
        if verifies:
            snapshots |= save_tensors(harness, workers, case, has_peers=len(timed) > 1)
        workers.request_all("release")
        attempt.faults |= workers.faults
        attempt.reused |= workers.reused
        for contender, fault in workers.restarted.items():
            attempt.notes.append(_retry_note(harness, contender, fault.reason))

    if verifies:
        sound = {each: got for each, got in snapshots.items() if each not in attempt.faults}
        found = verify_case(harness, case, sound, attempt.measurements, own_errors)
        attempt.checks = found.checks
        attempt.faults |= found.faults
        attempt.notes += found.notes
    return attempt


def _read_footprints(
    harness: Harness, workers: CaseWorkers, case: Case, measurements: Measurements
) -> dict[Contender, float]:
    """Records each worker's peak memory, devices and note, and returns its self-measured error.

    A worker with arrays on an unexpected device gets a fault.
    """
    ctx = harness.config.procedure.ctx
    expected = set(harness.workload.checks(case).devices or [ctx])
    own_errors = {}
    for contender, footprint in workers.request_all("footprint").items():
        measurement = measurements[contender]
        measurement.peak_mb, measurement.devices = footprint["peak_mb"], footprint["devices"]
        note = privacy.without_folders(footprint.get("note") or "", harness.config.private)
        measurement.note = note or measurement.note
        own_errors[contender] = footprint.get("error") or 0.0
        strays = ", ".join(sorted(set(measurement.devices) - expected))
        if strays:
            workers.faults[contender] = Fault("failed", f"it has arrays on {strays}, not {ctx}")
    return own_errors


def _too_few_draws(
    harness: Harness, case: Case, procedure: Procedure, warmed: WarmUp, said: list[str]
) -> list[str]:
    """Returns a note if a mixed case's rounds are too short to meet its rare, large calls."""
    fewest = harness.workload.fewest_draws(case)
    if fewest < 2 or not warmed.call_s:
        return []
    calls = procedure.runs or 2 * pass_rules.draws_in_round(list(warmed.call_s.values()), fewest)
    note = (
        "a pass drew too few calls to stand for all sizes in the log, so the figures may miss its "
        f"rare, large calls; try --runs {2 * fewest}"
    )
    return [note] if calls < fewest and note not in said else []


def _raise_peaks(workers: CaseWorkers, measurements: Measurements) -> None:
    """Updates each contender's peak memory to the highest so far, as passes draw other shapes."""
    for contender, footprint in workers.request_all("footprint").items():
        peaks = filter(None, (measurements[contender].peak_mb, footprint["peak_mb"]))
        measurements[contender].peak_mb = max(peaks, default=None)


def _may_fit_one_at_a_time(harness: Harness, result: CaseResult, attempt: _Attempt) -> bool:
    """Says whether variants that ran out of GPU memory together should be tried one by one.

    The memory that a GPU's libraries take for themselves is hard to predict.
    """
    ran_out = any(fault.status == "out-of-memory" for fault in attempt.faults.values())
    shared_a_gpu = harness.config.on_gpu and result.paired
    has_peers = sum(each.is_timed for each in result.measurements) > 1
    return ran_out and shared_a_gpu and has_peers and not result.begun


def _retry_note(harness: Harness, contender: Contender, cause: str) -> str:
    cause = privacy.without_folders(cause, harness.config.private)
    return f"{contender.label} failed in one pass, which was tried again in new workers: {cause}"
