"""Tracks a run while it is measured: the time that is left, its progress and its saving."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rnnbench.measure.execution.pool import BudgetSpent
from rnnbench.measure.harness import Harness
from rnnbench.measure.verification.precheck import Precheck
from rnnbench.results.model import CaseResult, Run

_DEFAULT_BUDGET_S = 900.0
_OVERRUN = 0.04
"""The share by which a begun case may run over the budget, rather than be lost."""
_REPORTING_S = 4.0
_SAVING_SHARE = 0.02


class Progress(NamedTuple):
    finished: int
    total: int
    seconds_left: float
    activity: str


ProgressCallback = Callable[[Progress], None]


def budget_seconds(run: Run) -> float:
    return _DEFAULT_BUDGET_S if run.budget_s is None else run.budget_s or math.inf


class RunTracker:
    def __init__(
        self, run: Run, harness: Harness, began: float, on_progress: ProgressCallback
    ) -> None:
        self.run, self.harness, self._on_progress = run, harness, on_progress
        self.cases = [result.latest for result in run.cases]
        self.precheck = Precheck(harness)
        self.budget_s = budget_seconds(run)
        self.overrun_s = _OVERRUN * self.budget_s
        self.end = began + self.budget_s - min(_REPORTING_S, self.budget_s / 5)
        self.finished, self.expected_end = 0, began
        self.kept_s = 0.0
        """The seconds that a stage will still need after `expected_end`."""
        self.began, self._elapsed_before, self._next_save = began, run.elapsed_s, 0.0

    def is_exempt(self, result: CaseResult) -> bool:
        """Says whether the case is outside the budget: the user typed it, and gave no budget."""
        return result.case.named and self.run.budget_s is None

    def is_budgeted(self, result: CaseResult) -> bool:
        return not self.is_exempt(result)

    def seconds_left(self, end: float) -> float:
        return end - self.harness.clock()

    @contextlib.contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Sets the workers' deadline, and leaves the block quietly if one is busy past it."""
        self.harness.timing_pool.deadline = self.harness.tracing_pool.deadline = deadline
        with contextlib.suppress(BudgetSpent):
            yield

    def report(self, activity: str) -> None:
        """Sends the progress, with the current activity, to the progress callback."""
        left = max(self.seconds_left(self.expected_end), 0) + self.kept_s
        self._on_progress(Progress(self.finished, len(self.cases), left, activity))

    def save(self) -> None:
        began = self.harness.clock()
        for index, result in enumerate(self.run.cases):
            if result.retry and not result.retry.pending:
                self.run.cases[index] = _better(result, result.retry)
        self.run.elapsed_s = self._elapsed_before + began - self.began
        self.harness.folder.save(self.run)
        self._next_save = began + (self.harness.clock() - began) / _SAVING_SHARE

    def save_if_due(self) -> None:
        if self.harness.clock() >= self._next_save:
            self.save()


def _better(first: CaseResult, retry: CaseResult) -> CaseResult:
    """Returns the second attempt at a case, unless it measured less than the first."""
    counts = [sum(not each.problem for each in x.measurements) for x in (first, retry)]
    return retry if counts[1] >= counts[0] else replace(first, retry=None)
