"""`onnxruntime` and `onnxruntime-int8`: the fused graph, exported, for inference."""

from __future__ import annotations

from typing import Callable

from rnnbench.base.accuracy import DEFAULT_MAX_ERROR
from rnnbench.base.errors import Unsupported, summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks import instrumented
from rnnbench.graph.checks.int8 import Int8Choice
from rnnbench.graph.ir.nodes import Program
from rnnbench.graph.readers.loading import Model, load
from rnnbench.graph.rewrite import variants
from rnnbench.graph.writers.onnx_file import export, open_files, runner
from rnnbench.graph.writers.onnx_ops.translator import Int8Parts

from ..frameworks.onnxruntime_adapter import OnnxTask
from ..protocol import Job
from ..task import OperatorTime, Tensors
from . import RECURRENT


class OnnxModel(OnnxTask):
    def __init__(self, job: Job) -> None:
        model = load(job.spec, job.seed)
        program = variants.fused(Program(model.graph, model.weights), False)
        inputs = model.inputs()
        self._exported, *data = export(program, int8=self._int8_parts(model, job)).values()
        if data:
            raise Unsupported("a model with over 2 GB of weights is not timed; `convert` writes it")
        try:
            super().__init__(job, {name: inputs[name] for name in program.graph.input_names()})
        except Exception as error:
            if not type(error).__module__.startswith("onnxruntime"):
                raise
            raise Unsupported(f"ONNX Runtime refuses the export: {summarize(error)}") from None

    def _int8_parts(self, model: Model, job: Job) -> Int8Parts | None:
        """Returns the choice of parts to export in int8, or None to export all in float."""
        return None

    def model(self) -> bytes:
        return self._exported

    def peak_mb(self) -> None:
        """Reports no peak, since this process also holds MXNet for the export."""

    def tensors(self) -> Tensors:
        model = load(self.job.spec, self.job.seed)
        yield from instrumented.in_timed_call(model.graph, False, self.results, {})
        program, names = instrumented.checked_program(model, variants.fused, False)
        run = runner(open_files(export(program)))
        yield from instrumented.on_each_draw(model, lambda inputs: (run(inputs), {}), names)

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        return [
            each._replace(name=RECURRENT + each.name)
            if each.name in ("LSTM", "GRU", "RNN")
            else each
            for each in super().profile(make_calls)
        ]


class Int8Model(OnnxModel):
    def _int8_parts(self, model: Model, job: Job) -> Int8Parts:
        self._choice = Int8Choice(model, mx.cpu(), job.max_error or DEFAULT_MAX_ERROR)
        return Int8Parts(self._choice.kept)

    def note(self) -> str:
        return " ".join(self._choice.sentences())

    def error(self) -> float:
        return self._choice.accuracy.worst

    def tensors(self) -> Tensors:
        """Yields only the model's outputs, since the limit on the error applies to those."""
        model, choice = load(self.job.spec, self.job.seed), self._choice
        yield from instrumented.in_timed_call(model.graph, False, self.results, {})
        run = runner(open_files(export(choice.program, int8=Int8Parts(choice.kept))))
        yield from instrumented.on_each_draw(model, lambda inputs: (run(inputs), {}), choice.names)
