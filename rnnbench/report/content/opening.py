"""What a report says first: which findings, and in which order."""

from typing import NamedTuple

from rnnbench.base.units import count_text
from rnnbench.findings.words import sentences, speedups
from rnnbench.findings.words.deployment import deployment_sentence
from rnnbench.report.content.found import Findings
from rnnbench.report.content.view import View, named


class Opening(NamedTuple):
    actions: list[str]
    """What to do. The first is the report's headline."""
    caption: str
    headings: list[str]
    means: list[list[str]]
    """A line for each variant in each group, or else in each mode."""


def opening(view: View) -> Opening:
    """Returns what a written report starts with: its conclusions and a table of mean speedups."""
    found = Findings(view)
    parts = found.groups or found.modes
    table = speedups.parts_table("group" if found.groups else "mode", parts)
    actions = headlines(view, found, under_rows=False) + ends(found) + advice(found)
    return Opening(actions, speedups.parts_caption(parts), *table)


def headlines(view: View, found: Findings | None = None, under_rows: bool = True) -> list[str]:
    """Returns the sentences that state a run's main results.

    A choice of variant rests on measurements alone, so it replaces the summaries only where
    every case was measured. `under_rows` says that the table of rows is shown with them.
    """
    found = found or Findings(view)
    is_whole = not found.is_large and not found.has_unreached
    chosen = found.choices if found.has_several_rivals or (is_whole and not under_rows) else []
    lines = list(map(deployment_sentence, found.deployments))
    lines += [named(found.source, each.sentence()) for each in found.answers]
    if not (chosen and is_whole and len(view.runs) == 1):
        lines += map(speedups.summary_sentence, found.summaries)
    lines += [named(found.source, sentences.choice_sentence(each)) for each in chosen]
    lines += map(speedups.threshold_sentence, found.thresholds)
    lines += sentences.tuning_sentences(found.tuned)
    lines += map(sentences.change_sentence, found.changes)
    return lines or [_timed(view)]


def _timed(view: View) -> str:
    """Returns the headline for a run without findings, which counts the cases that were timed."""
    timed = sum(any(row.status == "ok" for row in rows) for rows in view.cases)
    if len(view.rows) > len(view.cases) or not timed:
        return f"No speedup to report: {timed} of {count_text(len(view.cases), 'case')} timed."
    return f"Timed {timed} of {count_text(len(view.cases), 'case')}."


def ends(found: Findings) -> list[str]:
    """Returns the largest win and loss, where there are too many rows to see them."""
    return speedups.end_sentences(found.summaries) if found.is_large else []


def advice(found: Findings) -> list[str]:
    lines = [each.sentence() for each in found.advice]
    if found.has_several_rivals:
        unsaid = [x for x in found.routes if not any(x.how in line for line in lines)]
        lines[:0] = [f"To get {variant}: {how}" for variant, how in unsaid]
    return [named(found.source, line) for line in lines]


def winners(found: Findings) -> list[str]:
    return [sentences.winners_sentence(found.winners)] if found.winners else []
