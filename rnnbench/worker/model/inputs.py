"""What values an input may take, what is known of its shape, and made-up values for it."""

from __future__ import annotations

from typing import NamedTuple

from .. import seeded
from ..task import Array
from .graph import VARIABLE, Graph, Node, Value
from .loop import Loop
from .operators import MULTIPLY, REARRANGING, activation, axis_of

_SEQUENCE_OPS = ("SequenceMask", "SequenceLast", "SequenceReverse")


class Range(NamedTuple):
    """Whole numbers, both ends included."""

    low: int
    high: int
    meaning: str


def valid_ranges(graph: Graph) -> dict[str, Range]:
    """For the variables that are used as indices or as lengths."""
    found: dict[Node, Range] = {}

    def narrow(value: Value, to: Range) -> None:
        old = found.get(value.node, to)
        found[value.node] = Range(max(old.low, to.low), min(old.high, to.high), old.meaning)

    for node in reversed(graph.nodes()):
        if node in found and node.op in (*REARRANGING, "BlockGrad"):
            for value in node.inputs:
                narrow(value, found[node])
        elif node.op == "_foreach":
            loop = Loop(node)
            inner = valid_ranges(loop.body)
            for each, outer in {**loop.data, **loop.states, **loop.shared}.items():
                if each.name in inner:
                    narrow(outer, inner[each.name])
        elif demand := _demand(node):
            narrow(*demand)
    return {node.name: valid for node, valid in found.items() if node.op == VARIABLE}


def _demand(node: Node) -> tuple[Value, Range] | None:
    if node.op in ("Embedding", "one_hot"):
        size = node.integer("input_dim") or node.integer("depth")
        return node.inputs[0], Range(0, size - 1, "token ids")
    shape = node.inputs[0].shape if node.inputs else ()
    if shape and node.op in ("take", "pick"):
        size = shape[axis_of(node, "axis", 0 if node.op == "take" else -1)]
        return node.inputs[1], Range(0, size - 1, "indices")
    if shape and node.op in (*_SEQUENCE_OPS, "RNN") and node.flag("use_sequence_length"):
        return node.inputs[-1], Range(1, shape[node.integer("axis")], "lengths")
    return None


def made_up(node: Node, valid: Range | None, is_state: bool, seed: int, draw: int) -> Array:
    shape, name = node.out().shape, f"{node.name} {draw}"
    if valid:
        whole = seeded.stream(seed, name).randint(valid.low, valid.high + 1, shape)
        return whole.astype(node.dtype)
    # Data is positive, since a model may take its logarithm or divide by it.
    return seeded.uniform(seed, name, shape, node.dtype, -1.0 if is_state else 0.05, 1.0)


def state_names(graph: Graph) -> set[str]:
    """The variables that look like a cell's initial state. This needs no shapes."""
    readers, found = graph.readers(), []
    for node in graph.nodes():
        if node.op == "RNN":
            found += node.inputs[2 : 3 + (node.attrs["mode"] == "lstm")]
        elif node.op == "_foreach":
            found += Loop(node).states.values()
        elif node.op in MULTIPLY and "sigmoid" in map(activation, node.inputs):
            found += node.inputs
        elif node.op in ("FullyConnected", "dot") and node.inputs[0].op == VARIABLE:
            # The same weight goes on to take what the graph has computed.
            later = readers[node.inputs[1]][1:2]
            found += [node.inputs[0] for each in later if each.inputs[0].op != VARIABLE]
    return {value.node.name for value in found if value.op == VARIABLE}


def shape_pattern(value: Value, readers: dict[Value, list[Node]]) -> list[str]:
    """What an input's first reader shows of its shape, with a word for each open dimension."""
    if value.shape:
        return [str(size or "SIZE") for size in value.shape]
    reader = readers.get(value, [value.node])[0]
    weight = reader.inputs[1].shape if reader.inputs[1:] else ()
    width = str(weight[1]) if weight[1:] and weight[1] else "FEATURES"
    if reader.op == "Convolution":
        return ["BATCH", width, *["DEPTH", "HEIGHT", "WIDTH"][-len(reader.integers("kernel")) :]]
    if reader.op == "FullyConnected":
        return ["BATCH", width]
    if reader.op == "_foreach" and value in (loop := Loop(reader)).data.values():
        inner = next(node for node, outer in loop.data.items() if outer == value)
        return ["STEPS", *shape_pattern(inner.out(), loop.body.readers())]
    if reader.op == "RNN":
        return ["STEPS", "BATCH", "FEATURES"]
    if reader.op == "SliceChannel" and (axis := reader.integer("axis", 1)) in (0, 1):
        pattern = ["BATCH", "FEATURES"]
        return [*pattern[:axis], reader.attrs["num_outputs"], *pattern[axis:]]
    if reader.op == "Embedding" and reader.out() in readers and not reader.out().shape:
        return shape_pattern(reader.out(), readers)[:-1] or ["SHAPE"]
    return ["SHAPE"]
