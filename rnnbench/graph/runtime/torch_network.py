"""Runs a generated module as `Network` runs a graph, under the original's names."""

from __future__ import annotations

import types
from typing import Any, Mapping, Sequence

import numpy as np
import torch

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported, summarize

from ..ir.nodes import Program
from ..ir.operators import running_statistics
from .network import cancelled_biases, head_gradient, without_gradient
from .torch_module import Generated, in_sources


def as_list(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def as_array(tensor: Any) -> Array:
    return tensor.detach().cpu().numpy()


class TorchNetwork:
    def __init__(
        self,
        generated: Generated,
        program: Program,
        names: Sequence[str],
        training: bool,
        device: Any = "cpu",
    ) -> None:
        self._generated, self._program, self._names = generated, program, names
        self._training, self._device = training, device
        self._globals: dict[str, Any] = {}
        try:
            exec(generated.source, self._globals)
            self.module = self._globals["Model"]().to(device).train(training)
            arrays = {key: torch.tensor(x.values) for key, x in generated.parameters.items()}
            self.module.load_state_dict(arrays)
        except (ValueError, RuntimeError) as error:
            raise Unsupported(f"PyTorch cannot build it: {summarize(error)}") from None
        self._factors: dict[str, float] = {}
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self._head_gradients: list[Any] = []
        # MXNet computes a frozen weight's gradient too, and only leaves out the update.
        self._frozen = [x for x in self.module.parameters() if not x.requires_grad]
        for key, tensor in self.module.named_parameters():
            tensor.requires_grad_(bool(generated.parameters[key].sources))
        self._groups(1, 0)

    def _groups(self, rate: float, decay: float) -> Any:
        """Makes the optimizer's parameter groups, as the manual tells users to."""
        give = getattr(self.module, "parameter_groups", lambda *_: self.module.parameters())
        return give(rate, decay)

    def learn(self, rate: float, decay: float) -> None:
        """Makes one update with PyTorch's SGD, on the last gradients."""
        for key, factor in self._factors.items():
            tensor = self.module.get_parameter(key)
            tensor.data /= factor
            tensor.grad = None if tensor.grad is None else tensor.grad * factor
        for tensor in self.module.parameters():
            # MXNet also decays a weight that got no gradient.
            gradient = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
            tensor.grad = None if any(tensor is x for x in self._frozen) else gradient
        torch.optim.SGD(self._groups(rate, decay), rate, weight_decay=decay).step()
        self._scale_weights()

    def _scale_weights(self) -> None:
        """Multiplies weights by the factors that stand in for dropout between recurrent layers."""
        for key, factor in self._factors.items():
            self.module.get_parameter(key).data *= factor

    def changes(self) -> dict[str, Array]:
        """Returns what all the updates did to each weight, under the original's names."""
        found: dict[str, Array] = {}
        for key, tensor in self.module.named_parameters():
            parameter = self._generated.parameters[key]
            change = as_array(tensor) / self._factors.get(key, 1) - parameter.values
            if change.any() and not parameter.sources:
                found[f"the constant {key}"] = change
            for name, part in in_sources(parameter, change, self._program.weights).items():
                found[name] = found.get(name, 0) + part
        return found

    def fix_dropout(self) -> None:
        """Turns each dropout into the factor that `make_repeatable` puts in its place."""

        def dropout(x: Any, rate: float, training: bool) -> Any:
            return x * (1 - rate / 2) if training else x

        self._globals["F"] = types.SimpleNamespace(
            **{**vars(torch.nn.functional), "dropout": dropout}
        )
        for name, layer in self.module.named_children():
            if isinstance(layer, torch.nn.RNNBase):
                # A factor on a layer's input is one on its weights.
                factor = 1 - layer.dropout / 2 if name in self._generated.dropping_as_cells else 1
                upper = (k for k, _ in layer.named_parameters() if k.startswith("weight_ih"))
                keys = [f"{name}.{k}" for k in upper if not k.startswith("weight_ih_l0")]
                self._factors.update(dict.fromkeys(keys, factor))
                layer.dropout = 0.0
        self._scale_weights()

    def feed(self, inputs: Mapping[str, Array]) -> None:
        """Puts the inputs of the next calls on the device."""
        self.inputs = [torch.tensor(inputs[name], device=self._device) for name in self._names]

    def seed_head_gradients(self, seed: int) -> None:
        """Draws the outputs' gradients. It runs forward once, to learn their shapes."""
        outputs = as_list(self.module(*self.inputs))
        self._head_gradients = [
            torch.from_numpy(head_gradient(seed, n, x.shape)).to(x) for n, x in enumerate(outputs)
        ]

    def call(self) -> None:
        """Runs forward on the fed inputs, and in training backward too."""
        with torch.set_grad_enabled(self._training):
            self.outputs = as_list(self.module(*self.inputs))
        if self._training:
            self.module.zero_grad()
            pairs = [x for x in zip(self.outputs, self._head_gradients) if x[0].requires_grad]
            torch.autograd.backward([x for x, _ in pairs], [x for _, x in pairs])

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Makes one call for a check. In training it starts from the saved running statistics."""
        self.feed(inputs)
        if self._training:
            self._prepare_training()
        self.call()
        return list(map(as_array, self.outputs))

    def _prepare_training(self) -> None:
        whole = without_gradient(self._program.graph)
        for name, tensor in zip(self._names, self.inputs):
            tensor.requires_grad_(tensor.is_floating_point() and name not in whole)
        self.seed_head_gradients(0)
        for key, buffer in self.module.named_buffers():
            if key in self._generated.parameters:
                buffer.copy_(torch.tensor(self._generated.parameters[key].values))

    def statistics(self) -> dict[str, Array]:
        """Returns the batch norms' running statistics, under the original's names."""
        statistics = {node.name for node in running_statistics(self._program.graph)}
        held = {x.sources: key for key, x in self._generated.parameters.items()}
        state = self.module.state_dict()
        return {name: as_array(state[held[name,]]) for name in statistics}

    def input_gradients(self) -> dict[str, Array]:
        pairs = (x for x in zip(self._names, self.inputs) if x[1].requires_grad)
        return {k: as_array(torch.zeros_like(x) if x.grad is None else x.grad) for k, x in pairs}

    def gradients(self) -> dict[str, Array]:
        if not self._training:
            return {}
        graph, weights = self._program
        left_out = {*cancelled_biases(graph), *(x.name for x in running_statistics(graph))}
        names = (k for k, x in graph.variables().items() if x.is_weight and k not in left_out)
        found = {name: np.zeros_like(weights[name]) for name in names}
        for key, tensor in self.module.named_parameters():
            if tensor.grad is not None:
                gradient = as_array(tensor.grad) * self._factors.get(key, 1)
                parts = in_sources(self._generated.parameters[key], gradient, weights)
                for name in parts.keys() & found.keys():
                    found[name] += parts[name]
        return found
