"""Operator results in the JSON layout of MXNet's opperf utility."""

from typing import Any

from rnnbench.report.tabular import json_text
from rnnbench.report.view import View
from rnnbench.results.rows import Row


def _times(operator: str, modes: dict[str, Row]) -> dict[str, float]:
    """The engine's own where it was profiled; else wall times, with backward as the difference."""
    inference, training = modes.get("inference"), modes.get("training")
    wall = {mode: row.time.value for mode, row in modes.items() if row.time}
    forward = (inference and inference.engine_ms("forward")) or wall.get("inference")
    backward = training.engine_ms("backward") if training else None
    if backward is None and len(wall) == 2:
        backward = wall["training"] - wall["inference"]
    found = {"forward": forward, "backward": backward}
    return {f"avg_time_{way}_{operator}": ms for way, ms in found.items() if ms and ms > 0}


def opperf_json(view: View) -> str:
    """The layout has room for one variant, so it holds the baseline of the first run."""
    pairs: dict[tuple[str, str], dict[str, Row]] = {}
    for rows in view.cases:
        if row := next((x for x in rows if x.is_baseline and x.status == "ok"), None):
            mode = row.case.spec["mode"]
            pairs.setdefault((row.case.name, row.case.id.replace(mode, "", 1)), {})[mode] = row
    layout: dict[str, list[dict[str, Any]]] = {}
    for (operator, _), modes in pairs.items():
        inputs = next(iter(modes.values())).case.spec["params"]
        layout.setdefault(operator, []).append({"inputs": inputs, **_times(operator, modes)})
    return json_text(layout)
