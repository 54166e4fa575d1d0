"""Reads what goes into a gate as a sum of products with weights, however it was written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Container, NamedTuple, Tuple

from ..ir.nodes import Node, Value
from ..ir.operators import ADD, SUBTRACT, axis_of

Span = Tuple[int, int]
_MOST_DEPTH = 12


class Block(NamedTuple):
    """A piece of a weight, with a row for each of a gate's units. A bias has no columns."""

    weight: Value
    rows: Span
    scale: float
    columns: Span | None = None
    transposed: bool = False


@dataclass
class Affine:
    """A value written as a sum of products with weights, biases, a constant and other terms."""

    products: list[tuple[Value, Block]] = field(default_factory=list)
    biases: list[tuple[Value | None, Block]] = field(default_factory=list)
    """The biases, each after the operand of the product that it came with, or after None."""
    constant: float = 0.0
    others: list[Value] = field(default_factory=list)
    """Terms of any other kind."""
    is_readable: bool = True


def read_affine(value: Value, constants: Container[Node], scale: float = 1.0) -> Affine:
    """Reads a value of (batch, units) as a sum of products with weights, biases and other terms."""
    form, (batch, units) = Affine(), value.shape
    pending = [(value, 0, scale, 0)]
    while pending:
        value, start, scale, depth = pending.pop()
        node, rows = value.node, (start, start + units)
        if node in constants and value.shape[:-1] in ((), (1,)) and _covers(value, rows):
            form.biases.append((None, Block(value, rows, scale)))
        elif value.shape[:-1] != (batch,) or not _covers(value, rows) or depth > _MOST_DEPTH:
            form.is_readable = False
        elif terms := _terms(value):
            form.constant += scale * _added_constant(node)
            pending += [(x, start + skip, scale * k, depth + 1) for x, skip, k in terms[::-1]]
        elif not _read_product(node, rows, scale, form):
            form.others.append(value)
            form.is_readable &= scale == 1 and value.shape[1] == units
    return form


def _covers(value: Value, rows: Span) -> bool:
    """Says whether the value has a column for each of the weight's `rows`, without broadcasting."""
    return value.has_shape and rows[1] <= value.shape[-1]


def _added_constant(node: Node) -> float:
    return {"_plus_scalar": 1, "_minus_scalar": -1}.get(node.op, 0) * node.number("scalar")


def _terms(value: Value) -> list[tuple[Value, int, float]]:
    """Returns the inputs whose sum `value` is, each with its first column and its factor."""
    node, inputs = value.node, value.inputs
    if node.op in ADD:
        return [(each, 0, 1.0) for each in inputs]
    if node.op in SUBTRACT:
        return [(inputs[0], 0, 1.0), (inputs[1], 0, -1.0)]
    if node.op in ("_plus_scalar", "_minus_scalar"):
        return [(inputs[0], 0, 1.0)]
    if node.op == "_mul_scalar":
        return [(inputs[0], 0, node.number("scalar"))]
    start = _first_column(value) if inputs and len(inputs[0].shape) == 2 else None
    return [] if start is None else [(inputs[0], start % inputs[0].shape[1], 1.0)]


def _first_column(value: Value) -> int | None:
    """Returns the input's column at which a slice of columns begins, or None for another node."""
    node = value.node
    if node.op == "SliceChannel" and axis_of(node) == 1:
        return value.slot * value.shape[1]
    if node.op == "slice_axis" and axis_of(node) == 1:
        return node.integer("begin")
    if node.op == "slice" and value.shape[0] == node.inputs[0].shape[0]:
        begins = node.attrs["begin"].replace("None", "0").strip("()[], ").split(",")
        if len(begins) == 2 and set(node.integers("step")) <= {1}:
            return int(begins[1])
    return None


def _read_product(node: Node, rows: Span, scale: float, form: Affine) -> bool:
    """Adds the node's products and bias to `form`, or returns False if it is no such product."""
    if node.op not in ("FullyConnected", "dot") or not all(x.has_shape for x in node.inputs):
        return False
    operand, weight, *bias = node.inputs
    is_dot = node.op == "dot"
    if is_dot and (node.flag("transpose_a") or (len(operand.shape), len(weight.shape)) != (2, 2)):
        return False
    transposed = is_dot and not node.flag("transpose_b")
    joined = operand.op == "Concat" and len(operand.shape) == 2
    if joined and axis_of(operand.node) == 1:
        start = 0
        for piece in operand.inputs:
            columns = (start, start := start + piece.shape[1])
            form.products.append((piece, Block(weight, rows, scale, columns, transposed)))
    else:
        columns = (0, weight.shape[0 if transposed else 1])
        form.products.append((operand, Block(weight, rows, scale, columns, transposed)))
    form.biases += [(operand, Block(each, rows, scale)) for each in bias]
    return True
