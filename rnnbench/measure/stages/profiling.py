"""Profiles where a call's time goes, and measures the machine's peaks, apart from the timing."""

import math

from rnnbench.base.values import ITEM_BYTES
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.harness import Harness
from rnnbench.measure.scheduler import Wanted
from rnnbench.measure.stages.base import Stage
from rnnbench.results.model import Case, CaseResult, Contender, MachinePeaks
from rnnbench.results.profiled import Explanation
from rnnbench.results.settings import roles
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.profiling import Profilable

_PROFILE_S = 0.3
_MOST_CALLS = 20
_PRODUCT_SIDE = 2048
_MATRIX_BYTES = [2**power for power in range(18, 30, 2)]


class Profiling(Stage):
    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Profiles the cases that an interruption left without a profile."""
        for result in filter(wanted, self.tracker.cases):
            self.after_pass(result, end)

    def after_pass(self, result: CaseResult, end: float) -> None:
        """Profiles each contender once the case is finished, and measures any missing peaks."""
        harness, run, case = self.harness, self.run, result.case
        if result.pending or not result.passes_done or not isinstance(harness.workload, Profilable):
            return
        if any(each.explanation for each in result.measurements):
            return
        self.tracker.report(f"profiling {case.title}")
        workload = harness.workload
        if traffic := workload.traffic(case) or (case.against and workload.traffic(case.against)):
            known = {each.threads for each in run.peaks if each.dtype == traffic.dtype}
            for threads in (count for count in run.thread_counts if count not in known):
                peaks = measure_peaks(harness, case, threads, traffic.dtype)
                run.peaks = run.peaks + ([peaks] if peaks else [])
        measurements = harness.copy_measurements(result)
        for role, (contender, measurement) in zip(roles(run), measurements.items(), strict=True):
            found = (
                profile(harness, harness.workload, case, contender)
                if measurement.is_timed
                else None
            )
            if isinstance(found, str):
                result.notes = [*result.notes, f"no profile of {role.label}: {found}"]
            else:
                measurement.explanation = found
        result.measurements = list(measurements.values())


def _calls(call_s: float) -> int:
    """Returns how many calls of this length to profile."""
    return min(math.ceil(_PROFILE_S / call_s), _MOST_CALLS)


def profile(
    harness: Harness, workload: Profilable, case: Case, contender: Contender, calls: int = 0
) -> Explanation | str:
    """Profiles the contender on the case, and returns the profile or why there is none.

    If `calls` is given, no timeline is saved.
    """
    workers = harness.workers_for(harness.tracing_pool, case, [contender])
    workers.compute(case.of(contender).spec)
    timeline = bool(workload.profile_categories) and not calls
    if not calls:
        workers.request(contender, "time", calls=1)
        calls = _calls(harness.costs.of(case, contender).call_s)
    pauses_before = harness.clock.pauses
    found = workers.request(contender, "profile", calls=calls, timeline=timeline)
    if harness.clock.pauses != pauses_before:
        found = workers.request(contender, "profile", calls=calls, timeline=timeline)
    workers.request_all("release")
    if found is None:
        return workers.faults[contender].reason
    operators, primitives = (
        [OperatorTime(*each) for each in found[kind]] for kind in ("operators", "primitives")
    )
    entries, timeline_file = workload.breakdown(case, operators, primitives), ""
    if found.get("timeline"):
        name, content = f"{case.id}-{contender.label}", found["timeline"].encode()
        timeline_file = harness.folder.keep("timelines", name, ".json", content)
    return Explanation(entries, found["call_ms"], timeline_file)


def _sample(workers: CaseWorkers, contender: Contender) -> list[int]:
    """Times a few calls of what the worker has built, and returns their nanoseconds."""
    trial = workers.request(contender, "time", calls=1)
    if not trial:
        return []
    return workers.request(contender, "time", calls=max(_calls(trial[0] / 1e9), 3)) or []


def measure_peaks(harness: Harness, case: Case, threads: int, dtype: str) -> MachinePeaks | None:
    """Measures the machine's peak GFLOP/s and bandwidth with matrix products; None on failure."""
    config = harness.config
    peers = [each for each in config.contenders if each.threads == threads]
    in_mxnet = [each for each in peers if config.variant(each).framework == "mxnet"]
    ways = [(each, "mxnet") for each in in_mxnet[:1]]
    ways += [] if config.on_gpu else [(peers[0], "numpy")]
    item = ITEM_BYTES[dtype]
    sides = [math.isqrt(size // item) for size in _MATRIX_BYTES]
    shapes = [(_PRODUCT_SIDE, _PRODUCT_SIDE), *((1, side) for side in sides)]
    fastest = dict.fromkeys(shapes, math.inf)
    for contender, framework in ways:
        workers = harness.workers_for(harness.timing_pool, case, [contender])
        for rows, side in shapes:
            spec = {"rows": rows, "side": side, "dtype": dtype, "framework": framework}
            workers.build(spec, ".matmul:Matmul")
            fastest[rows, side] = min([fastest[rows, side], *_sample(workers, contender)])
        harness.timing_pool.stop()
    if math.inf in fastest.values():
        return None
    bandwidth = [(side**2 * item, side**2 * item / fastest[1, side]) for side in sides]
    return MachinePeaks(threads, dtype, 2 * _PRODUCT_SIDE**3 / fastest[shapes[0]], bandwidth)
