"""Traces any Gluon cell over some time steps, rewrites that graph, and runs it."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np

from rnnbench.graph.ir.errors import ModelError, Unsupported, summarize
from rnnbench.graph.ir.mxnet_api import mx
from rnnbench.graph.ir.nodes import Graph, Node, Shape, collector_paused
from rnnbench.graph.ir.operators import allows_static_shape
from rnnbench.graph.ir.shapes import annotate, symbol_of
from rnnbench.graph.readers import live
from rnnbench.graph.readers.copying import blocks_of, copy_of
from rnnbench.graph.readers.left_behind import Attributes
from rnnbench.graph.readers.plain_values import PlainValues
from rnnbench.graph.readers.repeatable import NotRepeatable, observe
from rnnbench.graph.readers.sizes_read import Watched
from rnnbench.graph.rewrite.frozen import separate_biases
from rnnbench.graph.rewrite.hoist import hoist_looped, hoist_unrolled

from .cell_trials import reset

SEQUENCE = "rnnbench_sequence"
CELL_METHODS = ("reset",)
"""What we run of a cell, beside its call, to make a graph."""
_MOST_GRAPHS = 64
_MOST_STATIC_GRAPHS = 4
"""Each keeps its memory between calls, so data of many lengths would fill the machine."""


class Traced(NamedTuple):
    graph: Graph
    """Its heads are the output sequence, and then the last states."""
    steps: Node
    """This node splits the sequence into its steps."""


def state_names(count: int) -> list[str]:
    return [f"rnnbench_state{number}" for number in range(count)]


def _symbols(cell: Any, steps: int) -> Any:
    """Traces a copy of the cell. Raises NotRepeatable if no graph can hold what it does."""
    twin = copy_of(cell, own_arrays=False)

    def call() -> Any:
        inputs = mx.sym.split(mx.sym.var(SEQUENCE), steps, axis=0, squeeze_axis=True)
        states, outputs = list(map(mx.sym.var, state_names(len(twin.state_info())))), []
        for step in range(steps):
            output, states = twin(inputs[step], list(states))
            outputs.append(output)
        reset(twin)
        return mx.sym.Group([mx.sym.stack(*outputs), *states])

    reset(twin)
    return observe(twin, call, CELL_METHODS, live.structure_of).result


def step_graph(cell: Any) -> Graph:
    return live.graph_of(_symbols(cell, 1))


def why_not_hybridizable(cell: Any) -> str:
    """Returns the cause, or an empty text if the cell can be hybridized."""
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
    twin(mx.sym.var(SEQUENCE), list(map(mx.sym.var, state_names(len(twin.state_info())))))
    reset(twin)
    return before.written() & before.holding_symbols()


class _LateStep(Watched):
    """A step's number, which stays as it is when Gluon counts the step."""

    def __iadd__(self, _: Any) -> Any:  # type: ignore[misc]
        return self


def why_not_loopable(cell: Any) -> str:
    """MXNet's loop traces one step and repeats it. Empty if that suits the cell."""
    twin = copy_of(cell, own_arrays=False)
    names = [SEQUENCE, *state_names(len(twin.state_info()))]

    def step() -> Any:
        inputs, *states = map(mx.sym.var, names)
        output, states = twin(inputs, states)
        return mx.sym.Group([output, *states])

    reset(twin)
    first, values = step(), PlainValues(twin)
    structure = live.structure_of(first)
    if live.structure_of(step()) != structure or values.differences(PlainValues(twin)):
        return "it keeps more than its states from one step to the next"
    # Many cells put the step's number in their operators' names, which changes nothing.
    late = _LateStep(10**9)
    for each in blocks_of(twin):
        each._counter = late
    try:
        reads_number = live.structure_of(step()) != structure or late.is_computed_with
    except Exception:  # as an index into the user's own list does
        reads_number = True
    if reads_number:
        return "it reads the number of its step"
    if any("BatchNorm" in node.op for node in live.graph_of(first).nodes()):
        return "MXNet's loop does not update a batch norm's statistics"
    if not set(names) <= set(first.list_inputs()):
        return "MXNet's loop needs a cell that reads its input and all its states"
    return ""


