"""The ways to compute an RNN case."""

from functools import partial

from rnnbench.workloads.variant import Variant

USUAL = frozenset({"training", "float64", "float16", "dropout"})
_WITHOUT_ONEDNN = {"MXNET_USE_MKLDNN_RNN": "0", "MXNET_USE_ONEDNN_RNN": "0"}
_gluon = partial(Variant, hybridizes=True, preload=".frameworks.mxnet_lazy")

VARIANTS = [
    _gluon("fused", "mxnet", ".rnn.fused", USUAL),
    _gluon("unfused", "mxnet", ".rnn.unfused", USUAL, stepwise=True),
    _gluon("packed", "mxnet", ".rnn.packed", USUAL),
    _gluon("native", "mxnet", ".rnn.native", USUAL, _WITHOUT_ONEDNN),
    _gluon("foreach", "mxnet", ".rnn.foreach", USUAL, stepwise=True),
    Variant("torch", "torch", ".rnn.torch_layer", USUAL),
    Variant("torch-cells", "torch", ".rnn.torch_cells", USUAL, stepwise=True),
    Variant("onnxruntime", "onnxruntime", ".rnn.onnx_graph"),
]
REFERENCE = Variant("reference", "numpy", ".rnn.reference")
