"""Follows a batch through a graph, to show that any other size would do as well.

A graph cannot say that its 0.25 was `1 / batch`. So any number may depend on the batch size.
"""

from __future__ import annotations

from typing import Container, Mapping

from ..ir.axis_rules import LAYERS, rules_for_inputs
from ..ir.nodes import VARIABLE, Graph, Node, Value, upstream
from ..ir.operators import REARRANGING
from ..ir.places import Place, Places, in_output, reshaped, routes_through

_SCALARS = ("scalar", "a_min", "a_max", "value", "on_value", "off_value", "temperature")


class Obstacle(Exception):
    """The size cannot be followed through this node."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.name} ({'a weight' if node.op == VARIABLE else node.op})")


def follow(graph: Graph, starts: Mapping[Node, Places], size: int) -> dict[Value, Places]:
    """Returns where the batch lies in each value that has it.

    Raises Obstacle at a node that combines samples, or that is not known to keep them apart.
    """
    found: dict[Value, Places] = {}
    for node in graph.nodes():
        given = [found.get(each, frozenset()) for each in node.inputs]
        places = _passed(node, given, size) if any(given) else starts.get(node)
        for slot in node.shapes if places else ():
            found[node.out(slot)] = in_output(node, slot, places or frozenset())
    return found


def _passed(node: Node, given: list[Places], size: int) -> Places:
    """Returns where the batch lies in the node's output, given where it lies in each input."""
    if node.op in ("Reshape", "Flatten"):
        return frozenset(_through_reshape(node, place, size) for place in given[0])
    routes = routes_through(node, given[0], size)
    if routes is None:
        raise Obstacle(node)
    moved: list[Places] = []
    for places, (to, mixed) in zip(given, routes):
        if not all(x.axis in to and x.axis not in mixed for x in places):
            raise Obstacle(node)
        moved.append(frozenset(x._replace(axis=to[x.axis]) for x in places if x.axis in to))
    result = frozenset().union(*moved)
    # Each input must have the size wherever the result has, unless it is broadcast there.
    for value, places, (to, _) in zip(node.inputs, moved, routes):
        lacking = {x.axis for x in result - places}
        sizes = [value.shape[axis] for axis in to if to[axis] in lacking]
        if sizes and (max(sizes) > 1 or not node.op.startswith("broadcast_")):
            raise Obstacle(node)
    if len(result) > 1:
        raise Obstacle(node)
    return result


def _through_reshape(node: Node, before: Place, size: int) -> Place:
    after = reshaped(node, before, size)
    if after is None:
        raise Obstacle(node)
    return after


def check_numbers(graph: Graph, in_cells: Container[Node]) -> None:
    """Raises Obstacle for a node with a number or a weight that may depend on the batch size.

    It also checks the nodes that the batch does not pass through.
    """
    nodes = graph.nodes()
    operators = [node for node in nodes if node.op == "RNN"]
    layout = set(upstream(node.inputs[1] for node in operators))
    states = {x.node for node in operators for x in node.inputs[2:] if x.op == "_zeros"}
    for node in nodes:
        if node.op == VARIABLE or node in in_cells or node in states:
            continue
        if node in layout:
            if not _only_arranges(node):
                raise Obstacle(node)
            continue
        if node.op == "_zeros":
            continue
        data = node.inputs[: 1 if node.op in (*LAYERS, "RNN") else None]
        weights = [x.node for x in data if x.node.is_weight and x.node not in in_cells]
        if weights:
            raise Obstacle(weights[0])
        has_scalar = any(node.attrs.get(name, "None") != "None" for name in _SCALARS)
        if rules_for_inputs(node) is None or (has_scalar and not _fills_with_zero(node)):
            raise Obstacle(node)


def _only_arranges(node: Node) -> bool:
    """Says whether the node only moves, adds, negates or zero-fills weights.

    A forget bias, or any factor but -1, does not count as that.
    """
    if node.op in ("_full", "_mul_scalar"):
        return node.number("value") == 0 and node.number("scalar", -1) == -1
    return node.op in (*REARRANGING, "add_n", "_rnn_param_concat", "_zeros")


def _fills_with_zero(node: Node) -> bool:
    """Says whether it is a `SequenceMask` or a `one_hot` with its default fill values."""
    is_plain = not node.number("value") and not node.number("off_value")
    return node.op in ("SequenceMask", "one_hot") and is_plain and node.number("on_value", 1) == 1
