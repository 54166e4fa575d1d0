"""The module's layers and parameters: what `__init__` makes, and what the weights file holds."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

import numpy as np

from rnnbench.base.arrays import Array

from ...ir.nodes import VARIABLE, Node, Value
from ...ir.operators import multipliers
from ...runtime.torch_module import Parameter
from .names import attribute_names, layer_name

_REFERENCE = re.compile(r"¶(\w+)¶")
LIKE = "¶like¶"
"""Stands for a tensor with the module's type and device, from which to make new ones."""


@dataclass
class Layer:
    title: str
    """The user's name for it."""
    constructor: str = ""
    """The call that makes the layer. It is empty for a parameter that is in no layer."""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """The layer's tensors, by attribute. One with no sources is a constant."""
    after: list[str] = field(default_factory=list)
    """More lines for `__init__`, with `{}` for the layer."""
    drops_as_cells: bool = False
    """Whether a recurrent layer's dropout was a node of the original, and not the operator's."""


class Layers:
    """Collects the module's layers and parameters.

    They are named only at the end, so until then a token such as `¶3¶` stands for each.
    """

    def __init__(
        self, weights: Mapping[str, Array], variables: Mapping[str, Node], in_modules: set[str]
    ) -> None:
        """Starts with no layers. `in_modules` names the weights that recurrent modules hold."""
        self.weights, self._variables, self._in_modules = weights, variables, in_modules
        self._layers: list[Layer] = []
        self._by_key: dict[Any, str] = {}
        self._held: dict[str, str] = {}
        """Where each of the original's weights is, if a layer holds it unchanged."""
        self._names: list[str] = []
        self._like = ""
        self._extra: list[str] = []
        self.methods: list[str] = []
        """The names of the generated methods, which no layer's name may hide."""

    def reference(self, name: str) -> str:
        """Returns the token that stands for one of the original's weights."""
        return f"¶w{list(self.weights).index(name)}¶"

    def add(self, key: Any, layer: Layer) -> str:
        """Adds the layer unless `key` has one already, and returns that key's token."""
        if key not in self._by_key:
            token = self._by_key[key] = f"¶{len(self._layers)}¶"
            self._layers.append(layer)
            for attribute, each in layer.parameters.items():
                if each.places is None and each.sources:
                    self._held[each.sources[0]] = f"{token}.{attribute}".rstrip(".")
        return self._by_key[key]

    def holding(self, constructor: str, given: Mapping[str, Value | Array]) -> str:
        """Returns the token of a layer that holds these weights, and adds the layer if it is new.

        Returns "" if one of the weights is computed, or another layer holds it.
        """
        values = {k: x for k, x in given.items() if isinstance(x, Value)}
        if not all(x.op == VARIABLE and x.node.is_weight for x in values.values()):
            return ""
        names = [value.node.name for value in values.values()]
        key = (constructor, *names)
        unheld = {*names} - {*self._held} - self._in_modules
        if key not in self._by_key and len(unheld) < len(names):
            return ""
        parameters = {k: Parameter(x) for k, x in given.items()}
        parameters.update({k: Parameter(self.weights[x], (x,)) for k, x in zip(values, names)})
        title = layer_name(names[:1], constructor.partition("(")[0].split(".")[-1].lower())
        return self.add(key, Layer(title, constructor, parameters))

    def settle(self, text: str, dtype: str) -> None:
        """Makes the parameters that the finished code reads directly, and names all layers."""
        ordered = list(self.weights)
        for name in (ordered[int(x[1:])] for x in _REFERENCE.findall(text) if x[0] == "w"):
            if name not in self._held:
                self.add(name, Layer(name, "", {"": Parameter(self.weights[name], (name,))}))
        titles = [layer.title for layer in self._layers]
        self._names = [f"{x}_layer" if x in self.methods else x for x in attribute_names(titles)]
        alike = (k for k, x in self.parameters().items() if x.values.dtype == dtype)
        found = min(alike, key=len, default="")
        self._like = f"self.{found or '_like'}"
        if not found and LIKE in text:
            empty = f"torch.empty(0, dtype=torch.{dtype})"
            self._extra = [f'self.register_buffer("_like", {empty}, persistent=False)']

    def resolved(self, text: str) -> str:
        """Returns the text with each layer's and weight's token replaced by its attribute."""
        ordered = list(self.weights)

        def spelled(match: Any) -> str:
            if match[0] == LIKE:
                return self._like
            if match[1][0] == "w":
                return self.resolved(self._held[ordered[int(match[1][1:])]])
            return f"self.{self._names[int(match[1])]}"

        return _REFERENCE.sub(spelled, text)

    def parameters(self) -> dict[str, Parameter]:
        """Returns the parameters by their keys in the `state_dict`."""
        return {
            f"{name}.{attribute}".rstrip("."): each
            for name, layer in zip(self._names, self._layers)
            for attribute, each in layer.parameters.items()
        }

    def dropping_as_cells(self) -> list[str]:
        """Returns the names of the recurrent layers whose dropout was a node of the original."""
        return [name for name, x in zip(self._names, self._layers) if x.drops_as_cells]

    def is_frozen(self, sources: Sequence[str]) -> bool:
        return all(not multipliers(self._variables[name])[0] for name in sources)

    def multipliers(self) -> dict[str, tuple[float, float]]:
        """Returns the factors of the parameters that have an unusual learning rate or decay."""
        held = {k: x.sources[0] for k, x in self.parameters().items() if x.sources}
        found = {key: multipliers(self._variables[name]) for key, name in held.items()}
        return {key: pair for key, pair in found.items() if pair[0] and pair != (1, 1)}

    def init_lines(self, buffers: set[str]) -> list[str]:
        """Returns the lines of `__init__`.

        `buffers` names the weights that are running statistics.
        """
        lines = list(self._extra)
        for name, layer in zip(self._names, self._layers):
            target = f"self.{name}"
            if not layer.constructor:
                lines.append(self._bare(name, layer.parameters[""], buffers))
                continue
            dtype = next(iter(layer.parameters.values())).values.dtype.name
            typed = "" if dtype == "float32" else f".to(torch.{dtype})"
            lines.append(f"{target} = {layer.constructor}{typed}")
            learnt = {k: x for k, x in layer.parameters.items() if _is_parameter(k)}
            frozen = [k for k, x in learnt.items() if self.is_frozen(x.sources)]
            lines += _freezing(target, frozen, learnt)
            lines += [line.format(target) for line in layer.after]
        return lines

    def _bare(self, name: str, parameter: Parameter, buffers: set[str]) -> str:
        """Returns the line of `__init__` that makes a parameter or a buffer outside any layer."""
        array = parameter.values
        options = "" if array.dtype == np.float32 else f", dtype=torch.{array.dtype.name}"
        zeros = f"torch.zeros({', '.join(map(str, array.shape))}{options})"
        if array.dtype.kind != "f" or parameter.sources[0] in buffers:
            return f'self.register_buffer("{name}", {zeros})'
        frozen = ", requires_grad=False" if self.is_frozen(parameter.sources) else ""
        return f"self.{name} = nn.Parameter({zeros}{frozen})"


def _is_parameter(attribute: str) -> bool:
    return not attribute.startswith(("running_", "num_batches"))


def _freezing(target: str, frozen: list[str], learnt: Mapping[str, Parameter]) -> list[str]:
    """Returns the lines that turn off the gradients of a layer's frozen parameters."""
    if len(frozen) == len(learnt):
        return [f"{target}.requires_grad_(False)"]
    lines = [f"{target}.{name}.requires_grad_(False)" for name in frozen]
    if any(name.startswith("bias_") and not learnt[name].sources for name in frozen):
        lines.insert(0, "# The original lacks these biases, so they must not learn.")
    return lines
