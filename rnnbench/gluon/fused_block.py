"""The block that `fuse` hands out. It has a graph for each mode in which the original differs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Mapping, Sequence

import numpy as np

from rnnbench.base.arrays import Shape
from rnnbench.base.errors import ModelError, summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.ir.shapes import symbol_of
from rnnbench.graph.readers import live
from rnnbench.graph.readers.live import INFERENCE, Mode
from rnnbench.graph.readers.users_code import CALLS
from rnnbench.graph.rewrite.frozen import separate_biases, with_frozen_weight

from .nesting import Nesting
from .original_attributes import HOLDS_A_COPY, OriginalAttributes
from .shape_check import ShapeCheck
from .stand_in import StandIn, WrongShape
from .trace_guard import TraceGuard

FOR_TRAINING = "; use fuse(..., training=True), or call it under autograd.pause()"
CANNOT_LEARN = f"this block was fused for inference, so its weights cannot learn{FOR_TRAINING}"


@dataclass(eq=False)
class Branch:
    """What the block does in one mode: run a graph, call the original, or refuse."""

    outputs: Any = None
    """The graph's outputs, as one symbol."""
    nesting: Nesting | None = None
    calls_original: bool = False
    refusal: str = ""
    allows_static_shape: bool = True


@dataclass(frozen=True)
class Signature:
    """The inputs that a fused block takes, and those on which it was checked."""

    inputs: list[Any]
    """Symbols, in the order of the original's arguments."""
    places: list[int]
    """Each input is the argument at this place, or a part of it. Other arguments were None."""
    takes: str
    """Their free and fixed sizes, in words."""
    notes: list[str]
    shapes: ShapeCheck
    unread: Mapping[str, Shape]
    """The required shape of each input that the graph ignores, but whose size Python reads."""
    checked_on: list[str] = field(default_factory=list)


class _GuardedParameter(mx.gluon.Parameter):
    """A weight of a block for inference, which cannot be read in a mode that the block refuses.

    A hybridized parent runs the graph of its first call in every mode, and never calls the block
    again. But it reads each parameter on every call.
    """

    refusals: Mapping[Mode, str]
    is_replaced = False

    def set_data(self, data: Any) -> None:
        self.is_replaced = True
        super().set_data(data)

    def data(self, ctx: Any = None) -> Any:
        mode = live.current_mode()
        if mode in self.refusals:
            raise ModelError(self.refusals[mode])
        if mode.recording and self.grad_req != "null":
            raise ModelError(CANNOT_LEARN)
        return super().data(ctx)


