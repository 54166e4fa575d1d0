"""Sends requests to the workers of one case, where a fault costs only the contender that has it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import Fault, WorkerPool
from rnnbench.results import privacy
from rnnbench.results.model import Case, Contender
from rnnbench.workloads.base import Spec


@dataclass(eq=False)
class CaseWorkers:
    """The workers of one case.

    A request names a method of `worker.service.Service`, and skips those that have a fault.
    """

    pool: WorkerPool
    config: WorkerConfig
    contenders: list[Contender]
    reused: set[Contender]
    """The workers that served an earlier case, which may be to blame for a fault."""
    restarted: dict[Contender, Fault]
    """The workers that failed as they started, and were started again."""
    faults: dict[Contender, Fault] = field(default_factory=dict)

    @property
    def members(self) -> list[Contender]:
        """Lists the contenders that have had no fault."""
        return [each for each in self.contenders if each not in self.faults]

    def request_all(
        self,
        method: str,
        arguments: Callable[[Contender], dict[str, Any]] = lambda _: {},
        only: Iterable[Contender] | None = None,
    ) -> dict[Contender, Any]:
        """Sends a request to the workers at once, and returns the answers of those with no fault.

        Faults go into `faults`. The workers run side by side, so use `request` for timing.
        """
        asked = self.contenders if only is None else only
        requests = {each: arguments(each) for each in asked if each not in self.faults}
        answers = self.pool.request(method, requests)
        for each, got in answers.items():
            if isinstance(got, Fault):
                # Folders are hidden here, once, since the reason is copied into many notes.
                reason = privacy.without_folders(got.reason, self.config.private)
                self.faults[each] = replace(got, reason=reason)
        return {each: got for each, got in answers.items() if each not in self.faults}

    def request(self, contender: Contender, method: str, **arguments: Any) -> Any:
        """Runs one worker while the others are stopped. It returns None after a fault."""
        return self.request_all(method, lambda _: arguments, [contender]).get(contender)

    def build(self, spec: Spec, module: str = "", only: Iterable[Contender] | None = None) -> None:
        self.request_all("build", lambda each: self.config.job(each, spec, module), only)

    def build_case(self, case: Case) -> None:
        """Has each worker build the network that it is to compute."""
        self.request_all("build", lambda each: self.config.job(each, case.of(each).spec))

    def compute(self, spec: Spec, only: Sequence[Contender] | None = None) -> None:
        """Builds the spec and makes one call, so that the workers hold its results."""
        self.build(spec, only=only)
        self.request_all("time", lambda _: {"calls": 1}, only)


def start_workers(
    pool: WorkerPool, config: WorkerConfig, timeouts: Mapping[Contender, float]
) -> CaseWorkers:
    """Makes sure that each of these contenders has a worker, and gives it its timeout."""
    contenders = list(timeouts)
    failed_once = pool.start(contenders)
    if failed_once:
        # A start that fails twice is no fault of this case, and would cost every later one too.
        raise_if_any(pool.start(list(failed_once)))
    pool.allow(timeouts)
    reused = pool.used & set(contenders)
    return CaseWorkers(pool, config, contenders, reused, restarted=failed_once)


def raise_if_any(faults: Mapping[Contender, Fault]) -> None:
    """Raises UsageError with the first fault's reason, if there is a fault."""
    if faults:
        first, *_ = faults.values()
        raise UsageError(first.reason)
