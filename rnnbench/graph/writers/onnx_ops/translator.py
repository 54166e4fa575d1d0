"""Walks a graph, and calls each operator's translation."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any, Container, Mapping

from ...ir.errors import Unsupported
from ...ir.nodes import Array, Graph, Node, Value
from ...ir.sizes import Sizes, set_shapes
from ..attributes import growth
from ..onnx_builder import Builder, fingerprint
from ..operator_table import Translations
from ..walk import GraphWalk

TRANSLATIONS = Translations()
"""From the translator, the node and its inputs' names, to the name of each output."""
translates = TRANSLATIONS.register


@dataclass
class Int8Parts:
    """A part is known by its weight, which is the same wherever the graph uses it."""

    kept: Container[Any] = ()
    """Those that stay in float32."""
    titles: dict[Any, str] = field(default_factory=dict)
    """Filled in as the graph is written: all that are large enough to gain."""


class Translator(Builder, GraphWalk):
    """Sizes are read as the model runs, so that the file takes whatever the graph does."""

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, Array],
        sizes: Sizes,
        prefix: str,
        int8: Int8Parts | None = None,
    ) -> None:
        Builder.__init__(self, prefix)
        GraphWalk.__init__(self, TRANSLATIONS)
        self.weights, self.sizes = weights, sizes
        self.int8 = int8
        self.draws = itertools.count()
        """Numbers the random nodes."""
        resized = set_shapes(graph.copy(), sizes.distinct)
        self.twins = dict(zip(graph.nodes(), resized.nodes()))
        """Each node at other sizes, which shows which of its own sizes are fixed."""

    def _names_for(self, node: Node, outputs: list[str]) -> dict[Value, str]:
        return {node.out(slot): name for slot, name in enumerate(outputs)}

    def takes_int8(self, title: str, weight: Array, gains: bool) -> bool:
        if self.int8 is None or not gains:
            return False
        self.int8.titles.setdefault(key := fingerprint(weight), title)
        return key not in self.int8.kept

    def twin(self, value: Value) -> Value:
        return self.twins[value.node].out(value.slot)

    def is_fixed(self, value: Value, axis: int) -> bool:
        return value.shape[axis] == self.twin(value).shape[axis]

    def inferred_shape(self, node: Node) -> str:
        """Of a node such as `zeros`, whose open sizes MXNet infers from the nodes that read it."""
        pairs = zip(node.out().shape, self.twin(node.out()).shape)
        if not node.out().has_shape:
            raise Unsupported("its shape is not known")
        return self.joined(self._scaled(*each) for each in pairs)

    def _scaled(self, size: int, other: int) -> int | str:
        factor, axes = growth(self.sizes, size, other)
        if not axes:
            return size
        product = self.integers(factor.numerator)
        for name, axis in axes:
            product = self.Mul(product, self.size(name, axis))
        return self.Div(product, self.integers(factor.denominator))
