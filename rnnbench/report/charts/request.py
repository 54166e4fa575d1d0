"""What a chart is asked to show. A user makes one request, and a report makes a list of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.report.charts.measures import MEASURES, Measure
from rnnbench.report.content.selection import check_column, known_columns
from rnnbench.report.content.view import View
from rnnbench.workloads.charts import KINDS, SCALES

RANKED = "ranked"
"""A further kind of chart, which shows many cases at a glance. `ranking.py` draws it."""
_SMALLEST_INCHES, _LARGEST_INCHES = 1.5, 60


@dataclass(frozen=True)
class ChartRequest:
    """What one chart is to show.

    What is left empty is chosen to suit the data.
    """

    y: Measure | None = None
    x: str = ""
    by: tuple[str, ...] = ()
    panel: tuple[str, ...] = ()
    kind: str = ""
    title: str | None = None
    size: tuple[float, float] | None = None
    scale: str = ""
    """`log`, which is never stretched, or `linear`."""
    caption: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)

    # Only a report asks for the rest.
    note: str = ""
    beside: Measure | None = None
    """A second figure for the same rows, as dots to the right of the first."""
    x_labels: Mapping[Any, str] | None = None
    """The values of x in their order, each with its label."""
    shares_axis: bool = True
    marks_crossovers: bool = False
    ideal_from: int | None = None
    """The x at which the line of perfect scaling is 1, if that line is to be drawn."""


def users_request(view: View, **given: Any) -> ChartRequest:
    """Makes a request from the options of `rnnbench chart`, of which any may be None."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in ("x", "by", "panel"):
        if name in options:
            check_column(str(options[name]), f"--{name}", known_columns(view))
    columns = [options[name] for name in ("x", "by", "panel") if name in options]
    if len(set(columns)) < len(columns):
        raise UsageError("--x, --by and --panel must name different columns")
    return ChartRequest(
        y=MEASURES[values.choice(options["y"], "--y", list(MEASURES))] if "y" in options else None,
        x=options.get("x", ""),
        by=(options["by"],) if "by" in options else (),
        panel=(options["panel"],) if "panel" in options else (),
        kind=values.choice(options["kind"], "--kind", KINDS) if "kind" in options else "",
        title=str(options["title"]) if "title" in options else None,
        size=_size(options["size"]) if "size" in options else None,
        scale=values.choice(options["scale"], "--scale", SCALES) if "scale" in options else "",
        caption=str(options["caption"]) if "caption" in options else None,
    )


def _size(given: Any) -> tuple[float, float]:
    """Reads `--size` as a width and a height in inches."""
    number = r"\s*(\d{1,4}(?:\.\d*)?)\s*"
    text = "x".join(map(str, values.items(given)))
    found = re.fullmatch(f"{number}[xX,\u00d7]{number}", text)
    if not found or not all(
        _SMALLEST_INCHES <= float(each) <= _LARGEST_INCHES for each in found.groups()
    ):
        raise UsageError(
            f"--size {quoted(text)} is not WxH in inches, each from {_SMALLEST_INCHES} to "
            f"{_LARGEST_INCHES}, as in --size 3.3x2.5"
        )
    return float(found[1]), float(found[2])
