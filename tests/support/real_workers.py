"""Real workers, driven directly, for checking many configurations without restarting them."""

import contextlib
import tempfile
from pathlib import Path

from rnnbench.measure import survey
from rnnbench.measure.crew import Crew
from rnnbench.measure.errand import Errand
from rnnbench.measure.lineup import Lineup
from rnnbench.measure.tensors import take_snapshots
from rnnbench.results.model import Contender, Settings


class Bench:
    def __init__(self, workload, variants, python, threads):
        self.environment, _ = survey.survey({"it": python})
        self.contenders = [Contender(name, name, "it", threads) for name in variants]
        self._workload = workload
        self.crew = Crew(self.lineup())

    def lineup(self, **settings):
        return Lineup(Settings(self._workload, "", **settings), self.environment, self.contenders)

    def compute(self, spec, contenders=None, steps=1, **settings):
        """The errand, and the snapshots of those who could compute `spec`."""
        timeouts = dict.fromkeys(contenders or self.contenders, 120)
        errand = Errand(self.crew, self.lineup(**settings), timeouts)
        errand.build(spec)
        errand.each("time", lambda _: {"steps": steps})
        return errand, take_snapshots(errand, Path(tempfile.mkdtemp(dir=".")).absolute())

    def reference(self, spec):
        return self.compute(spec, [self.lineup().reference])[1][self.lineup().reference]

    def ask(self, module, function, arguments):
        return survey.ask_mxnet(self.environment, module, function, arguments)


@contextlib.contextmanager
def bench(workload, variants, python=None, threads=1):
    made = Bench(workload, variants, python, threads)
    try:
        yield made
    finally:
        made.crew.dismiss()
