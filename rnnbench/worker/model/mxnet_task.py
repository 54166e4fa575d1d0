"""A model's call in MXNet, which `original`, `fused` and `unfused` share."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import mx
from rnnbench.base.notes import WITHOUT_STATIC_SHAPE
from rnnbench.graph.checks import instrumented
from rnnbench.graph.ir.nodes import Program
from rnnbench.graph.ir.operators import allows_static_shape
from rnnbench.graph.readers.loading import load
from rnnbench.graph.rewrite import variants
from rnnbench.graph.rewrite.variants import Rewrite
from rnnbench.graph.runtime.network import Network

from ..frameworks.mxnet_adapter import GPU_RNN_KERNEL, MxnetTask, context_name
from ..protocol import Job
from ..task import OperatorTime, Tensors
from . import recurrent_share


class ModelTask(MxnetTask):
    def __init__(self, rewrite: Rewrite, job: Job) -> None:
        super().__init__(job)
        if job.hybridize == "off":
            raise Unsupported("a saved graph always runs hybridized; try --hybridize dynamic")
        self._rewrite, self._static = rewrite, job.hybridize == "static"
        self._training = job.spec["mode"] == "training"
        # The model is read again when needed, so that no copy of it counts as memory.
        model = load(job.spec, job.seed)
        program = rewrite(Program(model.graph, model.weights), self._training)
        self._has_operator = any(node.op == "RNN" for node in program.graph.nodes())
        self._has_loop = not allows_static_shape(program.graph)
        self._network = self._ready(program, model.inputs())

    def _ready(self, program: Program, inputs: dict[str, object]) -> Network:
        """Builds the program's network, with its inputs and any head gradients in place."""
        network = Network(program, self.ctx, self._training, self._static)
        network.feed(inputs)
        if self._training:
            network.seed_head_gradients(self.job.seed)
        mx.nd.waitall()
        return network

    def note(self) -> str:
        return WITHOUT_STATIC_SHAPE if self._static and self._has_loop else ""

    def restore(self) -> None:
        self._network.restore()

    def call(self) -> None:
        self._network.call()

    def tensors(self) -> Tensors:
        model, training = load(self.job.spec, self.job.seed), self._training
        outputs = [each.asnumpy() for each in self._network.outputs]
        yield from instrumented.in_timed_call(
            model.graph, training, outputs, self._network.gradients()
        )
        program, names = instrumented.checked_program(model, self._rewrite, training)
        run = instrumented.mxnet_runner(program, self.ctx, training, self._static)
        yield from instrumented.on_each_draw(model, run, names)

    def devices(self) -> set[str]:
        weights = [each.data() for each in self._network.block.collect_params().values()]
        return set(map(context_name, self._network.inputs + self._network.outputs + weights))

    def kernel(self, primitives: set[str]) -> str:
        if not self._has_operator:
            return "cells"
        if self.job.on_gpu:
            return GPU_RNN_KERNEL
        return "onednn" if "rnn" in primitives else "native"

    def profile(self, make_calls: Callable[[], None]) -> list[OperatorTime]:
        whole, timed, timeline = super().profile(make_calls), self._network, self.timeline
        model = load(self.job.spec, self.job.seed)
        program = self._rewrite(Program(model.graph, model.weights), self._training)
        alone = recurrent_share.recurrent_parts_alone(program, self._training)
        if alone is None:
            return whole
        self._network = self._ready(Program(alone.graph, alone.weights), alone.inputs())
        try:
            self.time(2)
            return recurrent_share.marked(whole, super().profile(make_calls))
        finally:
            self._network, self.timeline = timed, timeline


original, fused = partial(ModelTask, variants.original), partial(ModelTask, variants.fused)
unfused = partial(ModelTask, variants.unfused)


def reference(job: Job) -> ModelTask:
    """Builds the reference: the graph as it was saved, whatever `--hybridize` says."""
    return original(replace(job, hybridize="dynamic"))
