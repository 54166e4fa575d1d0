"""What the driver shares with these modules, and so must need no framework."""

TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
"""Even in float64, some of MXNet's kernels round through float32."""
RECURRENT = "recurrent "
"""In a profile, stands before the name of an operator for its time in the recurrent parts."""
