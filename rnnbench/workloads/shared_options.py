"""Options that several workloads declare alike."""

from typing import Any

from rnnbench.base import values
from rnnbench.base.accuracy import DEFAULT_MAX_ERROR
from rnnbench.base.errors import UsageError
from rnnbench.base.options import option
from rnnbench.base.units import parse_percent


def mode_option(
    text: str = "inference, training or both. Default: both, unless a preset or file says.",
) -> Any:
    """Declares `--mode`, which is empty where it is not given."""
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


def max_error_option() -> Any:
    """Declares `--max-error`, which the commands that measure share with `convert`."""
    text = (
        "Reject int8 if an output differs by more than this share of its largest value. "
        f"Default {DEFAULT_MAX_ERROR:.0%}."
    )
    return option(DEFAULT_MAX_ERROR, _max_error, "PERCENT", text, "2%")


def _max_error(value: str, flag: str) -> float:
    if not 0 < (share := parse_percent(value, flag)) < 1:
        raise UsageError(f"{flag} must be between 0% and 100%")
    return share
