"""The variants of a user's cell, and the reference that they are checked against."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Any, Callable

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2, mx
from rnnbench.gluon import cell_graphs, cell_trials
from rnnbench.graph.checks.without_noise import without_noise
from rnnbench.graph.rewrite.frozen import with_frozen_weight

from ..protocol import Job
from ..task import Tensors
from . import compiled, constructor, foreach, hoisted, unfused, user_code
from .cell_source import Source
from .gluon_cells import GluonCells
from .gluon_task import GluonRnn
from .stack import ArrayStack, with_numpy_lengths


class OwnCells(GluonCells):
    """Makes the user's cells in the place of stock ones. A variant stacks them."""

    needs_graph = True

    def __init__(self, job: Job) -> None:
        if IS_V2:
            raise Unsupported("a cell of your own needs MXNet 1")
        with user_code.blaming():
            super().__init__(job)

    def network(self) -> tuple[Any, dict[str, Any]]:
        spec = self.spec
        source = Source.from_text(spec.source)
        make = user_code.factory(source)
        self._cells: dict[str, Any] = {}
        self._is_random, inputs = False, spec.input
        layers: list[list[Any]] = []
        for depth in range(spec.layers):
            layers.append([])
            for direction in spec.directions:
                # Every variant must get the same values from the cell's own initializers.
                mx.random.seed(self.job.seed + len(self._cells))
                random.seed(self.job.seed + len(self._cells))
                np.random.seed((self.job.seed + len(self._cells)) % 2**32)
                # Anew for each cell, since one may change a list that it is given.
                options = constructor.keywords(source.arguments, spec.projection)
                with user_code.blaming(make):
                    prefix = f"{direction}{depth}_"
                    cell = constructor.construct(make, spec.hidden, inputs, options, prefix)
                    outputs = self._take_first_step(cell, inputs)
                self._cells[f"{direction}{depth}"] = cell
                layers[-1].append(cell)
            inputs = outputs * len(spec.directions)
        # Only the cell knows how wide its output is.
        self._data.spec = replace(spec, projection=outputs)
        with mx.autograd.train_mode() if spec.training else mx.autograd.predict_mode():
            self._obstacle = cell_graphs.why_not_hybridizable(layers[0][0])
            # A cell that cannot be hybridized may be drawing random numbers in Python.
            self._is_random |= bool(self._obstacle)
            if self._obstacle and self.needs_graph:
                raise Unsupported(f"the cell cannot be hybridized: {self._obstacle}")
            block = self.stack(layers)
        return block, {each.name: each for each in block.collect_params().values()}

    def _take_first_step(self, cell: Any, inputs: int) -> int:
        """Initializes and checks the cell with one call, and returns its output's width.

        The call gives the cell's parameters their shapes.
        """
        spec = self.spec
        if not isinstance(cell, mx.gluon.rnn.RecurrentCell):
            raise TypeError(f"{spec.cell} gave a {type(cell).__name__}, and not a Gluon cell")
        cell_trials.allow_reset(cell)
        cell.hybridize(False)
        cell.cast(spec.dtype)
        cell_trials.initialize_quickly(cell, self.ctx)
        cell.collect_params().reset_ctx(self.ctx)
        if type(cell).state_info is mx.gluon.rnn.RecurrentCell.state_info:
            raise TypeError(f"{spec.cell} needs a state_info")
        states = cell_trials.first_states(cell, spec.batch, spec.dtype, self.ctx)
        step = mx.nd.ones((spec.batch, inputs), self.ctx, spec.dtype)
        with without_noise() as noise, mx.autograd.pause(spec.training), self.ctx:
            result = cell(step, list(states))
        cell.reset()
        self._is_random |= bool(noise)
        if not (_is_list(result) and len(result) == 2 and _is_list(result[1])):
            raise TypeError(f"{spec.cell} must return its output and a list of its states")
        output, finals = result
        if output.shape[:-1] != (spec.batch,):
            raise TypeError(f"{spec.cell}'s output is {output.shape}, not (batch, features)")
        if (found := [x.shape for x in finals]) != (declared := [x.shape for x in states]):
            raise TypeError(f"{spec.cell} gives states of {found}, but its state_info {declared}")
        return int(output.shape[-1])

    def _load_weights(self) -> None:
        self._has_statistics = any(x.grad_req == "null" for x in self._parameters.values())
        for name, cell in self._cells.items():
            weights = cell_trials.made_up_weights(cell, self.job.seed, name)
            if not self.spec.training:
                cell.collect_params().setattr("grad_req", "null")
            cell_trials.load_weights(weights, self.ctx)
        # A parameter that the cell never reads may have no shape.
        unread = [k for k, x in self._parameters.items() if x._deferred_init]
        self._parameters = {k: x for k, x in self._parameters.items() if k not in unread}
        for name in self.spec.head_shapes():
            self._load_weight(name, self._data.weight(name))

    def first_input(self) -> Array:
        return self._made_large([super().first_input()], "input")[0]

    def first_states(self) -> list[Array]:
        spec, seed = self.spec, self.job.seed
        states = [
            state
            for name, cell in self._cells.items()
            for state in cell_trials.made_up_states(cell, spec.batch, spec.dtype, seed, name)
        ]
        return self._made_large(states, "state")

    def _made_large(self, arrays: list[Array], name: str) -> list[Array]:
        """Returns the arrays, or large values of their shapes if the spec asks for those."""
        if not self.spec.large_values:
            return arrays
        return [
            cell_trials.large_values(each.shape, self.spec.dtype, self.job.seed, f"{name} {n}")
            for n, each in enumerate(arrays)
        ]

    def named_states(self, states: list[Array]) -> Tensors:
        return ((f"state {number}", state) for number, state in enumerate(states))

    def call(self) -> None:
        try:
            super().call()
        except (Exception, SystemExit):
            with user_code.blaming():  # only now, so that it costs a timed call nothing
                raise

    def tensors(self) -> Tensors:
        """Returns the last call's results, or a fresh call's if those cannot be compared."""
        task = self
        if self._is_random or (self._has_statistics and self.spec.training):
            with without_noise():
                task = type(self)(self.job)
                if self.spec.mixed:
                    task.resize(self.spec.batch, self.spec.steps)
                task.call()
        if not self.spec.large_values:
            return GluonRnn.tensors(task)
        # A correct cell may overflow on large values, and its gradients there are mostly rounding.
        results = ((k, x) for k, x in GluonRnn.tensors(task) if not k.startswith("gradient"))
        return ((name, np.where(np.isfinite(x), x, 0)) for name, x in results)

    def known_fault(self) -> str:
        cell = next(iter(self._cells.values()))
        frozen = {x.name for x in cell_trials.parameters_of(cell) if x.grad_req == "null"}
        if not self.spec.training or self.job.on_gpu or not cell_trials.frozen_matrices(cell):
            return ""
        if not self._obstacle and not with_frozen_weight(cell_graphs.step_graph(cell), frozen):
            return ""
        return (
            "the cell has a frozen weight, and oneDNN then gives that layer's bias a wrong "
            "gradient; freeze the bias too, or set the weight's lr_mult to 0 in its place"
        )

    def _by_weight(self, prefix: str, read: Callable[[Any], Any]) -> Tensors:
        for name, cell in self._cells.items():
            parameters = cell_trials.parameters_of(cell)
            arrays = [read(x) for x in parameters if x._data and x.grad_req != "null"]
            yield f"{prefix} {name}'s weights", _joined(arrays)
        for name in self.spec.head_shapes():
            yield f"{prefix} {name}", read(self._parameters[name]).asnumpy()


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _joined(arrays: list[Any]) -> Array:
    """Joins the arrays into one vector, to be compared as a whole.

    Compared alone, a gradient that should be 0 would hold nothing but rounding error.
    """
    return np.concatenate([np.zeros(0, "float32"), *(x.asnumpy().ravel() for x in arrays)])


