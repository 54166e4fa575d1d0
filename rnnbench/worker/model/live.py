"""Takes the graph and the weights of a Gluon block that is in memory."""

from __future__ import annotations

import json
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from ..frameworks.mxnet_adapter import IS_V2, mx
from ..protocol import summarize
from ..task import Array
from .graph import Graph, ModelError


class Traced(NamedTuple):
    graph: Graph
    inputs: list[Any]
    """Symbols, nested as the block takes them; likewise the outputs."""
    outputs: Any
    weights: dict[str, Array]


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, (list, tuple)):
        for each in nested:
            yield from leaves(each)
    elif isinstance(nested, mx.sym.Symbol):
        yield from nested
    elif nested is not None:
        yield nested


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, (list, tuple)):
        return [mapped(function, each) for each in nested]
    if isinstance(nested, mx.sym.Symbol) and len(nested) > 1:
        return mapped(function, list(nested))
    return None if nested is None else function(nested)


def input_names(count: int) -> list[str]:
    """As `export` names them."""
    return ["data"] if count == 1 else [f"data{index}" for index in range(count)]


def trace(block: Any, names: Sequence[Any]) -> Traced:
    """`names` are nested as the block's arguments are. The block is not changed."""
    if IS_V2 or mx.util.is_np_shape():
        raise ModelError("a block's graph can be read only under MXNet 1, without npx.set_np()")
    if not isinstance(block, mx.gluon.HybridBlock):
        raise ModelError(f"a {type(block).__name__} is not a HybridBlock, so it has no graph")
    inputs = mapped(mx.sym.var, names)
    try:
        outputs = block(*inputs)
        symbol = mx.sym.Group(list(leaves(outputs)))
    except Exception as error:  # the user's own code, which may raise anything
        raise ModelError(
            f"the block does not hybridize on these inputs: {summarize(error)}"
        ) from error
    graph, weights = Graph.from_json(json.loads(symbol.tojson())), {}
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
    return Traced(graph, inputs, outputs, weights)


def export(block: Any, names: Sequence[Any], prefix: str) -> None:
    """To a path of our own."""
    traced = trace(block, names)
    with open(f"{prefix}-symbol.json", "w", encoding="utf-8") as file:
        json.dump(traced.graph.to_json(), file)
    arrays = {name: mx.nd.array(x, mx.cpu(), x.dtype) for name, x in traced.weights.items()}
    mx.nd.save(f"{prefix}-0000.params", arrays)
