"""A `tune` run's rows at the default settings, beside those at the best ones."""

import copy

from msgspec.structs import replace

from rnnbench.errors import UsageError
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row, rows_by_case

SETTING = "setting"
"""`default` or `tuned`. A chart can name it, but the CSV has no such column."""


def setting(row: Row) -> str:
    """A run that was not tuned has only defaults."""
    return "tuned" if row.result.chosen else "default"


def has_defaults(view: View) -> bool:
    """Says whether the view shows a tuned run at its default settings."""
    return any(row.run.tuning and not row.result.chosen for row in view.rows)


def with_defaults(view: View) -> View:
    """Puts before each tuned row the same variant at its default, against the default baseline."""
    if not any(run.tuning for run in view.runs.values()):
        raise UsageError(f"only a run of `rnnbench tune` has a {SETTING}, default or tuned")
    both = copy.copy(view)
    both.by_run = dict(view.by_run)
    for name, run in view.runs.items():
        if not run.tuning:
            continue
        untuned = replace(run, cases=[replace(result, chosen=[]) for result in run.cases])
        defaults = {
            (row.case.id, row.contender.label): row
            for rows in rows_by_case(untuned, name)
            for row in rows
            if row.at_first_setting
        }
        both.by_run[name] = [
            [defaults[x.case.id, x.contender.label] for x in rows if x.result.chosen] + rows
            for rows in view.by_run[name]
        ]
    both = both.keeping(row for cases in both.by_run.values() for rows in cases for row in rows)
    both.whole = both
    return both