class _Imperative(OwnCells):
    """Calls the user's cell on arrays, one step at a time."""

    needs_graph = False

    def stack(self, layers: list[list[Any]]) -> Any:
        return ArrayStack(self.spec, layers, with_numpy_lengths(cell_trials.stepped))


class Stepped(_Imperative):
    """The reference for a user's cell: its own steps, one at a time."""

    def _load_weights(self) -> None:
        super()._load_weights()
        for cell in self._cells.values() if self.spec.training else ():
            cell_trials.ask_for_frozen_gradients(cell)


class Unfused(_Imperative):
    def stack(self, layers: list[list[Any]]) -> Any:
        if self._obstacle:
            return super().stack(layers)
        if not self.spec.mixed:
            return unfused.Unrolled(self.spec, layers)
        self._why_no_graph = cell_graphs.why_steps_differ(layers[0][0])
        return unfused.UnrolledByPython(self.spec, layers, hybridizes=not self._why_no_graph)

    def note(self) -> str:
        if self.spec.mixed and not self._obstacle:
            why = self._why_no_graph
            said = unfused.note_on_unrolling(self.job.hybridize != "off" and not why)
            return said + (why and f"; one step's graph would not do for this cell, since {why}")
        said = "the cell cannot be hybridized, so unfused steps it imperatively"
        return self._obstacle and f"{said}: {self._obstacle}"


class Foreach(OwnCells, foreach.Foreach):
    def stack(self, layers: list[list[Any]]) -> Any:
        if obstacle := cell_graphs.why_not_loopable(layers[0][0]):
            raise Unsupported(f"the cell cannot run in a loop: {obstacle}")
        return super().stack(layers)


class Hoisted(OwnCells, hoisted.Hoisted):
    def known_fault(self) -> str:
        return ""  # it adds a frozen weight's bias in a separate operator


class Compiled(OwnCells, compiled.Compiled):
    def known_fault(self) -> str:
        return ""  # it computes every gradient itself


class Fused(Hoisted):
    rewrite = staticmethod(cell_graphs.fused)

    def stack(self, layers: list[list[Any]]) -> Any:
        if self.spec.mixed:
            raise Unsupported(
                "a fused cell of your own has one length; for the stock layer, add --against lstm"
            )
        return super().stack(layers)

    def kernel(self, primitives: set[str]) -> str:
        return GluonRnn.kernel(self, primitives)
