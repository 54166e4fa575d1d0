"""Traces any Gluon cell over some time steps, rewrites that graph, and compiles it."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from rnnbench.base.arrays import Shape
from rnnbench.base.errors import ModelError, Unsupported, summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.ir.nodes import VARIABLE, Graph, Node, apply
from rnnbench.graph.ir.operators import allows_static_shape
from rnnbench.graph.ir.shapes import annotate, symbol_of
from rnnbench.graph.readers import live
from rnnbench.graph.readers.copying import copy_of
from rnnbench.graph.readers.left_behind import Attributes
from rnnbench.graph.readers.repeatable import NotRepeatable, observe
from rnnbench.graph.rewrite.frozen import separate_biases
from rnnbench.graph.rewrite.hoist import hoist_looped, hoist_unrolled

from .cell_trials import reset
from .kept_values import KEEPS_MORE, Kept, Place, StepsDiffer, find_kept

SEQUENCE = "rnnbench_sequence"
CELL_METHODS = ("reset",)
"""The methods of a cell that tracing calls, beside the cell itself."""


class Unrolled(NamedTuple):
    graph: Graph
    """The graph, whose heads are the output sequence, the last states and any states' histories."""
    steps: Node
    """The node that splits the sequence into its steps."""


def state_names(count: int) -> list[str]:
    return [f"rnnbench_state{number}" for number in range(count)]


def _step(cell: Any) -> list[Any]:
    """Calls the cell once on symbolic variables, and returns its output and its new states."""
    inputs = mx.sym.split(mx.sym.var(SEQUENCE), 1, axis=0, squeeze_axis=True)
    output, states = cell(inputs, list(map(mx.sym.var, state_names(len(cell.state_info())))))
    return [output, *states]


def _symbols(cell: Any, steps: int, kept: Sequence[Place] = (), with_history: bool = False) -> Any:
    """Traces a copy of the cell over `steps` steps, and returns the results as one symbol.

    They are the output, the last states and, `with_history`, each state at every step. What the
    cell keeps in the places `kept` counts as further states. Raises NotRepeatable if no graph can
    hold what the cell does.
    """
    twin, count = copy_of(cell, own_arrays=False), len(cell.state_info())

    def call() -> Any:
        inputs = mx.sym.split(mx.sym.var(SEQUENCE), steps, axis=0, squeeze_axis=True)
        given = list(map(mx.sym.var, state_names(count + len(kept))))
        if kept:
            _step(twin)  # the first step fills those places
        for place, symbol in zip(kept, given[count:]):
            place.set(twin, symbol)
        states, by_step = given[:count], []
        for step in range(steps):
            output, states = twin(inputs[step], list(states))
            by_step.append([output, *states] if with_history else [output])
        last = [*states, *(place.get(twin) for place in kept)]
        reset(twin)
        output, *histories = (mx.sym.stack(*each) for each in zip(*by_step))
        return mx.sym.Group([output, *last, *histories])

    reset(twin)
    return observe(twin, call, CELL_METHODS, live.structure_of).result


def step_graph(cell: Any) -> Graph:
    return live.graph_of(_symbols(cell, 1))


def why_not_hybridizable(cell: Any) -> str:
    """Says why the cell cannot be hybridized, or returns an empty text if it can."""
    if not isinstance(cell, mx.gluon.HybridBlock):
        return "it is not a HybridRecurrentCell"
    try:
        _symbols(cell, 2)
    except NotRepeatable as error:
        return str(error)
    except Exception as error:  # the user's code may raise anything
        return f"on symbols it raises {summarize(error)}"
    return ""


def left_after_reset(cell: Any) -> set[str]:
    """Returns the attributes in which a step leaves an array that `reset` does not clear."""
    twin = copy_of(cell, own_arrays=False)
    reset(twin)
    before = Attributes(twin)
    _step(twin)
    reset(twin)
    return before.written() & before.holding_symbols()


def kept_by(cell: Any) -> Kept:
    """Finds what the cell keeps beside its states. Raises StepsDiffer."""
    twin = copy_of(cell, own_arrays=False)
    reset(twin)
    return find_kept(twin, lambda: _step(twin))


def why_steps_differ(cell: Any) -> str:
    """Says why repeating one step's graph would not compute the cell, or returns an empty text."""
    try:
        return KEEPS_MORE if kept_by(cell).places else ""
    except StepsDiffer as error:
        return str(error)


