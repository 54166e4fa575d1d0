"""The ways to run a model."""

from functools import partial

from rnnbench.workloads.variant import LAZY_MXNET, Variant

_mxnet = partial(
    Variant,
    framework="mxnet",
    supports=frozenset({"training"}),
    hybridizes=True,
    preload=LAZY_MXNET,
)

VARIANTS = [
    _mxnet("fused", module=".model.fused"),
    _mxnet("original", module=".model.original", stepwise=True),
    _mxnet("unfused", module=".model.unfused", stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".model.onnx_task", preload=LAZY_MXNET),
]
REFERENCE = _mxnet("reference", module=".model.reference", stepwise=True)
