"""The walk over a graph that the translations to ONNX and to PyTorch share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Mapping

from rnnbench.base.errors import Unsupported

from ..ir.attributes import ranking_kind
from ..ir.nodes import VARIABLE, Graph, Node, Value
from ..ir.operator_table import ROUNDING, Translations

REFUSED_NAN = "cannot_follow_MXNet_on_a_NaN"
REFUSED_LENGTH = "cannot_follow_MXNet_on_a_length_past_the_axis"
REFUSED_TIE = "cannot_follow_MXNet_on_a_tie"
"""What a file's error says where MXNet's result is an accident of its kernel."""
STABLE_UP_TO = 15
"""The longest axis on which MXNet's sort keeps tied values in their order."""


def drops_nan(node: Node) -> bool:
    """Says whether the node is oneDNN's relu, which turns NaN into 0, as `relu` does not."""
    return (node.op, node.attrs.get("act_type"), node.dtype) == ("Activation", "relu", "float32")


def pools_what_may_be_nan(node: Node) -> bool:
    """Says whether a pooling node's input may hold a NaN."""
    return node.dtype.startswith("float") and not drops_nan(node.inputs[0].node)


def rounds_in_float64(node: Node) -> bool:
    """Says whether MXNet computes the node in float64, which rounds an integer past 2**53."""
    return node.dtype == "int64" and node.op in ("abs", *ROUNDING)


class GraphWalk(ABC):
    """Translates a graph node by node.

    It goes on past a node that cannot be translated, so that all of them can be listed.
    """

    def __init__(self, translations: Translations) -> None:
        self._translations = translations
        self.problems: list[tuple[Node, str]] = []
        """The nodes that could not be written, each with the reason."""
        self.read: set[Value] = set()
        """The values that a node or an output uses."""
        self.computed_from: set[Value] = set()
        """The values that a node uses, or that a loop's body passes on."""
        self._value_names: dict[Value, str] = {}

    @abstractmethod
    def _names_for(self, node: Node, outputs: list[str]) -> dict[Value, str]:
        """Turns what a node's translation gave into the names by which later nodes read it."""

    def name(self, value: Value) -> str:
        """Returns the name of a translated value, or "" if it has none."""
        return self._value_names.get(value, "")

    def _name_of_variable(self, node: Node) -> str:
        """Names a variable that `translate` was given no name for."""
        raise KeyError(node.name)

    def translate(self, graph: Graph, variables: Mapping[Node, str]) -> list[str]:
        """Translates the graph's nodes, and returns the names of its outputs."""
        self.computed_from |= {*graph.readers(), *(graph.heads if self.read else ())}
        self.read |= {*graph.readers(), *graph.heads}
        for node in graph.nodes():
            try:
                if node.op == VARIABLE:
                    names = {node.out(): variables.get(node) or self._name_of_variable(node)}
                else:
                    names = self._names_for(node, self._translated(node))
                self._value_names.update(names)
            except Unsupported as error:
                self.problems.append((node, str(error)))
        return list(map(self.name, graph.heads))

    def _translated(self, node: Node) -> list[str]:
        """Calls the node's translation and returns its outputs, or raises Unsupported."""
        if node.op not in self._translations:
            raise Unsupported("")
        if not all(each.has_shape for each in node.inputs):
            if self.problems:
                return []
            raise Unsupported("the shape of its input is not known")
        made = self._translations[node.op](self, node, *map(self.name, node.inputs))
        outputs: list[str] = [made] if isinstance(made, str) else made
        if any(node.out(slot) in self.read for slot in node.shapes if slot >= len(outputs)):
            raise Unsupported("one of its optional outputs is used")
        return outputs

    def tied_ranks(self, node: Node) -> tuple[int, int | None] | None:
        """Returns the span of ranks in which a tie would change what is computed from a ranking.

        Returns None if no tie would. Where only the best is taken, MXNet takes the first of those
        that tie, as other runtimes do.
        """
        kind, count = ranking_kind(node), node.integer("k")
        if kind == "value" or count == 1 or node.out(int(kind == "both")) not in self.computed_from:
            return None
        if count < 1:
            return None if kind == "mask" else (0, None)
        return count - 1 if kind == "mask" else 0, count + 1

    def blame_the_loop(self, known: int) -> None:
        """Raises the problems after the first `known`, which are in a loop's body, as one."""
        if problems := self.problems[known:]:
            del self.problems[known:]
            reasons = dict.fromkeys(f"{x.op}: {why}" if why else x.op for x, why in problems)
            raise Unsupported(f"its body has {'; '.join(reasons)}")
