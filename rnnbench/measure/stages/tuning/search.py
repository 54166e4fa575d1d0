"""Finds one variant's best setting for one case. None of its samples is reported."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.execution.passes import run_pass
from rnnbench.measure.execution.pool import BudgetSpent
from rnnbench.measure.harness import Harness
from rnnbench.measure.planning.memory_check import admit
from rnnbench.measure.stages.tails import Tail, sample_tail
from rnnbench.measure.stages.tuning.candidates import Change, changed
from rnnbench.results import stats
from rnnbench.results.model import Case, CaseResult, Contender, Measurement
from rnnbench.results.settings import AXES, setting_text, varying

_SCREENING_GAINS = (0.8, 1.0, 1.02)
"""What a candidate must show, on average, to stay in after each screening pass."""
_FINALISTS = 3
_CONFIRMING_PASSES = 6
_LEAST_GAIN = 1.02
"""The smallest gain that is worth a changed deployment."""
_SAMPLING_SHARE = 0.6
_TAIL_S = 6.0


class Found(NamedTuple):
    best: Contender
    notes: list[str]


class _Trial:
    """Paired passes of some contenders, each held against the first."""

    def __init__(self, harness: Harness, case: Case, contenders: Sequence[Contender]) -> None:
        config = dataclasses.replace(harness.config, contenders=list(contenders))
        self._harness = dataclasses.replace(harness, config=config)
        self._result = CaseResult(case, [Measurement() for _ in contenders])
        self._result.sampling_s = _SAMPLING_SHARE * harness.workload.measuring.sampling_s
        self._result.measurements, self._result.paired, _ = admit(
            self._result, harness.workload, config, harness.free_memory()
        )

    @property
    def measurements(self) -> list[Measurement]:
        return self._result.measurements

    def gains(self) -> dict[int, list[float]]:
        """Takes one more pass, and returns each remaining contender's log speedups, by pass."""
        self._harness.timing_pool.stop()
        procedure = replace(self._harness.config.procedure, precision=None)
        run_pass(self._harness, self._result, procedure).add_to(self._result)
        first, paired = self.measurements[0], self._result.paired
        return {
            index: stats.speedup_logs(first.passes, each.passes, paired)
            for index, each in enumerate(self.measurements)
            if index and not (first.problem or each.problem or each.skipped)
        }


def search(
    harness: Harness,
    case: Case,
    default: Contender,
    changes: Sequence[Change],
    limit_s: float | None = None,
) -> Found:
    """Returns the best setting found, by screening the changes and retesting the best few.

    Each finalist is kept, on top of the earlier ones, if it wins again in new passes.
    """
    best = default
    notes: list[str] = []
    try:
        finalists, notes = _screen(harness, case, default, changes)
        for change in finalists:
            challenger = changed(best, change)
            is_slower_per_call = limit_s and challenger.instances > best.instances
            if _is_clearly_faster(harness, case, best, challenger) and not (
                is_slower_per_call and _misses(harness, case, challenger, limit_s or 0)
            ):
                best = challenger
    except BudgetSpent:
        notes.append(f"the budget ended before the search for {default.label} did")
    harness.timing_pool.stop()
    return Found(best, notes)


def _misses(harness: Harness, case: Case, contender: Contender, limit_s: float) -> bool:
    """Says whether the contender's p99 is past the latency limit, or its worker fails.

    More instances serve more, but each call takes longer.
    """
    tail = sample_tail(harness, case, contender, limit_s, _TAIL_S)
    return not isinstance(tail, Tail) or stats.percentile(tail.calls, 99).value > 1000 * limit_s


def _screen(
    harness: Harness, case: Case, default: Contender, changes: Sequence[Change]
) -> tuple[list[Change], list[str]]:
    """Times the changes beside the default, and returns the best few, and notes on failures."""
    by_contender = {changed(default, change): change for change in changes}
    contenders = [default, *by_contender]
    trial, means = _Trial(harness, case, contenders), dict.fromkeys(range(1, len(contenders)), 0.0)
    for least in _SCREENING_GAINS:
        if not means:
            break
        means = {index: statistics.fmean(logs) for index, logs in trial.gains().items()}
        means = {index: mean for index, mean in means.items() if mean >= math.log(least)}
        for index, measurement in enumerate(trial.measurements[1:], 1):
            measurement.skipped = index not in means
    axes = [x for x in list(AXES)[1:] if x != "instances" or x in varying(contenders)]
    notes = [
        f"{default.label} with {setting_text(contender, axes)} is left out: {each.reason}"
        for contender, each in zip(contenders[1:], trial.measurements[1:], strict=True)
        if each.problem and not trial.measurements[0].problem
    ]
    ranked = sorted(means, key=means.__getitem__, reverse=True)[:_FINALISTS]
    return [by_contender[contenders[index]] for index in ranked], notes


def _is_clearly_faster(harness: Harness, case: Case, best: Contender, other: Contender) -> bool:
    """Says whether `other` beats `best` in new passes.

    It may give up early, but never accepts early, which would favour luck.
    """
    trial, logs = _Trial(harness, case, [best, other]), []
    for done in range(1, _CONFIRMING_PASSES + 1):
        logs = trial.gains().get(1, [])
        if not logs or (done > 1 and statistics.fmean(logs) < 0):
            return False
    gain = stats.estimate(logs)
    return gain.verdict == "faster" and gain.value >= _LEAST_GAIN
