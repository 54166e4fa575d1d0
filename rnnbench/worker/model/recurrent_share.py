"""Finds the recurrent parts' share of a profile.

MXNet's profiler sums by operator, and a cell's product has the same name as any other. So the
recurrent parts are profiled again on their own.
"""

from __future__ import annotations

from rnnbench.graph.ir.nodes import VARIABLE, Graph, Program, Value, variable
from rnnbench.graph.ir.shapes import annotate
from rnnbench.graph.readers.loading import Model
from rnnbench.graph.rewrite.fuse import fuse

from ..task import OperatorTime
from . import RECURRENT


def recurrent_parts_alone(program: Program, training: bool) -> Model | None:
    """Returns a model of the recurrent parts alone, or None if they cannot be cut out.

    The parts get made-up inputs where they read the rest of the graph. It changes `program`.
    """
    graph = program.graph
    annotate(graph)
    inside = {node for part in fuse(graph, training)[1] for node in part.nodes}
    nodes = graph.nodes()
    leaving = [x for node in nodes if node not in inside for x in node.inputs] + graph.heads
    heads = list(dict.fromkeys(value for value in leaving if value.node in inside))
    entering = [x for node in nodes if node in inside for x in node.inputs if x.node not in inside]
    cut: dict[Value, Value] = {
        value: variable(f"entering {index}", value.shape, value.node.dtype or "float32")
        for index, value in enumerate(dict.fromkeys(entering))
        if value.op != VARIABLE
    }
    if not heads or not all(value.has_shape for value in cut):
        return None
    alone = Graph(heads)
    alone.replace(cut)
    return Model(alone, program.weights, {})


def marked(whole: list[OperatorTime], alone: list[OperatorTime]) -> list[OperatorTime]:
    """Splits each operator's time in `whole` into the recurrent parts' share and the rest.

    `alone` is the profile of those parts. Their entries get the prefix `RECURRENT`.
    """
    found, by_name = [], {each.name: each for each in alone}
    for name, milliseconds, calls in whole:
        _, inside_ms, inside_calls = by_name.get(name, (name, 0.0, 0.0))
        inside_ms = milliseconds if inside_calls >= calls else min(inside_ms, milliseconds)
        if inside_calls:
            found.append(OperatorTime(RECURRENT + name, inside_ms, min(inside_calls, calls)))
        if inside_calls < calls:
            found.append(OperatorTime(name, milliseconds - inside_ms, calls - inside_calls))
    return found
