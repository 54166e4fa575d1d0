"""A row's profile as shares, a table and sentences."""

from rnnbench.base.units import figure
from rnnbench.results import profile
from rnnbench.results.rows import Row
from rnnbench.workloads.profiling import Profilable, category_name, profile_categories
from rnnbench.workloads.registry import WORKLOADS

OPERATOR_HEADINGS = ("operator", "kind of work", "count", "ms/call", "share")
_LISTED = 6


def shares(row: Row) -> dict[str, float]:
    """Returns the share of the row's profiled call that each kind of work takes."""
    workload = WORKLOADS[row.run.procedure.workload]
    found = profile.shares(row, profile_categories(workload))
    return {category_name(workload, category): share for category, share in found.items()}


def roofline(row: Row) -> profile.Roofline | None:
    workload = WORKLOADS[row.run.procedure.workload]
    if not row.run.peaks or not isinstance(workload, Profilable):
        return None
    return profile.roofline(row, workload.traffic(row.network))


def operator_lines(row: Row) -> list[list[str]]:
    """Returns the table lines of the row's slowest operators, with the rest summed."""
    explanation = row.measurement.explanation
    if explanation is None:
        return []
    entries = sorted(explanation.operators, key=lambda entry: -entry.ms)
    workload = WORKLOADS[row.run.procedure.workload]
    lines = [(x.operator, category_name(workload, x.category), x.calls, x.ms) for x in entries]
    if len(rest := lines[_LISTED:]) > 1:
        total = sum(line[2] for line in rest), sum(line[3] for line in rest)
        lines[_LISTED:] = [(f"{len(rest)} others", "", *total)]
    whole = profile.whole_ms(explanation)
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
            f"{figure(row.gflops)} GFLOP/s is {row.gflops / roof.limit_gflops:.0%} of this "
            "machine's limit of "
            f"{figure(roof.limit_gflops)}, which {roof.bound} sets (matrix products reach "
            f"{figure(roof.peak_gflops)} "
            f"GFLOP/s, and weights of this size are read at {figure(roof.bandwidth)} GB/s)."
        )
    if explanation.timeline:
        found.append(f"Its timeline for Perfetto is {explanation.timeline} in the run's folder.")
    return found


def by_row(rows: list[Row]) -> list[str]:
    """Returns a line for each row that has something to say of its profile."""
    return [f"{x.heading}, {x.label}: {' '.join(said)}" for x in rows if (said := sentences(x))]


def contrasts(workload: object, rows: list[Row]) -> list[str]:
    """Says what the profiles of one case's variants show side by side."""
    return workload.profile_notes(rows) if isinstance(workload, Profilable) else []
