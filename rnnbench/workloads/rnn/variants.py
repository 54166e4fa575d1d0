"""Lists the ways to compute an RNN case."""

from typing import Any

from rnnbench.workloads.variant import LAZY_MXNET, Variant

USUAL = frozenset({"training", "float64", "float16", "dropout"})
LENGTHS, PROJECTION = "padded batches", "a projection"
_ALL = USUAL | {LENGTHS, PROJECTION}
_WITHOUT_ONEDNN = {"MXNET_USE_MKLDNN_RNN": "0", "MXNET_USE_ONEDNN_RNN": "0"}


def _gluon(name: str, module: str, supports: frozenset[str], **more: Any) -> Variant:
    return Variant(name, "mxnet", module, supports, hybridizes=True, preload=LAZY_MXNET, **more)


VARIANTS = [
    _gluon("fused", ".rnn.fused:Fused", _ALL, own_cell_module=".rnn.own_cells:Fused"),
    _gluon(
        "unfused",
        ".rnn.unfused:Unfused",
        _ALL,
        stepwise=True,
        own_cell_module=".rnn.own_cells:Unfused",
    ),
    _gluon("packed", ".rnn.flat:Packed", USUAL | {PROJECTION}),
    _gluon("native", ".rnn.fused:native", _ALL, environment=_WITHOUT_ONEDNN),
    _gluon(
        "foreach",
        ".rnn.foreach:Foreach",
        USUAL | {PROJECTION},
        stepwise=True,
        own_cell_module=".rnn.own_cells:Foreach",
    ),
    Variant("torch", "torch", ".rnn.torch_layer:TorchLayer", _ALL),
    Variant("torch-cells", "torch", ".rnn.torch_cells:TorchCells", USUAL, stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".rnn.onnx_graph:OnnxRnn", frozenset({LENGTHS})),
    _gluon("layerwise", ".rnn.flat:Layerwise", _ALL),
    Variant(
        "onnxruntime-int8",
        "onnxruntime",
        ".rnn.onnx_graph:Int8Rnn",
        frozenset({LENGTHS}),
        approximate=True,
    ),
    _gluon(
        "hoisted",
        ".rnn.hoisted:Hoisted",
        _ALL,
        stepwise=True,
        own_cell_module=".rnn.own_cells:Hoisted",
    ),
    Variant(
        "torch-compile",
        "torch",
        ".rnn.torch_compiled:TorchCompiled",
        USUAL,
        stepwise=True,
        compiles=True,
    ),
    Variant(
        "compiled",
        "mxnet",
        ".rnn.compiled:Compiled",
        _ALL - {"float16"},
        preload=LAZY_MXNET,
        own_cell_module=".rnn.own_cells:Compiled",
    ),
]
REFERENCE = Variant("reference", "numpy", ".rnn.reference:Reference")
STEPPED = _gluon("stepped", "", _ALL, stepwise=True, own_cell_module=".rnn.own_cells:Stepped")
"""The reference for a user's cell."""
