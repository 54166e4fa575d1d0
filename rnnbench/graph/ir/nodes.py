"""MXNet's symbol graph as plain objects. Nothing here recurses, since graphs can be very deep."""

from __future__ import annotations

import contextlib
import gc
import math
import re
from typing import (
    Any,
    Callable,
    Container,
    Iterable,
    Iterator,
    Mapping,
    NamedTuple,
    Sequence,
    Tuple,
)

from rnnbench.base.arrays import Array, Shape

from .normal_form import normal_attributes

Axis = Tuple[str, int]
"""An input's name, and one of its axes."""
Runner = Callable[[Mapping[str, Array]], Sequence[Array]]
"""Runs a model: takes its inputs by name, and returns its outputs."""
VARIABLE = "null"
POSITION = "__position__"
"""The attribute that holds an input's place among its block's arguments."""
_CURRENT_VERSION = ["int", 10901]


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Turns off Python's garbage collector meanwhile.

    Nodes form no cycles, and looking for cycles would double the time spent on a large graph.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Node:
    def __init__(self, op: str, name: str, attrs: dict[str, str], inputs: list[Value]) -> None:
        self.op, self.name, self.attrs, self.inputs = op, name, attrs, inputs
        self.subgraphs: list[Any] = []
        """The bodies of a loop or a condition, as JSON."""
        self.shapes: dict[int, Shape] = {}
        """The shapes, by the number of the output. 0 stands for a size that is not known."""
        self.dtypes: dict[int, str] = {}
        """The known types, by the number of the output."""
        self.is_weight = False
        self.origin: Node | None = None
        """The node that this one is a copy of."""

    @property
    def dtype(self) -> str:
        """Gives the type of the first output."""
        return self.dtypes.get(0, "")

    @dtype.setter
    def dtype(self, name: str) -> None:
        self.dtypes[0] = name

    def out(self, slot: int = 0) -> Value:
        """Returns one of the node's outputs, by its number."""
        return Value(self, slot)

    def integers(self, name: str) -> list[int]:
        """Returns all the integers in an attribute, or an empty list if it is not set."""
        return [int(each) for each in re.findall(r"-?\d+", self.attrs.get(name, ""))]

    def integer(self, name: str, default: int = 0) -> int:
        """Returns the first integer in an attribute, or `default` if it has none."""
        return next(iter(self.integers(name)), default)

    def optionals(self, name: str) -> list[int | None]:
        """Returns the integers in an attribute, with None wherever it says `None`."""
        found = re.findall(r"None|-?\d+", self.attrs.get(name, ""))
        return [None if each == "None" else int(each) for each in found]

    def optional(self, name: str) -> int | None:
        """Returns the first integer in an attribute, or None if it has none."""
        return next(iter(self.integers(name)), None)

    def number(self, name: str, default: float = 0.0) -> float:
        """Returns an attribute as a float, or `default` if it is not set."""
        text = self.attrs.get(name, "None")
        return default if text == "None" else float(text)

    def flag(self, name: str) -> bool:
        """Says whether a boolean attribute is set and true."""
        return self.attrs.get(name, "").lower() in ("true", "1")

    @property
    def arguments(self) -> dict[str, str]:
        """Returns the attributes that the operator reads, without those that only annotate it."""
        return {key: text for key, text in self.attrs.items() if not key.startswith("__")}

    def copy(self, inputs: list[Value]) -> Node:
        node = Node(self.op, self.name, dict(self.attrs), inputs)
        node.shapes, node.dtypes = dict(self.shapes), dict(self.dtypes)
        node.subgraphs, node.is_weight, node.origin = self.subgraphs, self.is_weight, self
        return node


class Value(NamedTuple):
    """One output of a node."""

    node: Node
    slot: int

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def inputs(self) -> list[Value]:
        return self.node.inputs

    @property
    def shape(self) -> Shape:
        return self.node.shapes.get(self.slot, ())

    @property
    def dtype(self) -> str:
        return self.node.dtypes.get(self.slot, "")

    @property
    def has_shape(self) -> bool:
        """Says whether every size of the value's shape is known."""
        return bool(self.shape) and all(self.shape)


def apply(op: str, *inputs: Value, name: str = "", **attrs: Any) -> Value:
    """Makes a new node, and returns its first output."""
    return Node(op, name or op.strip("_").lower(), normal_attributes(op, attrs), list(inputs)).out()


def variable(name: str, shape: Shape, dtype: str, is_weight: bool = False) -> Value:
    node = Node(VARIABLE, name, {}, [])
    node.shapes, node.dtype, node.is_weight = {0: shape}, dtype, is_weight
    return node.out()


def input_names(count: int) -> list[str]:
    """Names the inputs as Gluon's `export` names a block's arguments."""
    return ["data"] if count == 1 else [f"data{index}" for index in range(count)]


def resolved(value: Value, replacements: Mapping[Value, Value]) -> Value:
    """Follows a chain of replacements from the value, and returns the last value in it."""
    while value in replacements:
        value = replacements[value]
    return value


def upstream(values: Iterable[Value], stop: Container[Value] = ()) -> list[Node]:
    """Returns the nodes that compute `values`, each after its inputs, going back as far as `stop`.

    The order is MXNet's own.
    """
    found: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Any]] = [(None, iter(values))]
    while stack:
        node, pending = stack[-1]
        for value in pending:
            if value.node not in seen and value not in stop:
                seen.add(value.node)
                stack.append((value.node, iter(value.node.inputs)))
                break
        else:
            stack.pop()
            if node is not None:
                found.append(node)
    return found


