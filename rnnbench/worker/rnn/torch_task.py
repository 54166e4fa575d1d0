"""The call that the PyTorch variants share. PyTorch orders its gates as Gluon does."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
import torch

from rnnbench.base.arrays import Array

from ..frameworks.torch_adapter import TorchTask
from ..protocol import Job
from ..task import Tensors
from .data import RnnData


def _numpy(tensor: Any) -> Array:
    return tensor.detach().cpu().numpy()


class TorchRnn(TorchTask):
    on_mixed_shapes = ""
    """What runs in a mixed case, for the row's note."""

    @abstractmethod
    def network(self) -> dict[str, Any]:
        """Makes the modules, and returns their parameters by our names."""

    @abstractmethod
    def forward(self, inputs: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        """Returns the output and the last states.

        States are stacked by cell, one tensor per kind.
        """

    def module(self, suffix: str, inputs: int, **options: Any) -> Any:
        """Returns a `torch.nn` layer or, with the suffix `Cell`, a cell of this case's kind."""
        if self.spec.activation:
            options["nonlinearity"] = self.spec.activation
        make = getattr(torch.nn, self.spec.family + suffix)
        dtype = getattr(torch, self.spec.dtype)
        made = make(inputs, self.spec.hidden, device=self.device, dtype=dtype, **options)
        return made.train(self.spec.training)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._data = data = RnnData(job)
        self.spec = spec = data.spec
        self._parameters = self.network()
        with torch.no_grad():
            for name, parameter in self._parameters.items():
                parameter.copy_(self.tensor(data.weight(name)))
        if spec.full_step:
            for name in spec.head_shapes():
                self._parameters[name] = self.tensor(data.weight(name)).requires_grad_()
            rate = spec.learning_rate / spec.loss_scale
            self._optimizer = torch.optim.SGD(self._parameters.values(), lr=rate)
            self._loss_gradient = self.tensor(np.array(spec.loss_scale, spec.dtype))
        self._make_inputs()

    def resize(self, batch: int, steps: int) -> None:
        self._data.resize(batch, steps)
        self.spec = self._data.spec
        self._make_inputs()

    def note(self) -> str:
        return self.on_mixed_shapes if self.spec.mixed else ""

    def _make_inputs(self) -> None:
        spec, data = self.spec, self._data
        self.lengths = torch.from_numpy(data.lengths()).long()  # PyTorch wants them on the CPU
        self._input = self.tensor(data.input()).requires_grad_(spec.training)
        self._states = [self.tensor(state) for state in data.states()]
        if spec.full_step:
            self._labels = self.tensor(data.labels()).flatten()
        elif spec.training:
            self._head_gradient = self.tensor(data.head_gradient())
        self._results: list[Any] = []
        self.wait()

    def call(self) -> None:
        if not self.spec.training:
            with torch.inference_mode():
                output, states = self.forward(self._input, self._states)
        else:
            # MXNet overwrites gradients, where PyTorch would add to them.
            for leaf in (self._input, *self._parameters.values()):
                leaf.grad = None
            output, states = self.forward(self._input, self._states)
            if self.spec.full_step:
                self._update(output)
            else:
                output.backward(self._head_gradient)
        self.wait()
        self._results = [output, *states]

    def restore(self) -> None:
        self._results = []

    def _update(self, output: Any) -> None:
        """Finishes a full step: the head, the loss, the backward pass and the SGD update."""
        functional, weights = torch.nn.functional, self._parameters
        logits = functional.linear(output, weights["head_weight"], weights["head_bias"])
        self._loss = functional.cross_entropy(logits.flatten(0, 1), self._labels)
        self._loss.backward(self._loss_gradient)
        self._optimizer.step()

    def tensors(self) -> Tensors:
        yield from zip(("output", *self.spec.state_names), map(_numpy, self._results))
        if self.spec.training:
            for name, leaf in {"input": self._input, **self._parameters}.items():
                yield f"gradient of {name}", self.spec.unscaled(_numpy(leaf.grad))
        if self.spec.full_step:
            yield "loss", _numpy(self._loss).reshape(1)
            for name, parameter in self._parameters.items():
                yield f"updated {name}", _numpy(parameter)
