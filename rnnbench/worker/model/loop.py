"""A `_foreach` node, with its body's variables matched to the node's inputs."""

from __future__ import annotations

from .graph import Graph, Node, Value


class Loop:
    def __init__(self, node: Node) -> None:
        self.body = Graph.from_json(node.subgraphs[0])
        self.outputs = node.integer("num_out_data")
        """The body's first heads are stacked over time; the rest are the next states."""
        variables, inputs = list(self.body.variables().values()), iter(node.inputs)

        def take(attribute: str) -> dict[Node, Value]:
            return {variables[position]: next(inputs) for position in node.integers(attribute)}

        self.data = take("in_data_locs")
        self.states = take("in_state_locs")
        self.shared = take("remain_locs")
        self.bound = {**self.data, **self.states, **self.shared}
        for inner, outer in self.bound.items():
            inner.shapes[0] = outer.shape[1:] if inner in self.data else outer.shape
            inner.dtype, inner.is_weight = outer.node.dtype, outer.node.is_weight
