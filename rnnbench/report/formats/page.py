"""The one-file HTML report, and what a notebook shows."""

import base64
import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rnnbench.base.units import figure
from rnnbench.report.content import estimates, evidence, explanation, gate_text, summary
from rnnbench.report.content.columns import columns_for
from rnnbench.report.content.found import Findings
from rnnbench.report.content.opening import opening, winners
from rnnbench.report.content.view import View, environment_facts
from rnnbench.report.formats.tabular import around_commands
from rnnbench.results import stats
from rnnbench.results.rows import Row

if TYPE_CHECKING:
    from rnnbench.report.charts import Rendered


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("rnnbench.report.formats"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_code"] = _with_code
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates


def _samples(row: Row) -> list[str]:
    """Returns a line for each pass, with each round's ms per call and number of calls."""
    return [
        ", ".join(
            figure(math.exp(log)) + (f" (n={len(block)})" if len(block) > 1 else "")
            for log, block in zip(
                stats.round_logs(one_pass, row.case.is_mixed), one_pass, strict=True
            )
        )
        for one_pass in row.measurement.passes
    ]


def _with_code(sentence: str) -> Markup:
    """Returns the sentence as HTML, with its quoted commands in `<code>`."""
    parts = around_commands(sentence)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(x) if n % 2 else x for n, x in enumerate(parts))


def notebook_html(view: View, charts: Sequence[tuple[str, bytes]]) -> str:
    """Returns the HTML that a notebook shows for a run.

    `charts` are PNG images with their titles, since not every viewer of notebooks shows SVG.
    """
    rows = [row for each in view.attempted for row in each]
    template = _templates().get_template("notebook.html")
    return template.render(rows=rows, columns=columns_for(view, rows), charts=charts)


def page_html(view: View, charts: Sequence["Rendered"]) -> str:
    rows = [row for row in view.rows if row.time]
    return (
        _templates()
        .get_template("report.html")
        .render(
            view=view,
            rows=rows,
            columns=columns_for(view, rows),
            charts=[chart for chart in charts if not chart.is_repeat],
            opening=opening(view),
            summary=summary,
            estimates=estimates,
            evidence=winners(Findings(view)) + evidence.lines(view),
            gate=gate_text.paired_gate(view),
            explanation=explanation,
            samples=_samples,
            environment_facts=environment_facts,
        )
    )
