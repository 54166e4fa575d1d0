"""Refuses the shapes at which MXNet would run a graph past its arrays, and end the process."""

from __future__ import annotations

from typing import Any, Mapping

from rnnbench.base.arrays import Shape
from rnnbench.graph.ir.nodes import Graph
from rnnbench.graph.ir.shapes import annotate
from rnnbench.graph.ir.sizes import UNCHECKED, Inference

_MOST_KEPT = 4096


class ShapeCheck:
    """Checks that each Reshape of a graph fits given input shapes.

    A compiled graph's Reshape does not count its elements, as it does in a block's own code.
    """

    def __init__(self, graph: Graph) -> None:
        self._document = graph.to_json()
        self._variables = {
            name: (node.out().shape, node.dtype, node.is_weight)
            for name, node in graph.variables().items()
        }
        self._inference: Inference | None = None
        self._safe: set[tuple[Shape, ...]] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inference": None}

    def problem(self, shapes: Mapping[str, Shape]) -> str:
        """Says why the graph would overrun an array at these shapes, or returns an empty text.

        It is also empty where MXNet refuses the shapes, since its error names the node.
        """
        key = tuple(shapes.values())
        if key in self._safe:
            return ""
        if self._inference is None:
            graph = Graph.from_json(self._document)
            for name, node in graph.variables().items():
                node.shapes[0], node.dtype, node.is_weight = self._variables[name]
            annotate(graph)
            self._inference = Inference(graph)
        if self._inference.problem(shapes) == UNCHECKED:
            return "its reshapes or its weights do not fit those sizes"
        if len(self._safe) < _MOST_KEPT:
            self._safe.add(key)
        return ""
