"""A `tune` run's rows at the default settings, beside those at the best ones."""

import copy

from msgspec.structs import replace

from rnnbench.base.errors import UsageError
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row, rows_by_case

SETTING = "setting"
"""`default` or `tuned`. A chart can name it, but the CSV has no such column."""


def setting(row: Row) -> str:
    """Returns `default` or `tuned`. A run that was not tuned has only defaults."""
    return "tuned" if row.result.chosen else "default"


def has_defaults(view: View) -> bool:
    """Says whether the view has rows that `with_defaults` added, which are of a copied run."""
    return any(row.run is not view.runs[row.source] for row in view.rows)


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
            its[0].case.id: [row for row in its if row.at_first_setting]
            for its in filter(None, rows_by_case(untuned, name))
        }
        both.by_run[name] = []
        for rows in view.by_run[name]:
            labels = {row.contender.label for row in rows if row.result.chosen}
            own = defaults.get(rows[0].case.id, [])
            both.by_run[name].append([x for x in own if x.contender.label in labels] + rows)
    both = both.keeping(row for cases in both.by_run.values() for rows in cases for row in rows)
    both.whole = both
    return both
