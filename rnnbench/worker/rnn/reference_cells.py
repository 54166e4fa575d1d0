"""Each cell's equations in NumPy: one time step, and its backward pass.

A cell takes the two projections (`from_input`, `from_state`) and the previous states. It gives the
new states, and a function from their gradients to those of the projections and of the previous
states, not counting the path through `from_state`.
"""

from __future__ import annotations

from typing import Callable, List, Tuple

import numpy as np

from rnnbench.base.arrays import Array

States = List[Array]
Gradients = Tuple[Array, Array, States]
Step = Tuple[States, Callable[[States], Gradients]]


def _sigmoid(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2


def _lstm(from_input: Array, from_state: Array, states: States) -> Step:
    i, f, g, o = np.split(from_input + from_state, 4, axis=1)
    i, f, g, o = _sigmoid(i), _sigmoid(f), np.tanh(g), _sigmoid(o)
    memory = f * states[1] + i * g
    squashed = np.tanh(memory)

    def backward(gradients: States) -> Gradients:
        d_hidden = gradients[0]
        d_memory = gradients[1] + d_hidden * o * (1 - squashed**2)
        d_gates = np.hstack(
            [
                d_memory * g * i * (1 - i),
                d_memory * states[1] * f * (1 - f),
                d_memory * i * (1 - g**2),
                d_hidden * squashed * o * (1 - o),
            ]
        )
        return d_gates, d_gates, [0, d_memory * f]

    return [o * squashed, memory], backward


def _gru(from_input: Array, from_state: Array, states: States) -> Step:
    input_r, input_z, input_n = np.split(from_input, 3, axis=1)
    state_r, state_z, state_n = np.split(from_state, 3, axis=1)
    r, z = _sigmoid(input_r + state_r), _sigmoid(input_z + state_z)
    n = np.tanh(input_n + r * state_n)

    def backward(gradients: States) -> Gradients:
        d_n = gradients[0] * (1 - z) * (1 - n**2)
        d_r = d_n * state_n * r * (1 - r)
        d_z = gradients[0] * (states[0] - n) * z * (1 - z)
        return np.hstack([d_r, d_z, d_n]), np.hstack([d_r, d_z, d_n * r]), [gradients[0] * z]

    return [(1 - z) * n + z * states[0]], backward


def _vanilla(hidden: Array, slope: Array) -> Step:
    """Returns a step without gates, given its output and the activation's derivative."""
    return [hidden], lambda gradients: (gradients[0] * slope, gradients[0] * slope, [0])


def _relu(from_input: Array, from_state: Array, states: States) -> Step:
    hidden = np.maximum(from_input + from_state, 0)
    return _vanilla(hidden, hidden > 0)


def _tanh(from_input: Array, from_state: Array, states: States) -> Step:
    hidden = np.tanh(from_input + from_state)
    return _vanilla(hidden, 1 - hidden**2)


CELLS = {"lstm": _lstm, "gru": _gru, "rnn-relu": _relu, "rnn-tanh": _tanh}
