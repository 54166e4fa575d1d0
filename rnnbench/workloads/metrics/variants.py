"""The ways to compute a metric."""

from rnnbench.workloads.variant import Variant

VARIANTS = [Variant("mxnet", "mxnet", ".metrics.update:MetricUpdate")]
REFERENCE = Variant("reference", "numpy", ".metrics.reference:Reference")