class FusedBlock(OriginalAttributes, StandIn, mx.gluon.SymbolBlock):
    """Runs fused graphs, and has the calls, methods and values of the block it was made from."""

    _told_static_shape = False
    """Whether `hybridize` was given `static_shape=True`, which a parent passes to its children."""
    _guards: Sequence[TraceGuard] = ()

    def __init__(
        self, signature: Signature, branches: Mapping[Mode, Branch], shared: Any = None
    ) -> None:
        """Builds the block. Its own graph, which `export` writes, is that of inference."""
        super().__init__(list(branches[INFERENCE].outputs), signature.inputs, shared)
        self._signature, self._branches = signature, dict(branches)
        self._trains = shared is not None

    @property
    def checked(self) -> str:
        """Says which sizes the block takes, and on what it was compared with the original."""
        signature = self._signature
        checked = f"Checked on {'; '.join(signature.checked_on)}."
        return " ".join([f"It takes {signature.takes}.", checked, *signature.notes])

    def name_parameters(self, names: Mapping[str, Any], prefix: str) -> None:
        """Sets the names that `save_parameters` and `load_parameters` use."""
        self._reg_params, self._prefix = dict(names), prefix

    def guard_parameters(self) -> None:
        """Makes each parameter raise when it is read in a mode that the block refuses."""
        refusals = {mode: each.refusal for mode, each in self._branches.items() if each.refusal}
        for parameter in self.params.values():
            parameter.__class__, parameter.refusals = _GuardedParameter, refusals

    def share_arrays_with(self, original: Any) -> None:
        """Makes the original use this block's array for each weight that was not rearranged."""
        for name, parameter in original.collect_params().items():
            if name in self.params:
                parameter._data = self.params[name]._data

    def watch(self, guards: Sequence[TraceGuard]) -> None:
        """Sets the guards that raise once the original would no longer give the same graph."""
        self._guards = guards

    def original_to_fuse_again(self) -> Any:
        """Returns the block to trace when `fuse` is given this one.

        That is the original, with any value that was set on this block. It is this block itself if
        it has no original or was given new weights.
        """
        if self._original is None or self._has_new_weights():
            return self
        for guard in (each for each in self._guards if each.block is not self._original):
            try:
                guard.check(INFERENCE)
            except ModelError as error:
                raise ModelError(
                    "a block for inference is a copy, and its original has changed; give fuse the "
                    "original"
                ) from error
        return self._original

    def cast(self, dtype: Any) -> None:
        floats = (x for x in self.params.values() if np.dtype(x.dtype).kind == "f")
        if any(np.dtype(each.dtype) != np.dtype(dtype) for each in floats):
            raise ModelError("a fused block keeps its types; cast the original, and fuse it again")

    def load_parameters(self, filename: Any, *arguments: Any, **options: Any) -> None:
        """Loads a checkpoint, and refuses one that has none of this block's weights.

        With `ignore_extra`, Gluon would load nothing of the original's checkpoint.
        """
        if not self._trains and not self._reg_params.keys() & set(mx.nd.load(filename)):
            raise ModelError(f"{filename} has none of this block's weights: {HOLDS_A_COPY}")
        super().load_parameters(filename, *arguments, **options)

    def _check_values(self) -> None:
        """Raises if a graph that is about to be saved no longer follows its block."""
        with CALLS:
            for guard in self._guards:
                for mode in (x for x, branch in self._branches.items() if not branch.refusal):
                    guard.check(mode)

    def _has_new_weights(self) -> bool:
        return not self._trains and any(each.is_replaced for each in self.params.values())

    def _pickled_state(self) -> dict[str, Any]:
        self._check_values()
        branches = {
            mode: replace(each, nesting=each.nesting and each.nesting.for_a_pickle())
            for mode, each in self._branches.items()
        }
        state = {**super()._pickled_state(), "_branches": branches, "_guards": ()}
        is_needed = any(each.calls_original for each in branches.values())
        return state if is_needed else self._without_the_original(state)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        self._told_static_shape = bool(active and flags.get("static_shape"))
        super().hybridize(active, **flags)

    def forward(self, *inputs: Any) -> Any:
        mode = live.current_mode()
        branch = self._branches[mode]
        if branch.refusal:
            raise ModelError(branch.refusal)
        if branch.calls_original:
            self._check_no_weight_is_frozen(branch)
            return self._original(*inputs)
        given = list(live.leaves(inputs))
        if len(given) != (count := len(self._signature.inputs)):
            raise WrongShape(f"the block was fused on {count} arrays, and was given {len(given)}")
        if places_of(inputs) != self._signature.places:
            raise WrongShape("the block was fused with its arrays in other arguments than these")
        with CALLS:
            self.check_lent_weights()
            for guard in self._guards:
                guard.check(mode)
                if mode.recording and not self._trains and guard.learns():
                    raise ModelError(CANNOT_LEARN)
            run = self._on_symbols if isinstance(given[0], mx.sym.Symbol) else self._on_arrays
            outputs = run(branch, mode, given)
        assert branch.nesting
        return branch.nesting.filled(iter(outputs))

    def _on_symbols(self, branch: Branch, mode: Mode, given: list[Any]) -> list[Any]:
        """Applies the branch's graph to the symbols of a parent that is being hybridized."""
        if self._told_static_shape and not branch.allows_static_shape:
            raise ModelError(
                "MXNet runs this block's loop or projection wrongly under "
                "static_shape=True; hybridize its parent without that"
            )
        # The parent keeps this graph, whatever is frozen later.
        outputs = _with_sound_biases(branch.outputs, None) if self._trains else branch.outputs
        symbols = dict(zip((each.name for each in self._signature.inputs), given))
        return list(live.composed(outputs, symbols, [0] * len(outputs)))

    def _on_arrays(self, branch: Branch, mode: Mode, given: list[Any]) -> list[Any]:
        """Checks the arrays' shapes, and runs the branch's compiled graph on them."""
        shapes = {x.name: y.shape for x, y in zip(self._signature.inputs, given)}
        for name, shape in self._signature.unread.items():
            if shapes[name] != shape:
                raise self._wrong_shape(given, f"its Python looks at {name}, which must be {shape}")
        if problem := self._signature.shapes.problem(shapes):
            raise self._wrong_shape(given, problem)
        frozen = self._frozen() if mode.recording and self._trains else frozenset()
        # One for each mode, so that each keeps its memory and its prepared weights.
        graph = self._compiled_for((mode, frozen), partial(self._compile, branch, frozen))
        try:
            with given[0].context:
                return list(graph._call_cached_op(*given))
        except mx.MXNetError as error:
            self._compiled = None  # a static graph does not survive an error
            raise self._wrong_shape(given, summarize(error)) from None

    def _frozen(self) -> frozenset[str]:
        """Returns the names of the parameters that take no gradient."""
        return frozenset(name for name, each in self.params.items() if each.grad_req == "null")

    def _check_no_weight_is_frozen(self, branch: Branch) -> None:
        """Refuses to call the original while a dense layer's weight is frozen and its bias not.

        The original's own call would give such a weight's bias a wrong gradient.
        """
        frozen = self._frozen() if mx.autograd.is_recording() else frozenset()
        if any(len(self.params[name].shape) > 1 for name in frozen):
            for node in with_frozen_weight(live.graph_of(branch.outputs), frozen)[:1]:
                raise ModelError(
                    f"the weight of {node.name} is frozen, so oneDNN gives its bias a wrong "
                    "gradient; freeze the bias too, or set the weight's lr_mult to 0 in its place"
                )

    def _wrong_shape(self, given: list[Any], cause: str) -> WrongShape:
        shapes = ", ".join(str(each.shape) for each in given)
        held = "".join(f". {x[:-1]}" for x in self._signature.notes if x.startswith("Axis"))
        return WrongShape(
            f"the fused block takes {self._signature.takes}, and was given {shapes}: {cause}{held}"
        )

    def _compile(self, branch: Branch, frozen: frozenset[str], flags: dict[str, Any]) -> Any:
        outputs = _with_sound_biases(branch.outputs, frozen) if frozen else branch.outputs
        # SymbolBlock unwraps a list of one.
        graph = mx.gluon.SymbolBlock([list(outputs)], self._signature.inputs, self.params)
        graph.hybridize(**flags if branch.allows_static_shape else {**flags, "static_shape": False})
        if self._callback:
            graph.register_op_hook(self._callback, self._monitor_all)
        return graph

    def export(self, path: Any, *arguments: Any, **options: Any) -> Any:
        """Writes the graph of inference and its weights, as Gluon does.

        Gluon takes the parameters from a compiled graph, which this block never makes itself.
        """
        self._check_values()
        used = self._cached_graph[1].list_inputs()
        self._cached_op_args = [(False, self.params[x]) for x in used if x in self.params]
        return super().export(path, *arguments, **options)

    def reset_ctx(self, ctx: Any) -> None:
        self._compiled = None
        self.collect_params().reset_ctx(ctx)


def places_of(arguments: Sequence[Any]) -> list[int]:
    """Returns, for each array in the nested arguments, the index of the argument it is in."""
    return [n for n, argument in enumerate(arguments) for _ in live.leaves(argument)]


def _with_sound_biases(outputs: Any, frozen: frozenset[str] | None) -> Any:
    """Returns the graph with the bias of each dense layer whose weight is frozen added apart.

    oneDNN would give such a bias a wrong gradient. With None, any weight may be frozen later.
    """
    graph = live.graph_of(outputs)
    separate_biases(graph, frozen)
    return symbol_of(graph)
