"""The variants `fused` and `native` run the stock `gluon.rnn` layer."""

from __future__ import annotations

from typing import Any

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2, mx, require_release

from ..protocol import Job
from .gluon_task import FLAT, GluonRnn

_ONLY_LSTM = "Gluon's layer passes sequence lengths on only for an LSTM"
_LENGTHS_REFUSED = {
    "use_sequence_length option is only available": "MXNet's native kernel takes no lengths",
    "argument name state_cell not found": _ONLY_LSTM,
    "but no sequence_length provided": _ONLY_LSTM,
}


class Fused(GluonRnn):
    on_mixed_shapes = "the stock layer, {how}"

    def network(self) -> tuple[Any, dict[str, Any]]:
        spec = self.spec
        self.check_rnn_operator()
        if spec.min_steps:
            require_release((1, 5), "a layer that takes lengths")
        options = {
            "activation": spec.activation,
            "projection_size": spec.projection,
            "use_sequence_length": bool(spec.min_steps),
        }
        layer = getattr(mx.gluon.rnn, spec.family)(
            spec.hidden,
            num_layers=spec.layers,
            layout=spec.layout,
            dropout=spec.dropout,
            bidirectional=spec.bidirectional,
            input_size=spec.input,
            **{name: value for name, value in options.items() if value},
        )
        if IS_V2:
            return layer, {FLAT: layer.rnn_param}
        return layer, {name: getattr(layer, name) for name in spec.weight_shapes()}

    def call(self) -> None:
        try:
            super().call()
        except (mx.MXNetError, AssertionError) as error:
            for symptom, cause in _LENGTHS_REFUSED.items():
                if symptom in str(error):
                    raise Unsupported(cause) from error
            raise


class _Native(Fused):
    on_mixed_shapes = "the stock layer without oneDNN's kernel, {how}"


def native(job: Job) -> Fused:
    """Builds the stock layer, in a worker that was started without oneDNN's RNN kernel."""
    if job.on_gpu:
        raise Unsupported("it turns off oneDNN, which only the CPU uses")
    return _Native(job)
