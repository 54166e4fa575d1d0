"""How large a model is, and about how much memory it takes to run."""

from __future__ import annotations

import math
from typing import Mapping

from ..ir.nodes import Graph

_NODE_BYTES = 1e4
_TRIALS = 16
"""About how many sets of inputs and outputs a check holds at once."""


def count_values(graph: Graph) -> int:
    """Returns the number of elements in all the inputs and nodes' results of one call."""
    nodes = (node for node in graph.nodes() if not node.is_weight)
    return sum(math.prod(shape) for node in nodes for shape in node.shapes.values())


def bytes_to_run(size: Mapping[str, int], item_bytes: int, training: bool) -> float:
    """Estimates the memory of one call, from counts of `weights`, `values` and `nodes`."""
    # Inference reuses the memory of values that are no longer needed.
    copies_of_weights, copies_of_values = (10, 2.0) if training else (6, 0.5)
    elements = size["weights"] * copies_of_weights + size["values"] * copies_of_values
    return elements * item_bytes + size["nodes"] * _NODE_BYTES


def bytes_to_convert(graph: Graph, weights: int, item_bytes: int, training: bool) -> float:
    """Estimates the memory of a conversion.

    Its checks run the original beside its translation, and keep each trial's results.
    """
    size = {"weights": weights, "values": count_values(graph), "nodes": len(graph.nodes())}
    inputs = [graph.variables()[name].out() for name in graph.input_names()]
    ends = sum(math.prod(value.shape) for value in (*inputs, *graph.heads))
    return 2 * bytes_to_run(size, item_bytes, training) + _TRIALS * ends * item_bytes
