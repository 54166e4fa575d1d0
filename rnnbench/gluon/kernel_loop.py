"""Runs a cell's loop in generated C, as `compile_cell` does."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rnnbench.base.arrays import Array, Shape
from rnnbench.base.mxnet_api import RELEASE, mx
from rnnbench.graph.checks.without_noise import silences
from rnnbench.graph.ir.nodes import VARIABLE, Graph
from rnnbench.graph.rewrite.hoist import values_for_all_steps
from rnnbench.kernel.call import Batch, Kernel, Noise
from rnnbench.kernel.lowering import CannotCompile, lower
from rnnbench.kernel.terms import Dropout

from . import native_call
from .cell_graphs import SEQUENCE, CompiledGraph, state_names
from .kept_values import StepsDiffer
from .one_step import OneStep

_USE_HOIST = "use rnnbench.gluon.hoist"


def check_can_run(ctx: Any, dtype: Any) -> None:
    if ctx.device_type == "gpu":
        raise CannotCompile(f"a compiled cell runs only on a CPU; on a GPU, {_USE_HOIST}")
    if np.dtype(dtype) == np.float16:
        raise CannotCompile("a compiled cell computes in float32 or float64; cast the cell")
    if RELEASE < (1, 7):
        raise CannotCompile(f"a compiled cell needs MXNet 1.7 or later; {_USE_HOIST}")


class LoweredCell:
    """A cell's step as the kernel's terms, and what MXNet computes for it before the loop.

    MXNet computes whatever follows from the weights alone, and any work on the input that has no
    kernel.
    """

    def __init__(self, cell: Any, features: Shape, dtype: Any) -> None:
        try:
            self._one_step = OneStep(cell, features, dtype)
            graph, split = self._one_step.unroll(1)
        except StepsDiffer as error:
            raise CannotCompile(
                f"the cell cannot be compiled, since {error}; {_USE_HOIST}"
            ) from None
        variables, (output, *next_states) = graph.variables(), graph.heads
        self._carried, states = [], []
        for number, name in enumerate(state_names(len(next_states))):
            value = self._one_step.state(name, variables)
            if value == next_states[number] and value.shape[:1] != (self._one_step.batch,):
                value.node.is_weight = True  # such as a mask for a weight, drawn once
            else:
                self._carried.append(number)
                states.append(value)
        graph = Graph([output.inputs[0], *(next_states[number] for number in self._carried)])
        self.output_features = graph.heads[0].shape[1:]
        of_all_steps = values_for_all_steps(graph, split)
        self.step, sources = lower(graph, split.out(), states, of_all_steps)
        check_can_run(mx.cpu(), self.step.dtype)

        of_all_steps[split.out()] = split.inputs[0]
        self._arguments = [
            *(of_all_steps[sources[term]] for term in self.step.inputs),
            *states,
            *(sources[term] for term in self.step.weights),
        ]
        self.matrices = [
            n for n, each in enumerate(self._arguments) if each.node.is_weight and each.shape[1:]
        ]
        """The places, among the arguments, of the parameters that have several axes."""
        self._computed = [each for each in self._arguments if each.op != VARIABLE]
        self._before_loop = self._computed and CompiledGraph(Graph(self._computed), cell, {})
        self._parameters = cell.collect_params()

    def arguments(self, sequence: Any, states: list[Any]) -> list[Any]:
        """Returns the kernel's inputs, first states and weights."""
        ctx, states = sequence.context, self._one_step.all_states(sequence, states)
        given = dict(zip([SEQUENCE, *state_names(len(states))], [sequence, *states]))
        computed = iter(self._before_loop(given, ctx) if self._before_loop else ())

        def array(name: str) -> Any:
            return given[name] if name in given else self._parameters[name].data(ctx)

        return [array(x.node.name) if x.op == VARIABLE else next(computed) for x in self._arguments]


@functools.lru_cache(maxsize=64)
def _unpadded(steps: int, batch: int) -> Batch:
    return Batch(steps, batch)


class _CompiledCell:
    def __init__(self, cell: Any, features: Shape, dtype: Any) -> None:
        self._lowered = LoweredCell(cell, features, dtype)
        self._kernel = Kernel(self._lowered.step, native_call.run_on_engine)
        self._dropouts: list[Dropout] = [mask.detail for mask in self._lowered.step.masks()]

    def __call__(self, sequence: Any, states: list[Any], lengths: Array | None) -> list[Any]:
        """Returns the output, and the last value of every state that the kernel carries."""
        step, ctx, kernel = self._lowered.step, sequence.context, self._kernel
        arguments = self._lowered.arguments(sequence, states)
        first_weight = len(step.inputs) + len(step.states)
        steps, batch = sequence.shape[:2]
        shapes = [(steps, batch, *self._lowered.output_features)]
        shapes += [each.shape for each in arguments[len(step.inputs) : first_weight]]
        results = [mx.nd.empty(shape, ctx, step.dtype) for shape in shapes]
        for number in self._lowered.matrices:
            native_call.wait_for_readers(arguments[number])
        tape = kernel.forward(
            _unpadded(steps, batch) if lengths is None else Batch(steps, batch, lengths),
            list(map(native_call.memory_of, arguments)),
            list(map(native_call.memory_of, results)),
            self._noise(),
            mx.autograd.is_recording(),
        )
        if mx.autograd.is_recording():
            native_call.record(arguments, results, functools.partial(kernel.backward, tape))
        return results

    def _noise(self) -> Noise:
        """Returns the seed, and each dropout mask's rate and scale, for a call in this mode."""
        training = mx.autograd.is_training()
        rates = [each.rate * (training or each.in_inference) for each in self._dropouts]
        if not any(rates):
            return Noise(masks=[(0, 1)] * len(rates))
        if silences("Dropout"):
            return Noise(masks=[(0, 1 - rate / 2) for rate in rates])
        # From MXNet's generator, so that `mx.random.seed` repeats the masks.
        high, low = mx.nd.random.randint(0, 2**31 - 1, shape=2, ctx=mx.cpu()).asnumpy().tolist()
        return Noise(high << 32 | low, [(rate, 1 / (1 - rate)) for rate in rates])


class KernelLoop:
    """Runs a cell over a sequence of layout TNC. One kernel serves every batch and length.

    It reads the cell's own parameters on every call, and holds its Python values as they were.
    """

    def __init__(self, cell: Any) -> None:
        self._cell = cell
        self._compiled: dict[Any, _CompiledCell] = {}

    def __call__(
        self, sequence: Any, states: list[Any], lengths: Array | None = None
    ) -> tuple[Any, list[Any]]:
        check_can_run(sequence.context, sequence.dtype)
        key = sequence.shape[2:], sequence.dtype, mx.autograd.is_training()
        if key not in self._compiled:
            self._compiled[key] = _CompiledCell(self._cell, *key[:2])
        output, *finals = self._compiled[key](sequence, states, lengths)
        return output, finals[: len(states)]
