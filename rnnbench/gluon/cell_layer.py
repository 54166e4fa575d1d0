"""What the layers of `hoist` and `compile_cell` share, which is all but how a loop is run."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

import numpy as np

from rnnbench.base.arrays import Array, Shape
from rnnbench.base.errors import ModelError, summarize
from rnnbench.base.mxnet_api import IS_V2, mx, release_openmp_team
from rnnbench.graph.readers.copying import blocks_of, unhybridized_copy
from rnnbench.graph.readers.plain_values import PlainValues
from rnnbench.graph.readers.users_code import CALLS, is_users

from . import cell_graphs, cell_trials
from .cell_check import DoesNotFit, Loops, check_cell
from .cell_graphs import CELL_METHODS, unroll
from .stacking import inner_cells, run_stack
from .stand_in import StandIn, WrongShape

_TRIAL_BATCH = 3
_CALLS_TO_SETTLE = 8
"""How many calls a value must stay the same for, to be worth a new check and new graphs."""


class CellLayer(StandIn, mx.gluon.HybridBlock):
    """A layer that runs a cell over a sequence, and is called as a `gluon.rnn` layer is.

    As in those layers, each state has a first axis for the layer, which here has size 1.
    """

    _function: str
    """The public function that makes it, for messages."""

    def __init__(self, cell: Any, layout: str = "TNC", checks_itself: bool = True) -> None:
        """Wraps the cell, and raises ModelError if it cannot be run.

        A benchmark turns `checks_itself` off: it verifies the layer on its own, and the check would
        count as its memory.
        """
        _check_cell_form(cell, self._function)
        if layout not in ("TNC", "NTC"):
            raise ModelError(f"the layout is {layout!r}; expected 'TNC' or 'NTC'")
        super().__init__(prefix=cell.prefix)
        self.cell, self._layout, self._checks_itself = cell, layout, checks_itself
        self._flags = [("static_alloc", True), ("static_shape", True)]
        self._checked: set[Any] = set()
        resets = (each.reset for each in blocks_of(cell) if hasattr(each, "reset"))
        self._has_own_reset = any(is_users(each.__module__) for each in resets)
        self._reads_sizes = False
        """Whether the cell's Python looks at an array's size, so that each batch needs a check."""
        self._values: PlainValues | None = PlainValues(cell, CELL_METHODS)
        self._values.warn_of_hooks()
        self._calls_since_change, self._is_changing = _CALLS_TO_SETTLE, False
        self._features: dict[int, Shape] = {}
        """Each inner cell's input sizes after time and batch, once a call has shown them."""
        for each in inner_cells(cell):
            # A cell that needs other sizes than we can guess is checked on its first call.
            with contextlib.suppress(DoesNotFit):
                self._try(each, self._trial_step(each))

    def _try(self, cell: Any, sequence: Any) -> None:
        """Checks a cell before its first call, so as to refuse it early.

        The width of `sequence` may be a guess.
        """
        self._check(cell, self._loops_to_check(), sequence)

    def _loops_to_check(self) -> Loops:
        """Returns the ways in which this kind of layer runs a cell, for `check_cell` to try."""
        raise NotImplementedError

    def _new_loop(self, cell: Any, flags: dict[str, Any]) -> Any:
        """Builds the function that runs one cell over arrays, with the `flags` of `hybridize`."""
        raise NotImplementedError

    def _on_symbols(self, cell: Any, sequence: Any, states: list[Any], lengths: None) -> Any:
        """Runs one inner cell over a symbolic sequence, and returns its output and last states."""
        raise NotImplementedError

    def register_child(self, block: Any, name: str | None = None) -> None:
        """Registers any block as a child, also a `SequentialRNNCell`, which is no HybridBlock."""
        mx.gluon.Block.register_child(self, block, name)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shapes = (each["shape"] for each in self.cell.state_info(batch_size))
        return [{"shape": (1, *shape), "__layout__": "LNC"} for shape in shapes]

    def begin_state(self, batch_size: int = 0, func: Any = None, **options: Any) -> list[Any]:
        states = self.cell.begin_state(batch_size=batch_size, func=func or mx.nd.zeros, **options)
        return [state.expand_dims(0) for state in states]

    def _collect_params_with_prefix(self, prefix: str = "") -> Any:
        """Lets `save_parameters` and `load_parameters` use the cell's own names."""
        return self.cell._collect_params_with_prefix(prefix)

    def _state(self) -> dict[str, Any]:
        """Returns the attributes for a copy, without the snapshot of the cell's Python values."""
        return {**super()._state(), "_values": None}

    def __call__(self, inputs: Any, states: Any = None, lengths: Any = None) -> Any:
        return self._call_with_hooks(inputs, states, lengths)

    def forward(self, inputs: Any, states: Any = None, lengths: Any = None) -> Any:
        is_traced = isinstance(inputs, mx.sym.Symbol)
        if not is_traced:
            self._check_input(inputs)
        sequence = inputs.swapaxes(0, 1) if self._layout == "NTC" else inputs
        with CALLS:
            if self._has_own_reset:
                cell_trials.reset(self.cell)  # so that it shows nothing of an earlier call
            self._follow_the_cell()
            if is_traced:
                self._check_traceable(lengths)
                first, run = self._first_symbols(sequence, states), self._on_symbols
            else:
                first, run = self._first_arrays(sequence, states), self._on_arrays
                lengths = None if lengths is None else _checked_lengths(lengths, sequence.shape)
            output, finals = run_stack(self.cell, run, sequence, first, lengths)
        output = output.swapaxes(0, 1) if self._layout == "NTC" else output
        return output if states is None else (output, list(map(_with_first_axis, finals)))

    def _check_input(self, inputs: Any) -> None:
        if not isinstance(inputs, mx.nd.NDArray):
            raise WrongShape(f"the input is a {type(inputs).__name__}; expected an NDArray")
        if len(shape := inputs.shape) < 3 or 0 in shape:
            raise WrongShape(f"the input is {shape}; expected layout {self._layout}")

    def _check_traceable(self, lengths: Any) -> None:
        """Raises ModelError if the layer cannot run on symbols, inside a hybridized block."""
        raise NotImplementedError

    def _first_arrays(self, sequence: Any, states: Any) -> list[Any]:
        """Returns the cell's first states: the given ones without their first axis, or its own."""
        batch = sequence.shape[1]
        if states is None:
            dtype = sequence.dtype if _is_float(sequence) else _float_type(self.cell)
            return cell_trials.first_states(self.cell, batch, dtype, sequence.context)
        expected = [tuple(each["shape"]) for each in self.state_info(batch)]
        if (found := [each.shape for each in states]) != expected:
            raise WrongShape(
                f"the states are {found}; expected {expected}, as the layer's begin_state gives"
            )
        if _is_float(sequence) and any(each.dtype != sequence.dtype for each in states):
            raise WrongShape(f"the states are not {np.dtype(sequence.dtype)}, as the input is")
        return [each.reshape(shape[1:]) for each, shape in zip(states, expected)]

    def _first_symbols(self, sequence: Any, states: Any) -> list[Any]:
        """Returns the cell's first states as symbols, as `_first_arrays` does for arrays."""
        if states is not None:
            return [each.squeeze(axis=0) for each in states]
        first = self.cell.begin_state(batch_size=0, func=partial(_zeros_for, sequence))
        if not all(isinstance(each, mx.sym.Symbol) for each in first):
            raise ModelError("the cell's first states are arrays, so pass them to the layer")
        return list(first)

    def _follow_the_cell(self) -> None:
        """Drops the loops and the checks if a value of the cell, or a `grad_req`, has changed."""
        self._calls_since_change += 1
        self._is_changing &= self._calls_since_change < _CALLS_TO_SETTLE
        if self._values is None or self._values.changes():
            self._is_changing = self._calls_since_change < _CALLS_TO_SETTLE
            self._values = PlainValues(self.cell, CELL_METHODS)
            self._values.warn_of_hooks()
            self._calls_since_change, self._compiled, self._checked = 0, None, set()

    def _number(self, cell: Any) -> int:
        """Returns an inner cell's index among the blocks of the layer's cell, as a cache key."""
        return next(n for n, each in enumerate(blocks_of(self.cell)) if each is cell)

    def _loop(self, cell: Any, sequence: Any) -> Any:
        """Returns the function that runs one inner cell over a sequence of arrays.

        That is normally the layer's own loop, checked and cached. While the cell's Python values
        keep changing, it calls the cell step by step, which is quicker than a new loop each time.
        """
        # In the cell's own steps, oneDNN gives the bias of a frozen weight a wrong gradient.
        if self._is_changing and not cell_trials.frozen_matrices(cell):
            return partial(cell_trials.stepped, unhybridized_copy(cell, False))
        try:
            self._check(cell, self._loops_to_check(), sequence)
        except DoesNotFit as error:
            raise WrongShape(str(error)) from None
        return self._compiled_for(self._number(cell), partial(self._new_loop, cell))

    def _on_arrays(
        self, cell: Any, sequence: Any, states: list[Any], lengths: Array | None
    ) -> tuple[Any, list[Any]]:
        """Runs one inner cell over a sequence of arrays, and returns its output and last states."""
        loop = self._loop(cell, sequence)
        self._features[self._number(cell)] = sequence.shape[2:]
        if _awaits_shapes(cell):
            with mx.autograd.pause():  # a first step gives these parameters their shapes
                cell_trials.stepped(unhybridized_copy(cell, False), sequence[:1], states)
        try:
            return loop(sequence, states, lengths)  # type: ignore[no-any-return]
        except mx.MXNetError as error:
            self._compiled = None  # a static graph does not survive an error
            raise WrongShape(f"the cell fails on {sequence.shape}: {summarize(error)}") from None

    def _check(self, cell: Any, loops: Loops, sequence: Any) -> None:
        """Compares the loops with the cell's own steps, unless that was done for such an input.

        Each width and type is checked. A batch of 1 does not count for larger ones, since it cannot
        show that rows are mixed. If the cell's Python looks at sizes, every batch size is checked.
        """

        _, batch, *features = sequence.shape

        def key() -> Any:
            rows = batch if self._reads_sizes else min(batch, 2)
            return self._number(cell), loops.name, rows, *features, sequence.dtype

        if self._checks_itself and key() not in self._checked:
            step = mx.nd.zeros((batch, *features), sequence.context, sequence.dtype)
            if check_cell(cell, loops, step) and not self._reads_sizes:
                self._reads_sizes, self._checked = True, set()
            self._checked.add(key())
            release_openmp_team()

    def _trial_step(self, cell: Any) -> Any:
        """Returns a sequence of one step of zeros that fits the cell, or raises DoesNotFit.

        A cell does not tell its input's width, so until a call shows it, it is guessed from the
        sizes of the weights and states.
        """
        parameters, dtype = cell_trials.parameters_of(cell), _float_type(cell)
        ctx = next((each.list_ctx()[0] for each in parameters if each._data), mx.cpu())
        if features := self._features.get(self._number(cell)):
            return mx.nd.zeros((1, _TRIAL_BATCH, *features), ctx, dtype)
        sizes = [size for each in parameters for size in (each.shape or ())[::-1]]
        states = [each["shape"][-1] for each in cell.state_info()]
        # A weight may take the input and a state side by side.
        widths = [*sizes, *(size - state for size in sizes for state in states), *states]
        for width in dict.fromkeys(widths):
            if width > 0 and takes_width(cell, width, dtype):
                return mx.nd.zeros((1, _TRIAL_BATCH, width), ctx, dtype)
        raise DoesNotFit(
            "the size of the cell's input is not known; call the layer on an array first"
        )


