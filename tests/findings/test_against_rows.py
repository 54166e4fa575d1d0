"""Every finding of seeded random runs, checked against their rows by the code of `audit.py`."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import audit
import pytest
from needs import ROOT
from random_runs import random_view

from rnnbench.findings import choices, summaries, thresholds
from rnnbench.report.charts import wording
from rnnbench.report.content import reasons
from rnnbench.report.content.found import Findings
from rnnbench.report.content.opening import headlines, opening

KINDS = ("summaries", "groups", "thresholds", "choices", "winners", "advice", "changes", "tuned")
KINDS += ("answers", "deployments")
view_of = cache(random_view)


def check(view, found=None):
    audit.check_all(view, found or Findings(view), reasons.found(view)[0])


def check_words(view):
    """Each mean that is said is that of its rows, and none is said where there is none."""
    said, title = headlines(view), wording.finding(view, view.rows)
    assert opening(view).actions
    lists = audit.rivals(audit.table(view))
    for own in lists:
        figures = [row["figure"] for row in own if row["figure"]]
        pattern = rf"{own[0]['variant']}\b[^:]* runs at ([\d.]+)x .*\(geometric mean of (\d+)"
        texts = [re.match(pattern, line) for line in said if not own[0]["run"]]
        if len(lists) == 1 and not any(row.contender.threads == 1 for row in view.rows):
            texts.append(re.search(r"([\d.]+)x \(geometric mean of (\d+)", title))
        for mean, cases in (text.groups() for text in texts if text):
            assert float(mean) == pytest.approx(audit.geometric_mean(figures), rel=0.05)
            assert int(cases) == len(figures) >= 0.8 * len(own)
    if basis := re.search(r"geometric mean of (\d+)", title):
        drawn = {
            row.case.id for row in view.rows if summaries.speedup_of(row) and not row.is_baseline
        }
        assert int(basis[1]) == len(drawn)


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_every_finding_follows_from_the_rows(seeds):
    seen = Counter()
    for seed in seeds:
        view = random_view(seed)
        try:
            check(view, found := Findings(view))
            check_words(view)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
        seen.update(kind for kind in KINDS if getattr(found, kind))
        seen.update("estimates" for x in found.summaries if x.coverage.estimated and x.mean)
        seen.update("no mean" for x in found.summaries if not x.mean)
        seen.update("ties" for x in found.choices if x.ties)
        seen.update("reasons" for x in reasons.found(view)[0] if x.changes)
        seen.update(["selections"] * bool(view.selection))
    rare = () if len(seeds) > 100 else ("changes", "tuned", "answers", "deployments")
    wanted = {*KINDS, "estimates", "no mean", "ties", "reasons", "selections"} - {*rare}
    assert wanted <= set(seen), "the runs give every kind of finding"


def first(values, **changed):
    return [replace(values[0], **{k: x(values[0]) for k, x in changed.items()}), *values[1:]]


WRONG = {
    "a mean": ("summaries", {"mean": lambda x: 1.01 * (x.mean or 1)}),
    "a count": ("summaries", {"tally": lambda x: x.tally._replace(faster=x.tally.faster + 1)}),
    "an end": ("summaries", {"largest_win": lambda x: None if x.largest_win else x.figures[0]}),
    "a limit": ("thresholds", {"limit": lambda x: x.next_size}),
    "a choice": ("choices", {"variant": lambda x: "fused" if x.is_baseline else "unfused"}),
    "a tie": ("choices", {"wins": lambda x: x.wins + 1}),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_planted_wrong_finding_fails(name):
    kind, changed = WRONG[name]
    view = next(x for x in map(view_of, range(100)) if getattr(Findings(x), kind))
    found = Findings(view)
    check(view, found)
    setattr(found, kind, first(getattr(found, kind), **changed))
    with pytest.raises(AssertionError):
        check(view, found)


FAULTS = {
    "estimates are left out": (summaries.summarize, "__defaults__", (lambda x: x.speedup, "")),
    "a mean of a few stands for all": (summaries, "MOST_MISSING", 0.99),
    "any loss makes a threshold": (thresholds, "_divides", lambda _, above: above.cases),
    "a tie counts as a win": (choices, "versus", lambda *_: summaries.Estimate(2, 1.5, 3)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_in_the_reasoning_fails(name, monkeypatch):
    monkeypatch.setattr(*FAULTS[name])
    with pytest.raises(AssertionError):
        for seed in range(25):
            check(view_of(seed))


def test_nothing_that_words_a_finding_can_read_a_row():
    files = list((ROOT / "rnnbench/findings/words").glob("*.py"))
    assert len(files) > 3
    assert not [x for x in files if re.search(r"rnnbench\.(results|report)", x.read_text())]
