"""Predicts what a case will cost, from the cases measured so far. It never predicts a result."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnnbench.measure.execution import pass_rules, settling
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.results import stats
from rnnbench.results.model import Case, CaseResult, Contender
from rnnbench.workloads.base import CALLS_IN_SETUP, Cost, Workload

_REMEMBERED = 400
_CHECK_SHARE = 0.7
"""About how long verifying and tidying up take, as a share of setting up."""
_USUAL_KERNEL_SHARE = 0.05
"""The share of a CPU's time that a GPU is taken to need for a kernel, until a case is measured."""


class Effort(NamedTuple):
    passes: int
    sampling_s: float


class _Miss(NamedTuple):
    """How far the guess was off for one measured case."""

    position: Sequence[float]
    log_factors: Sequence[float]
    """The logs of the measured call and setup over the guessed ones."""


class _Correction:
    """Learns how far the workload's fixed guess is off, judged by the nearest measured cases."""

    def __init__(self) -> None:
        self._seen: dict[str, _Miss] = {}

    def learn(self, by_case: dict[str, _Miss]) -> None:
        self._seen |= by_case
        recent = list(self._seen.values())[-_REMEMBERED:]
        self._positions, self._log_factors = map(np.array, zip(*recent, strict=True))

    def factors(self, positions: Sequence[Sequence[float]]) -> list[list[float]]:
        """Gives the factors on the call and on the setup, at each position."""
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


class _Gpu:
    """Converts a cost that was guessed for a CPU into one for a contender on this GPU."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Cost, Cost]] = {}
        self._kernel_share, self._fixed_s = _USUAL_KERNEL_SHARE, 0.0

    def learn(self, case_id: str, guess: Cost, actual: Cost) -> None:
        """Updates the GPU's kernel speed and fixed setup time from one measured case."""
        self._seen[case_id] = guess, actual
        seen = self._seen.values()
        # Small cases mostly wait for the host, so only the best rate so far tells of the GPU.
        shares = [actual.call_s / guess.kernels for guess, actual in seen if guess.kernels]
        self._kernel_share = min([*shares, 1.0])
        # Compiling kernels takes as long in a small case as in a large one.
        excess_s = min(actual.setup_s - self._at_its_rate(guess).setup_s for guess, actual in seen)
        self._fixed_s = max(excess_s, 0.0)

    def _at_its_rate(self, guess: Cost) -> Cost:
        """Returns the guess with its kernels' time scaled to this GPU's speed."""
        saved_s = guess.kernels * (1 - self._kernel_share)
        return Cost(guess.call_s - saved_s, guess.setup_s - CALLS_IN_SETUP * saved_s)

    def cost(self, guess: Cost) -> Cost:
        call, setup, _ = self._at_its_rate(guess)
        return Cost(call, setup + self._fixed_s)


