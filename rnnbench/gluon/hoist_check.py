"""Compares a hoisted cell with the cell itself, on a copy that has made-up weights."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from rnnbench.graph.checks.compare import (
    LARGE_VALUE_TOLERANCE,
    TOLERANCES,
    difference,
    ordinary_scale,
)
from rnnbench.graph.checks.without_noise import without_noise
from rnnbench.graph.ir import seeded
from rnnbench.graph.ir.errors import Mismatch, ModelError, summarize
from rnnbench.graph.ir.mxnet_api import mx
from rnnbench.graph.ir.nodes import Array
from rnnbench.graph.readers.copying import unhybridized_copy
from rnnbench.graph.readers.repeatable import NotRepeatable, Observed, check_selections, observe

from . import cell_trials
from .cell_graphs import CELL_METHODS, CellRunner, Rewritten, Traced, step_graph

_STEPS = 9
"""From 8 uses of a weight on, MXNet adds its gradients in place, which some operators get wrong."""
_LARGE_STEPS = 2
"""Large values get few steps, since each step magnifies their rounding."""
_SEEDS = (0, 1)
"""A fault shows with both seeds. A ReLU that rounds to the other side of 0 shows with one."""

Run = Callable[[Any, "list[Any]"], "tuple[Any, list[Any]]"]


class DoesNotFit(ModelError):
    """The cell itself does not run at the sizes of the check."""


class _Trial(NamedTuple):
    training: bool
    is_large: bool

    def __str__(self) -> str:
        mode = "in training" if self.training else "in inference"
        return mode + " on large values" * self.is_large


def check_hoisted(original: Any, rewrite: Callable[[Traced], Rewritten], step: Any) -> bool:
    """Compares the hoisted layer with the cell in both modes, on made-up values.

    `step` is an array like one step's input. Returns whether the cell's Python looks at a size.
    """
    cell = unhybridized_copy(original)
    try:
        with without_noise(), mx.autograd.pause(), step.context:
            calls = _take_first_steps(cell, step)
            fault = _first_fault(cell, rewrite, step)
            is_mxnets = fault and _first_fault(cell, lambda traced: Rewritten(traced.graph), step)
            for training, call in calls.items() if not fault else ():
                with mx.autograd.pause(training):
                    check_selections(call, step_graph(cell))
    except NotRepeatable as error:
        raise NotRepeatable(f"the cell has no one graph: {error}") from None
    if is_mxnets:
        hint = ". A graph drops any write by out=" * ("large values" in fault)
        raise Mismatch(
            f"hoisted or not, MXNet's graph of this cell differs from the cell's steps: {fault}"
            + hint
        )
    if fault:
        raise Mismatch(f"the hoisted layer does not compute what the cell does: {fault}")
    return any(call.reads.deciding() for call in calls.values())


def _take_first_steps(cell: Any, step: Any) -> dict[bool, Observed]:
    """Gives the parameters their shapes. Returns a step on arrays, by whether it is in training."""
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
        raise DoesNotFit(f"the cell fails on an input of shape {step.shape}: {cause}") from error
    return {False: in_inference, True: in_training}


def _trials() -> Iterator[tuple[bool, _Trial]]:
    """Yields each trial with whether its graph is static, which has faults of its own in MXNet."""
    for training in (False, True):
        yield True, _Trial(training, is_large=False)
        yield False, _Trial(training, is_large=False)
        yield False, _Trial(training, is_large=True)


def _first_fault(cell: Any, rewrite: Callable[[Traced], Rewritten], step: Any) -> str:
    for static, trial in _trials():
        run = CellRunner(cell, rewrite, {"static_alloc": static, "static_shape": static})
        faults = (_fault(cell, run, step, seed, trial) for seed in _SEEDS)
        if (fault := next(faults)) and all(faults):
            return f"{trial}, {fault}"
    return ""


def _inputs(cell: Any, step: Any, seed: int, is_large: bool) -> list[Array]:
    """Returns the sequence, and then the states."""
    dtype = np.dtype(step.dtype).name
    states = cell_trials.made_up_states(cell, len(step), dtype, seed, "cell")
    if not is_large:
        return [seeded.symmetric(seed, "input", (_STEPS, *step.shape), dtype, 1), *states]
    shapes = [(_LARGE_STEPS, *step.shape), *(each.shape for each in states)]
    return [cell_trials.large_values(x, dtype, seed, str(n)) for n, x in enumerate(shapes)]


def _fault(cell: Any, run: Run, step: Any, seed: int, trial: _Trial) -> str:
    weights = cell_trials.made_up_weights(cell, seed, "cell")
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
    for ours, theirs in zip(got, wanted):
        # Alone, a gradient that should be 0 would hold nothing but rounding.
        limit = tolerance * max(map(ordinary_scale, theirs.values()), default=0)
        for name in theirs:
            if (gap := difference(ours[name], theirs[name], finite_only=True).gap) > limit:
                return f"{name} differs by {gap:.2g}"
    return ""


def _results(
    run: Run, weights: list[tuple[Any, Array]], given: list[Array], trial: _Trial
) -> list[dict[str, Array]]:
    """Returns the results in groups, each of which is judged by its largest value."""
    inputs = [mx.nd.array(each, dtype=each.dtype) for each in given]
    for each in inputs:
        each.attach_grad()
    with mx.autograd.record() if trial.training else mx.autograd.pause():
        output, states = run(inputs[0], inputs[1:])
        loss = mx.nd.add_n(*(x.astype("float32").sin().sum() for x in (output, *states)))
    groups = [{"the output": output}, *({f"state {n}": x} for n, x in enumerate(states))]
    if trial.training and not trial.is_large:
        loss.backward()
        learning = [each for each, _ in weights if each.grad_req != "null"]
        groups.append({f"the gradient of input {n}": each.grad for n, each in enumerate(inputs)})
        groups.append({f"the gradient of {each.name}": each.grad() for each in learning})
        groups += [{each.name: each.data()} for each, _ in weights]
    return [{name: array.asnumpy() for name, array in group.items()} for group in groups]
