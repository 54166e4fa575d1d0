"""The APIs through which an operator can be called."""

from rnnbench.workloads.variant import Variant

VARIANTS = [
    Variant("nd", "mxnet", ".ops.nd"),
    Variant("np", "mxnet", ".ops.numpy_api"),
    Variant("npx", "mxnet", ".ops.npx"),
]
