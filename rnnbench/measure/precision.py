"""Sizes a case for a wanted precision from its pilot passes."""

import math

from msgspec.structs import replace

from rnnbench.measure import schedule
from rnnbench.results import stats
from rnnbench.results.model import CaseResult, Run
from rnnbench.units import duration_text

MOST_PASSES = 500
# Five passes often understate the scatter, and a run sized on them alone misses half the time.
_CAUTION = 1.4


def _pilot_sd(run: Run, result: CaseResult) -> float:
    """Of the noisiest speedup; of the noisiest time where there is no speedup."""
    sound = {i: each.passes for i, each in enumerate(result.measurements) if not each.problem}
    speedups = [
        stats.speedup_logs(sound[baseline], passes, result.paired)
        for index, passes in sound.items()
        if (baseline := run.baseline_of(index)) != index and baseline in sound
    ]
    series = speedups or [stats.time_logs(passes) for passes in sound.values()]
    return math.sqrt(max(map(stats.variance, series), default=0.0))


def size_from_pilot(run: Run, result: CaseResult, pass_s: float, seconds: float) -> None:
    """Set the pilot aside and fix the passes to come, so that none is chosen for its result."""
    precision = run.settings.precision
    assert precision is not None
    sd = _CAUTION * _pilot_sd(run, result)
    needed = stats.passes_for(precision, sd, schedule.PASSES, MOST_PASSES)
    passes = int(min(needed, seconds / pass_s))
    if passes < needed:
        result.notes = [
            *result.notes,
            f"the budget cannot reach --precision {precision * 100:g}%: that takes about {needed} "
            f"passes ({duration_text(needed * pass_s)})",
        ]
        if passes <= result.passes_done:
            return
    result.measurements = [replace(x, pilot=x.passes, passes=[]) for x in result.measurements]
    result.planned_passes = passes
