"""Real workers, driven directly, for checking many configurations without restarting them."""

import contextlib
import tempfile
from pathlib import Path

from rnnbench.measure.environment import probe
from rnnbench.measure.execution.case_workers import start_workers
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pool import WorkerPool
from rnnbench.measure.verification.tensors import take_snapshots
from rnnbench.results.model import Contender, Procedure
from rnnbench.workloads.registry import WORKLOADS


class Bench:
    def __init__(self, workload, variants, python, threads):
        self.environment, _ = probe.describe({"it": python})
        self.contenders = [Contender(name, name, "it", threads) for name in variants]
        self._workload = workload
        self.pool = WorkerPool(self.config())

    def config(self, **settings):
        workload, settings = WORKLOADS[self._workload], Procedure(self._workload, "", **settings)
        variants = [*workload.variants, *workload.measuring.other_references]
        return WorkerConfig(
            settings, self.environment, self.contenders, variants, workload.measuring.reference
        )

    def compute(self, spec, contenders=None, steps=1, **settings):
        """The session, and the snapshots of those who could compute `spec`."""
        timeouts = dict.fromkeys(contenders or self.contenders, 120)
        session = start_workers(self.pool, self.config(**settings), timeouts)
        session.build(spec)
        session.request_all("time", lambda _: {"calls": steps})
        return session, take_snapshots(session, Path(tempfile.mkdtemp(dir=".")).absolute())

    def reference(self, spec, variant=None):
        judge = self.config().as_reference(variant or WORKLOADS[self._workload].measuring.reference)
        session, snapshots = self.compute(spec, [judge])
        assert not session.faults, session.faults[judge].reason
        return snapshots[judge]

    def ask(self, module, function, arguments):
        return probe.ask_mxnet(self.environment, module, function, arguments)


@contextlib.contextmanager
def bench(workload, variants, python=None, threads=1):
    made = Bench(workload, variants, python, threads)
    try:
        yield made
    finally:
        made.pool.stop()
