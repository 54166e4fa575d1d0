"""Where a step's time goes, and what this machine could do at best. Apart from the timing."""

import math

from rnnbench.measure.context import Context
from rnnbench.measure.execution.session import CaseSession
from rnnbench.results.model import Case, Contender, Explanation, MachinePeaks
from rnnbench.values import ITEM_BYTES
from rnnbench.worker.task import OperatorTime

_PROFILE_S = 0.3
_MOST_STEPS = 20
_PRODUCT_SIDE = 2048
_MATRIX_BYTES = [2**power for power in range(18, 30, 2)]


def _steps(step_s: float) -> int:
    return min(math.ceil(_PROFILE_S / step_s), _MOST_STEPS)


def profile(context: Context, case: Case, contender: Contender) -> Explanation | str:
    """The profile, or why there is none."""
    session = context.session(context.tracing_pool, case, [contender])
    session.compute(case.spec)
    session.call(contender, "time", steps=1)
    steps, pauses = _steps(context.costs.of(case, contender).step), context.clock.pauses
    request = {"steps": steps, "timeline": bool(context.workload.profile_categories)}
    found = session.call(contender, "profile", **request)
    if context.clock.pauses != pauses:
        found = session.call(contender, "profile", **request)
    session.call_all("release")
    if found is None:
        return session.faults[contender].reason
    operators, primitives = (
        [OperatorTime(*each) for each in found[kind]] for kind in ("operators", "primitives")
    )
    entries, timeline = context.workload.breakdown(case, operators, primitives), ""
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
            session.build(spec, ".matmul")
            fastest[rows, side] = min([fastest[rows, side], *_sample(session, contender)])
        context.timing_pool.stop()
    if math.inf in fastest.values():
        return None
    bandwidth = [(side**2 * item, side**2 * item / fastest[1, side]) for side in sides]
    return MachinePeaks(threads, dtype, 2 * _PRODUCT_SIDE**3 / fastest[shapes[0]], bandwidth)
