"""A stage is a way of measuring that only some runs ask for. It overrides the hooks it needs."""

from collections.abc import Callable

from rnnbench.measure.execution.passes import Lengthening
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.state import RunState
from rnnbench.measure.waves import Wanted, Waves
from rnnbench.results.model import CaseResult

Planner = Callable[[Wanted, float], Plan]


class Stage:
    """In every hook, `end` is the clock's reading by which the work should be done."""

    budget_share = 0.0
    """Kept back from the passes, for `after_cases`."""

    def __init__(self, state: RunState, waves: Waves) -> None:
        self.state, self.waves, self.run, self.context = state, waves, state.run, state.context

    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        """For `--dry-run`: the plan that `planner` makes, with this stage's work added."""
        return planner(wanted, seconds)

    def before_passes(self, wanted: Wanted, end: float) -> None:
        """Called for the cases that the user spelled out, and again for the rest."""

    def is_ready(self, result: CaseResult) -> bool:
        """Whether the case may take its passes."""
        return True

    def lengthening(self, result: CaseResult, end: float) -> Lengthening | None:
        """How the case's next pass may go on past its usual rounds."""
        return None

    def after_pass(self, result: CaseResult, end: float) -> None:
        """It may ask for more passes, by raising the case's `planned_passes`."""

    def cut_short(self, result: CaseResult) -> None:
        """The budget has ended, and the case lacks some of its passes."""

    def after_cases(self, end: float) -> None:
        """No more passes will be taken."""
