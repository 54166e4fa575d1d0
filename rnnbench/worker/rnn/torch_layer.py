"""`torch`: PyTorch's `nn.LSTM`, `nn.GRU` or `nn.RNN`."""

from __future__ import annotations

from typing import Any

from .torch_task import TORCH_NAMES, TorchRnn


class TorchLayer(TorchRnn):
    def network(self) -> dict[str, Any]:
        spec = self.spec
        self._layer = self.module(
            "",
            spec.input,
            num_layers=spec.layers,
            batch_first=spec.layout == "NTC",
            dropout=spec.dropout if spec.layers > 1 else 0,
            bidirectional=spec.bidirectional,
        )
        return {
            f"{cell}_{ours}": getattr(
                self._layer, f"{theirs}_l{cell[1:]}" + ("_reverse" if cell[0] == "r" else "")
            )
            for cell, _ in spec.cells()
            for ours, theirs in TORCH_NAMES.items()
        }

    def forward(self, inputs: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        if self.spec.cell == "lstm":
            output, finals = self._layer(inputs, tuple(states))
            return output, list(finals)
        output, final = self._layer(inputs, states[0])
        return output, [final]

    def kernel(self, primitives: set[str]) -> str:
        if self.job.on_gpu:
            return "cudnn"
        return "onednn" if "rnn" in primitives else "native"


build = TorchLayer
