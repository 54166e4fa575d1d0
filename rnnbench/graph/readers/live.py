"""Takes the graph and the weights of a Gluon block that is in memory. It runs only copies."""

from __future__ import annotations

import json
from functools import partial
from typing import Any, Callable, Container, Iterator, Mapping, NamedTuple, Sequence

from rnnbench.base.arrays import Array
from rnnbench.base.errors import ModelError, summarize
from rnnbench.base.mxnet_api import IS_V2, gluon_array, mx

from ..ir.nodes import POSITION, VARIABLE, Graph, Runner
from .copying import copy_of
from .left_behind import Attributes
from .repeatable import NotRepeatable, Observed, observe

OTHER_IN_TRAINING = "__other_in_training__"
"""The attribute on a graph's inputs that says its block differs, or fails, in training."""


class DoesNotRun(ModelError):
    """The block itself fails on these inputs."""


class Mode(NamedTuple):
    """All of autograd's state, on which a block's code may branch."""

    training: bool
    recording: bool


INFERENCE, TRAINING = Mode(False, False), Mode(True, True)
MODES = (INFERENCE, TRAINING, Mode(True, False), Mode(False, True))


class Traced(NamedTuple):
    graph: Graph
    outputs: Any
    """Symbols, nested as the block returns them."""
    weights: dict[str, Array]

    @property
    def structure(self) -> Any:
        return structure_of(self.outputs)


def graph_of(outputs: Any) -> Graph:
    return Graph.from_json(json.loads(mx.sym.Group(list(leaves(outputs))).tojson()))


def structure_of(outputs: Any) -> Any:
    """Returns a value that is equal for nested symbols that compute the same.

    Only variables' names matter.
    """
    document = graph_of(outputs).to_json()
    nodes = [
        {**x, "name": x["op"] == VARIABLE and x["name"], "attrs": _arguments(x)}
        for x in document["nodes"]
    ]
    for entry in (each for each in nodes if "subgraphs" in each):
        entry["subgraphs"] = list(map(_unnamed, entry["subgraphs"]))
    return nodes, document["heads"], mapped(lambda _: 0, outputs)


def _arguments(entry: dict[str, Any]) -> dict[str, str]:
    """Returns a node's attributes without MXNet's own marks, which differ from trace to trace."""
    return {k: x for k, x in entry.get("attrs", {}).items() if not k.startswith("__")}


def _unnamed(body: dict[str, Any]) -> Any:
    """Returns a loop's body without its names.

    A loop finds its variables by position, and numbers them anew in each trace.
    """
    nodes = [
        (x["op"], _arguments(x), x["inputs"], list(map(_unnamed, x.get("subgraphs", []))))
        for x in body["nodes"]
    ]
    return nodes, body["heads"]


def leaves(nested: Any) -> Iterator[Any]:
    """Yields the items of nested lists, with each output of a symbol apart and None left out."""
    if isinstance(nested, (list, tuple)):
        for each in nested:
            yield from leaves(each)
    elif isinstance(nested, mx.sym.Symbol):
        yield from nested
    elif nested is not None:
        yield nested


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    """Applies the function to each item of nested lists, and keeps the nesting."""
    if isinstance(nested, (list, tuple)):
        return [mapped(function, each) for each in nested]
    if isinstance(nested, mx.sym.Symbol) and len(nested) > 1:
        return mapped(function, list(nested))
    return None if nested is None else function(nested)


def _hybridized(block: Any) -> Iterator[Any]:
    """Yields the outermost blocks that Gluon runs as a graph, of which it traces the first call."""
    if not getattr(block, "_active", False):
        for child in block._children.values():
            yield from _hybridized(child)
    elif not isinstance(block, mx.gluon.SymbolBlock):
        yield block


def _cached_forward(block: Any, *inputs: Any) -> Any:
    """Applies the graph that a hybridized block has cached to these symbols."""
    variables, outputs = block._cached_graph
    return composed(
        outputs, dict(zip((x.name for x in variables), leaves(inputs))), block._out_format
    )


def composed(outputs: Any, inputs: dict[str, Any], nesting: Any) -> Any:
    """Returns a graph's outputs on other symbols as inputs, nested by one of Gluon's formats."""
    copy, used = outputs.__copy__(), set(outputs.list_inputs())
    copy._compose(**{name: symbol for name, symbol in inputs.items() if name in used})
    return mx.gluon.block._regroup(list(copy), nesting)


def in_mode(mode: Mode) -> Any:
    """Returns a context manager that puts autograd in this mode."""
    return (mx.autograd.record if mode.recording else mx.autograd.pause)(mode.training)


def current_mode() -> Mode:
    return Mode(bool(mx.autograd.is_training()), bool(mx.autograd.is_recording()))


class Called(NamedTuple):
    """A copy of a block, after one call."""

    block: Any
    observed: Observed
    written: set[str]
    """The block's attributes in or under which the call has left something."""


