"""A stage is a way of measuring that only some runs ask for. It overrides the hooks it needs."""

from collections.abc import Callable

from rnnbench.measure.execution.rounds import Lengthening
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.scheduler import Scheduler, Wanted
from rnnbench.measure.tracker import RunTracker
from rnnbench.results.model import CaseResult

Planner = Callable[[Wanted, float], Plan]


class Stage:
    """A way of measuring that the engine calls at fixed points of a run.

    In every hook, `end` is the clock's reading by which the work should be done.
    """

    budget_share = 0.0
    """The share of the budget that is kept back from the passes, for `after_cases`."""

    def __init__(self, tracker: RunTracker, scheduler: Scheduler) -> None:
        self.tracker, self.scheduler, self.run, self.harness = (
            tracker,
            scheduler,
            tracker.run,
            tracker.harness,
        )

    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        """Returns, for `--dry-run`, the plan that `planner` makes with this stage's work added."""
        return planner(wanted, seconds)

    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Runs before the cases that the user spelled out, and again before the rest."""

    def is_ready(self, result: CaseResult) -> bool:
        """Says whether the case may take its passes."""
        return True

    def lengthening(self, result: CaseResult, end: float) -> Lengthening | None:
        """Returns how the case's next pass may go on past its usual rounds, or None."""
        return None

    def after_pass(self, result: CaseResult, end: float) -> None:
        """Runs after each pass. It may ask for more, by raising the case's `planned_passes`."""

    def after_cases(self, end: float) -> None:
        """Runs when no more passes will be taken."""
