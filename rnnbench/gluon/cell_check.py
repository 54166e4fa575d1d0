"""Compares a hoisted or compiled loop with the cell itself, on a copy that has made-up weights."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, Callable, List, NamedTuple, Tuple

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.accuracy import LARGE_VALUE_TOLERANCE, TOLERANCES, difference, ordinary_scale
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch, ModelError, summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks.without_noise import without_noise
from rnnbench.graph.readers.copying import unhybridized_copy
from rnnbench.graph.readers.repeatable import NotRepeatable, Observed, check_selections, observe

from . import cell_graphs, cell_trials
from .cell_graphs import CELL_METHODS, Rewritten, Unrolled, step_graph
from .kernel_loop import KernelLoop
from .operator_loop import ForeachLoop, OperatorLoop

_STEPS = 9
"""The check's length. From 8 uses of a weight on, MXNet adds its gradients in place.

Some operators get that wrong.
"""
_LENGTHS = (7, 9, 1)
_LARGE_STEPS = 2
"""The check's length on large values. It is short, since each step magnifies their rounding."""
_LEAST_SHARE_OF_OUTPUT = 0.01
_SEEDS = (0, 1)
"""The seeds of made-up values. A fault shows with both, and a ReLU's rounding with only one."""
_STATIC = {"static_alloc": True, "static_shape": True}

Loop = Callable[[Any, "list[Any]", "Array | None"], "tuple[Any, list[Any]]"]
Weights = List[Tuple[Any, Array]]


class DoesNotFit(ModelError):
    """The cell itself does not run at the sizes of the check."""


class _Trial(NamedTuple):
    training: bool
    is_large: bool = False
    is_padded: bool = False

    def __str__(self) -> str:
        mode = "in training" if self.training else "in inference"
        return mode + " on large values" * self.is_large + " with lengths" * self.is_padded


class Loops(NamedTuple):
    """The ways in which one kind of layer runs a cell."""

    name: str
    make: Callable[[Any], list[tuple[Loop, dict[str, bool]]]]
    """Returns each way to run a given cell, with the kind of trial that it is to pass."""


def _of_operators(rewrite: Callable[[Unrolled], Rewritten], cell: Any) -> list[Any]:
    """Lists the ways to run an unrolled loop, each with the kind of trial that it must pass.

    A static graph is tried apart, since it has its own faults.
    """
    static, dynamic = OperatorLoop(cell, rewrite, _STATIC), OperatorLoop(cell, rewrite, {})
    chunks = dynamic.in_chunks
    return [(static, {}), (chunks, {"is_padded": True}), (dynamic, {"is_large": True})]


def _of_foreach(cell: Any) -> list[Any]:
    """Lists the ways to run a cell in MXNet's `foreach`, each with its kind of trial."""
    static, dynamic = ForeachLoop(cell, _STATIC), ForeachLoop(cell, {})
    return [(static, {}), (dynamic, {}), (dynamic.as_a_whole, {"is_large": True})]


def _of_a_kernel(cell: Any) -> list[Any]:
    """Lists the compiled loop once for each kind of trial that it must pass."""
    loop = KernelLoop(cell)
    return [(loop, {"is_padded": True}), (loop, {"is_large": True})]


HOISTED = Loops("hoisted", partial(_of_operators, cell_graphs.hoisted))
LOOPED = Loops("looped", _of_foreach)
COMPILED = Loops("compiled", _of_a_kernel)
_UNCHANGED = Loops("", partial(_of_operators, lambda unrolled: Rewritten(unrolled.graph)))


def check_cell(original: Any, loops: Loops, step: Any) -> bool:
    """Raises Mismatch unless the loops match the cell's own steps in inference and training.

    It uses made-up values. `step` is an array like one step's input. Returns whether the cell's
    Python may branch on an array's size.
    """
    cell = unhybridized_copy(original)
    cell._modified = False  # Gluon refuses to make the states of a cell that another wraps
    try:
        with without_noise(), mx.autograd.pause(), step.context:
            calls = _take_first_steps(cell, step)
            _check_parameters(cell, step.context)
            fault = _first_fault(cell, loops, step)
            is_mxnets = fault and _first_fault(cell, _UNCHANGED, step)
            for training, call in calls.items() if not fault else ():
                with mx.autograd.pause(training):
                    check_selections(call, step_graph(cell))
    except NotRepeatable as error:
        raise NotRepeatable(f"the cell has no one graph: {error}") from None
    if is_mxnets:
        hint = ". A graph drops any write by out=" * ("large values" in fault)
        raise Mismatch(
            f"{loops.name} or not, MXNet's graph of this cell differs from the cell's steps: "
            f"{fault}{hint}"
        )
    if fault:
        raise Mismatch(f"the {loops.name} layer does not compute what the cell does: {fault}")
    return any(call.reads.deciding() for call in calls.values())


