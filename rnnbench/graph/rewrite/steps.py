"""Finds single steps of LSTM, GRU and vanilla cells by their dataflow, never by names."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Container, Iterator, Sequence

from ..ir.nodes import Graph, Node, Value, upstream
from ..ir.operators import ADD, MULTIPLY, SUBTRACT, activation, constant_nodes
from .affine import Affine, Block, read_affine
from .patterns import Pattern, activated, any_of, bind, matches, named, op, rewrite


@dataclass(eq=False)
class Step:
    """One time step of a recurrent cell, as it was found in a graph."""

    mode: str
    """The kind of cell, as the RNN operator names it."""
    output: Value
    gates: list[Affine]
    """The gates, in the RNN operator's order."""
    cell_states: tuple[Value, Value] | None = None
    """An LSTM's cell states, before and after the step."""
    previous: Value | None = None
    """A GRU's state before the step. Other cells do not show which of their operands that is."""

    @cached_property
    def operands(self) -> list[Value]:
        """Returns all that is multiplied by a weight, in an order that the weights decide."""

        def order(product: tuple[Value, Block]) -> Any:
            return product[1].weight.node.name, product[1].rows, product[1].columns

        return [operand for operand, _ in sorted(self.gates[0].products, key=order)]

    def blocks(self, operand: Value) -> tuple[Block, ...]:
        """Returns the piece of a weight by which each gate multiplies the operand."""
        return tuple(dict(gate.products)[operand] for gate in self.gates)

    @cached_property
    def signature(self) -> Any:
        """Returns a value that is equal for two steps of one cell."""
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
        """Says whether each gate multiplies the same two or more operands, and adds only biases."""
        wanted = set(self.operands)
        return len(wanted) > 1 and all(
            gate.is_readable
            and not gate.others
            and len(gate.products) == len(wanted)
            and {operand for operand, _ in gate.products} == wanted
            for gate in self.gates
        )


def _unbroadcast(value: Value) -> bool:
    """Says whether the value has two inputs, both of its own shape."""
    return [each.shape for each in value.inputs] == [value.shape] * 2


def _pair(ops: Sequence[str], a: Pattern, b: Pattern) -> Pattern:
    """Matches one of these operators on `a` and `b`, in either order and without broadcasting."""
    return any_of(op(ops, a, b, where=_unbroadcast), op(ops, b, a, where=_unbroadcast))


_plus, _times = partial(_pair, ADD), partial(_pair, MULTIPLY)
_minus, _tanh = partial(op, SUBTRACT, where=_unbroadcast), partial(activated, "tanh")


def _gate(name: str, sign: float = 1.0) -> Pattern:
    """Matches a sigmoid, or 1 minus a sigmoid.

    The name stands for its input and a sign, since 1 - sigmoid(x) is sigmoid(-x).
    """

    def sigmoid(sign: float) -> Pattern:
        return activated("sigmoid", lambda value, found: bind(name, (value, sign), found))

    return any_of(
        sigmoid(sign),
        op(["_rminus_scalar"], sigmoid(-sign), where=lambda x: x.node.number("scalar") == 1),
        op(SUBTRACT, op(["ones_like"]), sigmoid(-sign)),
    )


_CELL_STATE = _plus(_times(_gate("forget"), "before"), _times(_gate("admit"), _tanh("candidate")))
_LSTM = _times(_gate("emit"), _tanh(named("after", _CELL_STATE)))

_NEW, _KEEP, _ADMIT = named("new", _tanh("candidate")), _gate("keep"), _gate("keep", -1.0)
_GRU = any_of(
    _plus(_times(_KEEP, "before"), _times(_ADMIT, _NEW)),
    # The same blend with one product.
    _plus(_NEW, _times(_KEEP, _minus("before", "new"))),
    _plus("before", _times(_ADMIT, _minus(_NEW, "before"))),
    _minus(_NEW, _times(_KEEP, _minus("new", "before"))),
    _minus("before", _times(_ADMIT, _minus("before", _NEW))),
)
_RESET = _times(_gate("reset"), "product")
_VANILLA = any_of(_tanh("sum"), activated("relu", "sum"))


def gate_names(output: Value) -> dict[Value, str]:
    """Names the values of an LSTM's or a GRU's step, if `output` is the result of one."""
    names = {
        "admit": "input_gate",
        "forget": "forget_gate",
        "emit": "output_gate",
        "keep": "update_gate",
        "candidate": "candidate",
        "new": "candidate",
        "after": "c",
    }
    for found in (x for pattern in (_LSTM, _GRU) for x in matches(pattern, output)):
        values = {key: x if isinstance(x, Value) else x[0] for key, x in found.items()}
        return {output: "h", **{values[key]: name for key, name in names.items() if key in values}}
    return {}


def _readings(output: Value, constants: Container[Node]) -> Iterator[Step]:
    """Yields the ways to read `output` as the result of one step."""

    def read(value: Value, sign: float = 1.0) -> Affine:
        return read_affine(value, constants, sign)

    for x in matches(_LSTM, output):
        gates = [read(*x["admit"]), read(*x["forget"]), read(x["candidate"]), read(*x["emit"])]
        yield Step("lstm", output, gates, (x["before"], x["after"]))
    for x in matches(_GRU, output):
        plain, before = read(x["candidate"]), x["before"]
        for y in matches(_RESET, plain.others[0]) if len(plain.others) == 1 else ():
            reset = read(y["product"])
            if [operand for operand, _ in reset.products] != [before] or reset.constant:
                continue
            # The reset gate scales the state's bias too, so that bias must stay with its product.
            sides = (None, plain), (before, reset)
            candidate = Affine(
                plain.products + reset.products,
                [(source, bias) for source, side in sides for _, bias in side.biases],
                plain.constant,
                reset.others,
                plain.is_readable and reset.is_readable,
            )
            gates = [read(*y["reset"]), read(*x["keep"]), candidate]
            yield Step("gru", output, gates, previous=before)
    for x in matches(_VANILLA, output):
        yield Step(f"rnn_{activation(output)}", output, [read(x["sum"])])


@rewrite("find cells")
def find_steps(graph: Graph) -> list[Step]:
    """Finds the cells' steps in the graph, and lists each after those that it depends on."""
    constants, steps = constant_nodes(graph), []
    inside: set[Node] = set()
    # The search runs from the end, so that a gated cell's gate is not taken for a vanilla cell.
    for node in reversed(graph.nodes()):
        output = node.out()
        if node in inside or len(output.shape) != 2 or not output.has_shape:
            continue
        if step := next((each for each in _readings(output, constants) if each.is_complete), None):
            steps.append(step)
            inside.update(step.nodes)
    return steps[::-1]