def inherited(nodes: Iterable[Node], marks: Mapping[Node, int]) -> dict[Node, int]:
    """Returns, for each node, the bitwise OR of its mark and those of the nodes it depends on."""
    found: dict[Node, int] = {}
    for node in nodes:
        bits = marks.get(node, 0)
        for value in node.inputs:
            more = found[value.node]
            bits = bits | more if bits and more and bits is not more else bits or more
        found[node] = bits
    return found


class Graph:
    def __init__(self, heads: Iterable[Value]) -> None:
        self.heads = list(heads)
        self._ordered: tuple[list[Value], list[Node]] = [], []

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Graph:
        nodes: list[Node] = []
        variables: dict[str, Node] = {}

        def values(entries: Iterable[Any]) -> list[Value]:
            if any(not isinstance(each[1], int) or min(each[:2]) < 0 for each in entries):
                raise IndexError("an entry is not a node and one of its outputs")
            return [nodes[entry[0]].out(entry[1]) for entry in entries]

        for entry in document["nodes"]:
            # Older versions of MXNet stored the attributes under other keys.
            attrs = {**entry.get("param", {}), **entry.get("attr", {}), **entry.get("attrs", {})}
            op, inputs = str(entry["op"]), values(entry["inputs"])
            node = Node(op, str(entry["name"]), normal_attributes(op, attrs), inputs)
            node.subgraphs = entry.get("subgraphs", [])
            # MXNet binds variables by name, so two of one name are the same.
            nodes.append(variables.setdefault(node.name, node) if node.op == VARIABLE else node)
        return cls(values(document["heads"]))

    def to_json(self, version: Any = None) -> dict[str, Any]:
        nodes = self.nodes()
        index = {node: position for position, node in enumerate(nodes)}

        def entries(values: list[Value]) -> list[list[int]]:
            return [[index[value.node], value.slot, 0] for value in values]

        def entry(x: Node) -> dict[str, Any]:
            plain = {"op": x.op, "name": x.name, "attrs": x.attrs, "inputs": entries(x.inputs)}
            return {**plain, "subgraphs": x.subgraphs} if x.subgraphs else plain

        return {
            "nodes": list(map(entry, nodes)),
            "arg_nodes": [index[node] for node in nodes if node.op == VARIABLE],
            "heads": entries(self.heads),
            "attrs": {"mxnet_version": version or _CURRENT_VERSION},
        }

    def nodes(self) -> list[Node]:
        """Lists the nodes in dependency order, cached until `heads` changes or `forget_order`."""
        if self._ordered[0] != self.heads:
            self._ordered = list(self.heads), upstream(self.heads)
        return self._ordered[1]

    def forget_order(self) -> None:
        """Drops the kept list of nodes. Call this after changing a node's inputs."""
        self._ordered = [], []

    def variables(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes() if node.op == VARIABLE}

    def input_names(self) -> list[str]:
        """Lists the inputs in the order in which a block took them.

        Where that order was not recorded, `data` or `data0`, `data1` and so on come first.
        """
        variables = self.variables()

        def position(name: str) -> float:
            numbered = re.fullmatch(r"data(\d{0,9})", name)
            if POSITION in variables[name].attrs:
                return variables[name].integer(POSITION)
            return int(numbered[1] or 0) if numbered else math.inf

        return sorted((k for k, node in variables.items() if not node.is_weight), key=position)

    def readers(self) -> dict[Value, list[Node]]:
        """Returns, for each value that is read, the nodes that take it as an input."""
        found: dict[Value, list[Node]] = {}
        for node in self.nodes():
            for value in node.inputs:
                found.setdefault(value, []).append(node)
        return found

    def copy(self, bound: Mapping[Node, Value] | None = None) -> Graph:
        """Copies the graph. `bound` gives values to stand in for some of the variables."""
        copies: dict[Node, Node] = {}

        def copied(values: list[Value]) -> list[Value]:
            return [(bound or {}).get(x.node) or copies[x.node].out(x.slot) for x in values]

        for node in self.nodes():
            copies[node] = node.copy(copied(node.inputs))
        return Graph(copied(self.heads))

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Replaces values, in place. What is put in may itself read values that are replaced."""
        if not replacements:
            return
        self.forget_order()
        self.heads = [resolved(value, replacements) for value in self.heads]
        pending, seen = list(self.heads), set()
        while pending:
            node = pending.pop().node
            if node not in seen:
                seen.add(node)
                node.inputs = [resolved(value, replacements) for value in node.inputs]
                pending += node.inputs


class Program(NamedTuple):
    graph: Graph
    weights: dict[str, Array]


class Loop:
    """A `_foreach` node, with its body's variables matched to the node's inputs."""

    def __init__(self, node: Node) -> None:
        self.body = Graph.from_json(node.subgraphs[0])
        self.outputs = node.integer("num_out_data")
        """How many of the body's first heads are stacked over time.

        The rest are the next states.
        """
        variables, inputs = list(self.body.variables().values()), iter(node.inputs)

        def take(attribute: str) -> dict[Node, Value]:
            return {variables[position]: next(inputs) for position in node.integers(attribute)}

        self.data = take("in_data_locs")
        self.states = take("in_state_locs")
        self.shared = take("remain_locs")
        self.bound = {**self.data, **self.states, **self.shared}
        for inner, outer in self.bound.items():
            inner.shapes[0] = outer.shape[1:] if inner in self.data else outer.shape
            inner.dtype, inner.is_weight = outer.dtype, outer.node.is_weight
