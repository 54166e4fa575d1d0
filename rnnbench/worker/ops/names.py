"""What the NumPy-style APIs call an operator. The driver shares this module."""

from __future__ import annotations

import re

_IRREGULAR = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "true_divide",
    "lesser": "less",
    "lesser_equal": "less_equal",
    "swap_axis": "swapaxes",
    "concat": "concatenate",
    "reverse": "flip",
    "identity": "copy",
    "round": "around",
    "linalg_inverse": "linalg.inv",
    "linalg_det": "linalg.det",
    "linalg_potrf": "linalg.cholesky",
    "linalg_gemm2": "matmul",
}


def snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", name)
    return spaced.lower().replace("re_lu", "relu")


def numpy_name(name: str) -> str:
    plain = re.sub(r"^(broadcast|elemwise)_(?!to$|like$|axis$)", "", snake_case(name))
    return _IRREGULAR.get(plain, plain)
