"""Recurrent modules, and the RNN operator on weights that no module can hold."""

from __future__ import annotations

import re
from typing import Sequence

import numpy as np

from ....ir.attributes import check_rnn_options
from ....ir.layout import TORCH_ROLES, Layer
from ....ir.layout import layer_of as layout_of
from ....ir.nodes import Graph, Node, Value
from ....rewrite.single_steps import ONE_STEP
from ....runtime.torch_module import Parameter
from .. import layers
from ..cell_weights import layer_of, pieces
from ..merging import APART, DROPS_BETWEEN
from ..names import layer_name
from ..recurrent import packed_by, states_of
from ..sized import CELL, MODULE_WEIGHTS, RECURRENT
from ..translator import Translator, listed, number, translates


def is_zero(value: Value) -> bool:
    if value.op in ("Concat", "stack", "expand_dims"):
        return all(map(is_zero, value.inputs))
    return value.op == "_zeros"


@translates(RECURRENT)
def _module(b: Translator, node: Node, x: str, *_: str) -> list[str]:
    layer = layer_of(node)
    module = b.layers.add((node.attrs[MODULE_WEIGHTS], layer.layout), _layer(b, node, layer))
    states = [] if node.flag("from_zeros") else list(map(b.name, states_of(node)))
    given = [f"({listed(states)})"] if len(states) > 1 else states
    if lengths := packed_by(node):
        call = f"run_packed({listed([module, x, b.name(lengths), *given])})"
    else:
        call = f"{module}({listed([x, *given])})"
    outputs, h, c = (b.function.variable(role) for role in ("outputs", "h", "c"))
    is_read = node.out(1) in b.read or node.out(2) in b.read
    b.function.unpack(
        f"{outputs}, ({h}, {c})" if layer.cell == "lstm" and is_read else f"{outputs}, {h}", call
    )
    return _refusing_nan(layer, [outputs, h, c])


def _refusing_nan(layer: Layer, results: list[str]) -> list[str]:
    """Wraps a relu layer's results in a check that fails on a NaN, and leaves any other's."""
    return [f"without_nan({x})" for x in results] if layer.activation == "relu" else results


@translates(CELL)
def _cell(b: Translator, node: Node, x: str, *rest: str) -> list[str]:
    layer = layout_of(node, node.inputs[0].shape[1])
    count = len(layer.state_names)
    state = f"({listed(rest[:count])})" if count > 1 else rest[0]
    if MODULE_WEIGHTS in node.attrs:
        parameters = b.cells[node.integer(MODULE_WEIGHTS)]
        constructor = f"nn.{layer.family}Cell({layer.input}, {layer.hidden})"
        made = layers.Layer(_title(parameters, "cell"), constructor, parameters)
        call = f"{b.layers.add(node.attrs[MODULE_WEIGHTS], made)}({x}, {state})"
    else:
        call = f"torch.{layer.cell}_cell({listed([x, state, *rest[count:]])})"
    return b.function.assign(call, *"hc"[:count])


def _title(parameters: dict[str, Parameter], otherwise: str) -> str:
    common = layer_name([name for each in parameters.values() for name in each.sources], "")
    # Gluon's layers put `l0` after their own name.
    return (re.sub(r"_l0$", "", common) if "weight_ih_l0" in parameters else common) or otherwise


def _layer(b: Translator, node: Node, layer: Layer) -> layers.Layer:
    """Describes the `nn.LSTM`, `nn.GRU` or `nn.RNN` for a module's node, with its parameters."""
    parameters: dict[str, Parameter] = {}
    for (cell, _), index in zip(layer.cells(), node.integers(MODULE_WEIGHTS)):
        is_backward = cell[0] == "r"
        for role, each in b.cells[index].items():
            if node.flag(APART) and role == "weight_ih" and cell[1:] != "0":
                each = _widened(each, is_backward)
            parameters[f"{role}_l{cell[1:]}{'_reverse' if is_backward else ''}"] = each
    has_bias = any(x.sources or x.values.any() for k, x in parameters.items() if "bias" in k)
    options = {
        "num_layers": layer.layers > 1 and layer.layers,
        "nonlinearity": layer.activation == "relu" and '"relu"',
        "bias": not has_bias and "False",
        "batch_first": layer.layout == "NTC",
        "dropout": layer.dropout and number(layer.dropout),
        "bidirectional": layer.bidirectional,
        "proj_size": layer.projection,
    }
    arguments = [layer.input, layer.hidden, *(f"{k}={x}" for k, x in options.items() if x)]
    return layers.Layer(
        _title(parameters, layer.family.lower()),
        f"nn.{layer.family}({listed(arguments)})",
        {k: x for k, x in parameters.items() if has_bias or "bias" not in k},
        ["keep_directions_apart({})"] if node.flag(APART) else [],
        drops_as_cells=node.flag(DROPS_BETWEEN),
    )


def _widened(weight: Parameter, is_backward: bool) -> Parameter:
    """Returns the weight with columns of zeros for the outputs of the other direction."""
    shape = weight.values.shape
    places = (
        1 + np.arange(weight.values.size).reshape(shape) if weight.places is None else weight.places
    )
    widths = (0, 0), (shape[1], 0) if is_backward else (0, shape[1])
    return Parameter(np.pad(weight.values, widths), weight.sources, np.pad(places, widths))


def take_weights_apart(graph: Graph) -> None:
    """Gives each RNN operator its weights one by one, after its states, in place.

    It also drops a recurrent module's initial states if they are all zeros.
    """
    for node in graph.nodes():
        if node.op == "RNN" and all(each.has_shape for each in node.inputs):
            layer = layer_of(node)
            found = pieces(node.inputs[1], layer)
            names = (f"{cell}_{role}" for cell, _ in layer.cells() for role in TORCH_ROLES)
            states = node.inputs[2 : 2 + len(layer.state_names)]
            node.inputs = [node.inputs[0], *states, *(found[x] for x in names if x in found)]
        elif (
            node.op == RECURRENT and not node.flag(ONE_STEP) and all(map(is_zero, states_of(node)))
        ):
            node.inputs = [node.inputs[0], *filter(None, [packed_by(node)])]
            node.attrs["from_zeros"] = "True"
    graph.forget_order()


@translates("RNN")
def _function(b: Translator, node: Node, x: str, *rest: str) -> Sequence[str]:
    """Writes a call of the function that PyTorch's recurrent modules use."""
    check_rnn_options(node)
    layer = layer_of(node)
    count = len(layer.state_names)
    state = f"({listed(rest[:count])})" if count > 1 else rest[0]
    weights = b.function.assign(f"[{listed(rest[count:])}]", "weights")[0]
    options = {
        "has_biases": True,
        "num_layers": layer.layers,
        "dropout": number(layer.dropout),
        "train": "self.training",
        "bidirectional": layer.bidirectional,
        "batch_first": layer.layout == "NTC",
    }
    arguments = listed([x, state, weights, *(f"{k}={each}" for k, each in options.items())])
    call = f"torch.{layer.cell.replace('-', '_')}({arguments})"
    return _refusing_nan(layer, b.function.assign(call, *("outputs", "h", "c")[: 1 + count]))
