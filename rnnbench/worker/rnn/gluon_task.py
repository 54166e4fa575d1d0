"""Defines the call that all Gluon variants share.

A variant supplies the block and names its weights.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Callable

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import (
    IS_V2,
    RELEASE,
    gluon_array,
    mx,
    release_openmp_team,
    require_release,
)

from ..frameworks.mxnet_adapter import (
    GPU_RNN_KERNEL,
    MxnetTask,
    array_view,
    context_name,
    raise_pending_errors,
)
from ..protocol import Job
from ..task import Tensors
from .data import RnnData
from .spec import RnnSpec

FLAT = "flat"
"""The name of the one parameter that holds every recurrent weight and bias."""


class GluonRnn(MxnetTask):
    on_mixed_shapes = ""
    """What runs in a mixed case, for the row's note."""

    @abstractmethod
    def network(self) -> tuple[Any, dict[str, Any]]:
        """Returns a block from (input, states) to (output, states), and its parameters.

        Input and output are in `spec.layout`, and any lengths come as a third argument. Name the
        parameters as `spec.weight_shapes()` does, or give one vector under `FLAT`.
        """

    def first_input(self) -> Array:
        """Returns the input sequence that the block is given."""
        return self._data.input()

    def first_states(self) -> list[Array]:
        """Returns the initial states in the form that the block takes."""
        return self._data.states()

    def named_states(self, states: list[Array]) -> Tensors:
        """Turns the states that the block gives into the form that all variants have in common."""
        return zip(self.spec.state_names, states)

    @property
    def spec(self) -> RnnSpec:
        return self._data.spec

    def check_rnn_operator(self) -> None:
        """Raises Unsupported where MXNet's RNN operator cannot compute the case."""
        spec = self.spec
        if self.job.on_gpu:
            return
        if spec.projection and spec.training:
            raise Unsupported("MXNet's RNN operator trains a projection only on a GPU")
        if spec.projection:
            require_release((1, 7), "a projection on a CPU")
        if spec.bidirectional and spec.training and spec.family != "LSTM":
            # In 1.4 these gradients depend on leftover memory, so they can pass a check by luck.
            require_release((1, 5), f"training a bidirectional {spec.family} layer on a CPU")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._data = RnnData(job)
        self._block, self._parameters = self.network()
        spec, blocks = self.spec, [self._block]
        if spec.full_step:
            self._head = mx.gluon.nn.Dense(spec.head_width, in_units=spec.width, flatten=False)
            self._loss_of = mx.gluon.loss.SoftmaxCrossEntropyLoss()
            self._parameters.update(head_weight=self._head.weight, head_bias=self._head.bias)
            blocks += [self._head, self._loss_of]
        for block in blocks:
            block.cast(spec.dtype)
            if job.hybridize != "off":
                self.hybridize(block)
        self._load_weights()
        if spec.full_step:
            self._prepare_updates()
        self._make_inputs()

    def hybridize(self, block: Any) -> None:
        """Hybridizes a block as `--hybridize` says, but without `static_shape` in a mixed case."""
        static = self.job.hybridize == "static"
        block.hybridize(static_alloc=static, static_shape=static and not self.spec.mixed)

    def note(self) -> str:
        if not self.spec.mixed:
            return ""
        how = {"static": "hybridized with static_alloc", "dynamic": "hybridized"}
        return self.on_mixed_shapes.format(how=how.get(self.job.hybridize, "not hybridized"))

    def resize(self, batch: int, steps: int) -> None:
        self._data.resize(batch, steps)
        self._make_inputs()
        release_openmp_team()

    def _make_inputs(self) -> None:
        spec, data = self.spec, self._data
        self._input = self._array(self.first_input())
        self._states = [self._array(state) for state in self.first_states()]
        self._results: list[Any] = []
        # Before 1.5, lengths must have the type of the data.
        lengths_type = spec.dtype if RELEASE < (1, 5) else "int32"
        self._lengths = [self._array(data.lengths().astype(lengths_type))] if spec.min_steps else []
        self._given = [self._input, *self._states, *self._lengths]
        if spec.training:
            self._make_training_inputs()
        mx.nd.waitall()

    def _array(self, values: Array) -> Any:
        return gluon_array(values, self.ctx)

    def _load_weights(self) -> None:
        for name in self._parameters:
            if name == FLAT:
                pieces = [self._data.weight(each).ravel() for each in self.spec.weight_shapes()]
                values = np.concatenate(pieces)
            else:
                values = self._data.weight(name)
            self._load_weight(name, values)

    def _load_weight(self, name: str, values: Array) -> None:
        parameter = self._parameters[name]
        parameter.shape = values.shape
        parameter.grad_req = "write" if self.spec.training else "null"
        # As `load_parameters` does. `initialize` and `set_data` would copy three times.
        parameter._load_init(array_view(values), self.ctx)

    def _prepare_updates(self) -> None:
        """Makes the SGD trainer and the loss's head gradient for a full step."""
        scale = np.full(() if IS_V2 else 1, self.spec.loss_scale, self.spec.dtype)
        self._loss_gradient = self._array(scale)
        options = {"learning_rate": self.spec.learning_rate}
        parameters = list(self._parameters.values())
        self._trainer = mx.gluon.Trainer(parameters, "sgd", options, kvstore=None)

    def _make_training_inputs(self) -> None:
        self._input.attach_grad()
        if self.spec.full_step:
            self._labels = self._array(self._data.labels().astype(self.spec.dtype))
            self._given.append(self._labels)
        else:
            self._head_gradient = self._array(self._data.head_gradient())
            self._given.append(self._head_gradient)
            # The native kernel's backward pass overwrites the head gradient of a deep stack.
            self._pristine = self._head_gradient.copy() if self.spec.layers > 1 else None

    def restore(self) -> None:
        raise_pending_errors(self._results)
        self._results = []
        if self.spec.training and not self.spec.full_step and self._pristine is not None:
            self._pristine.copyto(self._head_gradient)
            mx.nd.waitall()

    def call(self) -> None:
        # MXNet 2.0's cells make their constants on the current context.
        with self.ctx:
            if not self.spec.training:
                output, states = self._block(self._input, self._states, *self._lengths)
            elif self.spec.full_step:
                with mx.autograd.record():
                    output, states = self._block(self._input, self._states, *self._lengths)
                    self._loss = self._loss_of(self._head(output), self._labels).mean()
                self._loss.backward(self._loss_gradient)
                self._trainer.step(self.spec.loss_scale)
            else:
                with mx.autograd.record():
                    output, states = self._block(self._input, self._states, *self._lengths)
                output.backward(self._head_gradient)
        mx.nd.waitall()
        self._results = [output, *states]

    def tensors(self) -> Tensors:
        output, *states = (array.asnumpy() for array in self._results)
        yield "output", output
        yield from self.named_states(states)
        if self.spec.training:
            yield "gradient of input", self.spec.unscaled(self._input.grad.asnumpy())
            for name, values in self._by_weight("gradient of", lambda x: x.grad(self.ctx)):
                yield name, self.spec.unscaled(values)
        if self.spec.full_step:
            yield "loss", self._loss.asnumpy().reshape(1)
            yield from self._by_weight("updated", lambda parameter: parameter.data(self.ctx))

    def _by_weight(self, prefix: str, read: Callable[[Any], Any]) -> Tensors:
        """Yields what `read` gives for each parameter, with the flat one cut into its weights."""
        for name, parameter in self._parameters.items():
            values = read(parameter).asnumpy()
            if name != FLAT:
                yield f"{prefix} {name}", values
                continue
            for part, (start, end) in self.spec.weight_spans().items():
                yield f"{prefix} {part}", values[start:end].reshape(self._data.shapes[part])

    def devices(self) -> set[str]:
        arrays = self._given + self._results
        for parameter in self._parameters.values():
            # `list_data` would tell a layerwise block to look for writes on every timed call.
            arrays += parameter._data + (parameter._grad or [])
        if self.spec.training:
            arrays.append(self._input.grad)
        return set(map(context_name, arrays))

    def kernel(self, primitives: set[str]) -> str:
        if self.job.on_gpu:
            return GPU_RNN_KERNEL
        return "onednn" if "rnn" in primitives else "native"