def _take_first_steps(cell: Any, step: Any) -> dict[bool, Observed]:
    """Runs one step in each mode, and returns what was observed, keyed by whether it trained.

    The first step also gives the parameters their shapes.
    """
    cell_trials.initialize_quickly(cell, step.context)

    def call() -> None:
        cell_trials.stepped(cell, step.expand_dims(0), states)[0].wait_to_read()

    try:
        states = cell_trials.first_states(cell, len(step), step.dtype, step.context)
        in_inference = observe(cell, call, CELL_METHODS)
        with mx.autograd.train_mode():
            in_training = observe(cell, call, CELL_METHODS)
    except NotRepeatable:
        raise
    except Exception as error:  # the user's code may raise anything
        cause = summarize(error)
        given = f"{np.dtype(step.dtype)} of shape {step.shape}"
        raise DoesNotFit(f"the cell fails on a step's input, {given}: {cause}") from error
    return {False: in_inference, True: in_training}


def _check_parameters(cell: Any, ctx: Any) -> None:
    """Refuses a parameter that is random at every read, as under GluonNLP's weight drop.

    The cell reads it at each step, and a layer only once.
    """
    for parameter in (each for each in cell_trials.parameters_of(cell) if each._data):
        with without_noise() as noise, mx.autograd.train_mode():
            parameter.data(ctx)
        if noise:
            raise NotRepeatable(
                f"{parameter.name} draws a new mask whenever it is read. For one mask in each "
                "call, apply F.Dropout to the weight in the first step, keep the result in an "
                "attribute, and clear that in reset()"
            )


def _first_fault(cell: Any, loops: Loops, step: Any) -> str:
    """Describes the first trial that a loop fails with every seed, or returns an empty text."""
    ways = loops.make(cell)
    weights = lru_cache(None)(partial(cell_trials.made_up_weights, cell, name="cell"))
    for training in (False, True):
        for run, kind in ways:
            trial = _Trial(training, **kind)
            faults = (_fault(cell, run, weights(seed), step, seed, trial) for seed in _SEEDS)
            if (fault := next(faults)) and all(faults):
                return f"{trial}, {fault}"
    return ""


def _inputs(cell: Any, step: Any, seed: int, is_large: bool) -> list[Array]:
    """Returns a made-up sequence, followed by made-up first states."""
    dtype = np.dtype(step.dtype).name
    states = cell_trials.made_up_states(cell, len(step), dtype, seed, "cell")
    if not is_large:
        return [seeded.symmetric(seed, "input", (_STEPS, *step.shape), dtype, 1), *states]
    shapes = [(_LARGE_STEPS, *step.shape), *(each.shape for each in states)]
    return [cell_trials.large_values(x, dtype, seed, str(n)) for n, x in enumerate(shapes)]


def _fault(cell: Any, run: Loop, weights: Weights, step: Any, seed: int, trial: _Trial) -> str:
    """Says how a loop differs from the cell's own steps in one trial, or returns an empty text."""
    given = _inputs(cell, step, seed, trial.is_large)
    try:
        cell_trials.load_weights(weights, step.context)
        cell_trials.ask_for_frozen_gradients(cell)
        wanted = _results(partial(cell_trials.stepped, cell), weights, given, trial)
    except Exception as error:  # the user's code may raise anything
        raise ModelError(f"the cell cannot be checked: it raises {summarize(error)}") from error
    try:
        cell_trials.load_weights(weights, step.context)
        got = _results(run, weights, given, trial)
    except mx.MXNetError as error:
        return f"it raises {summarize(error)}"
    tolerance = LARGE_VALUE_TOLERANCE if trial.is_large else TOLERANCES[given[0].dtype.name]
    # Gradients that should all be 0 hold nothing but rounding, so the output sets a floor.
    least_scale = _LEAST_SHARE_OF_OUTPUT * min(ordinary_scale(wanted[0]["the output"]), 1)
    for ours, theirs in zip(got, wanted):
        limit = tolerance * max([least_scale, *map(ordinary_scale, theirs.values())])
        for name in theirs:
            if (gap := difference(ours[name], theirs[name], finite_only=True).gap) > limit:
                return f"{name} differs by {gap:.2g}"
    return ""


def _results(
    run: Loop, weights: Weights, given: list[Array], trial: _Trial
) -> list[dict[str, Array]]:
    """Runs a loop, and returns its output, states and any gradients as groups of named arrays.

    Each group is judged by its largest value.
    """
    inputs = [mx.nd.array(each, dtype=each.dtype) for each in given]
    for each in inputs:
        each.attach_grad()
    lengths = np.resize(_LENGTHS, inputs[0].shape[1]) if trial.is_padded else None
    with mx.autograd.record() if trial.training else mx.autograd.pause():
        output, states = run(inputs[0], inputs[1:], lengths)
        loss = mx.nd.add_n(*(x.astype("float32").sin().sum() for x in (output, *states)))
    groups = [{"the output": output}, *({f"state {n}": x} for n, x in enumerate(states))]
    if trial.training and not trial.is_large:
        loss.backward()
        learning = [each for each, _ in weights if each.grad_req != "null"]
        groups.append({f"the gradient of input {n}": each.grad for n, each in enumerate(inputs)})
        groups.append({f"the gradient of {each.name}": each.grad() for each in learning})
        # Running statistics are among the parameters that do not learn.
        groups += [{each.name: each.data()} for each, _ in weights if each not in learning]
    return [{name: array.asnumpy() for name, array in group.items()} for group in groups]
