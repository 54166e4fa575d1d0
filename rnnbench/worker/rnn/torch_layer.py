"""`torch`: PyTorch's `nn.LSTM`, `nn.GRU` or `nn.RNN`."""

from __future__ import annotations

from typing import Any

import torch

from rnnbench.base.errors import Unsupported
from rnnbench.graph.ir.layout import TORCH_ROLES

from .torch_task import TorchRnn


def _torch_name(name: str) -> str:
    cell, role = name.split("_", 1)
    return f"{TORCH_ROLES[role]}_l{cell[1:]}" + ("_reverse" if cell[0] == "r" else "")


class TorchLayer(TorchRnn):
    on_mixed_shapes = "PyTorch's layer, which takes any size"

    def network(self) -> dict[str, Any]:
        spec = self.spec
        if spec.projection >= spec.hidden:
            raise Unsupported("PyTorch's projection must be smaller than the hidden size")
        self._layer = self.module(
            "",
            spec.input,
            num_layers=spec.layers,
            batch_first=spec.layout == "NTC",
            dropout=spec.dropout if spec.layers > 1 else 0,
            bidirectional=spec.bidirectional,
            **({"proj_size": spec.projection} if spec.projection else {}),
        )
        return {name: getattr(self._layer, _torch_name(name)) for name in spec.weight_shapes()}

    def forward(self, inputs: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        spec, sequences, batch_first = self.spec, torch.nn.utils.rnn, self.spec.layout == "NTC"
        if spec.min_steps:
            inputs = sequences.pack_padded_sequence(inputs, self.lengths, batch_first, False)
        output, finals = self._layer(inputs, tuple(states) if len(states) > 1 else states[0])
        if spec.min_steps:
            output, _ = sequences.pad_packed_sequence(output, batch_first, total_length=spec.steps)
        return output, list(finals) if len(states) > 1 else [finals]

    def kernel(self, primitives: set[str]) -> str:
        if self.job.on_gpu:
            return "cudnn"
        return "onednn" if "rnn" in primitives else "native"
