"""What an RNN case computes. The driver shares this module, so it needs no NumPy."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Iterator

GATES = {"lstm": 4, "gru": 3, "rnn-relu": 1, "rnn-tanh": 1}
HEAD_CLASSES = 10


@dataclass(frozen=True)
class RnnSpec:
    cell: str
    mode: str
    batch: int
    steps: int
    input: int
    hidden: int
    layers: int = 1
    bidirectional: bool = False
    layout: str = "TNC"
    dropout: float = 0.0
    full_step: bool = False
    dtype: str = "float32"
    learning_rate: float = 1e-6
    """Small, so that thousands of timed updates leave the network as it was."""
    clear_of_kink: bool = False
    """Keep every relu far from zero, where rounding would flip it and move the gradients."""
    min_steps: int = 0
    """The shortest sequence of a padded batch; 0 where no lengths are given."""
    projection: int = 0

    def as_dict(self) -> dict[str, Any]:
        """Without the options that are off and that older results lack, so cases stay equal."""
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {k: v for k, v in found.items() if v or k not in ("min_steps", "projection")}

    @property
    def loss_scale(self) -> float:
        """The gradients of a mean loss are too small for float16, so the loss is multiplied."""
        return 1024.0 if self.dtype == "float16" and self.full_step else 1.0

    def unscaled(self, gradient: Any) -> Any:
        return gradient if self.loss_scale == 1 else gradient.astype("float32") / self.loss_scale

    @property
    def training(self) -> bool:
        return self.mode == "training"

    @property
    def family(self) -> str:
        """`LSTM`, `GRU` or `RNN`, as Gluon, PyTorch and ONNX all name it."""
        return self.cell.partition("-")[0].upper()

    @property
    def activation(self) -> str:
        """Empty for the gated cells, which have no choice."""
        return self.cell.partition("-")[2]

    @property
    def directions(self) -> str:
        return "lr" if self.bidirectional else "l"

    @property
    def width(self) -> int:
        """The features that a layer puts out."""
        return self.output * len(self.directions)

    @property
    def output(self) -> int:
        """The features that a cell puts out, and takes back."""
        return self.projection or self.hidden

    def state_shapes(self, batch: int) -> list[tuple[int, int, int]]:
        sizes = (self.output, self.hidden)[: len(self.state_names)]
        return [(self.layers * len(self.directions), batch, size) for size in sizes]

    @property
    def state_names(self) -> tuple[str, ...]:
        return ("state_h", "state_c") if self.cell == "lstm" else ("state_h",)

    @cached_property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.weight_shapes().values())

    def sequence_shape(self, *features: int) -> tuple[int, ...]:
        leading = (self.steps, self.batch) if self.layout == "TNC" else (self.batch, self.steps)
        return (*leading, *features)

    def cells(self) -> Iterator[tuple[str, int]]:
        """Each cell's name and input size, by layer and then direction, as states are stacked."""
        for layer in range(self.layers):
            for direction in self.directions:
                yield f"{direction}{layer}", self.width if layer else self.input

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """In the order of the RNN operator's flat parameter: all weights, then all biases."""
        rows = GATES[self.cell] * self.hidden
        shapes: dict[str, tuple[int, ...]] = {}
        for cell, inputs in self.cells():
            shapes[f"{cell}_i2h_weight"] = (rows, inputs)
            shapes[f"{cell}_h2h_weight"] = (rows, self.output)
            if self.projection:
                shapes[f"{cell}_h2r_weight"] = (self.projection, self.hidden)
        for cell, _ in self.cells():
            shapes[f"{cell}_i2h_bias"] = shapes[f"{cell}_h2h_bias"] = (rows,)
        return shapes

    def head_shapes(self) -> dict[str, tuple[int, ...]]:
        if not self.full_step:
            return {}
        return {"head_weight": (HEAD_CLASSES, self.width), "head_bias": (HEAD_CLASSES,)}
