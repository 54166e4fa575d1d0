"""Options that several workloads declare alike."""

from typing import Any

from rnnbench import values
from rnnbench.options import option


def mode_option(text: str = "inference, training or both.") -> Any:
    """Empty where it is not given."""
    return option((), values.modes, "NAME", text, offers=(*values.MODES, "both"), repeatable=True)


def dtype_option(default: tuple[str, ...] = ("float32",)) -> Any:
    return option(
        default,
        values.dtypes,
        "LIST",
        "float32 (default), float64, or float16 on a GPU.",
        offers=values.DTYPES,
        repeatable=True,
    )
