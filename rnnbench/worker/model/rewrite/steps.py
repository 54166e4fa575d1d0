"""Finds single steps of LSTM, GRU and vanilla cells by their dataflow, never by names."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterator, Sequence

from ..graph import Graph, Node, Value, upstream
from ..operators import ADD, MULTIPLY, SUBTRACT, activation, constant_nodes
from .affine import Affine, Block, read_affine


@dataclass(eq=False)
class Step:
    mode: str
    """As the RNN operator names it."""
    output: Value
    gates: list[Affine]
    """In the RNN operator's order."""
    cell_states: tuple[Value, Value] | None = None
    """An LSTM's, before and after."""
    previous: Value | None = None
    """A GRU's state. Other cells do not show which of their operands that is."""

    @cached_property
    def operands(self) -> list[Value]:
        """All that is multiplied by a weight, in an order that depends on the weights alone."""

        def order(product: tuple[Value, Block]) -> Any:
            return product[1].weight.node.name, product[1].rows, product[1].columns

        return [operand for operand, _ in sorted(self.gates[0].products, key=order)]

    def blocks(self, operand: Value) -> tuple[Block, ...]:
        return tuple(dict(gate.products)[operand] for gate in self.gates)

    @cached_property
    def signature(self) -> Any:
        """Equal for two steps of one cell."""
        position = {operand: index for index, operand in enumerate(self.operands)}
        biases = [
            (gate.constant, *((source and position.get(source), x) for source, x in gate.biases))
            for gate in self.gates
        ]
        return (self.mode, *map(self.blocks, self.operands), *biases)

    @property
    def weights(self) -> list[Value]:
        return [block.weight for gate in self.gates for _, block in gate.products + gate.biases]

    @cached_property
    def nodes(self) -> list[Node]:
        given = {*self.operands, *self.weights, *(self.cell_states or ())[:1]}
        return upstream([self.output], given)

    @property
    def is_complete(self) -> bool:
        """Whether every gate takes the same two or more operands, once each, and nothing else."""
        wanted = set(self.operands)
        return len(wanted) > 1 and all(
            gate.is_readable
            and not gate.others
            and len(gate.products) == len(wanted)
            and {operand for operand, _ in gate.products} == wanted
            for gate in self.gates
        )


def _pairs(value: Value, ops: Sequence[str]) -> list[tuple[Value, Value]]:
    """Both orders of a sum's or a product's two inputs, where neither is broadcast."""
    if value.op not in ops or [each.shape for each in value.inputs] != [value.shape] * 2:
        return []
    first, second = value.inputs
    return [(first, second), (second, first)]


def _sigmoid(value: Value) -> tuple[Value, float] | None:
    """The input of a sigmoid, and its sign: 1 - sigmoid(x) is sigmoid(-x)."""
    sign = 1.0
    from_one = value.op == "_rminus_scalar" and value.node.number("scalar") == 1
    if from_one or (value.op in SUBTRACT and value.inputs[0].op == "ones_like"):
        value, sign = value.inputs[-1], -1.0
    return (value.inputs[0], sign) if activation(value) == "sigmoid" else None


def _gated(value: Value) -> list[tuple[tuple[Value, float], Value]]:
    """The ways to read `value` as a sigmoid times something."""
    return [(gate, other) for x, other in _pairs(value, MULTIPLY) if (gate := _sigmoid(x))]


def _blends(value: Value) -> Iterator[tuple[tuple[Value, float], Value, Value]]:
    """The ways to read `value` as z * a + (1 - z) * b, for a sigmoid z."""
    for left, right in _pairs(value, ADD):
        for (gate, sign), a in _gated(left):
            yield from (
                ((gate, sign), a, b) for other, b in _gated(right) if other == (gate, -sign)
            )
    # The same with one product: b + z * (a - b), or b - z * (b - a).
    for b, change in _pairs(value, ADD) + _pairs(value, SUBTRACT)[:1]:
        for (gate, sign), difference in _gated(change):
            terms = _pairs(difference, SUBTRACT)
            if terms and (ordered := terms[value.op in SUBTRACT])[1] == b:
                yield (gate, sign), ordered[0], b
                yield (gate, -sign), b, ordered[0]


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self._constants = constant_nodes(graph)

    def _read(self, value: Value, sign: float = 1.0) -> Affine:
        return read_affine(value, self._constants, sign)

    def lstm(self, output: Value) -> Iterator[Step]:
        for out_gate, squashed in _gated(output):
            state = squashed.inputs[0] if activation(squashed) == "tanh" else None
            for kept, added in _pairs(state, ADD) if state else ():
                for forget_gate, before in _gated(kept):
                    for in_gate, new in _gated(added):
                        if state and activation(new) == "tanh":
                            gates = (in_gate, forget_gate, (new.inputs[0], 1.0), out_gate)
                            forms = [self._read(*gate) for gate in gates]
                            yield Step("lstm", output, forms, (before, state))

    def gru(self, output: Value) -> Iterator[Step]:
        for update_gate, previous, new in _blends(output):
            plain = self._read(new.inputs[0]) if activation(new) == "tanh" else Affine()
            for reset_gate, product in _gated(plain.others[0]) if len(plain.others) == 1 else ():
                reset = self._read(product)
                if [operand for operand, _ in reset.products] != [previous] or reset.constant:
                    continue
                # Only here does it matter which product a bias goes with.
                candidate = Affine(
                    plain.products + reset.products,
                    [(None, x) for _, x in plain.biases] + [(previous, x) for _, x in reset.biases],
                    plain.constant,
                    reset.others,
                    plain.is_readable and reset.is_readable,
                )
                gates = [self._read(*reset_gate), self._read(*update_gate), candidate]
                yield Step("gru", output, gates, previous=previous)

    def vanilla(self, output: Value) -> Iterator[Step]:
        if activation(output) in ("tanh", "relu"):
            yield Step(f"rnn_{activation(output)}", output, [self._read(output.inputs[0])])


def find_steps(graph: Graph) -> list[Step]:
    """Each after those that it depends on."""
    matcher, steps = _Matcher(graph), []
    inside: set[Node] = set()
    # From the end, so that a gate of a gated cell is not taken for a vanilla cell.
    for node in reversed(graph.nodes()):
        output = node.out()
        if node in inside or len(output.shape) != 2 or not output.has_shape:
            continue
        readings = (x for way in (matcher.lstm, matcher.gru, matcher.vanilla) for x in way(output))
        if step := next((each for each in readings if each.is_complete), None):
            steps.append(step)
            inside.update(step.nodes)
    return steps[::-1]