class Example(NamedTuple):
    """The inputs of one call."""

    names: Any
    """The inputs' names, nested as the block's arguments are."""
    values: Mapping[str, Array]
    ctx: Any

    def _call(self, block: Any, mode: Mode, inputs: Mapping[str, Array]) -> Any:
        given = {**self.values, **inputs}
        arrays = mapped(lambda name: gluon_array(given[name], self.ctx), self.names)
        with in_mode(mode):
            return block(*arrays)

    def runner(self, block: Any, mode: Mode = INFERENCE) -> Runner:
        """Returns a function that calls a copy of the block. The example fills missing inputs."""
        twin = copy_of(block)
        return lambda inputs: [each.asnumpy() for each in leaves(self._call(twin, mode, inputs))]

    def called(self, block: Any, mode: Mode = INFERENCE, own_arrays: bool = True) -> Called:
        """Calls a copy of the block once, and returns the copy with what the call did."""
        _check_has_a_graph(block)
        twin = copy_of(block, own_arrays)
        waiting = [each for each in _hybridized(twin) if not each._cached_graph]
        attributes = Attributes(twin)
        try:
            observed = observe(twin, partial(self._call, twin, mode, {}))
            for array in leaves(observed.result):
                array.wait_to_read()
        except NotRepeatable as error:
            raise NotRepeatable(f"the block has no one graph: {error}") from None
        except Exception as error:  # the user's own code, which may raise anything
            cause = summarize(error)
            raise DoesNotRun(f"the block does not run on these inputs: {cause}") from error
        for each in waiting:
            each._clear_cached_op()  # the graph of our call must not be the one that it keeps
        return Called(twin, observed, attributes.written())


def _check_has_a_graph(block: Any) -> None:
    if IS_V2 or mx.util.is_np_shape():
        raise ModelError("a block's graph can be read only under MXNet 1, without npx.set_np()")
    if not isinstance(block, mx.gluon.HybridBlock):
        raise ModelError(f"a {type(block).__name__} is not a HybridBlock, so it has no graph")


def symbols(block: Any, names: Sequence[Any], mode: Mode, own_arrays: bool = True) -> Any:
    """Returns the outputs of a copy of the block, on variables of these nested names."""
    _check_has_a_graph(block)
    twin = copy_of(block, own_arrays)
    # A hybridized block keeps the graph of its first call, whatever its code would do now.
    for each in (x for x in _hybridized(twin) if x._cached_graph):
        each.forward = partial(_cached_forward, each)

    def call() -> Any:
        outputs = twin(*mapped(mx.sym.var, names))
        mx.sym.Group(list(leaves(outputs)))  # which refuses anything but symbols
        return outputs

    try:
        with in_mode(mode):
            return observe(twin, call, summary=structure_of).result
    except NotRepeatable as error:
        raise NotRepeatable(f"the block has no one graph: {error}") from None
    except Exception as error:  # the user's own code, which may raise anything
        raise ModelError(
            f"the block does not hybridize on these inputs: {summarize(error)}"
        ) from error


def trace(block: Any, names: Sequence[Any], mode: Mode = INFERENCE) -> Traced:
    """Returns the block's graph and weights in a mode. `names` are nested as its arguments are."""
    outputs = symbols(block, names, mode)
    graph, weights = graph_of(outputs), {}
    variables = graph.variables()
    for name, parameter in block.collect_params().items():
        if name in variables:
            try:
                weights[name] = parameter.list_data()[0].asnumpy()
            except (RuntimeError, mx.gluon.parameter.DeferredInitializationError):
                raise ModelError(
                    f"{name} has no values yet: load them, or call the block once"
                ) from None
    if strays := set(variables) - set(weights) - set(leaves(names)):
        raise ModelError(
            f"the block reads {min(strays)}, which is neither its input nor its weight"
        )
    return Traced(graph, outputs, weights)


def trace_for_export(block: Any, names: Sequence[Any], modes: Container[str]) -> Traced:
    """Traces the block, and notes in its graph what a saved one would otherwise lose.

    That is the inputs' order, whether training differs, and each weight's multipliers.
    """
    wanted = {"inference": INFERENCE, "training": TRAINING}
    traced, *others = (trace(block, names, mode) for name, mode in wanted.items() if name in modes)
    if any(each.structure != traced.structure for each in others):
        raise ModelError("the block has another graph in training; measure one mode at a time")
    try:
        is_same = trace(block, names, TRAINING).structure == traced.structure
    except ModelError:
        is_same = False
    variables = traced.graph.variables()
    for position, name in enumerate(x for x in leaves(names) if x in variables):
        variables[name].attrs[POSITION] = str(position)
    if not is_same:
        mark_other_in_training(traced.graph)
    # A parameter's symbol keeps the flags of its first use. A graph freezes by a rate of 0.
    for name, each in block.collect_params().items():
        if name in variables:
            rate = 0 if each.grad_req == "null" else each.lr_mult
            variables[name].attrs.update(__lr_mult__=str(rate), __wd_mult__=str(each.wd_mult))
    return traced


def mark_other_in_training(graph: Graph) -> None:
    """Marks on the graph's inputs that its block computes something else in training."""
    for node in (each for each in graph.variables().values() if POSITION in each.attrs):
        node.attrs[OTHER_IN_TRAINING] = "True"


def save(traced: Traced, prefix: str) -> None:
    """Writes the graph and its weights to a path of our own."""
    with open(f"{prefix}-symbol.json", "w", encoding="utf-8") as file:
        json.dump(traced.graph.to_json(), file)
    arrays = {name: mx.nd.array(x, mx.cpu(), x.dtype) for name, x in traced.weights.items()}
    mx.nd.save(f"{prefix}-0000.params", arrays)
