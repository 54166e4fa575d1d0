"""Predicts what a case will cost, from the cases measured so far. It never predicts a result."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnnbench.measure import schedule
from rnnbench.measure.lineup import Lineup
from rnnbench.results import stats
from rnnbench.results.model import Case, CaseResult, Contender
from rnnbench.workloads.base import Cost, Workload

_REMEMBERED = 400
_CHECK_SHARE = 0.7
"""Verifying and tidying up, as a share of setting up."""


class Effort(NamedTuple):
    passes: int
    sampling_s: float


class _Correction:
    """How far the workload's fixed guess is off, judged by the nearest measured cases."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Sequence[float], Sequence[float]]] = {}

    def learn(self, case_id: str, position: Sequence[float], log_factors: Sequence[float]) -> None:
        self._seen[case_id] = position, log_factors
        recent = list(self._seen.values())[-_REMEMBERED:]
        self._positions, self._log_factors = map(np.array, zip(*recent, strict=True))

    def apply(self, guess: Cost, position: Sequence[float]) -> Cost:
        if not self._seen:
            return guess
        weights = (((self._positions - position) ** 2).sum(axis=1) + 0.01) ** -2
        step, setup = np.exp(weights @ self._log_factors / weights.sum())
        return Cost(guess.step * float(step), guess.setup * float(setup))


class CostModel:
    def __init__(self, workload: Workload, lineup: Lineup, startup_s: float) -> None:
        self.startup_s = startup_s
        """For one set of fresh workers."""
        self._workload, self._lineup = workload, lineup
        self._corrections: dict[Contender, _Correction] = defaultdict(_Correction)
        self._known: dict[tuple[str, Contender], Cost] = {}
        self._predicted: dict[tuple[str, Contender], Cost] = {}

    def learn(self, result: CaseResult) -> None:
        case = result.case
        self._predicted.clear()
        for contender, measurement in zip(
            self._lineup.contenders, result.measurements, strict=True
        ):
            if passes := measurement.passes or measurement.pilot:
                step = stats.estimate(stats.time_logs(passes)[:2]).value / 1000
                actual = self._known[case.id, contender] = Cost(step, measurement.setup_s or step)
                guess = self._workload.guess(case, self._lineup.variant(contender))
                factors = [math.log(a / g) for a, g in zip(actual, guess, strict=True)]
                self._corrections[contender].learn(case.id, self._workload.position(case), factors)

    def of(self, case: Case, contender: Contender) -> Cost:
        key = case.id, contender
        if key not in self._known and key not in self._predicted:
            guess = self._workload.guess(case, self._lineup.variant(contender))
            position = self._workload.position(case)
            self._predicted[key] = self._corrections[contender].apply(guess, position)
        return self._known.get(key) or self._predicted[key]

    def _costs(self, result: CaseResult) -> list[Cost]:
        pairs = zip(self._lineup.contenders, result.measurements, strict=True)
        return [self.of(result.case, each) for each, measurement in pairs if measurement.is_timed]

    def round_seconds(self, result: CaseResult) -> float:
        return sum(cost.step for cost in self._costs(result))

    def pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        costs, runs = self._costs(result), self._lineup.settings.runs
        steps = [cost.step for cost in costs]
        rounds = runs * sum(steps) if runs else schedule.sampling_seconds(steps, sampling_s)
        restarts = 0 if result.paired else len(costs) * self.startup_s
        return sum(cost.setup for cost in costs) + rounds + restarts

    def remaining_seconds(self, result: CaseResult, effort: Effort) -> float:
        """To finish the case: with `effort` if it has not begun, else as it was planned."""
        if result.begun:
            left = max(result.planned_passes - result.passes_done, 0)
            return left * self.pass_seconds(result, result.sampling_s)
        passes = schedule.passes_for_round(effort.passes, self.round_seconds(result))
        once = _CHECK_SHARE * sum(cost.setup for cost in self._costs(result))
        once += self.startup_s if self._workload.fresh_first_pass else 0
        return once + passes * self.pass_seconds(result, effort.sampling_s)
