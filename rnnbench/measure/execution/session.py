"""Calls on a pool for one case, where a contender's fault costs that contender alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool
from rnnbench.results.model import Case, Contender
from rnnbench.workloads.base import Spec


class CaseSession:
    """Each call goes to those who have not dropped out, and gives the answers of the rest."""

    def __init__(
        self, pool: WorkerPool, config: WorkerConfig, timeouts: Mapping[Contender, float]
    ) -> None:
        self.restarted = pool.start(timeouts)
        """Those whose worker failed as it started, and was started again."""
        # A start that fails twice is no fault of this case, and would cost every later one too.
        if faults := pool.start(self.restarted):
            raise UsageError(next(iter(faults.values())).reason)
        self.faults: dict[Contender, Fault] = {}
        self._pool, self._config, self._members = pool, config, list(timeouts)
        self.reused = pool.used & set(timeouts)
        """Those whose worker served an earlier case, which may be to blame for a fault."""
        pool.allow(timeouts)

    @property
    def members(self) -> list[Contender]:
        return [each for each in self._members if each not in self.faults]

    def call_all(
        self,
        call: str,
        arguments: Callable[[Contender], dict[str, Any]] = lambda _: {},
        only: Iterable[Contender] | None = None,
    ) -> dict[Contender, Any]:
        """Runs the workers concurrently, so do not use it for timing."""
        asked = self._members if only is None else only
        requests = {each: arguments(each) for each in asked if each not in self.faults}
        answers = self._pool.call(call, requests)
        self.faults |= {each: got for each, got in answers.items() if isinstance(got, Fault)}
        return {each: got for each, got in answers.items() if each not in self.faults}

    def call(self, contender: Contender, call: str, **arguments: Any) -> Any:
        """Runs one worker while the others are stopped. None if it has dropped out."""
        return self.call_all(call, lambda _: arguments, [contender]).get(contender)

    def build(self, spec: Spec, module: str = "", only: Iterable[Contender] | None = None) -> None:
        self.call_all("build", lambda each: self._config.job(each, spec, module), only)

    def build_case(self, case: Case) -> None:
        """Each builds the network that it is to compute."""
        self.call_all("build", lambda each: self._config.job(each, case.of(each).spec))

    def compute(self, spec: Spec, only: Sequence[Contender] | None = None) -> None:
        """Build and take one step, for its results."""
        self.build(spec, only=only)
        self.call_all("time", lambda _: {"steps": 1}, only)
