"""Keeps one worker for each contender, and handles everything that can go wrong with them."""

import math
import selectors
import signal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import duration_text, size_text
from rnnbench.measure.environment import advice, host
from rnnbench.measure.execution.clock import Clock
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.import_log import ImportLog
from rnnbench.measure.execution.instances import WorkerTeam
from rnnbench.measure.execution.process import WorkerProcess
from rnnbench.results.model import Contender, Status
from rnnbench.worker.protocol import DISK_FULL

Requests = Mapping[Contender, dict[str, Any]]

_POLL_S = 0.1
_LOAD_TIMEOUT_S = 300.0
_TIMING = {"DNNL_VERBOSE": "0", "MKLDNN_VERBOSE": "0", "ONEDNN_VERBOSE": "0"}
# Shows each oneDNN primitive and keeps operators apart in a profile, at a cost in speed.
_TRACING = dict.fromkeys(_TIMING, "1") | {
    "MXNET_EXEC_BULK_EXEC_INFERENCE": "0",
    "MXNET_EXEC_BULK_EXEC_TRAIN": "0",
}


@dataclass(frozen=True)
class Fault:
    status: Status
    reason: str
    log: bytes = b""
    is_reusable: bool = False
    """Whether the worker only declined the case, and can take another."""


class BudgetSpent(Exception):
    """The pool's deadline passed during a request."""


def memory_floor(available: float) -> float:
    """Returns the bytes of memory that are always left to the rest of the machine."""
    return min(2**30, 0.1 * available)


