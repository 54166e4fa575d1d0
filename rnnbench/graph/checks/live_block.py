"""Shows that a block's graph computes what the block itself does, and at which sizes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch, ModelError
from rnnbench.base.mxnet_api import mx

from ..ir import asserted_sizes
from ..ir.nodes import Axis, Graph, Program
from ..ir.operators import running_statistics
from ..ir.shapes import annotate
from ..ir.sizes import Sizes
from ..readers import live
from ..readers.loading import Model, complete
from ..readers.repeatable import NotRepeatable, Observed, check_selections
from ..runtime.memory import bytes_to_convert
from ..runtime.network import Network
from .randomness import make_repeatable, stop_operator_dropout
from .trials import trials
from .verifier import Verifier
from .without_noise import without_noise


def check_for_export(
    block: Any,
    names: Sequence[Any],
    traced: live.Traced,
    shapes: Mapping[str, Sequence[int]],
    arrays: Mapping[str, Array],
    free: Sequence[str],
    free_bytes: float,
) -> None:
    """Raises ModelError if the traced graph does not compute what the block does in inference.

    Records in the graph which sizes the block's Python reads, and whether training differs.
    Nothing is checked if the inputs do not fit the graph or the memory, which is reported later.
    """
    try:
        model = complete(traced.graph.copy(), traced.weights, shapes, arrays)
        asserted_sizes.assert_free(model.graph, free)
    except ModelError:
        return  # loading the graph fails in the same way, and says what to give
    weights = sum(each.size for each in model.weights.values())
    if bytes_to_convert(model.graph, weights, 4, False) > free_bytes:
        return  # the conversion refuses these shapes too, for lack of memory
    parameters = (x for x in block.collect_params().values() if x.name in traced.weights)
    ctx = next((each.list_ctx()[0] for each in parameters), mx.cpu())
    unused = {k: arrays.get(k, mx.nd.ones(x).asnumpy()) for k, x in shapes.items()}
    example = live.Example(names, {**unused, **Verifier(model, ctx, True).trials[0].inputs}, ctx)
    for mode in (live.INFERENCE, live.TRAINING):
        try:
            called = example.called(block, mode)
            check_call(block, called.block, called.observed, model.graph)
            read = sizes_read(block, example, mode, model, called.observed)
            for graph in (traced.graph, model.graph):
                asserted_sizes.mark_read_by_python(graph, read)
            check_graph(block, example, mode, model)
        except ModelError:
            if mode == live.INFERENCE:
                raise
            live.mark_other_in_training(traced.graph)


def check_call(block: Any, called_copy: Any, observed: Observed, graph: Graph) -> None:
    """Raises NotRepeatable if a call on arrays wrote a weight or ran a clip that the graph lacks.

    A constraint on a weight is such a write. Other selecting operators, such as `where`, count as
    a clip does.
    """
    after = called_copy.collect_params()
    updated = {node.name for node in running_statistics(graph)}
    for name, before in block.collect_params().items():
        if before._data is not None and name not in updated:
            old, new = (each._data[0].asnumpy().tobytes() for each in (before, after[name]))
            if old != new:
                raise NotRepeatable(f"the block has no one graph: its Python writes into {name}")
    try:
        check_selections(observed, graph)
    except NotRepeatable as error:
        raise NotRepeatable(f"the block has no one graph: {error}") from None


def sizes_read(
    block: Any, example: live.Example, mode: live.Mode, model: Model, usual: Observed
) -> set[Axis]:
    """Returns the input axes whose sizes the block's own Python may branch on, or keeps.

    `usual` is the block's call on the example. The block is called again at other sizes, and an
    axis counts if the call then fails, or decides on or keeps other values. That also finds a size
    read from an inner array. A fixed axis counts if the Python read a size equal to its own.
    """
    if not usual.reads.sizes:
        return set()
    sizes = Sizes(model.graph)
    axes = [(name, n) for name, shape in sizes.example.items() for n in range(len(shape))]
    # No other size can be tried on these, but a rewrite may free them.
    found = {x for x in axes if x not in sizes.free_axes() and sizes.size(x) in usual.reads.taken()}
    for trial in (each for each in trials(model, sizes) if each.is_safe):
        resized = {x for x in axes if sizes.size(x, trial.shapes) != sizes.size(x)}
        if resized <= found:
            continue
        try:
            other = example._replace(values={**example.values, **trial.inputs})
            seen = other.called(block, mode).observed
        except ModelError:
            found |= resized
            continue
        if seen.reads.deciding() != usual.reads.deciding() or seen.values.differences(usual.values):
            found |= resized
    return found


def keep_to_sizes_not_read(verifier: Verifier, graph: Graph) -> None:
    """Leaves out the trials at another value of a size that the block's Python has fixed."""
    sizes, read = verifier.sizes, asserted_sizes.read_by_python(graph)
    groups = [*sizes.groups, *([axis] for axis in sizes.broadcast)]
    fixed = [
        x
        for each in groups
        if not asserted_sizes.is_asserted_free(graph, each)
        for x in read & {*each}
    ]
    verifier.trials = [
        trial
        for trial in verifier.trials
        if all(sizes.size(axis, trial.shapes) == sizes.size(axis) for axis in fixed)
    ]


def check_graph(block: Any, example: live.Example, mode: live.Mode, model: Model) -> None:
    """Compares the block with its graph, both with fixed functions for their random operators.

    Python code can act differently on symbols. For one, `len(x)` is 1 for any symbol.
    """
    graph = model.graph.copy()
    stop_operator_dropout(graph, mode.training)
    make_repeatable(graph, mode.training)
    annotate(graph)
    verifier = Verifier(replace(model, graph=graph), example.ctx)
    keep_to_sizes_not_read(verifier, model.graph)
    network = Network(Program(graph, model.weights), example.ctx, False)
    try:
        with without_noise():
            run = network.run_in_train_mode if mode.training else network.run
            verifier.check_result(run, example.runner(block, mode), example_only=mode.training)
    except Mismatch as error:
        raise ModelError(
            f"the block computes something else once it is hybridized: {error}. Look for code "
            "that treats symbols differently from arrays, such as len(x) or out="
        ) from None
