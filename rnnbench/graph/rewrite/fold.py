"""Computes once the weights that a graph would rearrange on every call of inference."""

from __future__ import annotations

import itertools

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import gluon_array, mx

from ..ir.nodes import VARIABLE, Graph, Value, variable
from ..ir.operators import constant_nodes
from ..ir.shapes import symbol_of
from .patterns import rewrite

_WEIGHT_INPUTS = {"RNN": slice(1, 2), "FullyConnected": slice(1, 3)}


@rewrite("fold weights")
def fold_weights(graph: Graph, weights: dict[str, Array]) -> dict[str, Array]:
    """Computes the rearranged weights, changes the graph to take them, and returns all weights."""
    constants, taken = constant_nodes(graph), set(graph.variables())
    computed: dict[Value, str] = {}
    for node in graph.nodes():
        for value in node.inputs[_WEIGHT_INPUTS.get(node.op, slice(0))]:
            if value.node in constants and value.op != VARIABLE and value not in computed:
                names = (f"{node.name}_{number}_weight" for number in itertools.count())
                computed[value] = next(name for name in names if name not in taken)
                taken.add(computed[value])
    weights, replacements = dict(weights), {}
    for (value, name), array in zip(computed.items(), _evaluate(Graph(computed), weights)):
        weights[name] = array
        replacements[value] = variable(name, array.shape, array.dtype.name, is_weight=True)
    graph.replace(replacements)
    return {name: weights[name] for name, node in graph.variables().items() if node.is_weight}


def _evaluate(graph: Graph, weights: dict[str, Array]) -> list[Array]:
    if not graph.heads:
        return []
    symbol = symbol_of(graph)
    given = [gluon_array(weights[name], mx.cpu()) for name in symbol.list_inputs()]
    outputs = mx.nd.CachedOp(symbol)(*given)
    return [each.asnumpy() for each in (outputs if len(graph.heads) > 1 else [outputs])]
