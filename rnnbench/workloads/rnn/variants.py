"""The ways to compute an RNN case."""

from functools import partial

from rnnbench.workloads.variant import LAZY_MXNET, Variant

USUAL = frozenset({"training", "float64", "float16", "dropout"})
LENGTHS, PROJECTION = "padded batches", "a projection"
_ALL = USUAL | {LENGTHS, PROJECTION}
_WITHOUT_ONEDNN = {"MXNET_USE_MKLDNN_RNN": "0", "MXNET_USE_ONEDNN_RNN": "0"}
_gluon = partial(Variant, hybridizes=True, preload=LAZY_MXNET)


def _for_any_cell(name: str, module: str, supports: frozenset[str], stepwise: bool) -> Variant:
    own = f".rnn.own_cells:{name.title()}"
    return _gluon(name, "mxnet", module, supports, stepwise=stepwise, own_cell_module=own)


VARIANTS = [
    _for_any_cell("fused", ".rnn.fused:Fused", _ALL, stepwise=False),
    _for_any_cell("unfused", ".rnn.unfused:Unfused", _ALL, stepwise=True),
    _gluon("packed", "mxnet", ".rnn.flat:Packed", USUAL | {PROJECTION}),
    _gluon("native", "mxnet", ".rnn.fused:native", _ALL, _WITHOUT_ONEDNN),
    _for_any_cell("foreach", ".rnn.foreach:Foreach", USUAL | {PROJECTION}, stepwise=True),
    Variant("torch", "torch", ".rnn.torch_layer:TorchLayer", _ALL),
    Variant("torch-cells", "torch", ".rnn.torch_cells:TorchCells", USUAL, stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".rnn.onnx_graph:OnnxRnn", frozenset({LENGTHS})),
    _gluon("layerwise", "mxnet", ".rnn.flat:Layerwise", _ALL),
    Variant(
        "onnxruntime-int8",
        "onnxruntime",
        ".rnn.onnx_graph:Int8Rnn",
        frozenset({LENGTHS}),
        approximate=True,
    ),
    _for_any_cell("hoisted", ".rnn.hoisted:Hoisted", USUAL | {PROJECTION}, stepwise=True),
    Variant(
        "torch-compile",
        "torch",
        ".rnn.torch_compiled:TorchCompiled",
        USUAL,
        stepwise=True,
        compiles=True,
    ),
]
REFERENCE = Variant("reference", "numpy", ".rnn.reference:Reference")
STEPPED = _for_any_cell("stepped", "", _ALL, stepwise=True)
"""The reference for a user's cell."""
