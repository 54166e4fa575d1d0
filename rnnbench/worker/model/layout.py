"""Where each weight lies in the RNN operator's flat parameter."""

from __future__ import annotations

import math
from typing import NamedTuple

from .graph import Node, Shape
from .operators import GATES


class Place(NamedTuple):
    start: int
    shape: Shape

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape)


def directions(operator: Node) -> str:
    return "lr" if operator.flag("bidirectional") else "l"


def cell_names(operator: Node) -> list[str]:
    """Such as `l0` and `r0`, in the order in which states are stacked."""
    layers = range(operator.integer("num_layers"))
    return [f"{direction}{layer}" for layer in layers for direction in directions(operator)]


def places(operator: Node, inputs: int) -> dict[str, Place]:
    """By names such as `l0_i2h_weight`. All weights come first, then all biases."""
    hidden, sides = operator.integer("state_size"), len(directions(operator))
    rows = GATES[operator.attrs["mode"]] * hidden
    shapes: dict[str, Shape] = {}
    for index, cell in enumerate(cell_names(operator)):
        shapes[f"{cell}_i2h_weight"] = (rows, inputs if index < sides else sides * hidden)
        shapes[f"{cell}_h2h_weight"] = (rows, hidden)
    for cell in cell_names(operator):
        shapes[f"{cell}_i2h_bias"] = shapes[f"{cell}_h2h_bias"] = (rows,)
    found, start = {}, 0
    for name, shape in shapes.items():
        found[name] = Place(start, shape)
        start = found[name].end
    return found


def clips_state(operator: Node) -> bool:
    return any(operator.attrs.get(f"lstm_state_clip_{x}", "None") != "None" for x in ("min", "max"))


def unusual_options(operator: Node) -> str:
    """Those of the operator's options that plain cells do not have."""
    present = {
        "a projection": operator.integers("projection_size"),
        "state clipping": clips_state(operator),
        "sequence lengths": operator.flag("use_sequence_length"),
    }
    return " and ".join(name for name, found in present.items() if found)
