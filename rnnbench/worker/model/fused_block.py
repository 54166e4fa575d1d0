"""Makes a fused block of a live one, and proves that it computes the same."""

from __future__ import annotations

import warnings
from typing import Any, Sequence

from ..frameworks.mxnet_adapter import mx
from ..protocol import summarize
from ..stand_in import StandIn
from . import checking, live, variants
from .graph import ModelError
from .loading import Model, complete
from .network import load_into
from .operators import ignored_options
from .shapes import symbol_of


class FusedBlock(StandIn, mx.gluon.SymbolBlock):
    """Is called as the block that it was made from."""

    def __init__(self, outputs: Any, inputs: Any, shares_with: Any = None) -> None:
        shared = None if shares_with is None else shares_with.collect_params()
        super().__init__(outputs, inputs, shared)
        # Only its method is kept, or Gluon would take the original for a child.
        self._named_parameters = getattr(shares_with, "_collect_params_with_prefix", None)

    def _collect_params_with_prefix(self, prefix: str = "") -> Any:
        """`save_parameters` and `load_parameters` take their names from here."""
        return (self._named_parameters or super()._collect_params_with_prefix)(prefix)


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
    for warning in ignored_options(model.graph, training) if ctx.device_type == "cpu" else ():
        warnings.warn(warning, stacklevel=3)
    _verify(model, ctx, training)
    program = variants.fused(variants.Program(model.graph, model.weights), training)
    heads = iter(symbol_of(program.graph))
    outputs = live.mapped(lambda _: next(heads), [traced.outputs])
    inputs = live.mapped(lambda x: mx.sym.var(x.name, dtype=values[x.name].dtype), traced.inputs)
    fused = FusedBlock(outputs, inputs, block if training else None)
    if not training:
        devices = [each.list_ctx() for each in block.collect_params().values()]
        load_into(fused, program.weights, devices[0] if devices else ctx, training)
    fused.replaces = block.__class__
    fused.hybridize()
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
