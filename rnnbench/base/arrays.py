"""Type aliases for arrays."""

from typing import Any, Tuple

Array = Any
"""A NumPy array. NumPy's own generic types are missing from its older releases."""
Shape = Tuple[int, ...]
