"""Durations, percentages, sizes and figures, read from text and written as text."""

import math
import re
import statistics
from collections.abc import Iterable

from rnnbench.base.errors import UsageError

UNRESOLVED = "not resolved"
_WIDEST = 10
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = (
    r"(\d{1,9}(?:\.\d{1,9})?) *(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
)


def quoted(value: object) -> str:
    """Puts a user's value on one short line, for an error message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def parse_duration(value: str | float, option: str) -> float:
    """Reads `90`, `90s`, `15m` or `1h30m` as seconds, and `none` as infinity."""
    text = str(value).strip().lower()
    if text in ("none", "inf"):
        return math.inf
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    seconds = 0.0
    if re.fullmatch(f"(?:{_DURATION_PART} *)+", text):
        parts = re.findall(_DURATION_PART, text)
        seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in parts)
    if seconds <= 0:
        raise UsageError(f"{option} {quoted(value)} is not a time, as in {option} 90s, 15m or none")
    return seconds


def parse_latency(value: str, option: str) -> float:
    """Reads a latency as seconds. The unit is required, since 20 could as well be milliseconds."""
    scales = {"us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0}
    found = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,6}) *(\S+)", str(value).strip().lower())
    if not found or found[2] not in scales or float(found[1]) * scales[found[2]] < 1e-6:
        raise UsageError(
            f"{option} {quoted(value)} is not a time with its unit, as in {option} 20ms"
        )
    return float(found[1]) * scales[found[2]]


def parse_percent(value: str, option: str) -> float:
    """Turns `10%` into 0.1. The `%` is required, since `0.5` could mean 50% or 0.5%."""
    found = re.fullmatch(r"\s*(\d{1,4}(?:\.\d{1,9})?)\s*%\s*", str(value))
    if not found:
        raise UsageError(f"{option} {quoted(value)} is not a percentage, as in {option} 10%")
    return float(found[1]) / 100


def parse_megabytes(value: str, option: str) -> float:
    found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([mgt])i?b?\s*", str(value), re.I)
    if not found or not float(found[1]):
        raise UsageError(f"{option} {quoted(value)} is not a size, as in {option} 8GB")
    return float(found[1]) * 1024.0 ** "mgt".index(found[2].lower())


def duration_text(seconds: float) -> str:
    """Writes a duration, rounded up, in a form that `parse_duration` reads."""
    whole = math.ceil(seconds)
    if whole < 60:
        return f"{whole}s"
    if whole < 600:
        return f"{whole // 60}m" + (f"{whole % 60:02d}s" if whole % 60 else "")
    hours, minutes = divmod(math.ceil(whole / 60), 60)
    return f"{hours}h" + (f"{minutes:02d}m" if minutes else "") if hours else f"{minutes}m"


def size_text(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.0f} MB"


def figure(value: float | None, digits: int = 3) -> str:
    """Writes a number with `digits` significant digits, or its whole part if that has more.

    It never uses an exponent. None gives an empty text.
    """
    if value is None:
        return ""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)
    decimals = max(0, digits - 1 - exponent) if value else 0
    return f"{value:,.{decimals}f}"


def ratio_text(value: float) -> str:
    if value < 0.1:
        return figure(value, 2)
    return f"{value:.2f}" if value < 10 else figure(value).replace(",", "")


def mean_text(speedups: Iterable[float]) -> str:
    """Writes the geometric mean of the speedups, as in `1.50x`."""
    return f"{ratio_text(statistics.geometric_mean(speedups))}x"


def is_resolved(estimate: tuple[float, float | None, float | None]) -> bool:
    """Says whether an interval is narrow enough to show: its ends are at most ten times apart."""
    _, low, high = estimate
    return low is None or high is None or high <= _WIDEST * low


def speedup_text(speedup: tuple[float, float | None, float | None]) -> str:
    """Writes a ratio with the ends of its interval, where it has one."""
    value, low, high = speedup
    if low is None or high is None:
        return f"{ratio_text(value)}x"
    if not is_resolved(speedup):
        return UNRESOLVED
    return f"{ratio_text(value)}x ({ratio_text(low)}-{ratio_text(high)})"


def speed_over(speedup: tuple[float, float | None, float | None], baseline: str) -> str:
    """Words a speedup for a sentence, as in `2.00x the speed of unfused`."""
    if not is_resolved(speedup):
        return f"a speed that could not be resolved against {baseline}"
    return f"{speedup_text(speedup)} the speed of {baseline}"


def count_text(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
