"""`onnxruntime`: the fused graph, exported, for inference."""

from __future__ import annotations

from typing import Callable

from rnnbench.graph.checks import instrumented
from rnnbench.graph.nodes import Program
from rnnbench.graph.readers.loading import load
from rnnbench.graph.rewrite import variants
from rnnbench.graph.writers.onnx_file import DATA, MODEL, export, open_files, runner

from ..frameworks.onnxruntime_adapter import OnnxTask
from ..protocol import Job, Unsupported, summarize
from ..task import OperatorTime, Tensors
from . import RECURRENT


class OnnxModel(OnnxTask):
    def __init__(self, job: Job) -> None:
        model = load(job.spec, job.seed)
        program = variants.fused(Program(model.graph, model.weights), False)
        files, inputs = export(program), model.inputs()
        if DATA in files:
            raise Unsupported("a model with over 2 GB of weights is not timed; `convert` writes it")
        self._exported = files[MODEL]
        try:
            super().__init__(job, {name: inputs[name] for name in program.graph.input_names()})
        except Exception as error:
            if not type(error).__module__.startswith("onnxruntime"):
                raise
            raise Unsupported(f"ONNX Runtime refuses the export: {summarize(error)}") from None

    def model(self) -> bytes:
        return self._exported

    def peak_mb(self) -> None:
        """This process also holds MXNet, for the export, so its memory would mislead."""

    def tensors(self) -> Tensors:
        model = load(self.job.spec, self.job.seed)
        yield from instrumented.in_timed_call(model.graph, False, self.results, {})
        program, names = instrumented.checked_program(model, variants.fused, False)
        run = runner(open_files(export(program)))
        yield from instrumented.on_each_draw(model, lambda inputs: (run(inputs), {}), names)

    def profile(self, take_steps: Callable[[], None]) -> list[OperatorTime]:
        return [
            each._replace(name=RECURRENT + each.name)
            if each.name in ("LSTM", "GRU", "RNN")
            else each
            for each in super().profile(take_steps)
        ]
