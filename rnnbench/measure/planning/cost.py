"""Predicts what a case will cost, from the cases measured so far. It never predicts a result."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnnbench.measure.execution import schedule
from rnnbench.measure.execution.config import WorkerConfig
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

    def factors(self, positions: Sequence[Sequence[float]]) -> list[list[float]]:
        """For the step and the setup, at each position."""
        if not self._seen or not positions:
            return [[1.0, 1.0]] * len(positions)
        here, there = np.array(positions), self._positions
        # einsum, since a BLAS product would leave threads spinning beside the workers.
        squares = (
            (here**2).sum(1)[:, None] + (there**2).sum(1) - 2 * np.einsum("id,jd", here, there)
        )
        weights = (squares + 0.01) ** -2
        logs = np.einsum("ij,jk", weights, self._log_factors) / weights.sum(1, keepdims=True)
        return list(np.exp(logs).tolist())


class CostModel:
    def __init__(self, workload: Workload, config: WorkerConfig, startup_s: float) -> None:
        self.startup_s = startup_s
        """For one set of fresh workers."""
        self._workload, self._config = workload, config
        self._corrections: dict[Contender, _Correction] = defaultdict(_Correction)
        self._known: dict[tuple[str, Contender], Cost] = {}
        self._predicted: dict[tuple[str, Contender], Cost] = {}
        self._guesses: dict[tuple[str, str], Cost] = {}
        self._positions: dict[str, Sequence[float]] = {}

    def learn(self, result: CaseResult) -> None:
        case = result.case
        self._predicted.clear()
        for contender, measurement in zip(
            self._config.contenders, result.measurements, strict=True
        ):
            if passes := measurement.passes or measurement.pilot:
                step = stats.estimate(stats.time_logs(passes)[:2]).value / 1000
                actual = self._known[case.id, contender] = Cost(step, measurement.setup_s or step)
                guess = self._guess(case, contender)
                factors = [math.log(a / g) for a, g in zip(actual, guess, strict=True)]
                self._corrections[contender].learn(case.id, self._workload.position(case), factors)

    def _guess(self, case: Case, contender: Contender) -> Cost:
        key = case.id, contender.variant
        if key not in self._guesses:
            variant = self._config.variant(contender)
            self._guesses[key] = self._workload.guess(case.of(contender), variant)
        return self._guesses[key]

    def predict(self, cases: Sequence[Case], only: Contender | None = None) -> None:
        """Many cases at once, which is far quicker than each on its first use."""
        for case in cases:
            if case.id not in self._positions:
                self._positions[case.id] = self._workload.position(case)
        positions = [self._positions[case.id] for case in cases]
        for contender in [only] if only else self._config.contenders:
            factors = self._corrections[contender].factors(positions)
            for case, (step, setup) in zip(cases, factors, strict=True):
                guess = self._guess(case, contender)
                self._predicted[case.id, contender] = Cost(guess.step * step, guess.setup * setup)

    def of(self, case: Case, contender: Contender) -> Cost:
        key = case.id, contender
        if key not in self._known and key not in self._predicted:
            self.predict([case], contender)
        return self._known.get(key) or self._predicted[key]

    def _costs(self, result: CaseResult) -> list[Cost]:
        pairs = zip(self._config.contenders, result.measurements, strict=True)
        return [self.of(result.case, each) for each, measurement in pairs if measurement.is_timed]

    def round_seconds(self, result: CaseResult) -> float:
        return sum(cost.step for cost in self._costs(result))

    def pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        return self._pass_seconds(self._costs(result), result.paired, sampling_s)

    def fresh_pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        return self.pass_seconds(result, sampling_s) + self.startup_s

    def _pass_seconds(self, costs: list[Cost], paired: bool, sampling_s: float) -> float:
        runs, steps = self._config.settings.runs, [cost.step for cost in costs]
        rounds = runs * sum(steps) if runs else schedule.sampling_seconds(steps, sampling_s)
        restarts = 0 if paired else len(costs) * self.startup_s
        return sum(cost.setup for cost in costs) + rounds + restarts

    def remaining_seconds(self, result: CaseResult, effort: Effort, fresh: bool = True) -> float:
        """To finish the case: with `effort` if it has not begun, else as it was planned.

        Without `fresh`, its first pass takes whatever workers there are.
        """
        if result.begun:
            left = max(result.planned_passes - result.passes_done, 0)
            return left * self.pass_seconds(result, result.sampling_s)
        costs = self._costs(result)
        passes = schedule.passes_for_round(effort.passes, sum(cost.step for cost in costs))
        once = _CHECK_SHARE * sum(cost.setup for cost in costs)
        once += self.startup_s if fresh and self._workload.fresh_first_pass else 0
        return once + passes * self._pass_seconds(costs, result.paired, effort.sampling_s)
