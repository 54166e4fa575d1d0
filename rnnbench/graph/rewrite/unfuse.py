"""Replaces the RNN operator by unrolled cells."""

from __future__ import annotations

import math
from typing import Callable

from rnnbench.base.arrays import Shape
from rnnbench.base.errors import Unsupported

from ..ir import layout
from ..ir.nodes import Graph, Node, Value, apply
from .operator_form import join, split_steps
from .patterns import rewrite


@rewrite("unfuse")
def unfuse(original: Graph) -> Graph:
    """Returns a copy of an annotated graph with unrolled cells, for its sequence lengths only."""
    graph = original.copy()
    replacements: dict[Value, Value] = {}
    for node in graph.nodes():
        if node.op == "RNN":
            if options := layout.unusual_options(node):
                raise Unsupported(f"{node.name} has {options}, which is not unrolled")
            replacements.update(zip(map(node.out, range(3)), _unrolled(node)))
    graph.replace(replacements)
    return graph


def _unrolled(operator: Node) -> list[Value]:
    """Unrolls one RNN operator, and returns its output and final states."""
    data, flat, *stacked = operator.inputs
    layer = layout.layer_of(operator, data.shape[2])
    weights, names = _weights(flat, layer), [name for name, _ in layer.cells()]
    initial = dict(zip(names, zip(*(_per_cell(state, len(names)) for state in stacked))))
    steps, finals = split_steps(data, data.shape[0]), []
    for depth in range(layer.layers):
        if depth and operator.number("p"):
            steps = [apply("Dropout", each, p=operator.number("p")) for each in steps]
        sides = []
        for direction in layer.directions:
            name, order = f"{direction}{depth}", 1 if direction == "l" else -1
            states, outputs = list(initial[name]), []
            for step in steps[::order]:
                from_input = _product(step, weights, f"{name}_i2h")
                from_state = _product(states[0], weights, f"{name}_h2h")
                states = _CELLS[operator.attrs["mode"]](from_input, from_state, states)
                outputs.append(states[0])
            sides.append(outputs[::order])
            finals.append(states)
        steps = [join(each, 1) for each in zip(*sides)]
    return [apply("stack", *each, num_args=len(each), axis=0) for each in (steps, *zip(*finals))]


def _per_cell(state: Value, count: int) -> list[Value]:
    """Splits a stacked initial state into one for each layer and direction."""
    if state.op == "_zeros":
        return [apply("_zeros", shape=state.shape[1:], dtype=state.node.dtype)] * count
    return split_steps(state, count)


def _weights(flat: Value, layer: layout.Layer) -> dict[str, Value]:
    """Returns the weights and biases in the flat parameter, by name."""
    # Where the graph joins the vector from separate weights, as Gluon does, use those directly.
    joined: dict[tuple[int, Shape], Value] = {}
    start = 0
    for piece in flat.inputs if flat.op in ("_rnn_param_concat", "Concat") else ():
        whole = piece.inputs[0] if piece.op == "Reshape" else piece
        joined[start, whole.shape] = whole
        start += math.prod(piece.shape)
    found, shapes = {}, layer.weight_shapes()
    for name, (start, end) in layer.weight_spans().items():
        cut = apply("slice_axis", flat, axis=0, begin=start, end=end)
        found[name] = joined.get((start, shapes[name])) or apply("Reshape", cut, shape=shapes[name])
        found[name].node.shapes[found[name].slot] = shapes[name]
    return found


def _product(operand: Value, weights: dict[str, Value], name: str) -> Value:
    weight, bias = weights[f"{name}_weight"], weights[f"{name}_bias"]
    return apply("FullyConnected", operand, weight, bias, num_hidden=weight.shape[0])


def _add(a: Value, b: Value) -> Value:
    return apply("elemwise_add", a, b)


def _multiply(a: Value, b: Value) -> Value:
    return apply("elemwise_mul", a, b)


def _activate(kind: str, value: Value) -> Value:
    return apply("Activation", value, act_type=kind)


def _gates(value: Value, count: int) -> list[Value]:
    """Splits the value's columns into `count` gates."""
    return list(map(apply("SliceChannel", value, num_outputs=count).node.out, range(count)))


def _lstm(from_input: Value, from_state: Value, states: list[Value]) -> list[Value]:
    kinds = ("sigmoid", "sigmoid", "tanh", "sigmoid")
    admit, keep, new, emit = map(_activate, kinds, _gates(_add(from_input, from_state), 4))
    cell = _add(_multiply(keep, states[1]), _multiply(admit, new))
    return [_multiply(emit, _activate("tanh", cell)), cell]


def _gru(from_input: Value, from_state: Value, states: list[Value]) -> list[Value]:
    x, h = _gates(from_input, 3), _gates(from_state, 3)
    reset, keep = (_activate("sigmoid", _add(x[gate], h[gate])) for gate in (0, 1))
    new = _activate("tanh", _add(x[2], _multiply(reset, h[2])))
    admit = apply("_rminus_scalar", keep, scalar=1)
    return [_add(_multiply(admit, new), _multiply(keep, states[0]))]


_CELLS: dict[str, Callable[[Value, Value, list[Value]], list[Value]]] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda x, h, _: [_activate("tanh", _add(x, h))],
    "rnn_relu": lambda x, h, _: [_activate("relu", _add(x, h))],
}
