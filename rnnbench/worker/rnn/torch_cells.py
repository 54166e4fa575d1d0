"""`torch-cells`: PyTorch's cells in a Python loop."""

from __future__ import annotations

from typing import Any

import torch

from rnnbench.graph.ir.layout import TORCH_ROLES

from .torch_task import TorchRnn


def step_cell(cell: Any, inputs: Any, states: tuple[Any, ...]) -> Any:
    return cell(inputs, states) if len(states) == 2 else (cell(inputs, states[0]),)


class TorchCells(TorchRnn):
    step_cell = staticmethod(step_cell)
    on_mixed_shapes = "PyTorch's cells in a Python loop"

    def network(self) -> dict[str, Any]:
        self._cells = {name: self.module("Cell", inputs) for name, inputs in self.spec.cells()}
        return {
            f"{name}_{ours}": getattr(cell, theirs)
            for name, cell in self._cells.items()
            for ours, theirs in TORCH_ROLES.items()
            if hasattr(cell, theirs)  # a cell has no projection
        }

    def forward(self, inputs: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        spec = self.spec
        time_axis = spec.layout.index("T")
        initial = iter(zip(*states))
        finals = []
        for layer in range(spec.layers):
            if layer and spec.dropout:
                inputs = torch.nn.functional.dropout(inputs, spec.dropout, spec.training)
            steps, outputs = inputs.unbind(time_axis), []
            for direction in spec.directions:
                order = slice(None, None, -1 if direction == "r" else 1)
                cell = self._cells[f"{direction}{layer}"]
                hiddens, final = self._loop(cell, steps[order], next(initial))
                outputs.append(torch.stack(hiddens[order], time_axis))
                finals.append(final)
            inputs = torch.cat(outputs, 2) if spec.bidirectional else outputs[0]
        return inputs, [torch.stack(kind) for kind in zip(*finals)]

    def _loop(self, cell: Any, steps: Any, states: Any) -> tuple[list[Any], Any]:
        """Steps a cell through a sequence, and returns each step's output and the last states."""
        hiddens = []
        for step in steps:
            states = self.step_cell(cell, step, states)
            hiddens.append(states[0])
        return hiddens, states

    def kernel(self, primitives: set[str]) -> str:
        return "cells"