def _awaits_shapes(cell: Any) -> bool:
    """Says whether a parameter's shape is deferred until the cell's first step.

    It avoids `collect_params`, which is too slow for each call.
    """
    return any(x._deferred_init for block in blocks_of(cell) for x in block.params.values())


def _is_float(array: Any) -> bool:
    return np.dtype(array.dtype).kind == "f"


def _float_type(cell: Any) -> Any:
    return next((x.dtype for x in cell_trials.parameters_of(cell) if _is_float(x)), "float32")


def _with_first_axis(state: Any) -> Any:
    """Adds a first axis of size 1. An array is reshaped, since that runs no operator."""
    is_traced = isinstance(state, mx.sym.Symbol)
    return state.expand_dims(0) if is_traced else state.reshape((1, *state.shape))


def shapes_for(cell: Any, sequence: Shape) -> list[Shape]:
    """Returns the sequence's shape, followed by the shape of each state at that batch size."""
    return [sequence, *(tuple(each["shape"]) for each in cell.state_info(sequence[1]))]


def takes_width(cell: Any, width: int, dtype: Any) -> bool:
    """Says whether shape inference accepts an input of `width` features for the cell."""
    shapes = shapes_for(cell, (1, _TRIAL_BATCH, width))
    try:
        graph = unroll(cell, shapes, dtype).graph
    except mx.MXNetError:
        return False
    # For `where` and `stack`, MXNet's shape inference takes unequal shapes without an error.
    alike = (x.inputs[x.op == "where" :] for x in graph.nodes() if x.op in ("where", "stack"))
    fits = all(len({each.shape for each in inputs}) == 1 for inputs in alike)
    return fits and [each.shape for each in graph.heads[1:]] == shapes[1:]


