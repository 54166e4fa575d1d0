"""Finds the rows that differ along some dimensions and in nothing else."""

from collections.abc import Iterable
from typing import Any

from rnnbench.report.content.view import View
from rnnbench.results.rows import Row

THREADS = "threads"


def coordinate(view: View, row: Row, axis: str) -> Any:
    return row.contender.threads if axis == THREADS else view.workload.dimensions(row.case)[axis]


def slices(view: View, rows: Iterable[Row], axes: tuple[str, ...]) -> list[list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        fixed = {**view.workload.dimensions(row.case), THREADS: row.contender.threads}
        # Along threads alone, the id also tells apart cases that have no dimensions.
        identity = row.case.id if axes == (THREADS,) else row.case.group
        key = repr([identity, *(value for name, value in fixed.items() if name not in axes)])
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def slice_order(view: View, row: Row, axes: tuple[str, ...]) -> tuple[str, list[int]]:
    """By group, then by the sizes that the rows of a slice have in common."""
    fixed = (x for name, x in view.workload.dimensions(row.case).items() if name not in axes)
    return row.case.group, [each for each in fixed if isinstance(each, int)]


def slice_title(view: View, row: Row, axes: tuple[str, ...]) -> str:
    """What the rows of a slice have in common."""
    if axes == (THREADS,):
        return row.heading
    threads = f"t={row.contender.threads}" if len(row.run.thread_counts) > 1 else ""
    common = ", ".join(filter(None, [view.workload.describe(row.case, axes), threads]))
    return f"{row.case.group}: {common}" if common else row.case.group