class WorkerPool:
    def __init__(
        self,
        config: WorkerConfig,
        clock: Clock | None = None,
        *,
        tracing: bool = False,
        imports: ImportLog | None = None,
    ) -> None:
        self.deadline = math.inf
        self.max_memory = math.inf
        self.descriptions: dict[Contender, Any] = {}
        """What each worker said of its framework when it loaded."""
        self.used: set[Contender] = set()
        """The workers that have built a case, and so may have been damaged by it."""
        self._config, self._clock = config, clock or Clock()
        self._imports = imports
        self._variables = _TRACING if tracing else _TIMING
        self._workers: dict[Contender, WorkerProcess | WorkerTeam] = {}
        self._timeouts: dict[Contender, float] = {}
        self._spent: dict[Contender, float] = {}
        self._floor = memory_floor(host.available_memory())

    def start(
        self, contenders: Iterable[Contender], *, load: bool = True
    ) -> dict[Contender, Fault]:
        """Starts a worker for each contender that has none.

        Returns the faults of those that failed.
        """
        faults, loading = {}, {}
        for contender in contenders:
            if contender in self._workers:
                continue
            python = self._config.python(contender)
            try:
                variables = self._config.variables(contender) | self._variables
                variables |= self._imports.variables(contender) if self._imports else {}
                self._workers[contender] = (
                    WorkerTeam(python, variables, contender.instances)
                    if contender.instances > 1 and self._variables is _TIMING
                    else WorkerProcess(python, variables)
                )
            except OSError as error:
                faults[contender] = Fault("failed", f"cannot start {python}: {error.strerror}")
                continue
            self.allow({contender: _LOAD_TIMEOUT_S})
            if load:
                variant = self._config.variant(contender)
                loading[contender] = {
                    "framework": variant.framework,
                    "preload": variant.preload,
                    "gpu": self._config.gpu_index,
                }
        for contender, reply in self._load(loading).items():
            if not isinstance(reply, Fault):
                self.descriptions[contender] = reply
                continue
            framework = self._config.variant(contender).framework
            reason = f"loading {framework}: {reply.reason}"
            if reply.status == "failed":
                reason = advice.load_failure(framework, reply.reason)
            faults[contender] = Fault(reply.status, reason, reply.log)
        return faults

    def _load(self, loading: Requests) -> dict[Contender, Any]:
        """Has the workers import their frameworks, and returns their answers.

        MXNet loads alone where it calibrates, since other work would skew what it measures.
        """
        alone = [
            x for x in loading if loading[x]["framework"] == "mxnet" and host.mxnet_calibrates()
        ]
        replies = self.request("load", {x: loading[x] for x in loading if x not in alone})
        for contender in alone:
            replies |= self.request("load", {contender: loading[contender]})
        return replies

    def allow(self, timeouts: Mapping[Contender, float]) -> None:
        """Resets each worker's timeout: the seconds that its further requests may take in all."""
        self._timeouts.update(timeouts)
        self._spent.update(dict.fromkeys(timeouts, 0.0))

    def request(self, method: str, requests: Requests) -> dict[Contender, Any]:
        """Sends each worker its arguments and waits for all. Each answer is a value or a Fault."""
        answers: dict[Contender, Any] = {}
        began, pauses_seen = self._clock(), self._clock.pauses
        if method == "build":
            self.used |= set(requests)
        with selectors.DefaultSelector() as waiting:
            for contender, arguments in requests.items():
                self._workers[contender].send(method, arguments)
                waiting.register(self._workers[contender], selectors.EVENT_READ, contender)
            while waiting.get_map():
                ready = [key.data for key, _ in waiting.select(_POLL_S)]
                pending = [each for each in requests if each not in answers]
                if self._clock.pauses != pauses_seen:
                    pauses_seen = self._clock.pauses
                    # The pause may have stopped the workers too, and resumed only the driver.
                    for contender in pending:
                        self._workers[contender].resume()
                running_s = self._clock() - began
                if ready:
                    done = self._collect(ready, running_s)
                else:
                    done = self._enforce_limits(pending, running_s)
                for contender, answer in done.items():
                    waiting.unregister(self._workers[contender])
                    answers[contender] = self._stop_after_fault(contender, answer)
        if self._imports:
            self._imports.read()
        if self._clock() > self.deadline and method in ("time", "first_call", "serve"):
            raise BudgetSpent
        return {contender: answers[contender] for contender in requests}

    def _stop_after_fault(self, contender: Contender, answer: Any) -> Any:
        """Stops a worker whose answer is a fault, and returns the answer.

        After an error, MXNet may skip dependent work and look falsely fast.
        """
        if not isinstance(answer, Fault) or answer.is_reusable:
            return answer
        log = self._workers[contender].log()
        self.stop([contender])
        return Fault(answer.status, answer.reason, log)

    def _collect(self, ready: list[Contender], running: float) -> dict[Contender, Any]:
        """Reads from the ready workers, and returns the answers and faults that are complete."""
        answers: dict[Contender, Any] = {}
        for contender in ready:
            try:
                reply = self._workers[contender].read()
            except EOFError:
                answers[contender] = _cause_of_exit(self._workers[contender])
                continue
            if reply is None:
                continue
            self._spent[contender] += running
            if reply.get("error") == DISK_FULL:
                raise UsageError(f"cannot write the tensors to verify: {reply['message']}")
            if "error" in reply:
                answers[contender] = Fault(
                    reply["error"], reply["message"], is_reusable="is_reusable" in reply
                )
            else:
                answers[contender] = self._overdue(contender, 0) or reply["value"]
        return answers

    def _overdue(self, contender: Contender, running: float) -> Fault | None:
        """Returns a timeout fault if the worker has used more than its time, or else None."""
        limit = self._timeouts[contender]
        if self._spent[contender] + running <= limit:
            return None
        return Fault("timeout", f"took over {duration_text(limit)} in one pass; raise --timeout")

    def _enforce_limits(self, pending: list[Contender], running: float) -> dict[Contender, Fault]:
        """Returns faults for workers past their timeout, or for the largest if memory is short.

        Raises BudgetSpent if the deadline has passed.
        """
        if self._clock() > self.deadline:
            raise BudgetSpent
        faults = {each: fault for each in pending if (fault := self._overdue(each, running))}
        if faults:
            return faults
        short = host.available_memory() < self._floor
        if not short and self.max_memory == math.inf:
            return {}
        sizes = {each: worker.resident_bytes() for each, worker in self._workers.items()}
        if not short and sum(sizes.values()) <= self.max_memory:
            return {}
        largest = max(pending, key=sizes.__getitem__)
        why = (
            "the machine was about to run out of memory"
            if short
            else "the workers passed --max-memory"
        )
        return {largest: Fault("out-of-memory", f"stopped at {size_text(sizes[largest])}: {why}")}

    def stop(self, contenders: Iterable[Contender] | None = None) -> None:
        """Kills the contenders' workers, or all workers if none is named."""
        leaving = [each for each in contenders or self._workers if each in self._workers]
        for contender in leaving:
            self._workers[contender].kill()
        for contender in leaving:
            self._workers.pop(contender).close()
            self.used.discard(contender)


def _cause_of_exit(worker: WorkerProcess | WorkerTeam) -> Fault:
    code = worker.exit_code()
    if code == -signal.SIGKILL:
        return Fault("out-of-memory", "the worker was killed (SIGKILL), most likely for memory")
    if code == -signal.SIGABRT and b"bad_alloc" in worker.log():
        return Fault("out-of-memory", "the worker could not allocate memory")
    if code is not None and code < 0:
        return Fault("failed", f"the worker crashed: {signal.strsignal(-code)} (signal {-code})")
    last_line = worker.log().decode(errors="replace").strip().splitlines()[-1:]
    return Fault("failed", ": ".join([f"the worker exited with status {code}", *last_line])[:300])
