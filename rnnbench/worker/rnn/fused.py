"""`fused`: the stock `gluon.rnn` layer."""

from __future__ import annotations

from typing import Any

from ..frameworks.mxnet_adapter import IS_V2, mx
from .gluon_task import FLAT, GluonRnn


class Fused(GluonRnn):
    def network(self) -> tuple[Any, dict[str, Any]]:
        spec = self.spec
        layer = getattr(mx.gluon.rnn, spec.family)(
            spec.hidden,
            num_layers=spec.layers,
            layout=spec.layout,
            dropout=spec.dropout,
            bidirectional=spec.bidirectional,
            input_size=spec.input,
            **({"activation": spec.activation} if spec.activation else {}),
        )
        if IS_V2:
            return layer, {FLAT: layer.rnn_param}
        return layer, {name: getattr(layer, name) for name in spec.weight_shapes()}


build = Fused
