"""`packed` and `layerwise`: the blocks of `rnnbench.gluon` that have one flat parameter.

A mixed case runs the block that users get, since that holds the logic for changing shapes.
"""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from rnnbench.gluon.layerwise_block import LayerwiseRNN
from rnnbench.gluon.packed import PackedRNN
from rnnbench.gluon.user_blocks import LayerwiseLayer, PackedLayer
from rnnbench.graph.ir.layout import Layer

from .gluon_task import FLAT, GluonRnn


class Packed(GluonRnn):
    make: Any = PackedRNN
    make_for_users: Any = PackedLayer
    on_mixed_shapes = "the block that rnnbench.gluon.pack gives"

    def network(self) -> tuple[Any, dict[str, Any]]:
        self.check_rnn_operator()
        if self.spec.mixed:
            sizes = {each.name: getattr(self.spec, each.name) for each in fields(Layer)}
            block = self.make_for_users(Layer(**sizes))
        else:
            block = self.make(self.spec)
        return block, {FLAT: block.rnn_param}

    def hybridize(self, block: Any) -> None:
        if self.spec.mixed and block is self._block and self.job.hybridize == "static":
            block.hybridize()  # with the block's own defaults, as `pack` leaves it
        else:
            super().hybridize(block)


class Layerwise(Packed):
    make = LayerwiseRNN
    make_for_users = LayerwiseLayer
    on_mixed_shapes = "the block that rnnbench.gluon.layerwise gives"