class CostModel:
    def __init__(self, workload: Workload, config: WorkerConfig, startup_s: float) -> None:
        self.startup_s = startup_s
        """The seconds that one set of fresh workers takes to start."""
        self._workload, self._config = workload, config
        self._corrections: dict[Contender, _Correction] = defaultdict(_Correction)
        self._gpus: dict[Contender, _Gpu] = defaultdict(_Gpu)
        self._measured: dict[Contender, dict[str, Case]] = defaultdict(dict)
        self._known: dict[tuple[str, Contender], Cost] = {}
        self._predicted: dict[tuple[str, Contender], Cost] = {}
        self._guesses: dict[tuple[str, str], Cost] = {}
        self._positions: dict[str, Sequence[float]] = {}

    def learn(self, result: CaseResult) -> None:
        """Records the case's measured costs, and corrects later predictions by them."""
        case = result.case
        self._predicted.clear()
        for contender, measurement in zip(
            self._config.contenders, result.measurements, strict=True
        ):
            if measurement.passes:
                logs = stats.time_logs(measurement.passes, case.is_mixed)
                call = stats.estimate(logs[:2]).value / 1000
                actual = self._known[case.id, contender] = Cost(call, measurement.setup_s or call)
                self._measured[contender][case.id] = case
                outdated = [case]
                if self._config.on_gpu:
                    self._gpus[contender].learn(case.id, self._cpu_guess(case, contender), actual)
                    # That changes the guess for every earlier case, and so its correction.
                    outdated = list(self._measured[contender].values())[-_REMEMBERED:]
                self._corrections[contender].learn(
                    {x.id: self._miss(x, contender) for x in outdated}
                )

    def _miss(self, case: Case, contender: Contender) -> _Miss:
        actual, guess = self._known[case.id, contender], self._guess(case, contender)
        factors = actual.call_s / guess.call_s, actual.setup_s / guess.setup_s
        return _Miss(self._position(case), list(map(math.log, factors)))

    def _position(self, case: Case) -> Sequence[float]:
        if case.id not in self._positions:
            self._positions[case.id] = self._workload.position(case)
        return self._positions[case.id]

    def _cpu_guess(self, case: Case, contender: Contender) -> Cost:
        key = case.id, contender.variant
        if key not in self._guesses:
            variant = self._config.variant(contender)
            guess = self._workload.guess(case.of(contender), variant)
            if case.is_mixed:
                settling_s = settling.expected_seconds(
                    guess.call_s, self._workload.measuring.sampling_s
                )
                guess = guess._replace(setup_s=guess.setup_s + settling_s)
            self._guesses[key] = guess
        return self._guesses[key]

    def _guess(self, case: Case, contender: Contender) -> Cost:
        guess = self._cpu_guess(case, contender)
        return self._gpus[contender].cost(guess) if self._config.on_gpu else guess

    def predict(self, cases: Sequence[Case], only: Contender | None = None) -> None:
        """Predicts and caches many cases' costs, which is far quicker than one at a time."""
        positions = list(map(self._position, cases))
        for contender in [only] if only else self._config.contenders:
            factors = self._corrections[contender].factors(positions)
            for case, (call, setup) in zip(cases, factors, strict=True):
                guess = self._guess(case, contender)
                self._predicted[case.id, contender] = Cost(
                    guess.call_s * call, guess.setup_s * setup
                )

    def of(self, case: Case, contender: Contender) -> Cost:
        """Returns the contender's cost on the case: as measured if it was, or else predicted."""
        key = case.id, contender
        if key not in self._known and key not in self._predicted:
            self.predict([case], contender)
        return self._known.get(key) or self._predicted[key]

    def _costs(self, result: CaseResult) -> list[Cost]:
        pairs = zip(self._config.contenders, result.measurements, strict=True)
        return [self.of(result.case, each) for each, measurement in pairs if measurement.is_timed]

    def round_seconds(self, result: CaseResult) -> float:
        """Predicts the seconds for one call of each timed contender."""
        return sum(cost.call_s for cost in self._costs(result))

    def pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        return self._pass_seconds(self._costs(result), result, sampling_s)

    def fresh_pass_seconds(self, result: CaseResult, sampling_s: float) -> float:
        """Predicts the seconds of one pass, with the start of new workers."""
        return self.pass_seconds(result, sampling_s) + self.startup_s

    def _pass_seconds(self, costs: list[Cost], result: CaseResult, sampling_s: float) -> float:
        runs, calls = self._config.procedure.runs, [cost.call_s for cost in costs]
        draws = self._workload.fewest_draws(result.case)
        rounds = (
            runs * sum(calls) if runs else pass_rules.sampling_seconds(calls, sampling_s, draws)
        )
        restarts = int(result.case.is_mixed) if result.paired else len(costs)
        return sum(cost.setup_s for cost in costs) + rounds + restarts * self.startup_s

    def remaining_seconds(self, result: CaseResult, effort: Effort, fresh: bool = True) -> float:
        """Predicts the time to finish the case: with `effort` if it has not begun, else as planned.

        Without `fresh`, no time is counted for starting new workers for its first pass.
        """
        if result.begun:
            left = max(result.planned_passes - result.passes_done, 0)
            return left * self.pass_seconds(result, result.sampling_s)
        costs = self._costs(result)
        passes = pass_rules.passes_for_round(effort.passes, sum(cost.call_s for cost in costs))
        once = _CHECK_SHARE * sum(cost.setup_s for cost in costs)
        once += self.startup_s if fresh and self._workload.measuring.fresh_first_pass else 0
        return once + passes * self._pass_seconds(costs, result, effort.sampling_s)
