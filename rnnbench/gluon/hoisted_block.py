"""The layer that `hoist` hands out."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

import numpy as np

from rnnbench.graph.ir.errors import ModelError, summarize
from rnnbench.graph.ir.mxnet_api import IS_V2, mx
from rnnbench.graph.ir.shapes import symbol_of
from rnnbench.graph.readers.copying import blocks_of, unhybridized_copy
from rnnbench.graph.readers.plain_values import PlainValues
from rnnbench.graph.readers.users_code import CALLS, is_users
from rnnbench.graph.rewrite.frozen import separate_biases

from . import cell_graphs, cell_trials
from .cell_graphs import CELL_METHODS, SEQUENCE, CellRunner, hoisted, looped, trace
from .hoist_check import DoesNotFit, check_hoisted
from .packed import as_list
from .stand_in import StandIn, WrongShape

_TRIAL_BATCH = 3
_CALLS_TO_SETTLE = 8
"""A value that changes again within this many calls is not worth a new check and new graphs."""


class HoistedLayer(StandIn, mx.gluon.HybridBlock):
    """Is called as a `gluon.rnn` layer is, so each state has a first axis of size 1."""

    _told_static_shape = False
    """Whether `hybridize` was given that flag, as a parent passes its own on."""

    def __init__(self, cell: Any) -> None:
        _check_hoistable(cell)
        super().__init__(prefix=cell.prefix)
        self.cell = cell
        self._flags = [("static_alloc", True), ("static_shape", True)]
        self._checked: set[Any] = set()
        resets = (each.reset for each in blocks_of(cell) if hasattr(each, "reset"))
        self._has_own_reset = any(is_users(each.__module__) for each in resets)
        self._reads_sizes = False
        """Whether the cell's Python looks at an array's size, so that each batch needs a check."""
        self._values: PlainValues | None = PlainValues(cell, CELL_METHODS)
        self._values.warn_of_hooks()
        self._calls_since_change, self._is_changing = _CALLS_TO_SETTLE, False
        self._features: tuple[int, ...] | None = None
        """The input's sizes after time and batch, once a call has shown them."""
        # A cell that needs other sizes than we can guess is checked on its first call.
        with contextlib.suppress(DoesNotFit):
            self._check(hoisted, self._trial_step())

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shapes = (each["shape"] for each in self.cell.state_info(batch_size))
        return [{"shape": (1, *shape), "__layout__": "LNC"} for shape in shapes]

    def begin_state(self, batch_size: int = 0, func: Any = None, **options: Any) -> list[Any]:
        states = self.cell.begin_state(batch_size=batch_size, func=func or mx.nd.zeros, **options)
        return [state.expand_dims(0) for state in states]

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        self._told_static_shape = bool(active and flags.get("static_shape"))
        super().hybridize(active, **flags)

    def export(self, *arguments: Any, **options: Any) -> Any:
        raise ModelError(
            "a hoisted layer has no one graph; export a hybridized block that holds it"
        )

    def _collect_params_with_prefix(self, prefix: str = "") -> Any:
        """This lets `save_parameters` and `load_parameters` use the cell's own names."""
        return self.cell._collect_params_with_prefix(prefix)

    def _state(self) -> dict[str, Any]:
        """A copy has to watch its own cell."""
        return {**super()._state(), "_values": None}

    def __call__(self, inputs: Any, states: Any = None) -> Any:
        given = [inputs] if states is None else [inputs, as_list(states)]
        return mx.gluon.Block.__call__(self, *given)  # which runs the hooks around `forward`

    def forward(self, inputs: Any, states: Any = None) -> Any:
        with CALLS:
            if self._has_own_reset:
                cell_trials.reset(self.cell)  # so that it shows nothing of an earlier call
            self._follow_the_cell()
            run = self._on_symbols if isinstance(inputs, mx.sym.Symbol) else self._on_arrays
            output, finals = run(inputs, states)
        return output if states is None else (output, [each.expand_dims(0) for each in finals])

    def _follow_the_cell(self) -> None:
        """Drops the graphs and the checks if a value of the cell, or a `grad_req`, has changed."""
        self._calls_since_change += 1
        self._is_changing &= self._calls_since_change < _CALLS_TO_SETTLE
        if self._values is None or self._values.changes():
            self._is_changing = self._calls_since_change < _CALLS_TO_SETTLE
            self._values = PlainValues(self.cell, CELL_METHODS)
            self._values.warn_of_hooks()
            self._calls_since_change, self._compiled, self._checked = 0, None, set()

    def _runner(self, inputs: Any) -> Any:
        """While the cell's values keep changing, its own steps are the quickest way to follow."""
        # The cell's own gradients are wrong beside a frozen weight.
        if self._is_changing and not cell_trials.frozen_matrices(self.cell):
            return partial(cell_trials.stepped, unhybridized_copy(self.cell, False))
        try:
            self._check(hoisted, inputs)
        except DoesNotFit as error:
            raise WrongShape(str(error)) from None
        return self._compiled_for(None, partial(CellRunner, self.cell, hoisted))

    def _on_arrays(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        if inputs.ndim < 3:
            raise WrongShape(f"the input is {inputs.shape}; expected layout TNC")
        batch = inputs.shape[1]
        first = partial(cell_trials.first_states, self.cell, batch, inputs.dtype, inputs.context)
        expected = [tuple(each["shape"]) for each in self.state_info(batch)]
        if states is not None and (found := [each.shape for each in states]) != expected:
            raise WrongShape(f"the states are {found}; expected {expected}")
        run = self._runner(inputs)
        self._features = inputs.shape[2:]
        if any(each._deferred_init for each in cell_trials.parameters_of(self.cell)):
            with mx.autograd.pause():  # a first step gives these parameters their shapes
                cell_trials.stepped(unhybridized_copy(self.cell, False), inputs[:1], first())
        given = first() if states is None else [each.squeeze(axis=0) for each in states]
        try:
            return run(inputs, given)  # type: ignore[no-any-return]
        except mx.MXNetError as error:
            self._compiled = None  # a static graph does not survive an error
            raise WrongShape(f"the cell fails on {inputs.shape}: {summarize(error)}") from None

    def _on_symbols(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """A symbol does not tell its number of steps, so the cell goes into MXNet's loop."""
        obstacle = cell_graphs.why_not_loopable(self.cell)
        if self._told_static_shape:
            obstacle = "MXNet runs a loop wrongly under static_shape=True"
        if not obstacle:
            step = self._trial_step()
            self._check(looped, step)
            obstacle = "the cell looks at the size of an array" * self._reads_sizes
        if obstacle:
            raise ModelError(
                f"inside a hybridized block a hoisted layer is a loop, but {obstacle}; hybridize "
                "the block's other children, and not the block"
            )
        graph = looped(trace(self.cell, self._shapes(step.shape), step.dtype)).graph
        separate_biases(graph, None)  # the parent keeps this graph, whatever is frozen later
        loop = symbol_of(graph)
        if states is None:
            given = self.cell.begin_state(batch_size=0, func=partial(_zeros_for, inputs))
            if not all(isinstance(each, mx.sym.Symbol) for each in given):
                raise ModelError("the cell's first states are arrays, so pass them to the layer")
        else:
            given = [each.squeeze(axis=0) for each in states]
        symbols = {name: each.var() for name, each in self.cell.collect_params().items()}
        symbols.update(zip([SEQUENCE, *cell_graphs.state_names(len(given))], [inputs, *given]))
        output, *finals = loop(**{name: symbols[name] for name in loop.list_inputs()})
        return output, finals

    def _check(self, rewrite: Any, sequence: Any) -> None:
        """Checks the layer once for each width of input.

        At a batch of 1, rows that are mixed would not show.
        """

        def key() -> Any:
            batch = sequence.shape[1] if self._reads_sizes else min(sequence.shape[1], 2)
            return rewrite.__name__, batch, sequence.shape[2:], sequence.dtype

        if key() not in self._checked:
            step = mx.nd.zeros(sequence.shape[1:], sequence.context, sequence.dtype)
            if check_hoisted(self.cell, rewrite, step) and not self._reads_sizes:
                self._reads_sizes, self._checked = True, set()
            self._checked.add(key())

    def _shapes(self, sequence: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [sequence, *(tuple(each["shape"]) for each in self.cell.state_info(sequence[1]))]

    def _trial_step(self) -> Any:
        """Returns a sequence of one step.

        A cell does not tell its input's width, but its weights hint.
        """
        parameters = cell_trials.parameters_of(self.cell)
        dtype = next((x.dtype for x in parameters if np.dtype(x.dtype).kind == "f"), "float32")
        ctx = next((each.list_ctx()[0] for each in parameters if each._data), mx.cpu())
        if self._features is not None:
            return mx.nd.zeros((1, _TRIAL_BATCH, *self._features), ctx, dtype)
        sizes = [size for each in parameters for size in (each.shape or ())[::-1]]
        states = [each["shape"][-1] for each in self.cell.state_info()]
        # A weight may take the input and a state side by side.
        widths = [*sizes, *(size - state for size in sizes for state in states), *states]
        for shape in ((1, _TRIAL_BATCH, width) for width in dict.fromkeys(widths) if width > 0):
            with contextlib.suppress(mx.MXNetError):
                trace(self.cell, self._shapes(shape), dtype)
                return mx.nd.zeros(shape, ctx, dtype)
        raise DoesNotFit(
            "the size of the cell's input is not known; call the layer on an array first"
        )


def _zeros_for(sequence: Any, shape: tuple[int, ...], **_: Any) -> Any:
    """Takes the batch from the sequence: MXNet cannot infer it through a loop."""
    first = sequence.slice_axis(0, 0, 1).reshape((-3, -1))
    column = first.slice_axis(1, 0, 1).reshape((0, *[1] * len(shape[1:])))
    return column.zeros_like().broadcast_to((0, *shape[1:]))


def _check_hoistable(cell: Any) -> None:
    if IS_V2 or mx.util.is_np_array():
        raise ModelError("hoist needs MXNet 1, without npx.set_np()")
    if not isinstance(cell, mx.gluon.rnn.RecurrentCell):
        raise ModelError(f"hoist takes a Gluon cell, not a {type(cell).__name__}")
    # The layer takes the cell's steps, and people who call `unroll` must get the same.
    for each in blocks_of(cell):
        if hasattr(each, "unroll") and is_users(each.unroll.__module__):
            raise ModelError(
                f"hoist runs a cell's steps, but {type(each).__name__} has its own unroll"
            )
        if isinstance(each, mx.gluon.rnn.DropoutCell) and each._rate and each._axes:
            raise ModelError(
                "hoist runs a cell's steps, in which a DropoutCell's axes mean something else than "
                "under unroll; use gluon.contrib.rnn.VariationalDropoutCell"
            )
    if obstacle := cell_graphs.why_not_hybridizable(cell):
        raise ModelError(f"hoist needs a cell that can be hybridized, but {obstacle}")
    if left := cell_graphs.left_after_reset(cell):
        raise ModelError(
            f"the cell leaves an array in {min(left)} at each step, which the layer would not; "
            "make it a state, or clear it in reset()"
        )