def _checked_lengths(lengths: Any, sequence: Shape) -> Array:
    """Returns the lengths as integers, and refuses any at which MXNet would read too far."""
    steps, batch = sequence[:2]
    values = lengths.asnumpy() if isinstance(lengths, mx.nd.NDArray) else np.asarray(lengths)
    if values.shape != (batch,):
        raise WrongShape(f"the lengths are {values.shape}; expected {(batch,)}")
    if wrong := values[~np.isin(values, np.arange(steps + 1))].tolist():
        raise WrongShape(f"a length is {wrong[0]}; expected a whole number from 0 to {steps}")
    return values.astype(np.int64)


def _zeros_for(sequence: Any, shape: Shape, **_: Any) -> Any:
    """Makes zero states with the sequence's batch, which MXNet cannot infer through a loop."""
    first = sequence.slice_axis(0, 0, 1).reshape((-3, -1))
    column = first.slice_axis(1, 0, 1).reshape((0, *[1] * len(shape[1:])))
    return column.zeros_like().broadcast_to((0, *shape[1:]))


def _check_cell_form(cell: Any, function: str) -> None:
    """Raises ModelError unless this is a Gluon cell whose steps can be traced into a graph."""
    if IS_V2 or mx.util.is_np_array():
        raise ModelError(f"{function} needs MXNet 1, without npx.set_np()")
    if not isinstance(cell, mx.gluon.rnn.RecurrentCell):
        given = (
            f"the class {cell.__name__}" if isinstance(cell, type) else f"a {type(cell).__name__}"
        )
        raise ModelError(f"{function} takes a Gluon cell, not {given}; rnn.LSTMCell(256) is one")
    # The layer takes the cell's steps, and people who call `unroll` must get the same.
    for each in blocks_of(cell):
        if hasattr(each, "unroll") and is_users(each.unroll.__module__):
            raise ModelError(
                f"{function} runs a cell's steps, but {type(each).__name__} has its own unroll"
            )
        if isinstance(each, mx.gluon.rnn.DropoutCell) and each._rate and each._axes:
            raise ModelError(
                f"{function} runs a cell's steps, in which a DropoutCell's axes mean something "
                "else than under unroll; use gluon.contrib.rnn.VariationalDropoutCell"
            )
    for each in inner_cells(cell):
        if obstacle := cell_graphs.why_not_hybridizable(each):
            raise ModelError(f"{function} needs a cell that can be hybridized, but {obstacle}")
        if left := cell_graphs.left_after_reset(each):
            raise ModelError(
                f"the cell leaves an array in {min(left)} at each step, which the layer would "
                "not; make it a state, or clear it in reset()"
            )
