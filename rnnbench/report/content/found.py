"""The findings of a view, as values that every format puts in words."""

from functools import cached_property, partial
from typing import NamedTuple

from rnnbench.findings.advice import Advice
from rnnbench.findings.changes import Change, Tuned, of_runs, of_settings, of_tuning
from rnnbench.findings.choices import Choice, Winners, choices, winners
from rnnbench.findings.deployment import Deployment, deployment
from rnnbench.findings.summaries import Part, Summary, parts, rivals, summarize
from rnnbench.findings.thresholds import Threshold, threshold
from rnnbench.report.content import records
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row

LISTED_SINGLY = 8
"""The most cases that can be taken in at a glance. More are also counted."""
MOST_PRINTED = 20
"""The most cases whose rows are printed by default. A larger run prints its summary."""


class Route(NamedTuple):
    """How to get a variant that is advised."""

    variant: str
    how: str


class Findings:
    """The findings of a view, each computed on first use.

    With several runs, choices and advice are about the last, which is usually the current one.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self.source, self._cases = list(view.by_run.items())[-1]

    @cached_property
    def _lists(self) -> list[list[Row]]:
        """Returns each compared variant's rows at the first setting, without the baseline's."""
        return rivals(row for row in self._view.rows if row.at_first_setting)

    @cached_property
    def summaries(self) -> list[Summary]:
        return list(map(summarize, self._lists))

    @cached_property
    def thresholds(self) -> list[Threshold]:
        tokens_of = partial(records.tokens, self._view)
        return [found for own in self._lists if (found := threshold(own, tokens_of))]

    @cached_property
    def groups(self) -> list[Part]:
        """Returns each variant's summary for each group.

        Empty where there is one group, or where the rows are about as few as the groups.
        """
        cases = {row.case.id: row.case.group for own in self._lists for row in own}
        groups = len(set(cases.values()))
        if not 1 < groups <= (len(cases) - 1 if self.is_large else len(cases) / 2):
            return []
        return parts(self._lists, lambda row: row.case.group)

    @cached_property
    def modes(self) -> list[Part]:
        """Returns each variant's summary for each mode."""
        return parts(self._lists, lambda row: row.case.mode)

    @property
    def is_large(self) -> bool:
        """Says whether the view has speedups, and too many cases to print one by one."""
        return len(self._view.cases) > MOST_PRINTED and bool(self.summaries)

    @property
    def has_unreached(self) -> bool:
        """Says whether any case was left unmeasured or unfinished."""
        return any(row.result.pending for row in self._view.rows)

    @property
    def has_several_rivals(self) -> bool:
        """Says whether several variants are compared with the baseline.

        Between one variant and its baseline, a summary says all that a choice would.
        """
        return sum(own[0].source == self.source for own in self._lists) > 1

    @cached_property
    def choices(self) -> list[Choice]:
        """Returns the variant to use in each mode, or nothing under a latency limit."""
        return [] if self._view.networks else choices(self._cases)

    @cached_property
    def routes(self) -> list[Route]:
        """Returns how to get each chosen variant that beats the baseline somewhere."""
        gaining = (x for x in self.choices if x.best.tally.faster and not x.is_baseline)
        how_to_get = partial(self._view.workload.how_to_get, self._cases[0][0].case)
        variants = dict.fromkeys(choice.variant for choice in gaining)
        return [Route(variant, how) for variant in variants if (how := how_to_get(variant))]

    @cached_property
    def winners(self) -> Winners | None:
        """Counts each variant's wins. Returns None where the table is short enough to show that."""
        found = winners(self._view.cases, set(self._view.runs))
        is_long = found and found.ties + sum(count for _, count in found.wins) > LISTED_SINGLY
        return found if is_long else None

    @cached_property
    def changes(self) -> list[Change]:
        """Returns how speed changed from the first setting, and from the first run."""
        first, cases = next(iter(self._view.by_run.items()))
        first_run = [row for rows in cases for row in rows]
        return of_settings(first_run) + of_runs(self._view.rows, first)

    @cached_property
    def tuned(self) -> list[Tuned]:
        return of_tuning(self._view.cases)

    @cached_property
    def deployments(self) -> list[Deployment]:
        return [deployment(*network) for network in self._view.networks]

    @cached_property
    def answers(self) -> list[Advice]:
        return list(self._view.workload.answers(self._cases))

    @cached_property
    def advice(self) -> list[Advice]:
        """Returns the workload's advice.

        Weighs all of a case's variants, also those that a selection leaves out.
        """
        ids = {rows[0].case.id for rows in self._cases}
        whole = self._view.whole.by_run[self.source]
        return list(self._view.workload.advice([rows for rows in whole if rows[0].case.id in ids]))
