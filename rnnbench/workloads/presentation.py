"""What tables and charts must know to show a workload's cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rnnbench.results.rows import Row
from rnnbench.workloads.charts import Chart


@dataclass(frozen=True)
class Presentation:
    """A workload's columns, labels and charts. A trait is a property of a case, such as `batch`."""

    extra_columns: tuple[str, ...] = ()
    """Its own CSV columns, which follow those that all runs have."""
    kind_columns: tuple[str, ...] = ("name", "mode")
    """The CSV columns that say what kind of thing a case computes."""
    shape_traits: tuple[str, ...] = ()
    """The traits that `Workload.shape` spells out."""
    usual_traits: Mapping[str, Any] = field(default_factory=lambda: {"dtype": "float32"})
    """The values that a label leaves out, since they go without saying."""
    twin_traits: tuple[tuple[str, str], ...] = ()
    """Pairs of traits. A label leaves out the first where it equals the second, as is usual."""
    charts: tuple[Chart, ...] = ()
    """The charts that its runs get beside the common ones."""
    title_note: str = ""
    """A sentence for a chart's caption, on how to read the cases' titles."""
    shows_percentiles: bool = False
    exports: Mapping[str, Callable[[list[list[Row]]], Any]] = field(default_factory=dict)
    """Further JSON layouts by name. Each is a `--format`, and a file in the run's folder."""
