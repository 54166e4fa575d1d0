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
    _mxnet("fused", module=".model.mxnet_task:fused"),
    _mxnet("original", module=".model.mxnet_task:original", stepwise=True),
    _mxnet("unfused", module=".model.mxnet_task:unfused", stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".model.onnx_task:OnnxModel", preload=LAZY_MXNET),
    Variant(
        "torch",
        "torch",
        ".model.torch_task:TorchModel",
        frozenset({"training"}),
        preload=LAZY_MXNET,
    ),
    Variant(
        "onnxruntime-int8",
        "onnxruntime",
        ".model.onnx_task:Int8Model",
        preload=LAZY_MXNET,
        approximate=True,
    ),
]
REFERENCE = _mxnet("reference", module=".model.mxnet_task:reference", stepwise=True)
