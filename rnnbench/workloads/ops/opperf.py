"""Operator results in the JSON layout of MXNet's opperf utility."""

from typing import Any

from rnnbench.results.rows import Row


def _times(operator: str, modes: dict[str, Row]) -> dict[str, float]:
    """Returns an operator's forward and backward times under opperf's keys.

    Takes the engine's own times if profiled, or else wall times, with backward as the difference.
    """
    inference, training = modes.get("inference"), modes.get("training")
    wall = {mode: row.time.value for mode, row in modes.items() if row.time}
    forward = (inference and inference.profiled_ms("forward")) or wall.get("inference")
    backward = training.profiled_ms("backward") if training else None
    if backward is None and len(wall) == 2:
        backward = wall["training"] - wall["inference"]
    found = {"forward": forward, "backward": backward}
    return {f"avg_time_{way}_{operator}": ms for way, ms in found.items() if ms and ms > 0}


def _memory(modes: dict[str, Row]) -> dict[str, float]:
    """Returns the larger of the modes' peak memories, under opperf's key and in 1,000 bytes."""
    kind, _, index = next(iter(modes.values())).run.procedure.ctx.partition(":")
    peaks = [mb for row in modes.values() if (mb := row.measurement.peak_mb) is not None]
    key = f"max_storage_mem_alloc_{kind}/{index or 0}"
    return {key: round(max(peaks) * 2**20 / 1000, 3)} if peaks else {}


def opperf_layout(cases: list[list[Row]]) -> dict[str, list[dict[str, Any]]]:
    """Returns the results in opperf's layout.

    The layout has room for one variant, so it holds the baseline of the first run.
    """
    pairs: dict[tuple[str, str], dict[str, Row]] = {}
    for rows in cases:
        if row := next((x for x in rows if x.is_baseline and x.status == "ok"), None):
            mode = row.case.spec["mode"]
            pairs.setdefault((row.case.name, row.case.id.replace(mode, "", 1)), {})[mode] = row
    layout: dict[str, list[dict[str, Any]]] = {}
    for (operator, _), modes in pairs.items():
        inputs = next(iter(modes.values())).case.spec["params"]
        entry = {"inputs": inputs, **_memory(modes), **_times(operator, modes)}
        layout.setdefault(operator, []).append(entry)
    return layout
