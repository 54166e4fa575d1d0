"""Makes a fused block of a live one, and checks that it computes the same."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from dataclasses import replace
from typing import Any, Mapping, Sequence

from rnnbench.base.errors import Mismatch, ModelError
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks import live_block
from rnnbench.graph.checks.kernel_options import ignored_options
from rnnbench.graph.checks.randomness import is_random_node
from rnnbench.graph.checks.verifier import Verifier
from rnnbench.graph.ir.asserted_sizes import (
    assert_free,
    is_asserted_free,
    mark_read_by_python,
    size_notes,
)
from rnnbench.graph.ir.nodes import Axis, Program, input_names
from rnnbench.graph.ir.operators import allows_static_shape, shared_statistics
from rnnbench.graph.ir.shapes import symbol_of
from rnnbench.graph.ir.sizes import Sizes
from rnnbench.graph.readers import live
from rnnbench.graph.readers.copying import adopt_weights, copy_of
from rnnbench.graph.readers.live import INFERENCE, MODES, TRAINING, Mode, Traced
from rnnbench.graph.readers.loading import Model, complete
from rnnbench.graph.readers.repeatable import NotRepeatable, Observed
from rnnbench.graph.rewrite import variants
from rnnbench.graph.rewrite.fuse import SHARED_STATISTICS
from rnnbench.graph.runtime.network import load_into

from .fused_block import CANNOT_LEARN, FOR_TRAINING, Branch, FusedBlock, Signature, places_of
from .nesting import Nesting
from .shape_check import ShapeCheck
from .trace_guard import TraceGuard, fingerprint


def fuse_block(block: Any, examples: Sequence[Any], training: bool, free: Sequence[str]) -> Any:
    arrays = list(live.leaves(examples))
    if not arrays or not all(isinstance(each, mx.nd.NDArray) for each in arrays):
        raise ModelError("give example inputs, as the NDArrays that the block is called with")
    if issubclass(type(block), FusedBlock):
        block = block.original_to_fuse_again()
    # Without weights there is nothing to prepare, so one block serves every mode.
    has_weights = not isinstance(block, mx.gluon.Block) or bool(block.collect_params().keys())
    fusing = _Fusing(block, examples, training or not has_weights, free)
    try:
        fused = fusing.proved_block()
    except Mismatch as error:
        raise Mismatch(
            f"the fused block does not compute what the original does: {error}"
        ) from None
    for warning in fusing.warnings:
        warnings.warn(warning, stacklevel=3)
    return fused


class _Fusing:
    """The work of one call to `fuse`.

    It calls and checks only copies of the user's block. That block gets any weights that waited for
    a first call only after the checks have passed.
    """

    def __init__(
        self, block: Any, examples: Sequence[Any], training: bool, free: Sequence[str]
    ) -> None:
        self._free = [free] if isinstance(free, str) else list(free)
        arrays = list(live.leaves(examples))
        self._users_block, self._training, self._ctx = block, training, arrays[0].context
        values = {name: each.asnumpy() for name, each in zip(input_names(len(arrays)), arrays)}
        unused = iter(values)
        self._example = live.Example(
            live.mapped(lambda _: next(unused), examples), values, self._ctx
        )
        self._block = copy_of(block)
        """A copy that gets the weights which wait for a first call."""
        self._calls: dict[Mode, Observed] = {}
        """The call on the example, in each mode in which the block runs."""
        self._written: set[str] = set()
        self._refusals: dict[Mode, str] = {}
        self._sizes_read: set[Axis] = set()
        self._branches: dict[tuple[int, bool], Branch] = {}
        self._verifiers: dict[Branch, Verifier] = {}
        self._inference: tuple[Model, Program]
        self.warnings: list[str] = []

    def proved_block(self) -> FusedBlock:
        """Fuses the block for each mode, checks it against the original, and returns it."""
        traces = self._traces()
        branches = {mode: self._branch(mode, traces) for mode in MODES}
        signature = self._signature()
        trial = self._assembled(signature, branches, self._block)
        object.__setattr__(trial, "_original", self._block)
        for mode, branch in branches.items():
            if (verifier := self._verifiers.get(branch)) and mode in self._calls:
                run, original = (self._example.runner(x, mode) for x in (trial, self._block))
                verifier.check_result(run, original, mode.training, example_only=mode != INFERENCE)
        checked = list(self._verifiers[branches[INFERENCE]].passed)
        if self._training:
            checked.append("both modes, with gradients and running statistics")
        notes = [*signature.notes, *self._verifiers[branches[INFERENCE]].not_checked()]
        return self._handed_over(
            replace(signature, checked_on=checked, notes=notes), branches, traces
        )

    def _handed_over(
        self, signature: Signature, branches: dict[Mode, Branch], traces: dict[Mode, Traced]
    ) -> FusedBlock:
        """Builds the block that the user gets, with the original's attributes and its guards."""
        adopt_weights(self._users_block, self._block)
        original = self._users_block if self._training else self._block
        fused = self._assembled(signature, branches, original)
        graph = self._inference[1].graph
        freed = [group for group in Sizes(graph).groups if is_asserted_free(graph, group)]
        fingerprints = {mode: fingerprint(traced.outputs) for mode, traced in traces.items()}
        if not self._training:
            fused.share_arrays_with(original)
        fused.stand_in_for(original, self._written)
        blocks = dict.fromkeys([original, self._users_block])
        fused.watch([TraceGuard(each, self._example, fingerprints, freed) for each in blocks])
        return fused

    def _traces(self) -> dict[Mode, Traced]:
        """Traces the block in each mode. Modes in which it does the same share one trace."""
        traces: dict[Mode, Traced] = {}
        distinct: list[tuple[Any, Traced]] = []
        for mode in MODES:
            try:
                traced = self._trace(mode)
            except ModelError as error:
                if mode == INFERENCE or self._training:
                    raise
                if isinstance(error, NotRepeatable):
                    self._refusals[mode] = f"in this mode, {error}"
                continue  # a block for inference refuses this mode
            structure = traced.structure
            traces[mode] = next((x for its, x in distinct if its == structure), traced)
            distinct.append((structure, traces[mode]))
        return traces

    def _trace(self, mode: Mode) -> Traced:
        """Traces the block in one mode, and records what its call reads and writes.

        It calls the block on the example first, since a call may set a weight or a value.
        """
        try:
            called, observed, written = self._example.called(self._block, mode)
        except live.DoesNotRun:
            if mode == INFERENCE or self._training:
                raise
            # On a CPU, for one, a layer with a projection runs only in inference.
            return live.trace(self._block, self._example.names, mode)
        try:
            traced = live.trace(called, self._example.names, mode)
        except ModelError:
            # The call may have left an array in it. Without that call, a trace names the array.
            live.symbols(self._block, self._example.names, mode)
            raise
        live_block.check_call(self._block, called, observed, traced.graph)
        if mode == INFERENCE or self._training:
            adopt_weights(self._block, called)
        if observed.reads.sizes:
            model = self._model(traced)
            self._sizes_read |= live_block.sizes_read(
                self._block, self._example, mode, model, observed
            )
        self._calls[mode] = observed
        self._written |= written
        return traced

    def _model(self, traced: Traced) -> Model:
        """Makes a model of a trace at the example's shapes, and marks its free and fixed sizes."""
        graph, values = traced.graph.copy(), self._example.values
        for name, node in graph.variables().items():
            node.dtype = values[name].dtype.name if name in values else ""
        shapes = {name: array.shape for name, array in values.items()}
        model = complete(graph, traced.weights, shapes, values)
        assert_free(model.graph, self._free)
        mark_read_by_python(model.graph, self._sizes_read)
        return model

    def _branch(self, mode: Mode, traces: dict[Mode, Traced]) -> Branch:
        """Returns what the fused block does in a mode. Modes that act alike share a branch."""
        traced = traces.get(mode)
        if mode != INFERENCE and not self._training:
            inference = self._branch(INFERENCE, traces)
            refusal = self._refusals.get(mode) or self._refusal(mode, traced is traces[INFERENCE])
            return Branch(refusal=refusal) if refusal else inference
        assert traced is not None
        key = id(traced), mode.training
        if key not in self._branches:
            self._branches[key] = self._proved_branch(mode, traced)
        return self._branches[key]

    def _refusal(self, mode: Mode, is_same_graph: bool) -> str:
        """Says why a block fused for inference would not act as the original in this mode."""
        if not is_same_graph:
            return f"the original computes something else in this mode{FOR_TRAINING}"
        graph, parameters = self._inference[0].graph, self._block.collect_params().values()
        if mode.recording and any(each.grad_req != "null" for each in parameters):
            return CANNOT_LEARN
        if mode.training and shared_statistics(graph):
            return SHARED_STATISTICS + FOR_TRAINING
        for node in graph.nodes():
            # Fusing for inference removes dropout and BlockGrad.
            drops = is_random_node(node, True) and not is_random_node(node, False)
            if (mode.training and drops) or (mode.recording and node.op == "BlockGrad"):
                lost = "dropout" if drops else "BlockGrad"
                return f"this block was fused for inference, so it has no {lost}{FOR_TRAINING}"
        return ""

    def _proved_branch(self, mode: Mode, traced: Traced) -> Branch:
        """Fuses one mode's trace and checks the rewrite, or leaves that mode to the original."""
        model = self._model(traced)
        if mode == (TRAINING if self._training else INFERENCE):
            self.warnings += ignored_options(model.graph, mode.training, self._ctx)
        if mode.training and shared_statistics(model.graph):
            self.warnings.append(f"The cells are left as they are: {SHARED_STATISTICS}.")
            return Branch(symbol_of(model.graph), calls_original=True)
        program = variants.fused(Program(model.graph, model.weights), self._training)
        if mode == INFERENCE:
            self._inference = model, program
        branch = Branch(
            symbol_of(program.graph),
            Nesting.of(self._calls[mode].result),
            allows_static_shape=allows_static_shape(program.graph),
        )
        # The check of the finished block cannot compare a random output, so check the trace here.
        if any(is_random_node(node, mode.training) for node in model.graph.nodes()):
            live_block.check_graph(self._block, self._example, mode, model)
        verifier = Verifier(model, self._ctx)
        live_block.keep_to_sizes_not_read(verifier, model.graph)
        verifier.check_rewrite(self._training, mode.training)
        self._verifiers[branch] = verifier
        return branch

    def _signature(self) -> Signature:
        graph, values = self._inference[1].graph, self._example.values
        sizes = Sizes(graph)
        taken = {size for call in self._calls.values() for size in call.reads.taken()}
        return Signature(
            inputs=[mx.sym.var(name, dtype=array.dtype) for name, array in values.items()],
            places=places_of(self._example.names),
            takes=sizes.describe(),
            notes=size_notes(graph, sizes, 'free=["{}"]'),
            shapes=ShapeCheck(graph),
            unread={
                name: array.shape
                for name, array in values.items()
                if name not in sizes.example and taken & {*array.shape, array.size}
            },
        )

    def _assembled(
        self, signature: Signature, branches: dict[Mode, Branch], block: Any
    ) -> FusedBlock:
        """Builds the fused block, which for training has the parameters of `block`."""
        fused = FusedBlock(signature, branches, block.collect_params() if self._training else None)
        names, weights = block._collect_params_with_prefix(), self._inference[1].weights
        if self._training:
            # All of them and in their order, since other methods train some, and people zip them.
            fused.params._params = OrderedDict(block.collect_params().items())
            fused.name_parameters(names, block.prefix)
        else:
            devices = [x.list_ctx() for x in names.values() if x.name in weights]
            load_into(fused, weights, devices[0] if devices else self._ctx, False)
            fused.name_parameters(_names_of_copies(fused.params, names), "")
            fused.guard_parameters()
        fused.hybridize()
        return fused


def _names_of_copies(copies: Any, originals: Mapping[str, Any]) -> dict[str, Any]:
    """Names the copied weights alike for each instance of a network, as Gluon names its own.

    Each name has a dot, or Gluon would take the file for one of its old format.
    """
    places = {parameter.name: place for place, parameter in originals.items()}
    return {
        f"fused.{places.get(name, number)}": parameter
        for number, (name, parameter) in enumerate(copies.items())
    }
