"""The cases that were estimated and not measured, and how far to trust them."""

from rnnbench.base.units import count_text, figure, speedup_text
from rnnbench.report.content.view import View, named
from rnnbench.results.extrapolation import FEWEST_CHECKS, Accuracy, Extrapolation
from rnnbench.results.rows import Row

TITLE = "Estimated from shorter cases, not measured"
HEADINGS = ["case", "variant", "estimated ms", "baseline ms", "estimated speedup (95%)"]


def _ms(row: Row | None) -> str:
    return figure(float(f"{row.estimated.time_ms:.2g}"), 2) if row and row.estimated else ""


def table(view: View) -> list[list[str]]:
    """Returns the lines of the table of estimates.

    A baseline has a line of its own only where nothing is compared with it.
    """
    lines = []
    for rows in (rows for cases in view.by_run.values() for rows in cases):
        estimated = {row.index: row for row in rows if row.estimated}
        shown = [row for row in estimated.values() if not row.is_baseline] or estimated.values()
        for row in shown:
            speedup = row.estimated and row.estimated.speedup
            baseline = estimated.get(row.role.baseline or 0) if speedup else None
            text = speedup_text(speedup) if speedup else ""
            lines.append([row.heading, row.label, _ms(row), _ms(baseline), text])
    return lines


def sentences(view: View) -> list[str]:
    """Returns, for each run with estimates, a sentence on how accurate they are."""
    found = []
    for source, run in view.runs.items():
        rows = [row for each in view.by_run[source] for row in each if row.estimated]
        if run.families and any(result.pending for result in run.cases):
            accuracy = Extrapolation(run).accuracy
            if rows or accuracy.withheld:
                found.append(named(source, _accuracy_sentence(accuracy)))
    return found


def _accuracy_sentence(accuracy: Accuracy) -> str:
    widened = f"their intervals are widened {accuracy.widening:.1f} times"
    if accuracy.checks < FEWEST_CHECKS:
        return f"Too few cases were measured in full to check the estimates, so {widened}."
    checked = (
        f"Checked against {count_text(accuracy.checks, 'full measurement')}, estimates were off by "
        f"a median of {accuracy.median_error:.0%}, and {accuracy.inside} lay in their intervals"
    )
    if accuracy.withheld:
        return f"{checked}. That is too inaccurate, so no estimate is given."
    return checked + (f", so {widened}." if accuracy.widening >= 1.05 else ".")