def trace(cell: Any, shapes: Sequence[Shape], dtype: Any) -> Traced:
    """Traces the cell at the shapes of the sequence and of each state.

    Raises MXNetError if they do not fit.
    """
    graph = live.graph_of(_symbols(cell, shapes[0][0]))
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
    if SEQUENCE not in graph.variables():
        raise ModelError("the cell does not read its input")
    annotate(graph)
    return Traced(graph, graph.readers()[graph.variables()[SEQUENCE].out()][0])


class Rewritten(NamedTuple):
    graph: Graph
    note: str = ""


def hoisted(traced: Traced) -> Rewritten:
    moved = hoist_unrolled(*traced)
    return Rewritten(traced.graph, "" if moved else "nothing in this cell could be hoisted")


def looped(traced: Traced) -> Rewritten:
    """Hoists a trace of one step, and makes a loop of it. The result takes any number of steps."""
    variables = traced.graph.variables()
    states = [variables[name].out() for name in state_names(len(traced.graph.heads) - 1)]
    return Rewritten(hoist_looped(*traced, states))


def fused(traced: Traced) -> Rewritten:
    from rnnbench.graph.rewrite.fuse import fuse  # which a timed worker seldom needs

    graph, parts = fuse(traced.graph, training=True)
    obstacles = [part.reason for part in parts if part.reason]
    if obstacles or not parts:
        cause = f": {obstacles[0]}" if obstacles else ""
        raise Unsupported(f"it is not a stock cell, so it has no fused kernel{cause}")
    return Rewritten(graph)


class CellRunner:
    """Runs a cell over a sequence of layout TNC, as one graph for each shape and mode.

    It reads the cell's own parameters on every call. Its graphs hold the cell's Python values, and
    which weights are frozen, as they were.
    """

    def __init__(
        self, cell: Any, rewrite: Callable[[Traced], Rewritten], flags: dict[str, Any]
    ) -> None:
        """`flags` are those of `hybridize`."""
        self.note = ""
        self._cell, self._rewrite, self._flags = cell, rewrite, flags
        self._parameters = cell.collect_params()
        self._compiled = functools.lru_cache(_MOST_GRAPHS)(self._compile)

    def __call__(self, sequence: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        arrays, ctx = [sequence, *states], sequence.context
        shapes = tuple(each.shape for each in arrays)
        mode = mx.autograd.is_training(), mx.autograd.is_recording()
        operator, names = self._compiled(shapes, sequence.dtype, ctx, mode)
        given = dict(zip([SEQUENCE, *state_names(len(states))], arrays))
        with ctx:
            results = operator(
                *(given[x] if x in given else self._parameters[x].data(ctx) for x in names)
            )
        output, *finals = results if isinstance(results, list) else [results]
        return output, finals

    @collector_paused()
    def _compile(self, shapes: tuple[Shape, ...], dtype: Any, *_: Any) -> tuple[Any, list[str]]:
        """The context and the mode only tell the cache's entries apart."""
        if self._rewrite is looped:
            shapes = ((1, *shapes[0][1:]), *shapes[1:])
        graph, self.note = self._rewrite(trace(self._cell, shapes, dtype))
        if mx.autograd.is_recording():
            frozen = {name for name, each in self._parameters.items() if each.grad_req == "null"}
            separate_biases(graph, frozen)
        symbol, flags = symbol_of(graph), dict(self._flags)
        if self._compiled.cache_info().currsize >= _MOST_STATIC_GRAPHS:
            flags["static_alloc"] = False
        if not (flags.get("static_alloc") and allows_static_shape(graph)):
            flags["static_shape"] = False
        names = symbol.list_inputs()
        flags["param_indices"] = [n for n, x in enumerate(names) if x in self._parameters]
        flags["data_indices"] = [n for n, x in enumerate(names) if x not in self._parameters]
        return mx.nd.CachedOp(symbol, list(flags.items())), names
