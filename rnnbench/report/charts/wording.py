"""A chart's title and the notes under it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rnnbench.base.units import count_text
from rnnbench.findings import summaries
from rnnbench.findings.thresholds import Threshold, threshold
from rnnbench.findings.words import speedups
from rnnbench.report.charts.arrangement import Arrangement, Key, Point
from rnnbench.report.charts.measures import SPEEDUP
from rnnbench.report.charts.request import RANKED
from rnnbench.report.content import records
from rnnbench.report.content.tuned import has_defaults
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row


def title(chart: Arrangement) -> str:
    """Returns the title: the request's own, a finding, or what is shown and what all rows share."""
    if chart.request.title is not None:
        return chart.request.title
    rows, traits, text = [point.row for point in chart.drawn], chart.traits, chart.measure.title
    if _opens_with_finding(chart):
        return finding(chart.view, rivals(chart, chart.points), traits.text)
    if not traits.varies("variant"):
        text += f" of {traits.text(rows[0].contender.label)}"
    if chart.measure is SPEEDUP:
        text += f" over {traits.text(chart.view.baseline_name)}"
    if chart.request.x not in ("", "shape"):
        axes = [*chart.x, *(chart.by if chart.request.kind == "map" else ())]
        text += f" by {' and '.join(map(traits.name, axes))}"
    return ": ".join(filter(None, [text, common_traits(chart)]))


def _opens_with_finding(chart: Arrangement) -> bool:
    return (
        chart.request.kind == RANKED and chart.measure is SPEEDUP and not has_defaults(chart.view)
    )


def common_traits(chart: Arrangement) -> str:
    """Words the traits that all the chart's rows share, such as `lstm inference`."""
    traits = chart.traits
    shown = {x for column in (*chart.x, *chart.by, *chart.panel) for x in traits.implied_by(column)}
    columns = [*traits.of_cases, *(x for x in traits.of_contenders if x != "variant")]
    common = [x for x in columns if x not in shown and not traits.varies(x)]
    return traits.words(common, traits.key(traits.rows[0], common), briefly=True)


def rivals(chart: Arrangement, points: Sequence[Point], panel: Key | None = None) -> list[Row]:
    """Returns the rows of these points, and those of their chart or panel that have no figure."""
    missing = [row for row in chart.left_out if not chart.measure.of(row)]
    if panel is not None:
        missing = [row for row in missing if chart.traits.key(row, chart.panel) == panel]
    return [point.row for point in points] + missing


def threshold_of(view: View, rows: Sequence[Row]) -> Threshold | None:
    """Returns the batch x steps up to which the variant mostly loses, if the rows show one.

    Returns None where the rows are of several variants, which no one limit describes.
    """
    lists = summaries.rivals(rows)
    return (
        threshold(lists[0], partial(records.tokens, view))
        if len(lists) == 1 and not has_defaults(view)
        else None
    )


def finding(view: View, rows: Sequence[Row], rename: Callable[[str], str] = str) -> str:
    """Words the speedups of these rows as a title."""
    found = map(summaries.summarize, summaries.rivals(rows))
    renamed = [replace(x, label=rename(x.label), over=rename(x.over)) for x in found]
    return speedups.title(renamed, rename(view.baseline_name), threshold_of(view, rows))


def notes(chart: Arrangement) -> list[str]:
    """Returns the caption's sentences on how to read the chart and what it leaves out."""
    drawn, sentences = chart.drawn, []
    view, is_users = chart.view, chart.request.title is not None
    text, baseline = chart.traits.text, chart.traits.text(view.baseline_name)
    # Only the default title names the common traits, so any other needs this sentence.
    if (is_users or _opens_with_finding(chart)) and (common := common_traits(chart)):
        sentences.append(f"All: {common}.")
    if chart.measure is SPEEDUP and baseline not in title(chart):
        sentences.append(f"Speedups are over {baseline}.")
    # A choice of cases or variants shows in the labels. A choice by result would not.
    plain = (*chart.traits.of_cases, *chart.traits.of_contenders, "shape")
    if by_result := [each for column, each in view.selection if column not in plain]:
        sentences.append(f"Only rows where {' and '.join(by_result)}.")
    if chart.request.kind != "map" and any(point.figure and point.figure.low for point in drawn):
        sentences.append("Whiskers are 95% intervals.")
    if any(point.is_estimate for point in drawn):
        sentences.append("Hollow marks are estimates.")
    if any(point.row.case.is_mixed for point in drawn):
        sentences.append("A mixed case draws each call's sizes; its figures are of the mean call.")
    sentences += _in_float32(chart)
    if "shape" in chart.x + chart.by + chart.panel and chart.request.kind != RANKED:
        sentences.append(chart.view.workload.presentation.title_note)
    if other := next((x.row.contender for x in drawn if x.row.contender.is_against), None):
        sentences.append(f"Variants named like {text(other.variant)} compute another cell.")
    if has_defaults(view):
        sentences.append("Default: every variant at its default setting. Tuned: each at its best.")
    elif any(point.row.run.tuning for point in drawn):
        sentences.append("Each variant is at its best setting.")
    if len({point.row.source for point in drawn}) > 1 and chart.measure.is_ratio:
        each = [
            f"{text(name)} over {text(run.procedure.baseline)}" for name, run in view.runs.items()
        ]
        which = f": {', '.join(each)}" if len(view.baselines) > 1 else ""
        sentences.append(f"Each speedup is within its own run{which}.")
    return list(filter(None, [*sentences, _left_out(chart), chart.request.note]))


def _in_float32(chart: Arrangement) -> list[str]:
    """Returns a note on the int8 rows that stayed in float32.

    Without it, a row in which nothing was quantized would look like int8 with no error.
    """
    rows = (point.row for point in chart.drawn if point.row.stays_float32)
    plain = summaries.grouped(rows, lambda row: chart.traits.text(row.contender.label))
    return [
        f"{label} quantized nothing on "
        f"{' and '.join(x.heading for x in own) if len(own) < 3 else f'{len(own)} cases'}, and is "
        "float32 there."
        for label, own in plain.items()
    ]


def _left_out(chart: Arrangement) -> str:
    """Returns the sentence that counts the rows not shown, by cause."""
    by_cause: dict[str, list[Row]] = {}
    for row in chart.left_out:
        by_cause.setdefault(_cause(chart, row), []).append(row)
    listed = [f"{count_text(len(x), 'row')}{_whose(chart, x)} {y}" for y, x in by_cause.items()]
    return f"Not shown: {', '.join(listed)}." if listed else ""


def _whose(chart: Arrangement, rows: Sequence[Row]) -> str:
    """Names each run or variant among these rows of which nothing at all is drawn."""
    drawn = {name for x in chart.drawn for name in (x.row.source, x.row.contender.label)}
    names = dict.fromkeys(name for row in rows for name in (row.source, row.contender.label))
    absent = [chart.traits.text(name) for name in names if name not in drawn]
    return f" (all of {', '.join(absent)})" if absent else ""


def _cause(chart: Arrangement, row: Row) -> str:
    """Words why a row is not in the chart."""
    if chart.measure.of(row):
        return "of cases that only one run has"
    if row.status == "ok":
        return "without this figure"
    if row.status != "not-run":
        return f"with status {row.status}"
    draws_estimates = any(each.row.status == "not-run" for each in chart.drawn)
    return "neither measured nor estimated" if draws_estimates else "not measured"
