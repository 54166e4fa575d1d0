"""A comparison of two runs, as a table and sentences."""

from collections import Counter

from rnnbench.base.units import figure
from rnnbench.report.content import gate_text
from rnnbench.results.comparison import Change, Comparison


def headings(comparison: Comparison) -> list[str]:
    unit = "ms" if comparison.on == "time" else "speedup"
    return ["case", "variant", f"old {unit}", f"new {unit}", "slower by (95%)", "verdict"]


def lines(comparison: Comparison) -> list[list[str]]:
    return [_line(change, comparison.on) for change in comparison.changes]


def _line(change: Change, on: str) -> list[str]:
    record = change.record(on)
    amount = gate_text.slowdown_text(change.slowdown) if change.slowdown else ""
    verdict = change.verdict + (", trips the gate" if change.trips else "")
    figures = figure(record["old"]), figure(record["new"])
    return [change.new.heading, change.new.label, *figures, amount, verdict]


def preface(comparison: Comparison) -> list[str]:
    """Returns the sentences above the table, which say how the two runs' setups differ."""
    if not comparison.changes:
        return ["The runs have no measured case and variant in common."]
    return [f"Differs: {each}" for each in comparison.differences] or [
        "The settings and environments are the same."
    ]


def summary(comparison: Comparison) -> list[str]:
    """Returns the sentences under the table: the counts of verdicts, and what a gate found."""
    counts = Counter(change.verdict for change in comparison.changes)
    margin = f"{comparison.margin * 100:g}%"
    sentences = [
        (", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "No rows")
        + f". `same` means within {margin}; intervals allow for {comparison.drift * 100:g}% "
        "drift between runs (--drift)."
    ]
    if comparison.on == "speedup":
        sentences.append("--on speedup cannot see a variant and its baseline slowing together.")
    sentences += comparison.unmatched + gate_text.details(comparison)
    if comparison.gated:
        sentences.append(gate_text.verdict(comparison))
    return sentences
