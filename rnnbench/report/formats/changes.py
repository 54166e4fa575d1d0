"""A comparison of two runs, for a terminal or a pull request."""

from rich.console import Console

from rnnbench.report.content.changes import headings, lines, preface, summary
from rnnbench.report.formats.tabular import escape_markdown, markdown_table
from rnnbench.report.formats.terminal import print_grid, say
from rnnbench.results.comparison import Comparison


def print_comparison(console: Console, comparison: Comparison) -> None:
    for sentence in preface(comparison):
        say(console, sentence)
    console.print()
    print_grid(console, headings(comparison), lines(comparison))
    console.print()
    for sentence in summary(comparison):
        say(console, sentence)


def comparison_markdown(comparison: Comparison) -> str:
    before, after = (
        "".join(f"- {escape_markdown(sentence)}\n" for sentence in sentences)
        for sentences in (preface(comparison), summary(comparison))
    )
    return "\n".join([before, markdown_table(headings(comparison), lines(comparison)), after])
