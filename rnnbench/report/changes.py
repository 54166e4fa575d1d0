"""A comparison of two runs, for a terminal or a pull request."""

from collections import Counter

from rich.console import Console

from rnnbench.report import gate_text
from rnnbench.report.tabular import escape_markdown, markdown_table
from rnnbench.report.terminal import print_grid, say
from rnnbench.results.comparison import Change, Comparison
from rnnbench.units import figure


def _headings(comparison: Comparison) -> list[str]:
    unit = "ms" if comparison.on == "time" else "speedup"
    return ["case", "variant", f"old {unit}", f"new {unit}", "slower by (95%)", "verdict"]


def _line(change: Change, on: str) -> list[str]:
    record = change.record(on)
    amount = gate_text.slowdown_text(change.slowdown) if change.slowdown else ""
    verdict = change.verdict + (", trips the gate" if change.trips else "")
    figures = figure(record["old"]), figure(record["new"])
    return [change.new.heading, change.new.label, *figures, amount, verdict]


def preface(comparison: Comparison) -> list[str]:
    return [f"Differs: {each}" for each in comparison.differences] or [
        "The settings and environments are the same."
    ]


def summary(comparison: Comparison) -> list[str]:
    counts = Counter(change.verdict for change in comparison.changes)
    margin = f"{comparison.margin * 100:g}%"
    sentences = [
        ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        + f". `same` means within {margin}; intervals allow for {comparison.drift * 100:g}% "
        "drift between runs (--drift)."
    ]
    if comparison.on == "speedup":
        sentences.append("--on speedup cannot see a variant and its baseline slowing together.")
    sentences += comparison.unmatched + gate_text.details(comparison)
    return sentences + [gate_text.verdict(comparison)] * comparison.gated


def print_comparison(console: Console, comparison: Comparison) -> None:
    for sentence in preface(comparison):
        say(console, sentence)
    console.print()
    lines = (_line(change, comparison.on) for change in comparison.changes)
    print_grid(console, _headings(comparison), lines)
    console.print()
    for sentence in summary(comparison):
        say(console, sentence)


def comparison_markdown(comparison: Comparison) -> str:
    lines = (_line(change, comparison.on) for change in comparison.changes)
    before, after = (
        "".join(f"- {escape_markdown(sentence)}\n" for sentence in sentences)
        for sentences in (preface(comparison), summary(comparison))
    )
    return "\n".join([before, markdown_table(_headings(comparison), lines), after])
