"""What a regression gate found, in sentences. The last is its verdict."""

from collections.abc import Sequence

from rnnbench.base.units import count_text
from rnnbench.report.content.view import View, named
from rnnbench.results.comparison import Change, Comparison
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

_MOST_LISTED = 20


def slowdown_text(slowdown: Estimate) -> str:
    return "{:+d}% ({:+d} to {:+d})".format(*(round(100 * (x - 1)) for x in slowdown if x))


def _listed(prefix: str, changes: list[Change], rows: Sequence[Row] = ()) -> list[str]:
    found = [(x.new, slowdown_text(x.slowdown) if x.slowdown else x.reason) for x in changes]
    found += [(row, row.reason) for row in rows]
    lines = [f"{prefix}: {row.heading}, {row.label}: {text}" for row, text in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        lines.append(f"{prefix}: {len(found) - _MOST_LISTED:,} more.")
    return lines


def details(comparison: Comparison) -> list[str]:
    """Returns sentences on the broken rows, the unchecked rows and the groups that slowed."""
    without_figure = [each for each in comparison.changes if not each.slowdown]
    broken = [each for each in without_figure if each.outcome == "tripped"]
    return [
        *_listed("Broken", broken, comparison.wrong),
        *_listed("Unchecked", [each for each in without_figure if each.outcome == "unchecked"]),
        *(
            f"Slower as a whole: {name} ({count_text(rows, 'row')}), by {slowdown_text(slowdown)}."
            for name, rows, slowdown in comparison.slow_groups
        ),
    ]


def verdict(comparison: Comparison) -> str:
    """Returns the sentence that says whether the gate passed, and if not, why."""
    margin = f"{comparison.margin * 100:g}%"
    tripped = comparison.count("tripped") + len(comparison.wrong)
    within = comparison.count("within")
    if comparison.passed:
        return f"Gate passed: {count_text(within, 'row')}, none slower by more than {margin}."
    rest = (
        f"{within:,} within {margin}, {comparison.count('inconclusive'):,} inconclusive, "
        f"{comparison.count('unchecked'):,} unchecked"
    )
    causes = []
    if tripped:
        causes.append(f"{count_text(tripped, 'row')} broken, or slower by more than {margin}")
    if comparison.missing:
        causes.append(f"{count_text(comparison.missing, 'row')} missing from the new run")
    if comparison.compared_nothing:
        causes.append("no row could be compared")
    if causes:
        return f"Gate failed: {'; '.join(causes)}; {rest}."
    if comparison.strict:
        return f"Gate failed (--strict): a slowdown of more than {margin} is not ruled out; {rest}."
    return f"Gate not tripped, but a slowdown of more than {margin} is not ruled out: {rest}."


def paired_gate(view: View) -> list[str]:
    """Returns the slower rows, details and verdict of each run that had `--fail-slower`."""
    sentences = []
    for source, comparison in view.gates.items():
        slower = [x for x in comparison.changes if x.slowdown and x.outcome == "tripped"]
        lines = [*_listed("Slower", slower), *details(comparison), verdict(comparison)]
        sentences += [named(source, line) for line in lines]
    return sentences
