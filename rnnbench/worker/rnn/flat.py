"""`packed` and `layerwise`: the blocks of `rnnbench.gluon` that have one flat parameter."""

from __future__ import annotations

from typing import Any

from rnnbench.gluon.layerwise_block import LayerwiseRNN
from rnnbench.gluon.packed import PackedRNN

from .gluon_task import FLAT, GluonRnn


class Packed(GluonRnn):
    make = PackedRNN

    def network(self) -> tuple[Any, dict[str, Any]]:
        self.refuse_to_train_a_projection()
        block = self.make(self.spec)
        return block, {FLAT: block.rnn_param}


class Layerwise(Packed):
    make = LayerwiseRNN
