"""Walks a graph, and calls each operator's translation."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, field
from typing import Any, Container, Mapping

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ...ir.equal_sizes import EqualSizes, Place
from ...ir.nodes import Axis, Graph, Node, Value, upstream
from ...ir.operator_table import Translations
from ...ir.sizes import Sizes
from .. import onnx_int8
from ..bounds import Bound, bounds, given_states
from ..onnx_builder import Builder, fingerprint
from ..walk import GraphWalk

TRANSLATIONS = Translations()
"""From the translator, the node and its inputs' names, to the name of each output."""
translates = TRANSLATIONS.register
_MAGNIFYING = (
    *("log", "log2", "log10", "reciprocal", "rsqrt", "_rdiv_scalar", "_power_scalar"),
    *("elemwise_div", "broadcast_div", "L2Normalization"),
)


@dataclass
class Int8Parts:
    """The parts of a model that take int8.

    A part is known by its weight, which is the same wherever the graph uses it.
    """

    kept: Container[Any] = ()
    """The products that stay in float32, and the first states that may not be taken as bounded."""
    titles: dict[Any, str] = field(default_factory=dict)
    """The title of each part that may take int8, filled in as the graph is written."""
    longest: Mapping[Axis, int] = field(default_factory=dict)
    """The largest size that the file takes on an axis along which its error can build up."""


class Translator(Builder, GraphWalk):
    """Writes a graph's nodes as ONNX.

    Sizes are read as the model runs, so that the file takes whatever the graph does.
    """

    def __init__(
        self,
        weights: Mapping[str, Array],
        sizes: Sizes,
        prefix: str,
        int8: Int8Parts | None = None,
    ) -> None:
        Builder.__init__(self, prefix)
        GraphWalk.__init__(self, TRANSLATIONS)
        self.weights, self.sizes = weights, sizes
        self.int8 = int8
        self.bounded_states: set[str] = set()
        """The inputs that must lie within ±1, for the products that took int8."""
        self._bounds: dict[Value, Bound] = {}
        self.draws = itertools.count()
        """Numbers the random nodes."""
        self.twins: dict[Node, Node] = {}
        """Each node at other sizes, which shows which of its own sizes are fixed."""
        self.magnified: set[Node] = set()
        """The nodes whose smallest values matter, as under a logarithm."""
        self._shapes: dict[Node, list[int | Place]] = {}

    def translate_with(self, graph: Graph, twin: Graph, variables: Mapping[Node, str]) -> list[str]:
        """Translates the graph, and returns the names of its outputs.

        `twin` is the same graph at other sizes, which shows which sizes are fixed.
        """
        if self.int8 is not None:
            # A loop's body comes later, and its variables cannot be checked as the inputs can.
            states = set() if self.twins else given_states(graph)
            stored = {} if self.twins else self.weights
            self._bounds.update(
                bounds(graph, stored, {x for x in states if x not in self.int8.kept})
            )
        self.twins.update(zip(graph.nodes(), twin.nodes()))
        self.magnified.update(upstream(x.out() for x in graph.nodes() if x.op in _MAGNIFYING))
        equal = EqualSizes(graph, twin)
        for node in equal.open:
            with contextlib.suppress(Unsupported):  # its translation reports that
                self._shapes[node] = equal.shape_of(node)
        # The values whose sizes are read are translated first.
        shapes = (self._shapes.get(node, ()) for node in equal.open)
        read = {x[0] for shape in shapes for x in shape if not isinstance(x, int)}
        first = [x.out(n) for x in graph.nodes() for n in x.shapes if x.out(n) in read]
        return self.translate(Graph([*first, *graph.heads]), variables)[len(first) :]

    def _names_for(self, node: Node, outputs: list[str]) -> dict[Value, str]:
        return {node.out(slot): name for slot, name in enumerate(outputs)}

    def takes_int8(self, title: str, weight: Array, x: Value) -> bool:
        """Says whether the product of a large weight and `x` is quantized.

        It also records the title of each product that could be.
        """
        if self.int8 is None or x not in self._bounds or not onnx_int8.suits(weight):
            return False
        self.int8.titles.setdefault(key := fingerprint(weight), title)
        return key not in self.int8.kept and self.is_bounded(x)

    def is_bounded(self, x: Value) -> bool:
        """Says whether the value is bounded, and notes the inputs that the file must then check."""
        self.bounded_states |= self._bounds.get(x, Bound()).states
        return x in self._bounds

    def twin(self, value: Value) -> Value:
        """Returns the same value in the copy of the graph that has other sizes."""
        return self.twins[value.node].out(value.slot)

    def is_fixed(self, value: Value, axis: int) -> bool:
        return value.shape[axis] == self.twin(value).shape[axis]

    def inferred_shape(self, node: Node) -> str:
        """Builds the shape of a node such as `zeros`, which MXNet infers from its readers."""
        if node not in self._shapes:
            raise Unsupported("no earlier value is known to have its shape")
        sizes = self._shapes[node]
        return self.joined(
            x if isinstance(x, int) else self.size(self.name(x[0]), x[1]) for x in sizes
        )
