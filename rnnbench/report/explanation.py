"""A row's profile as shares, a table and sentences."""

from rnnbench.results.roofline import roofline
from rnnbench.results.rows import Row
from rnnbench.units import figure
from rnnbench.workloads.rnn_profile import CATEGORIES, OUTSIDE, PREPARATION

OPERATOR_HEADINGS = ("operator", "kind of work", "calls", "ms/step", "share")
_LISTED = 6


def _whole_ms(row: Row) -> float:
    """Operators can overlap, so their sum may pass the step's own time."""
    explanation = row.measurement.explanation
    assert explanation is not None
    return max(explanation.step_ms, sum(entry.ms for entry in explanation.operators))


def shares(row: Row) -> dict[str, float]:
    """Of a profiled RNN step by kind of work; they add up to 1."""
    explanation = row.measurement.explanation
    if explanation is None or row.run.settings.workload != "rnn":
        return {}
    whole = _whole_ms(row)
    found = {
        category: sum(x.ms for x in explanation.operators if x.category == category) / whole
        for category in CATEGORIES
    }
    return found | {OUTSIDE: max(1 - sum(found.values()), 0.0)}


def operator_lines(row: Row) -> list[list[str]]:
    explanation = row.measurement.explanation
    if explanation is None:
        return []
    entries = sorted(explanation.operators, key=lambda entry: -entry.ms)
    lines = [(x.operator, x.category, x.calls, x.ms) for x in entries]
    if len(rest := lines[_LISTED:]) > 1:
        total = sum(line[2] for line in rest), sum(line[3] for line in rest)
        lines[_LISTED:] = [(f"{len(rest)} others", "", *total)]
    whole = _whole_ms(row)
    return [
        [name, category, f"{calls:,.0f}", f"{ms:,.3f}", f"{ms / whole:.0%}"]
        for name, category, calls, ms in lines
    ]


def sentences(row: Row) -> list[str]:
    explanation, found = row.measurement.explanation, []
    if explanation is None or row.time is None:
        return []
    if parts := [f"{name} {share:.0%}" for name, share in shares(row).items() if share >= 0.005]:
        found.append(f"Under the profiler: {', '.join(parts)}.")
    if (roof := roofline(row)) and row.gflops:
        found.append(
            f"{figure(row.gflops)} GFLOP/s is {row.gflops / roof.limit_gflops:.0%} of the limit "
            f"here, {figure(roof.limit_gflops)}, set by {roof.bound} ({figure(roof.peak_gflops)} "
            f"GFLOP/s; {figure(roof.bandwidth)} GB/s for weights of this size)."
        )
    return found


def per_call_contrast(rows: list[Row]) -> list[str]:
    """Where a variant spends most of its time preparing weights, say what the others pay."""
    costs = [
        (row.label, share, share * row.time.value)
        for row in rows
        # Where a profile shows none, the work may be hidden inside one operator.
        if row.time and row.status == "ok" and (share := shares(row).get(PREPARATION))
    ]
    return [
        f"Most of {label}'s time ({share:.0%}, {figure(ms)} ms) is a per-call cost: it prepares "
        "its weights anew on every call"
        + "".join(f"; {name} pays {paid:.2f} ms" for name, _, paid in costs if name != label)
        + "."
        for label, share, ms in costs
        if share > 0.5
    ]
