"""A comparison of two runs, for a terminal or a pull request."""

from collections import Counter

from rich.console import Console

from rnnbench.report.tabular import escape_markdown, markdown_table
from rnnbench.report.terminal import print_grid, say
from rnnbench.results.comparison import Change, Comparison
from rnnbench.units import count_text, figure


def _headings(comparison: Comparison) -> list[str]:
    unit = "ms" if comparison.on == "time" else "speedup"
    return ["case", "variant", f"old {unit}", f"new {unit}", "slower by (95%)", "verdict"]


def _line(change: Change, on: str) -> list[str]:
    record = change.record(on)
    amount = ""
    if change.slowdown:
        amount = "{slower_pct:+.0f}% ({slower_low_pct:+.0f} to {slower_high_pct:+.0f})".format(
            **record
        )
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
    broken = (x.new for x in comparison.changes if x.old.status == "ok" and x.new.reason)
    sentences += [f"{row.heading}, {row.label}: {row.reason}" for row in broken]
    if comparison.tripped:
        tripped = count_text(sum(change.trips for change in comparison.changes), "row")
        sentences.append(f"Gate failed: {tripped} broken, or slower by more than {margin}.")
    elif comparison.gated:
        sentences.append(f"Gate passed: the data supports no slowdown of more than {margin}.")
    return sentences + comparison.unmatched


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
