"""Walks a graph, and calls each operator's translation."""

from __future__ import annotations

import itertools
from fractions import Fraction
from math import prod
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence, TypeVar

from ...errors import Unsupported
from ...nodes import VARIABLE, Array, Graph, Node, Value
from ...sizes import Sizes, set_shapes
from ..onnx_builder import Builder

Function = TypeVar("Function", bound=Callable[..., Any])


class Translation(NamedTuple):
    write: Callable[..., Any]
    """From the translator, the node and its inputs' names, to the name of each output."""
    module: str


TRANSLATIONS: dict[str, Translation] = {}


def translates(*ops: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(ops, Translation(function, function.__module__)))
        return function

    return register


class Translator(Builder):
    """Sizes are read as the model runs, so that the file takes whatever the graph does."""

    def __init__(
        self, graph: Graph, weights: Mapping[str, Array], sizes: Sizes, prefix: str
    ) -> None:
        super().__init__(prefix)
        self.weights, self.sizes = weights, sizes
        self.problems: list[tuple[Node, str]] = []
        """The nodes that could not be written, each with the reason."""
        resized = set_shapes(graph.copy(), sizes.distinct)
        self.twins = dict(zip(graph.nodes(), resized.nodes()))
        """Each node at other sizes, which shows which of its own sizes are fixed."""
        self._read = {*graph.readers(), *graph.heads}

    def translate(self, graph: Graph, variables: Mapping[Node, str]) -> list[str]:
        """Gives the names of the heads. It goes on past a problem, to list them all."""
        names: dict[Value, str] = {}
        self._read |= {*graph.readers(), *graph.heads}
        for node in graph.nodes():
            try:
                outputs = [variables[node]] if node.op == VARIABLE else self._write(node, names)
            except Unsupported as error:
                self.problems.append((node, str(error)))
            else:
                names.update((node.out(slot), name) for slot, name in enumerate(outputs))
        return [names.get(head, "") for head in graph.heads]

    def _write(self, node: Node, names: Mapping[Value, str]) -> Sequence[str]:
        if node.op not in TRANSLATIONS:
            raise Unsupported("")
        if not all(each.has_shape for each in node.inputs):
            if self.problems:
                return []
            raise Unsupported("the shape of its input is not known")
        made = TRANSLATIONS[node.op].write(self, node, *(names.get(x, "") for x in node.inputs))
        outputs: list[str] = [made] if isinstance(made, str) else made
        if any(node.out(slot) in self._read for slot in node.shapes if slot >= len(outputs)):
            raise Unsupported("one of its optional outputs is used")
        return outputs

    def twin(self, value: Value) -> Value:
        return self.twins[value.node].out(value.slot)

    def is_fixed(self, value: Value, axis: int) -> bool:
        return value.shape[axis] == self.twin(value).shape[axis]

    def inferred_shape(self, node: Node) -> str:
        """Of a node such as `zeros`, whose open sizes MXNet infers from the nodes that read it."""
        pairs = zip(node.out().shape, self.twin(node.out()).shape)
        if not node.out().has_shape:
            raise Unsupported("its shape is not known")
        return self.joined(self._scaled(size, Fraction(other, size)) for size, other in pairs)

    def _scaled(self, size: int, growth: Fraction) -> int | str:
        """A size that grows as some of the inputs' free sizes do together."""
        sizes = self.sizes
        axes = [group[0] for group in sizes.groups]
        growths = {x: Fraction(sizes.size(x, sizes.distinct), sizes.size(x)) for x in axes}
        for chosen in _subsets(axes):
            if prod(map(growths.__getitem__, chosen)) != growth:
                continue
            if not chosen:
                return size
            product = self.integers(size)
            for name, axis in chosen:
                product = self.Mul(product, self.size(name, axis))
            return self.Div(product, self.integers(prod(map(sizes.size, chosen))))
        raise Unsupported("its shape does not follow from the inputs' sizes")


def _subsets(items: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (each for count in range(4) for each in itertools.combinations(items, count))
