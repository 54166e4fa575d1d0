"""The whole network in float64 NumPy, gradients included. It has no dropout."""

from __future__ import annotations

from typing import Callable

import numpy as np

from rnnbench.base.arrays import Array

from ..frameworks.numpy_adapter import NumpyTask
from ..protocol import Job
from ..task import Tensors
from .data import RnnData
from .reference_cells import CELLS, States


def _rows(sequence: Array) -> Array:
    """Returns the sequence as a matrix, with a row for each step of each sample."""
    return sequence.reshape(-1, sequence.shape[-1])


class Reference(NumpyTask):
    def __init__(self, job: Job) -> None:
        self._data = RnnData(job)
        self._spec = self._data.spec
        self._weights = {name: self._data.weight(name).astype(float) for name in self._data.shapes}
        self._results: dict[str, Array] = {}

    def resize(self, batch: int, steps: int) -> None:
        self._data.resize(batch, steps)

    def _swap_layout(self, sequence: Array) -> Array:
        return sequence.swapaxes(0, 1) if self._spec.layout == "NTC" else sequence

    def call(self) -> None:
        spec = self._spec
        sequence = self._swap_layout(self._data.input().astype(float))
        initial = iter(zip(*(state.astype(float) for state in self._data.states())))
        finals, ways_back = [], []
        for layer in range(spec.layers):
            runs = [
                self._run_cell(f"{direction}{layer}", sequence, list(next(initial)))
                for direction in spec.directions
            ]
            sequence = np.concatenate([output for output, _, _ in runs], axis=2)
            finals += [states for _, states, _ in runs]
            ways_back.append([backward for _, _, backward in runs])
        output = self._results["output"] = self._swap_layout(sequence)
        self._results.update(zip(spec.state_names, map(np.stack, zip(*finals))))
        if not spec.training:
            return
        gradient = self._head(output) if spec.full_step else self._data.head_gradient()
        gradient = self._swap_layout(gradient.astype(float))
        for backwards in reversed(ways_back):
            parts = np.split(gradient, len(backwards), axis=2)
            gradient = sum(backward(part) for backward, part in zip(backwards, parts))
        self._results["gradient of input"] = self._swap_layout(gradient)

    def _run_cell(
        self, cell: str, sequence: Array, states: States
    ) -> tuple[Array, States, Callable[[Array], Array]]:
        """Runs one direction of a layer. Returns its outputs, final states and backward pass."""
        order = slice(None, None, -1 if cell.startswith("r") else 1)
        sequence = np.ascontiguousarray(sequence[order])
        i2h, h2h = self._weights[f"{cell}_i2h_weight"], self._weights[f"{cell}_h2h_weight"]
        projected = _rows(sequence) @ i2h.T + self._weights[f"{cell}_i2h_bias"]
        h2r = self._weights.get(f"{cell}_h2r_weight")
        # By step, which sequences are still running. The others keep their states.
        running = (np.arange(len(sequence))[:, None] < self._data.lengths())[order][..., None]
        previous, unprojected, outputs, tape = [], [], [], []
        for from_input, runs in zip(np.split(projected, len(sequence)), running):
            previous.append(states[0])
            from_state = states[0] @ h2h.T + self._weights[f"{cell}_h2h_bias"]
            new, step_back = CELLS[self._spec.cell](from_input, from_state, states)
            if h2r is not None:
                unprojected.append(new[0])
                new = [new[0] @ h2r.T, *new[1:]]
            outputs.append(new[0] * runs)
            states = [np.where(runs, now, before) for now, before in zip(new, states)]
            if self._spec.training:
                tape.append((step_back, runs))

        def backward(d_outputs: Array) -> Array:
            d_states: States = [0] * len(states)
            d_inputs, d_recurrents, d_results = [], [], []
            for (step_back, runs), d_output in zip(tape[::-1], d_outputs[order][::-1]):
                d_new = [each * runs for each in (d_states[0] + d_output, *d_states[1:])]
                if h2r is not None:
                    d_results.append(d_new[0])
                    d_new[0] = d_new[0] @ h2r
                d_input, d_recurrent, d_before = step_back(d_new)
                d_before[0] = d_before[0] + d_recurrent @ h2h
                d_states = [stepped + kept * ~runs for stepped, kept in zip(d_before, d_states)]
                d_inputs.append(d_input)
                d_recurrents.append(d_recurrent)
            d_projected = np.vstack(d_inputs[::-1])
            self._record_dense(f"{cell}_i2h", _rows(sequence), d_projected)
            self._record_dense(f"{cell}_h2h", np.vstack(previous), np.vstack(d_recurrents[::-1]))
            if h2r is not None:
                self._record_dense(
                    f"{cell}_h2r", np.vstack(unprojected), np.vstack(d_results[::-1])
                )
            return (d_projected @ i2h).reshape(sequence.shape)[order]

        return np.stack(outputs)[order], states, backward

    def _head(self, output: Array) -> Array:
        """Computes the head's mean softmax cross-entropy, and returns the gradient of `output`."""
        weight = self._weights["head_weight"]
        logits = _rows(output) @ weight.T + self._weights["head_bias"]
        logits -= logits.max(axis=1, keepdims=True)
        log_probabilities = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        wanted = self._data.labels().reshape(-1, 1) == np.arange(self._spec.head_width)
        self._results["loss"] = np.array([-(wanted * log_probabilities).sum() / len(wanted)])
        d_logits = (np.exp(log_probabilities) - wanted) / len(wanted)
        self._record_dense("head", _rows(output), d_logits)
        return (d_logits @ weight).reshape(output.shape)

    def _record_dense(self, prefix: str, inputs: Array, d_outputs: Array) -> None:
        """Records a dense layer's gradients and, in a full step, its updated weights."""
        gradients = {f"{prefix}_weight": d_outputs.T @ inputs, f"{prefix}_bias": d_outputs.sum(0)}
        for name in gradients.keys() & self._weights.keys():
            gradient = gradients[name]
            self._results[f"gradient of {name}"] = gradient
            if self._spec.full_step:
                updated = self._weights[name] - self._spec.learning_rate * gradient
                self._results[f"updated {name}"] = updated

    def tensors(self) -> Tensors:
        return iter(self._results.items())
