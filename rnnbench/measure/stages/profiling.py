"""Where a step's time goes, and what this machine could do at best. Apart from the timing."""

import math

from rnnbench.measure.context import Context
from rnnbench.measure.execution.session import CaseSession
from rnnbench.measure.stages.base import Stage
from rnnbench.measure.waves import Wanted
from rnnbench.results.model import Case, CaseResult, Contender, MachinePeaks
from rnnbench.results.profiled import Explanation
from rnnbench.results.settings import roles
from rnnbench.values import ITEM_BYTES
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.abilities import Profilable

_PROFILE_S = 0.3
_MOST_STEPS = 20
_PRODUCT_SIDE = 2048
_MATRIX_BYTES = [2**power for power in range(18, 30, 2)]


class Profiling(Stage):
    def before_passes(self, wanted: Wanted, end: float) -> None:
        """For the cases that an interruption left without a profile."""
        for result in filter(wanted, self.state.cases):
            self.after_pass(result, end)

    def after_pass(self, result: CaseResult, end: float) -> None:
        context, run, case = self.context, self.run, result.case
        if result.pending or not result.passes_done or not isinstance(context.workload, Profilable):
            return
        if any(each.explanation for each in result.measurements):
            return
        self.state.report(f"profiling {case.title}")
        workload = context.workload
        if traffic := workload.traffic(case) or (case.against and workload.traffic(case.against)):
            known = {each.threads for each in run.peaks if each.dtype == traffic.dtype}
            for threads in (count for count in run.thread_counts if count not in known):
                peaks = measure_peaks(context, case, threads, traffic.dtype)
                run.peaks = run.peaks + ([peaks] if peaks else [])
        measurements = context.copies(result)
        for role, (contender, measurement) in zip(roles(run), measurements.items(), strict=True):
            found = (
                profile(context, context.workload, case, contender)
                if measurement.is_timed
                else None
            )
            if isinstance(found, str):
                result.notes = [*result.notes, f"no profile of {role.label}: {found}"]
            else:
                measurement.explanation = found
        result.measurements = list(measurements.values())


def _steps(step_s: float) -> int:
    return min(math.ceil(_PROFILE_S / step_s), _MOST_STEPS)


def profile(
    context: Context, workload: Profilable, case: Case, contender: Contender, calls: int = 0
) -> Explanation | str:
    """The profile, or why there is none. One of a given number of `calls` has no timeline."""
    session = context.session(context.tracing_pool, case, [contender])
    session.compute(case.of(contender).spec)
    if not calls:
        session.call(contender, "time", steps=1)
    steps, pauses = calls or _steps(context.costs.of(case, contender).step), context.clock.pauses
    request = {"steps": steps, "timeline": bool(workload.profile_categories) and not calls}
    found = session.call(contender, "profile", **request)
    if context.clock.pauses != pauses:
        found = session.call(contender, "profile", **request)
    session.call_all("release")
    if found is None:
        return session.faults[contender].reason
    operators, primitives = (
        [OperatorTime(*each) for each in found[kind]] for kind in ("operators", "primitives")
    )
    entries, timeline = workload.breakdown(case, operators, primitives), ""
    if found.get("timeline"):
        name, content = f"{case.id}-{contender.label}", found["timeline"].encode()
        timeline = context.folder.keep("timelines", name, ".json", content)
    return Explanation(entries, found["step_ms"], timeline)


def _sample(session: CaseSession, contender: Contender) -> list[int]:
    trial = session.call(contender, "time", steps=1)
    return (trial and session.call(contender, "time", steps=max(_steps(trial[0] / 1e9), 3))) or []


def measure_peaks(context: Context, case: Case, threads: int, dtype: str) -> MachinePeaks | None:
    config = context.config
    peers = [each for each in config.contenders if each.threads == threads]
    in_mxnet = [each for each in peers if config.variant(each).framework == "mxnet"]
    ways = [(each, "mxnet") for each in in_mxnet[:1]]
    ways += [] if config.on_gpu else [(peers[0], "numpy")]
    item = ITEM_BYTES[dtype]
    sides = [math.isqrt(size // item) for size in _MATRIX_BYTES]
    shapes = [(_PRODUCT_SIDE, _PRODUCT_SIDE), *((1, side) for side in sides)]
    fastest = dict.fromkeys(shapes, math.inf)
    for contender, framework in ways:
        session = context.session(context.timing_pool, case, [contender])
        for rows, side in shapes:
            spec = {"rows": rows, "side": side, "dtype": dtype, "framework": framework}
            session.build(spec, ".matmul:Matmul")
            fastest[rows, side] = min([fastest[rows, side], *_sample(session, contender)])
        context.timing_pool.stop()
    if math.inf in fastest.values():
        return None
    bandwidth = [(side**2 * item, side**2 * item / fastest[1, side]) for side in sides]
    return MachinePeaks(threads, dtype, 2 * _PRODUCT_SIDE**3 / fastest[shapes[0]], bandwidth)
