"""The ways to run a model."""

from functools import partial

from rnnbench.workloads.variant import Variant

_LAZY = ".frameworks.mxnet_lazy"
_mxnet = partial(
    Variant, framework="mxnet", supports=frozenset({"training"}), hybridizes=True, preload=_LAZY
)

VARIANTS = [
    _mxnet("fused", module=".model.fused"),
    _mxnet("original", module=".model.original", stepwise=True),
    _mxnet("unfused", module=".model.unfused", stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".model.onnx_task", preload=_LAZY),
]
REFERENCE = _mxnet("reference", module=".model.reference", stepwise=True)
