"""Finds the rows that differ along some dimensions and in nothing else."""

import json
from collections.abc import Iterable
from typing import Any

from rnnbench.results.rows import Row


def coordinate(row: Row, axis: str) -> Any:
    return row.contender.threads if axis == "threads" else row.case.spec.get(axis)


def slices(rows: Iterable[Row], axes: tuple[str, ...]) -> list[list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        fixed = {**row.case.spec, "threads": row.contender.threads}
        if "hidden" in axes and fixed.get("input") == fixed.get("hidden"):
            fixed["input"] = "hidden"
        if "params" in fixed:
            fixed["params"] = {k: v for k, v in fixed["params"].items() if k not in axes}
        key = json.dumps({name: value for name, value in fixed.items() if name not in axes})
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def slice_title(row: Row, axes: tuple[str, ...]) -> str:
    """What the rows of a slice have in common."""
    spec = row.case.spec
    sizes = [name for name in ("batch", "steps", "input", "hidden") if name not in axes]
    if spec["input"] == spec["hidden"]:
        sizes.remove("input")
    parts = [f"{name} {spec[name]}" for name in sizes] + row.case.title.split()[3:]
    if "threads" not in axes and len(row.run.thread_counts) > 1:
        parts.append(f"t={row.contender.threads}")
    return f"{row.case.group}: {', '.join(parts)}"
