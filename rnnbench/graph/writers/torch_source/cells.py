"""RNN operators that take one step become calls of a cell."""

from __future__ import annotations

from collections import Counter

from ...ir.nodes import Graph, Node
from ...rewrite.single_steps import ONE_STEP
from .sized import CELL, MODULE_WEIGHTS, RECURRENT


def make_cells(graph: Graph) -> None:
    """Replaces each RNN operator that takes one step by a cell, in place.

    A step whose weights a whole layer uses too calls that layer instead.
    """
    recurrent = [node for node in graph.nodes() if node.op in (RECURRENT, "RNN")]
    in_layers = Counter(x.attrs.get(MODULE_WEIGHTS) for x in recurrent if not x.flag(ONE_STEP))
    readers, replacements = graph.readers(), {}
    for node in (x for x in recurrent if x.flag(ONE_STEP)):
        if node.op == "RNN" or not in_layers[node.attrs[MODULE_WEIGHTS]]:
            cell = _cell(node)
            for slot in (1, 2):
                for squeeze in readers.get(node.out(slot), ()):
                    replacements[squeeze.out()] = cell.out(slot - 1)
    graph.replace(replacements)


def _cell(node: Node) -> Node:
    """Returns the cell's node for an RNN operator of one step.

    Its inputs are the step's input, the states and, unless a module holds them, the weights.
    """
    count = 2 + (node.attrs["mode"] == "lstm")
    cell = node.copy([*(each.inputs[0] for each in node.inputs[:count]), *node.inputs[count:]])
    cell.op = CELL
    cell.shapes = dict(enumerate(each.shape for each in cell.inputs[1:count]))
    cell.dtypes = dict.fromkeys(cell.shapes, cell.inputs[0].dtype)
    return cell
