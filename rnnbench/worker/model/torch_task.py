"""`torch`: the module that `convert` writes."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

from rnnbench.base.arrays import Array
from rnnbench.graph.checks import instrumented
from rnnbench.graph.ir.nodes import Program
from rnnbench.graph.readers.loading import load
from rnnbench.graph.rewrite import variants
from rnnbench.graph.runtime.torch_network import as_array
from rnnbench.graph.writers.torch_files import network_of

from ..frameworks.torch_adapter import TorchTask
from ..protocol import Job
from ..task import OperatorTime, Tensors
from . import RECURRENT


class TorchModel(TorchTask):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        model, self._training = load(job.spec, job.seed), job.spec["mode"] == "training"
        program = _for_torch(Program(model.graph, model.weights), self._training)
        self._network = network_of(program, self._training, self.device)
        self._network.feed(model.inputs())
        if self._training:
            self._network.seed_head_gradients(job.seed)

    def call(self) -> None:
        self._network.call()
        self.wait()

    def peak_mb(self) -> float | None:
        """Returns the peak memory on a GPU only.

        This process also holds MXNet, to read the graph, so its own memory would mislead.
        """
        return super().peak_mb() if self.job.on_gpu else None

    def kernel(self, primitives: set[str]) -> str:
        return "onednn" if "rnn" in primitives else "torch"

    def tensors(self) -> Tensors:
        model, training = load(self.job.spec, self.job.seed), self._training
        outputs = list(map(as_array, self._network.outputs))
        yield from instrumented.in_timed_call(
            model.graph, training, outputs, self._network.gradients()
        )
        program, names = instrumented.checked_program(model, _for_torch, training)
        network = network_of(program, training, self.device)

        def run(inputs: Mapping[str, Array]) -> tuple[Sequence[Array], Mapping[str, Array]]:
            return network.run(inputs), network.gradients()

        yield from instrumented.on_each_draw(model, run, names)

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        return [
            x._replace(name=RECURRENT + x.name) if any(k in x.name for k in _RECURRENT) else x
            for x in super().profile(make_calls)
        ]


_RECURRENT = ("lstm", "gru", "rnn")


def _for_torch(program: Program, training: bool) -> Program:
    """Fuses the graph as for training, since one module serves both modes."""
    return variants.fused(program, True)
