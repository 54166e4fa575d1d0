"""The report to paste into a pull request."""

import re
from collections.abc import Sequence

from rnnbench.report.content import estimates, evidence, explanation, gate_text, summary
from rnnbench.report.content.case_table import case_table, estimates_table
from rnnbench.report.content.found import Findings
from rnnbench.report.content.opening import opening, winners
from rnnbench.report.content.view import View, printable
from rnnbench.report.formats.tabular import escape_markdown, markdown_sentence, markdown_table

_FOLDED_ABOVE = 24


def _bullets(sentences: list[str]) -> str:
    return "".join(f"- {markdown_sentence(sentence)}\n" for sentence in sentences)


def _table(title: str, headings: list[str], lines: list[list[str]]) -> str:
    """Returns a table, which is folded under its title if it is long."""
    if not lines:
        return ""
    table = markdown_table(headings, lines)
    if len(lines) <= _FOLDED_ABOVE:
        return table
    return f"<details><summary>{title} ({len(lines)} rows)</summary>\n\n{table}\n</details>\n"


def _code(lines: list[str], language: str) -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}\n" if lines else ""


def markdown_report(
    view: View, chart: tuple[str, str] | None = None, columns: Sequence[str] = ()
) -> str:
    """Returns the report as Markdown.

    `chart` is the title and the file of the main chart, and `columns` those of `--columns`.
    """
    timed = [row for row in view.rows if row.time]
    result_headings, results = case_table(view, columns)
    (headline, *actions), caption, headings, means = opening(view)
    parts = [
        "### rnnbench\n",
        f"**{escape_markdown(headline)}**\n",
        _bullets(actions + gate_text.paired_gate(view)),
        _code(summary.instructions(view), "text"),
        f"{escape_markdown(caption)}\n" if means else "",
        _table("Speedups", list(map(escape_markdown, headings)), means),
        f"![{escape_markdown(chart[0])}]({chart[1]})\n" if chart else "",
        _bullets(summary.overview(view)),
        _table("Results", list(map(escape_markdown, result_headings)), results),
        _bullets(
            winners(Findings(view))
            + evidence.lines(view)
            + explanation.by_row(timed)
            + summary.notes(view)
            + summary.warnings(view)
        ),
        _bullets(estimates.sentences(view)),
        _table(estimates.TITLE, *estimates_table(view, columns)),
        _table("Not measured", ["case", "variant", "status", "reason"], summary.not_measured(view)),
        "Intervals are 95% and describe this machine during this run:\n",
        _bullets(view.machines()),
        _code(view.commands(), "sh"),
    ]
    return "\n".join(filter(None, parts))
