"""Says what an RNN case computes. The driver shares this module, so it needs no NumPy."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from rnnbench.graph.ir.layout import Layout

USUAL_CLASSES = 10
_NEWER = ("min_steps", "projection", "source", "classes", "large_values", "mixed", "cell_args")


@dataclass(frozen=True)
class RnnSpec(Layout):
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
    """The rate of a full step. It is small, so thousands of updates leave the network as it was."""
    clear_of_kink: bool = False
    """Whether every relu is kept far from zero, where rounding would flip it and move gradients."""
    min_steps: int = 0
    """The steps of a padded batch's shortest sequence.

    It is 0 where no lengths are given.
    """
    projection: int = 0
    source: str = ""
    """Where the code of a user's cell is, as the JSON of a `cell_source.Source`."""
    classes: int = 0
    """The width of a full step's head. 0 stands for the usual width."""
    large_values: bool = False
    """Whether a user's cell gets inputs and states in the thousands, to reach where it clips."""
    mixed: str = ""
    """What each call's batch and steps are drawn from, as `workloads/rnn/mix.py` spells it.

    `batch` and `steps` are then the rounded means. The driver draws, so a worker only needs to
    know that shapes will change.
    """
    cell_args: str = ""
    """The keywords of a user's cell as results show them. Workers read those in `source`."""

    def as_dict(self) -> dict[str, Any]:
        """Returns the spec as a run stores it.

        Leaves out the options that are off and that older results lack, so that cases stay equal.
        """
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {k: v for k, v in found.items() if v or k not in _NEWER}

    @property
    def loss_scale(self) -> float:
        """Returns the factor on the loss, whose gradients would be too small for float16."""
        return 1024.0 if self.dtype == "float16" and self.full_step else 1.0

    def unscaled(self, gradient: Any) -> Any:
        """Returns a gradient with `loss_scale` divided out."""
        return gradient if self.loss_scale == 1 else gradient.astype("float32") / self.loss_scale

    @property
    def training(self) -> bool:
        return self.mode == "training"

    def sequence_shape(self, *features: int) -> tuple[int, ...]:
        leading = (self.steps, self.batch) if self.layout == "TNC" else (self.batch, self.steps)
        return (*leading, *features)

    @property
    def head_width(self) -> int:
        return (self.classes or USUAL_CLASSES) if self.full_step else 0

    def head_shapes(self) -> dict[str, tuple[int, ...]]:
        if not self.full_step:
            return {}
        return {"head_weight": (self.head_width, self.width), "head_bias": (self.head_width,)}
