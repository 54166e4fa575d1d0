"""Shows that a block's graph computes what the block itself does."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..ir.errors import Mismatch, ModelError
from ..ir.mxnet_api import mx
from ..ir.nodes import Array, Program
from ..readers import live
from ..readers.loading import complete
from ..runtime.memory import bytes_to_convert
from ..runtime.network import Network
from .proof import Proof


def check_trace(
    block: Any,
    names: Sequence[Any],
    traced: live.Traced,
    shapes: Mapping[str, Sequence[int]],
    arrays: Mapping[str, Array],
    free_bytes: float,
) -> None:
    """Python code can act differently on symbols. For one, `len(x)` is 1 for any symbol."""
    try:
        model = complete(traced.graph.copy(), traced.weights, shapes, arrays)
    except ModelError:
        return  # loading the graph fails in the same way, and says what to give
    weights = sum(each.size for each in model.weights.values())
    if bytes_to_convert(model.graph, weights, 4, False) > free_bytes:
        return  # and it refuses these shapes
    parameters = (x for x in block.collect_params().values() if x.name in traced.weights)
    ctx = next((each.list_ctx()[0] for each in parameters), mx.cpu())
    unused = {k: arrays.get(k, mx.nd.ones(x).asnumpy()) for k, x in shapes.items()}
    proof = Proof(model, ctx)
    proof.trials = [each for each in proof.trials if not each.is_awkward]
    try:
        with live.unchanged(block):
            graph = Network(Program(model.graph, model.weights), ctx, False)
            proof.check_result(graph.run, live.runner(block, names, unused, ctx))
    except Mismatch as error:
        raise ModelError(
            f"the block computes something else once it is hybridized: {error}. Look for code "
            "that treats symbols differently from arrays, such as len(x)"
        ) from None
