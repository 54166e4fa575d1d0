"""The APIs and libraries through which an operator can be called."""

from rnnbench.workloads.variant import Variant

_TRAINS = frozenset({"training"})

VARIANTS = [
    Variant("nd", "mxnet", ".ops.nd:Classic", _TRAINS),
    Variant("np", "mxnet", ".ops.numpy_api:NumpyStyle", _TRAINS),
    Variant("npx", "mxnet", ".ops.npx:Extension", _TRAINS),
    Variant("numpy", "numpy", ".ops.in_numpy:InNumpy"),
    Variant("torch", "torch", ".ops.in_torch:InTorch", _TRAINS),
]
REFERENCE = Variant("reference", "numpy", ".ops.reference")