def why_not_loopable(cell: Any) -> str:
    """Says why the cell cannot run in MXNet's loop. Empty if it can."""
    if obstacle := why_steps_differ(cell):
        return obstacle
    graph = step_graph(cell)
    if any("BatchNorm" in node.op for node in graph.nodes()):
        return "MXNet's loop does not update a batch norm's statistics"
    if not {SEQUENCE, *state_names(len(cell.state_info()))} <= graph.variables().keys():
        return "MXNet's loop needs a cell that reads its input and all its states"
    return ""


def unroll(
    cell: Any,
    shapes: Sequence[Shape],
    dtype: Any,
    kept: Sequence[Place] = (),
    with_history: bool = False,
) -> Unrolled:
    """Traces the cell at the shapes of the sequence and of each state.

    Raises MXNetError if they do not fit.
    """
    graph = live.graph_of(_symbols(cell, shapes[0][0], kept, with_history))
    if SEQUENCE not in graph.variables():
        raise ModelError("the cell does not read its input")
    annotate_for(graph, cell, shapes, dtype)
    return Unrolled(graph, graph.readers()[graph.variables()[SEQUENCE].out()][0])


def annotate_for(graph: Graph, cell: Any, shapes: Sequence[Shape], dtype: Any) -> None:
    """Infers all shapes and types from those of the sequence, the states and the parameters."""
    given = dict(zip([SEQUENCE, *state_names(len(shapes) - 1)], shapes))
    parameters = cell.collect_params()
    for name, node in graph.variables().items():
        if name in given:
            node.shapes[0], node.dtype = given[name], np.dtype(dtype).name
        elif name in parameters:
            node.is_weight, node.dtype = True, np.dtype(parameters[name].dtype).name
            if all(parameters[name].shape or (0,)):
                node.shapes[0] = tuple(parameters[name].shape)
        else:
            raise ModelError(f"the cell reads {name}, which is not among its parameters")
    annotate(graph)


class Rewritten(NamedTuple):
    graph: Graph
    note: str = ""


def hoisted(unrolled: Unrolled) -> Rewritten:
    """Moves the work on the input out of the unrolled steps, to do it once for all of them."""
    moved = hoist_unrolled(*unrolled)
    return Rewritten(unrolled.graph, "" if moved else "nothing in this cell could be hoisted")


def looped(unrolled: Unrolled) -> Rewritten:
    """Hoists a trace of one step, and makes a loop of it. The result takes any number of steps."""
    variables = unrolled.graph.variables()
    states = [variables[name].out() for name in state_names(len(unrolled.graph.heads) - 1)]
    return Rewritten(hoist_looped(*unrolled, states))


def fused(unrolled: Unrolled) -> Rewritten:
    """Replaces the unrolled steps with the RNN operator, or raises Unsupported."""
    from rnnbench.graph.rewrite.fuse import fuse  # which a timed worker seldom needs

    graph, parts = fuse(unrolled.graph, training=True)
    obstacles = [part.reason for part in parts if part.reason]
    if obstacles or not parts:
        cause = f": {obstacles[0]}" if obstacles else ""
        raise Unsupported(f"it is not a stock cell, so it has no fused kernel{cause}")
    return Rewritten(graph)


class CompiledGraph:
    """A graph that is ready to run. It reads the cell's own parameters on every call."""

    def __init__(self, graph: Graph, cell: Any, flags: Mapping[str, Any]) -> None:
        """Compiles the graph with the `flags` of `hybridize`, for the weights frozen now."""
        self._parameters, flags = cell.collect_params(), dict(flags)
        frozen = {name for name, each in self._parameters.items() if each.grad_req == "null"}
        if frozen and any(each.grad_req != "null" for each in self._parameters.values()):
            separate_biases(graph, frozen)
        # MXNet wants each result in an array of its own.
        graph.heads = [apply("_copy", x) if x.op == VARIABLE else x for x in graph.heads]
        if not (flags.get("static_alloc") and allows_static_shape(graph)):
            flags["static_shape"] = False
        symbol = symbol_of(graph)
        self.names = names = symbol.list_inputs()
        flags["param_indices"] = [n for n, x in enumerate(names) if x in self._parameters]
        flags["data_indices"] = [n for n, x in enumerate(names) if x not in self._parameters]
        self._operator = mx.nd.CachedOp(symbol, list(flags.items()))

    def __call__(self, given: Mapping[str, Any], ctx: Any) -> list[Any]:
        with ctx:
            results = self._operator(
                *(given[x] if x in given else self._parameters[x].data(ctx) for x in self.names)
            )
        return results if isinstance(results, list) else [results]
