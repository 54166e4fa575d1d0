"""The RNN operator's flat parameter: where each weight lies, and the weights that hold padding."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Iterator

from .nodes import Node

GATES = {"lstm": 4, "gru": 3, "rnn-relu": 1, "rnn-tanh": 1}
TORCH_ROLES = {
    "i2h_weight": "weight_ih",
    "h2h_weight": "weight_hh",
    "i2h_bias": "bias_ih",
    "h2h_bias": "bias_hh",
    "h2r_weight": "weight_hr",
}
"""PyTorch's name for each of a cell's weights, in PyTorch's order."""
PADDING_WEIGHTS = (-30000.0, 30000.0, 0.0, 0.0)
"""The weights, by an LSTM's gate, of an added input that is 1 on padding and 0 elsewhere.

They make the input gate exactly 0 and the forget gate exactly 1, so the cell state at the end is
that of the last real step. They fit float16.
"""


class Layout:
    """The names and shapes of weights and states that follow from a recurrent layer's sizes."""

    cell: str
    input: int
    hidden: int
    layers: int
    bidirectional: bool
    layout: str
    dropout: float
    dtype: str
    projection: int

    @property
    def family(self) -> str:
        """Returns `LSTM`, `GRU` or `RNN`, as Gluon, PyTorch and ONNX all name it."""
        return self.cell.partition("-")[0].upper()

    @property
    def activation(self) -> str:
        """Returns a vanilla cell's activation.

        It is empty for the gated cells, which have no choice.
        """
        return self.cell.partition("-")[2]

    @property
    def directions(self) -> str:
        """Returns a letter for each direction: `l` for forward, and `r` for backward."""
        return "lr" if self.bidirectional else "l"

    @property
    def width(self) -> int:
        """Returns the number of features that a layer puts out."""
        return self.output * len(self.directions)

    @property
    def output(self) -> int:
        """Returns the number of features that a cell puts out, and takes back."""
        return self.projection or self.hidden

    def state_shapes(self, batch: int) -> list[tuple[int, int, int]]:
        sizes = (self.output, self.hidden)[: len(self.state_names)]
        return [(self.layers * len(self.directions), batch, size) for size in sizes]

    @property
    def state_names(self) -> tuple[str, ...]:
        return ("state_h", "state_c") if self.cell == "lstm" else ("state_h",)

    @cached_property
    def parameters(self) -> int:
        """Returns the number of elements in the flat parameter."""
        return sum(math.prod(shape) for shape in self.weight_shapes().values())

    def cells(self) -> Iterator[tuple[str, int]]:
        """Yields each cell's name and input size, by layer and then direction."""
        for layer in range(self.layers):
            for direction in self.directions:
                yield f"{direction}{layer}", self.width if layer else self.input

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns each weight's shape, in the flat parameter's order: weights, then biases."""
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

    def weight_spans(self) -> dict[str, tuple[int, int]]:
        """Says where each weight begins and ends in the flat parameter."""
        shapes = self.weight_shapes()
        ends = list(itertools.accumulate(map(math.prod, shapes.values())))
        return dict(zip(shapes, zip([0, *ends], ends)))


@dataclass
class Layer(Layout):
    cell: str
    input: int
    hidden: int
    layers: int = 1
    bidirectional: bool = False
    layout: str = "TNC"
    dropout: float = 0.0
    dtype: str = "float32"
    projection: int = 0


def layer_of(operator: Node, inputs: int) -> Layer:
    """Returns the layer of an RNN node with `inputs` features, ignoring projection and dropout."""
    sizes = operator.integer("state_size"), operator.integer("num_layers")
    cell = operator.attrs["mode"].replace("_", "-")
    return Layer(cell, inputs, *sizes, operator.flag("bidirectional"))


def clips_state(operator: Node) -> bool:
    return any(operator.attrs.get(f"lstm_state_clip_{x}", "None") != "None" for x in ("min", "max"))


def unusual_options(operator: Node) -> str:
    """Names the operator's options that plain cells do not have."""
    present = {
        "a projection": operator.integers("projection_size"),
        "state clipping": clips_state(operator),
        "sequence lengths": operator.flag("use_sequence_length"),
    }
    return " and ".join(name for name, found in present.items() if found)
