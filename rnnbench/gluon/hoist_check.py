"""Compares a hoisted cell with the cell itself, on a copy, so that the user's stays untouched."""

from __future__ import annotations

import copy
from typing import Any, Callable

import numpy as np

from rnnbench.graph.checks.compare import TOLERANCES, difference
from rnnbench.graph.ir import seeded
from rnnbench.graph.ir.errors import Mismatch, ModelError, summarize
from rnnbench.graph.ir.mxnet_api import mx
from rnnbench.graph.ir.nodes import Array

from . import cell_trials
from .cell_graphs import CellRunner, Rewritten, Traced

_STEPS = 5
_SEEDS = (0, 1)
"""A fault shows with both. A ReLU that rounds to the other side of 0 shows with one."""

Run = Callable[[Any, "list[Any]"], "tuple[Any, list[Any]]"]


class DoesNotFit(ModelError):
    """The cell itself does not run at the sizes of the check."""


def check_hoisted(cell: Any, rewrite: Callable[[Traced], Rewritten], step: Any) -> None:
    """In both modes, on made-up values. `step` is an array like one step's input."""
    with cell_trials.without_noise(), mx.autograd.pause(), step.context:
        twin = _copied(cell, step)
        run = CellRunner(twin, rewrite, {})
        for training in (False, True):
            faults = (_fault(twin, run, step, seed, training) for seed in _SEEDS)
            if (fault := next(faults)) and all(faults):
                raise Mismatch(f"the hoisted layer does not compute what the cell does: {fault}")


def _copied(cell: Any, step: Any) -> Any:
    # Compiled graphs cannot be copied. A name scope and a trainer lead to the whole network.
    instead = {id(each._trainer): None for each in cell_trials.parameters_of(cell)}
    for block in cell_trials.blocks_of(cell):
        instead.update(
            {id(getattr(block, "_cached_op", None)): None, id(block._scope): block._scope}
        )
    twin = copy.deepcopy(cell, instead)
    twin.hybridize(False)
    cell_trials.initialize_quickly(twin, step.context)
    try:
        states = cell_trials.first_states(twin, len(step), step.dtype, step.context)
        cell_trials.stepped(twin, step.expand_dims(0), states)[0].wait_to_read()
    except Exception as error:  # the user's code may raise anything
        cause = summarize(error)
        raise DoesNotFit(f"the cell fails on an input of shape {step.shape}: {cause}") from error
    return twin


def _fault(cell: Any, run: Run, step: Any, seed: int, training: bool) -> str:
    dtype = np.dtype(step.dtype).name
    weights = cell_trials.made_up_weights(cell, seed, "cell")
    sequence = seeded.symmetric(seed, "input", (_STEPS, *step.shape), dtype, 1)
    given = [sequence, *cell_trials.made_up_states(cell, len(step), dtype, seed, "cell")]
    results = []
    for each in (run, lambda *arguments: cell_trials.stepped(cell, *arguments)):
        cell_trials.load_weights(weights, step.context)
        results.append(_results(each, [parameter for parameter, _ in weights], given, training))
    got, wanted = results
    for name in wanted:
        gap, scale = difference(got[name], wanted[name], finite_only=True)
        if gap > TOLERANCES[dtype] * scale:
            return f"in {'training' if training else 'inference'}, {name} differs by {gap:.2g}"
    return ""


def _results(run: Run, parameters: list[Any], given: list[Array], training: bool) -> dict[str, Any]:
    inputs = [mx.nd.array(each, dtype=each.dtype) for each in given]
    for each in inputs:
        each.attach_grad()
    with mx.autograd.record() if training else mx.autograd.pause():
        output, states = run(inputs[0], inputs[1:])
        loss = mx.nd.add_n(*(x.astype("float32").sin().sum() for x in (output, *states)))
    found = {"the output": output.asnumpy()}
    found.update({f"state {n}": state.asnumpy() for n, state in enumerate(states)})
    if training:
        loss.backward()
        learning = [each.grad() for each in parameters if each.grad_req != "null"]
        kept = [each.data() for each in parameters if each.grad_req == "null"]
        found["the inputs' gradient"] = cell_trials.joined([each.grad for each in inputs])
        found["the weights' gradient"] = cell_trials.joined(learning)
        found["a running statistic"] = cell_trials.joined(kept)
    return found
