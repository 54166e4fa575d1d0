"""The APIs and libraries through which an operator can be called."""

from rnnbench.workloads.variant import Variant

_TRAINS = frozenset({"training"})

VARIANTS = [
    Variant("nd", "mxnet", ".ops.nd", _TRAINS),
    Variant("np", "mxnet", ".ops.numpy_api", _TRAINS),
    Variant("npx", "mxnet", ".ops.npx", _TRAINS),
    Variant("numpy", "numpy", ".ops.in_numpy"),
    Variant("torch", "torch", ".ops.in_torch", _TRAINS),
]
REFERENCE = Variant("reference", "numpy", ".ops.reference")
