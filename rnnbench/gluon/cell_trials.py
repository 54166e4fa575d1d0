"""A cell's own steps and made-up values, for comparing two ways to run it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.readers.copying import blocks_of

_NUDGE = 0.1


def allow_reset(cell: Any) -> list[Any]:
    """Gives each layer in the cell a `reset` that does nothing, and returns those layers.

    Gluon's `reset` fails on a cell that holds a layer without one.
    """
    layers = [each for each in dict.fromkeys(blocks_of(cell)) if not hasattr(each, "reset")]
    for layer in layers:
        layer.reset = lambda: None
    return layers


def reset(cell: Any) -> None:
    """Makes the cell forget earlier steps, and otherwise leaves it as it is."""
    layers = allow_reset(cell)
    try:
        cell.reset()
    finally:
        for layer in layers:
            del layer.reset


def stepped(
    cell: Any, sequence: Any, states: list[Any], lengths: Array | None = None
) -> tuple[Any, list[Any]]:
    """Calls the cell step by step, and returns its output and last states.

    It is the reference that every other loop must match.
    """
    reset(cell)
    first, outputs, history = states, [], []
    steps = mx.nd.split(sequence, len(sequence), axis=0, squeeze_axis=True)
    for inputs in steps if len(sequence) > 1 else [steps]:
        output, states = cell(inputs, list(states))
        outputs.append(output)
        history += [states] if lengths is not None else []
    reset(cell)
    output = mx.nd.stack(*outputs)
    if lengths is None:
        return output, list(states)
    return at_lengths(output, first, [mx.nd.stack(*kind) for kind in zip(*history)], lengths)


def at_lengths(
    output: Any, first: list[Any], histories: list[Any], lengths: Array
) -> tuple[Any, list[Any]]:
    """Zeroes the output's padding, and picks each sequence's last states from those of all steps.

    A sequence of no steps ends in its `first` states.
    """
    real, at_least_one = (
        mx.nd.array(x, output.context, "int32") for x in (lengths, lengths.clip(1))
    )
    finals = [mx.nd.SequenceLast(each, at_least_one, True) for each in histories]
    if not lengths.all():
        finals = [mx.nd.where(real, final, state) for final, state in zip(finals, first)]
    return mx.nd.SequenceMask(output, real, True), finals


def first_states(cell: Any, batch: int, dtype: Any, ctx: Any) -> list[Any]:
    return list(cell.begin_state(batch_size=batch, func=mx.nd.zeros, dtype=dtype, ctx=ctx))


def made_up_states(cell: Any, batch: int, dtype: str, seed: int, name: str) -> list[Array]:
    """Makes states just above the cell's own first ones, since a state may have to be positive."""
    return [
        state.asnumpy() + seeded.uniform(seed, f"{name} state {n}", state.shape, dtype, 0, _NUDGE)
        for n, state in enumerate(first_states(cell, batch, dtype, mx.cpu()))
    ]


def parameters_of(cell: Any) -> list[Any]:
    """Lists the parameters in the order in which the cell made them.

    Their names differ from process to process.
    """
    return list(cell.collect_params().values())


def initialize_quickly(cell: Any, ctx: Any) -> None:
    """Initializes a cell that is to get `made_up_weights`, without drawing its matrices."""
    for parameter in parameters_of(cell):
        if parameter._data is None:
            is_made_up = parameter.grad_req != "null" and len(parameter.shape or ()) > 1
            parameter.initialize(mx.init.Zero() if is_made_up else None, ctx, force_reinit=True)


def made_up_weights(cell: Any, seed: int, name: str) -> list[tuple[Any, Array]]:
    """Makes up values for each parameter that has a shape, once the cell has taken a step.

    Matrices are scaled as the stock cells' are. A vector stays near half its own value, since that
    may be a gain which must not be 0, or a recurrent weight which must stay below 1.
    """
    found = []
    for number, parameter in enumerate(x for x in parameters_of(cell) if x._data is not None):
        shape, dtype = parameter.shape, np.dtype(parameter.dtype).name
        inputs = math.prod(shape[1:])
        if parameter.grad_req == "null":
            values = parameter.list_data()[0].asnumpy()
        elif shape[0] > 1 and len(shape) > 1:
            values = seeded.symmetric(seed, f"{name} {number}", shape, dtype, 1 / math.sqrt(inputs))
        else:
            values = seeded.symmetric(seed, f"{name} {number}", shape, dtype, _NUDGE)
            values += parameter.list_data()[0].asnumpy() / 2
        found.append((parameter, values))
    return found


def load_weights(weights: list[tuple[Any, Array]], ctx: Any) -> None:
    """Loads into new arrays, since oneDNN changes the layout of those that a step has used."""
    for parameter, values in weights:
        parameter._init_impl(mx.nd.array(values, dtype=values.dtype), [ctx])


def large_values(shape: tuple[int, ...], dtype: str, seed: int, name: str) -> Array:
    """Makes an input or a state whose values are large enough to show whether a cell clips."""
    return seeded.symmetric(seed, f"large {name}", shape, dtype, 100 if dtype == "float16" else 1e4)


def frozen_matrices(cell: Any) -> list[Any]:
    return [x for x in parameters_of(cell) if x.grad_req == "null" and len(x.shape or ()) > 1]


def ask_for_frozen_gradients(cell: Any) -> None:
    """Makes the cell compute gradients for its frozen weights too.

    oneDNN computes a bias's gradient only together with its weight's.
    """
    for array in (x for each in frozen_matrices(cell) for x in each._data or ()):
        if np.dtype(array.dtype).kind == "f":
            array.attach_grad()
