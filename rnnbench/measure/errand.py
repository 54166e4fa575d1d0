"""Calls on a crew for one case, where a contender's fault costs that contender alone."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.measure.crew import Crew, Fault
from rnnbench.measure.lineup import Lineup
from rnnbench.results.model import Contender
from rnnbench.workloads.base import Spec


class Errand:
    """Each call goes to those who have not dropped out, and gives the answers of the rest."""

    def __init__(self, crew: Crew, lineup: Lineup, timeouts: Mapping[Contender, float]) -> None:
        # A start that fails twice is no fault of this case, and would cost every later one too.
        for fault in crew.start(crew.start(timeouts)).values():
            raise UsageError(fault.reason)
        self.faults: dict[Contender, Fault] = {}
        self._crew, self._lineup, self._members = crew, lineup, list(timeouts)
        crew.allow(timeouts)

    @property
    def members(self) -> list[Contender]:
        return [each for each in self._members if each not in self.faults]

    def each(
        self,
        call: str,
        arguments: Callable[[Contender], dict[str, Any]] = lambda _: {},
        only: Iterable[Contender] | None = None,
    ) -> dict[Contender, Any]:
        """Side by side, so never for a time."""
        asked = self._members if only is None else only
        requests = {each: arguments(each) for each in asked if each not in self.faults}
        answers = self._crew.call(call, requests)
        self.faults |= {each: got for each, got in answers.items() if isinstance(got, Fault)}
        return {each: got for each, got in answers.items() if each not in self.faults}

    def one(self, contender: Contender, call: str, **arguments: Any) -> Any:
        """With the machine to itself. None if it has dropped out."""
        return self.each(call, lambda _: arguments, [contender]).get(contender)

    def build(self, spec: Spec, module: str = "") -> None:
        self.each("build", lambda each: self._lineup.job(each, spec, module))

    def compute(self, spec: Spec) -> None:
        """Build and take one step, for its results."""
        self.build(spec)
        self.each("time", lambda _: {"steps": 1})
