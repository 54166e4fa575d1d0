"""The errors that a GPU's shortcuts cause in a variant that is right."""

from rnnbench.results.model import Case, Measurement

_TF32_LIMIT = 5e-3
"""The limit under TF32, which keeps 10 bits of a factor. An emulated LSTM errs by 2e-4 to 6e-4."""
_POINTWISE_FUSION_LIMIT = 1e-5
"""The limit for MXNet's generated kernels. Even in float64 they call expf and tanhf."""


def gpu_limit(case: Case, measurement: Measurement) -> float:
    """Returns the error that a GPU's shortcuts may cause in this row, or 0 if it takes none."""
    if measurement.tf32 and case.spec.get("dtype", "float32") == "float32":
        return _TF32_LIMIT
    return _POINTWISE_FUSION_LIMIT if measurement.pointwise_fusion else 0.0
