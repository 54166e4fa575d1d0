"""What values an input may take, what is known of its shape, and made-up values for it."""

from __future__ import annotations

import math
from typing import NamedTuple

from rnnbench.base import seeded
from rnnbench.base.arrays import Array

from .nodes import VARIABLE, Graph, Loop, Node, Value
from .operators import MULTIPLY, REARRANGING, SAME_SHAPE, SUBTRACT, activation, axis_of, lengths_of

LENGTHS = "lengths"
_BROADCASTS = ("broadcast_axis", "broadcast_to", "broadcast_like")
_KEEPING_RANGES = (
    *("Reshape", "Flatten", "SwapAxis", "transpose", "expand_dims", "squeeze", "reverse", "Cast"),
    *("_copy", "BlockGrad", "_plus_scalar", "_minus_scalar", *_BROADCASTS),
)


class Range(NamedTuple):
    """A range of whole numbers, with both ends included, and what the numbers stand for."""

    low: int
    high: int
    meaning: str


def valid_ranges(graph: Graph, certain: bool = False) -> dict[str, Range]:
    """Finds the valid values of the variables that are used as indices or as lengths.

    Every value in a range is valid, but after a clip, a division or a cut of columns others may be
    too. With `certain`, such a variable is left out, so that a value outside its range is wrong.
    """
    found: dict[Node, Range] = {}

    def narrow(value: Value, to: Range) -> None:
        old = found.get(value.node, to)
        meaning = LENGTHS if to.meaning == LENGTHS else old.meaning
        highest = max if certain and meaning != LENGTHS else min
        found[value.node] = Range(max(old.low, to.low), highest(old.high, to.high), meaning)

    for node in reversed(graph.nodes()):
        if node in found and certain and node.op not in _KEEPING_RANGES:
            continue
        if node in found and node.op in REARRANGING:
            for value in node.inputs:
                narrow(value, found[node])
        elif node in found and (node.op in SAME_SHAPE or node.op in _BROADCASTS):
            narrow(node.inputs[0], _before(node, found[node]))
        elif node.op == "_foreach":
            loop = Loop(node)
            inner = valid_ranges(loop.body, certain)
            for each, outer in loop.bound.items():
                if each.name in inner:
                    narrow(outer, inner[each.name])
        elif demand := _demand(node):
            narrow(*demand)
    return {node.name: valid for node, valid in found.items() if node.op == VARIABLE}


def _before(node: Node, after: Range) -> Range:
    """Returns the range of inputs that `node` turns into the range `after`."""
    scalar, ends = node.number("scalar"), [float(after.low), float(after.high)]
    if node.op in ("_plus_scalar", "_minus_scalar"):
        ends = [end - scalar if node.op == "_plus_scalar" else end + scalar for end in ends]
    elif node.op in ("_mul_scalar", "_div_scalar") and scalar:
        ends = sorted(end / scalar if node.op == "_mul_scalar" else end * scalar for end in ends)
    return Range(math.ceil(ends[0]), math.floor(ends[1]), after.meaning)


def steps_of(reader: Node) -> int:
    """Returns the longest length that an operator with lengths can be given."""
    return reader.inputs[0].shape[axis_of(reader)]


def _demand(node: Node) -> tuple[Value, Range] | None:
    """Returns the input that the node reads as ids, indices or lengths, and its valid range."""
    if node.op in ("Embedding", "one_hot"):
        size = node.integer("input_dim") or node.integer("depth")
        return node.inputs[0], Range(0, size - 1, "token ids")
    shape = node.inputs[0].shape if node.inputs else ()
    if shape and node.op in ("take", "pick"):
        size = shape[axis_of(node)]
        return node.inputs[1], Range(0, size - 1, "indices")
    if shape and (lengths := lengths_of(node)):
        return lengths, Range(1, steps_of(node), LENGTHS)
    return None


def made_up(node: Node, valid: Range | None, is_state: bool, seed: int, draw: int) -> Array:
    """Returns seeded random values for an input, within `valid` if that is given."""
    shape, name = node.out().shape, f"{node.name} {draw}"
    if valid:
        high = max(valid.low, valid.high)
        whole = seeded.stream(seed, name).randint(valid.low, high + 1, shape)
        return whole.astype(node.dtype)
    # Data is positive, since a model may take its logarithm or divide by it.
    return seeded.uniform(seed, name, shape, node.dtype, -1.0 if is_state else 0.05, 1.0)


def state_names(graph: Graph) -> set[str]:
    """Returns the variables that look like a cell's initial state. This needs no shapes."""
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


def mask_names(graph: Graph) -> set[str]:
    """Returns the variables that choose between values, as `m` in `m * new + (1 - m) * old`."""
    masks: set[Node] = set()
    for node in reversed(graph.nodes()):
        if node.op == "_rminus_scalar" and node.number("scalar") == 1:
            masks.add(node.inputs[0].node)
        elif node.op in SUBTRACT and node.inputs[0].op == "ones_like":
            masks.add(node.inputs[1].node)
        elif node in masks and node.op in (*REARRANGING, *_BROADCASTS):
            masks.add(node.inputs[0].node)
        elif node.op == "_foreach":
            loop = Loop(node)
            inner = mask_names(loop.body)
            masks.update(outer.node for each, outer in loop.bound.items() if each.name in inner)
    return {node.name for node in masks if node.op == VARIABLE}


def shape_pattern(value: Value, readers: dict[Value, list[Node]]) -> list[str]:
    """Returns what an input's first reader shows of its shape, with a word for each open size."""
    if value.shape:
        return [str(size or "SIZE") for size in value.shape]
    reader = readers.get(value, [value.node])[0]
    weight = reader.inputs[1].shape if len(reader.inputs) > 1 else ()
    width = str(weight[1]) if len(weight) > 1 and weight[1] else "FEATURES"
    if reader.op == "Convolution":
        return ["BATCH", width, *["DEPTH", "HEIGHT", "WIDTH"][-len(reader.integers("kernel")) :]]
    if reader.op == "FullyConnected":
        return ["BATCH", width]
    if reader.op == "_foreach" and value in (loop := Loop(reader)).data.values():
        inner = next(node for node, outer in loop.data.items() if outer == value)
        return ["STEPS", *shape_pattern(inner.out(), loop.body.readers())]
    if reader.op == "RNN":
        return ["STEPS", "BATCH", "FEATURES"]
    if reader.op == "SliceChannel" and (axis := reader.integer("axis")) in (0, 1):
        pattern = ["BATCH", "FEATURES"]
        return [*pattern[:axis], reader.attrs["num_outputs"], *pattern[axis:]]
    if reader.op == "Embedding" and reader.out() in readers and not reader.out().shape:
        return shape_pattern(reader.out(), readers)[:-1] or ["SHAPE"]
    return ["SHAPE"]
