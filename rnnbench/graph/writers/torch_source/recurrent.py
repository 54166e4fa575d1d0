"""Turns RNN operators into recurrent modules that hold their weights, with packed sequences.

A module's inputs are the sequence, the initial states and, if it is packed, the lengths.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Dict, List, Mapping

from rnnbench.base.arrays import Array

from ...ir.layout import PADDING_WEIGHTS, TORCH_ROLES, clips_state
from ...ir.nodes import VARIABLE, Graph, Node, Value, upstream
from ...ir.operators import lengths_of
from ...runtime.torch_module import Parameter
from .cell_weights import as_parameters, layer_of, pieces
from .sized import MODULE_WEIGHTS, RECURRENT, made, sliced

Cells = List[Dict[str, Parameter]]
"""The weights of each cell that a module holds, by PyTorch's name for their role."""


def time_axis(node: Node) -> int:
    return int(node.flag("batch_first"))


def states_of(node: Node) -> list[Value]:
    return node.inputs[1 : 2 + (node.attrs["mode"] == "lstm")]


def packed_by(node: Node) -> Value | None:
    """Returns the lengths by which the module packs its sequences, or None if it does not."""
    return node.inputs[-1] if node.flag("packed") else None


def make_modules(graph: Graph, weights: Mapping[str, Array]) -> Cells:
    """Replaces RNN operators by modules, in place, and returns the modules' weights.

    An operator whose weights a module cannot hold stays as it is.
    """
    cells: Cells = []
    by_weights: dict[Value, list[Node]] = {}
    for node in graph.nodes():
        is_plain = not (clips_state(node) or node.flag("use_sequence_length"))
        if node.op == "RNN" and is_plain and all(each.has_shape for each in node.inputs):
            by_weights.setdefault(node.inputs[1], []).append(node)
    taken: set[str] = set()
    for operators in by_weights.values():
        readers = graph.readers()
        lengths = [_common_lengths(node, readers, graph.heads) for node in operators]
        is_marked = all(_marks_padding(*each) for each in zip(operators, lengths))
        layer = layer_of(operators[0])
        values = pieces(operators[0].inputs[1], layer)
        if is_marked:
            values["l0_i2h_weight"] = values["l0_i2h_weight"].inputs[0]
        found = as_parameters(values, weights)
        if not found or any(replace(layer_of(x), layout=layer.layout) != layer for x in operators):
            continue
        sources = {name for each in found.values() for name in each.sources}
        whole = {each.sources[0] for each in found.values() if each.places is None}
        if sources & taken or (sources - whole) & _read_elsewhere(graph, operators):
            continue
        taken |= sources
        numbers = list(range(len(cells), len(cells) + len(list(layer.cells()))))
        for cell, _ in layer.cells():
            named = ((x, f"{cell}_{role}") for role, x in TORCH_ROLES.items())
            cells.append({x: found[name] for x, name in named if name in found})
        replacements: dict[Value, Value] = {}
        for node, length in zip(operators, lengths):
            replacements.update(_as_module(node, numbers, length, is_marked, readers, graph.heads))
        graph.replace(replacements)
    return cells


def _read_elsewhere(graph: Graph, operators: list[Node]) -> set[str]:
    """Returns the variables that the graph would read even without these operators' weights."""
    outputs = {node.out(slot) for node in operators for slot in range(3)}
    others = [x for node in operators for x in (node.inputs[0], *node.inputs[2:])]
    return {x.name for x in upstream([*graph.heads, *others], outputs) if x.op == VARIABLE}


def _common_lengths(
    node: Node, readers: Mapping[Value, list[Node]], heads: list[Value]
) -> Value | None:
    """Returns the lengths past which nothing reads the operator's outputs, if there are such."""
    found = set()
    for reader in readers.get(node.out(), ()):
        is_by_length = reader.op in ("SequenceMask", "SequenceLast")
        is_on_time = reader.integer("axis") == time_axis(node) and reader.inputs[0] == node.out()
        found.add(lengths_of(reader) if is_by_length and is_on_time else None)
    if not found and node.inputs[0].op == "Concat":
        found.add(lengths_of(node.inputs[0].inputs[0].node))
    is_exposed = node.out() in heads or node.out(1) in heads or node.out(1) in readers
    if len(found) != 1 or is_exposed or node.flag("bidirectional"):
        return None
    [lengths] = found
    return None if lengths is None or node in upstream([lengths]) else lengths


def _marks_padding(node: Node, lengths: Value | None) -> bool:
    """Says whether fusing gave the operator one more input, which marks the padded steps.

    That input keeps the cell state as it is at each sequence's end.
    """
    sequence, weight = node.inputs[0], pieces(node.inputs[1], layer_of(node))["l0_i2h_weight"]
    if not lengths or (sequence.op, weight.op) != ("Concat", "Concat"):
        return False
    last = weight.inputs[-1]
    column = [x.node.number("value") for x in last.inputs[0].inputs] if last.inputs else []
    is_marker = last.op == "expand_dims" and tuple(column) == PADDING_WEIGHTS
    return is_marker and len(weight.inputs) == 2 and lengths_of(sequence.inputs[0].node) == lengths


def _as_module(
    node: Node,
    numbers: list[int],
    lengths: Value | None,
    is_marked: bool,
    readers: Mapping[Value, list[Node]],
    heads: list[Value],
) -> dict[Value, Value]:
    """Returns the replacements that turn an RNN operator into a module of the cells `numbers`."""
    # Packing changes the final states to those at each sequence's end, as the marker does.
    if not is_marked and (node.out(2) in readers or node.out(2) in heads):
        lengths = None
    sequence = node.inputs[0].inputs[0].inputs[0] if is_marked else node.inputs[0]
    module = node.copy([sequence, *node.inputs[2:], *filter(None, [lengths])])
    module.op = RECURRENT
    module.attrs.update({MODULE_WEIGHTS: str(numbers), "packed": str(bool(lengths))})
    for slot, state in enumerate(states_of(module), 1):
        module.shapes[slot], module.dtypes[slot] = state.shape, state.dtype
    found = {node.out(slot): module.out(slot) for slot in module.shapes}
    for reader in readers.get(node.out(), ()) if lengths else ():
        if reader.op == "SequenceLast":
            last = sliced(module.out(1), 0, len(numbers) - 1, len(numbers))
            found[reader.out()] = made("squeeze", [last], reader.out().shape, axis=0)
    return found
