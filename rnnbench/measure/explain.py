"""Where a step's time goes, and what this machine could do at best. Apart from the timing."""

import math

from rnnbench.measure.context import Context
from rnnbench.measure.errand import Errand
from rnnbench.results.model import CaseResult, Contender, Explanation, MachineLimits
from rnnbench.results.specs import ITEM_BYTES
from rnnbench.worker.task import OperatorTime

_PROFILE_S = 0.3
_MOST_STEPS = 20
_PRODUCT_SIDE = 2048
_MATRIX_BYTES = [2**power for power in range(18, 30, 2)]


def _steps(step_s: float) -> int:
    return min(math.ceil(_PROFILE_S / step_s), _MOST_STEPS)


def explain(context: Context, result: CaseResult) -> None:
    case = result.case
    for contender, measurement in zip(context.run.contenders, result.measurements, strict=True):
        if not measurement.is_timed:
            continue
        errand = context.errand(context.tracers, case, [contender])
        errand.compute(case.spec)
        errand.one(contender, "time", steps=1)
        steps = _steps(context.costs.of(case, contender).step)
        profile = errand.one(contender, "profile", steps=steps)
        errand.each("release")
        if profile is None:
            note = f"no profile of {contender.label}: {errand.faults[contender].reason}"
            result.notes = [*result.notes, note]
            continue
        operators, primitives = (
            [OperatorTime(*each) for each in profile[kind]] for kind in ("operators", "primitives")
        )
        entries = context.workload.breakdown(case, operators, primitives)
        measurement.explanation = Explanation(entries, profile["step_ms"])


def _sample(errand: Errand, contender: Contender) -> list[int]:
    trial = errand.one(contender, "time", steps=1)
    return (trial and errand.one(contender, "time", steps=max(_steps(trial[0] / 1e9), 3))) or []


def measure_limits(context: Context, result: CaseResult) -> None:
    """Add the limits for the case's dtype at each thread count, if they are not known yet."""
    run, dtype = context.run, result.case.spec["dtype"]
    for threads in run.thread_counts:
        if any((each.threads, each.dtype) == (threads, dtype) for each in run.limits):
            continue
        peers = [each for each in run.contenders if each.threads == threads]
        in_mxnet = [each for each in peers if context.lineup.variant(each).framework == "mxnet"]
        ways = [(each, "mxnet") for each in in_mxnet[:1]]
        ways += [(peers[0], "numpy")] if run.settings.ctx.startswith("cpu") else []
        item = ITEM_BYTES[dtype]
        sides = [math.isqrt(size // item) for size in _MATRIX_BYTES]
        shapes = [(_PRODUCT_SIDE, _PRODUCT_SIDE), *((1, side) for side in sides)]
        fastest = dict.fromkeys(shapes, math.inf)
        for contender, framework in ways:
            errand = context.errand(context.timers, result.case, [contender])
            for rows, side in shapes:
                spec = {"rows": rows, "side": side, "dtype": dtype, "framework": framework}
                errand.build(spec, ".matmul")
                fastest[rows, side] = min([fastest[rows, side], *_sample(errand, contender)])
            context.timers.dismiss()
        if math.inf not in fastest.values():
            bandwidth = [(side**2 * item, side**2 * item / fastest[1, side]) for side in sides]
            gflops = 2 * _PRODUCT_SIDE**3 / fastest[shapes[0]]
            run.limits = [*run.limits, MachineLimits(threads, dtype, gflops, bandwidth)]
