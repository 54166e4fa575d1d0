"""The ways to compute a metric."""

from rnnbench.workloads.variant import Variant

VARIANTS = [Variant("mxnet", "mxnet", ".metrics.update")]
REFERENCE = Variant("reference", "numpy", ".metrics.reference")
