"""Makes a fused block of a live one, and proves that it computes the same."""

from __future__ import annotations

from typing import Any, Sequence

from ..frameworks.mxnet_adapter import mx
from ..protocol import summarize
from . import checking, live, variants
from .graph import ModelError
from .loading import Model, complete
from .network import load_into
from .shapes import symbol_of


class FusedBlock(mx.gluon.SymbolBlock):
    """Is called as the block that it was made from."""

    def __init__(self, outputs: Any, inputs: Any, shares_with: Any = None) -> None:
        super().__init__(outputs, inputs, shares_with and shares_with.collect_params())
        # In a tuple, or Gluon would register it as a child and run its hooks.
        self._shares_with = () if shares_with is None else (shares_with,)
        for original in self._shares_with:
            self.params.update(original.collect_params())

    def _collect_params_with_prefix(self, prefix: str = "") -> Any:
        """`save_parameters` and `load_parameters` take their names from here."""
        owner: Any = self._shares_with[0] if self._shares_with else super()
        return owner._collect_params_with_prefix(prefix)


def fuse_block(block: Any, examples: Sequence[Any], training: bool) -> Any:
    arrays = list(live.leaves(examples))
    if not arrays or not all(isinstance(each, mx.nd.NDArray) for each in arrays):
        raise ModelError("give example inputs, as the NDArrays that the block is called with")
    names, ctx = live.input_names(len(arrays)), arrays[0].context
    try:
        # This also completes the parameters whose shapes wait for a first call.
        with mx.autograd.pause():
            expected = [each.asnumpy() for each in live.leaves(block(*examples))]
    except Exception as error:  # the user's own code, which may raise anything
        raise ModelError(f"the block does not run on these inputs: {summarize(error)}") from error
    unnamed = iter(names)
    traced = live.trace(block, live.mapped(lambda _: next(unnamed), examples))
    values = {name: each.asnumpy() for name, each in zip(names, arrays)}
    for name, node in traced.graph.variables().items():
        node.dtype = values[name].dtype.name if name in values else ""
    model = complete(traced.graph, traced.weights, {k: v.shape for k, v in values.items()}, values)
    _verify(model, ctx, training)
    program = variants.fused(variants.Program(model.graph, model.weights), training)
    heads = iter(symbol_of(program.graph))
    outputs = live.mapped(lambda _: next(heads), [traced.outputs])
    fused = FusedBlock(outputs, traced.inputs, block if training else None)
    if not training:
        devices = [each.list_ctx() for each in block.collect_params().values()]
        load_into(fused, program.weights, devices[0] if devices else ctx, training)
    fused.hybridize(static_alloc=True, static_shape=True)
    if not checking.is_random(model.graph, False):
        with mx.autograd.pause():
            got = [each.asnumpy() for each in live.leaves(fused(*examples))]
        labels = checking.output_names(model.graph)
        _refuse(checking.disagreement(zip(labels, got), zip(labels, expected), model.dtype))
    return fused


def _verify(model: Model, ctx: Any, training: bool) -> None:
    sides = []
    for rewrite in (variants.fused, variants.original):
        program, names = checking.checked_program(model, rewrite, training)
        run = checking.mxnet_runner(program, ctx, training)
        sides.append(checking.on_each_draw(model, run, names))
    _refuse(checking.disagreement(sides[0], sides[1], model.dtype))


def _refuse(problem: str) -> None:
    if problem:
        raise ModelError(f"the fused block does not compute what the original does: {problem}")
