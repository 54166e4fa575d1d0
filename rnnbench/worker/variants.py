"""The ways to compute a case. To add one, write a module with `build(job)` and list it here."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial


@dataclass(frozen=True)
class Variant:
    name: str
    framework: str
    module: str
    """Holds `build(job) -> Task`. A leading dot means relative to this package."""
    environment: dict[str, str] = field(default_factory=dict)
    """Settings that the framework reads once, at load."""
    stepwise: bool = False
    """Runs several operators per time step, which makes a step and its graph dearer."""
    hybridizes: bool = False
    preload: str = ""
    """A module to import before the framework's adapter."""


_gluon = partial(Variant, hybridizes=True, preload=".rnn.mxnet_operators")
_WITHOUT_ONEDNN = {"MXNET_USE_MKLDNN_RNN": "0", "MXNET_USE_ONEDNN_RNN": "0"}

# By workload. The order fixes each variant's colour in the charts, so add at the end.
VARIANTS: dict[str, list[Variant]] = {
    "rnn": [
        _gluon("fused", "mxnet", ".rnn.fused"),
        _gluon("unfused", "mxnet", ".rnn.unfused", stepwise=True),
        _gluon("packed", "mxnet", ".rnn.packed"),
        _gluon("native", "mxnet", ".rnn.native", _WITHOUT_ONEDNN),
        _gluon("foreach", "mxnet", ".rnn.foreach", stepwise=True),
        Variant("torch", "torch", ".rnn.torch_layer"),
        Variant("torch-cells", "torch", ".rnn.torch_cells", stepwise=True),
        Variant("onnxruntime", "onnxruntime", ".rnn.onnx_graph"),
    ],
    "ops": [
        Variant("nd", "mxnet", ".ops.nd"),
        Variant("np", "mxnet", ".ops.numpy_api"),
        Variant("npx", "mxnet", ".ops.npx"),
    ],
    "metrics": [Variant("mxnet", "mxnet", ".metrics.update")],
}

# The float64 NumPy computation that says which side is wrong.
REFERENCES: dict[str, Variant] = {
    "rnn": Variant("reference", "numpy", ".rnn.reference"),
    "metrics": Variant("reference", "numpy", ".metrics.reference"),
}

FRAMEWORK_PACKAGES = {
    "mxnet": ("mxnet",),
    "numpy": ("numpy",),
    "torch": ("torch",),
    "onnxruntime": ("onnxruntime", "onnx"),
}


def find_variant(workload: str, name: str) -> Variant | None:
    return next((each for each in VARIANTS.get(workload, []) if each.name == name), None)
