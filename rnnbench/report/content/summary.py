"""What a report says of the run itself: its warnings, its notes, and what it did not measure."""

from collections.abc import Sequence

from rnnbench.base.units import count_text, duration_text, figure
from rnnbench.report.content import deployment
from rnnbench.report.content.view import View, named
from rnnbench.results import privacy
from rnnbench.results.model import FAULTS, Run
from rnnbench.results.rows import Row
from rnnbench.results.settings import is_oversubscribed


def overview(view: View) -> list[str]:
    return list(dict.fromkeys(line for run in view.runs.values() for line in run.overview))


def instructions(view: View, for_owner: bool = False) -> list[str]:
    """Returns lines on what to do next, to be shown as they are, since some are for pasting.

    Only `for_owner`, on the user's own terminal, do they hold private paths and values.
    """
    lines = deployment.settings_to_paste(view, for_owner)
    for run in view.runs.values():
        lines += privacy.revealed(run.delivered, run.private if for_owner else {})
    return lines


def warnings(view: View) -> list[str]:
    sentences = selected_by(view)
    for source, run in view.runs.items():
        rows = [row for each in view.by_run[source] for row in each if row.status == "ok"]
        # Instances that fight over the cores scatter by nature, and a note says so already.
        rows = [row for row in rows if not is_oversubscribed(row.contender, run)]
        found = list(run.notes)
        if not run.procedure.verify:
            found.append("Not verified (--no-verify): the variants may compute different things.")
        # Where a run aims at a precision, noise matters only if that was missed.
        found += _missed_aim(rows, run) if run.aim else _noise_warnings(rows, run)
        if precision := run.procedure.precision:
            found += _precision_warnings(rows, precision)
        sentences += [named(source, sentence) for sentence in found]
    return sentences


def _noise_warnings(rows: list[Row], run: Run) -> list[str]:
    narrowing = "" if run.procedure.precision else ", or narrow the intervals with --precision 5%"
    remedies = {
        "scatter": f"The machine was noisy: times scattered in {{}}. Stop other work{narrowing}.",
        "drift": "Times drifted from pass to pass in {}. Check for thermal throttling or a "
        "changing load, and run again.",
    }
    sentences = []
    for kind, remedy in remedies.items():
        if cases := list(dict.fromkeys(row.case.title for row in rows if row.noise == kind)):
            sentences.append(remedy.format(cases[0] if len(cases) == 1 else f"{len(cases)} cases"))
    return sentences


def _missed_aim(rows: list[Row], run: Run) -> list[str]:
    """Returns a warning if the widest interval is wider than the run aimed for."""
    widest, aim = max(_margins(rows), default=0), f"{run.aim or 0:.0%}"
    if round(widest, 2) <= (run.aim or 0):
        return []
    option = f"--precision {aim}" + (" and a larger --budget" if run.budget_s else "")
    is_mixed = any(row.case.is_mixed for row in rows)
    cause = " on the calls that were drawn" if is_mixed else ", since times were noisy"
    return [f"The widest interval is ±{widest:.0%}{cause}. For ±{aim}, run with {option}."]


def _margins(rows: list[Row]) -> list[float]:
    """Returns each row's widest relative margin, of its speedups or else of its time."""
    estimates = [
        (x.speedup, x.setting_speedup) if x.speedup or x.setting_speedup else (x.time,)
        for x in rows
    ]
    return [max((x.margin or 0 for x in each if x), default=0) for each in estimates]


def _precision_warnings(rows: list[Row], precision: float) -> list[str]:
    missed = [margin for margin in _margins(rows) if margin > precision]
    if not missed:
        return []
    return [
        f"--precision {precision * 100:g}% was not reached in {count_text(len(missed), 'row')}; "
        f"the widest interval is ±{figure(100 * max(missed))}%."
    ]


def not_measured(view: View) -> list[list[str]]:
    """Returns the case, variants, status and reason of every row that is not `ok`."""
    lines = []
    for rows in view.cases:
        labels: dict[tuple[str, str], list[str]] = {}
        for row in rows:
            if row.status != "ok":
                labels.setdefault((row.status, row.reason), []).append(row.label)
        lines += [[rows[0].heading, ", ".join(who), *why] for why, who in labels.items()]
    return lines


def faults(view: View) -> list[str]:
    """Counts the rows of each kind of fault, with the first one's reason."""
    sentences = []
    for status in FAULTS:
        if rows := [row for row in view.rows if row.status == status]:
            first = rows[0]
            sentences.append(
                f"Status {status} in {count_text(len(rows), 'row')}, "
                f"{'such as' if rows[1:] else 'that of'} {first.label} on {first.heading}: "
                f"{first.reason}"
            )
    return sentences


def selected_by(view: View) -> list[str]:
    """Returns the sentence that names the view's `--where` conditions, if it has any."""
    texts = " and ".join(text for _, text in view.selection)
    return [f"Only rows where {texts}."] if texts else []


def left_to_run(view: View) -> list[str]:
    """Returns, for each unfinished run, a sentence that counts the cases not run."""
    sentences = []
    for source, cases in view.by_run.items():
        results = (rows[0].result for rows in cases if not rows[0].case.alias_of)
        pending = [each for each in results if each.latest.pending]
        if not pending:
            continue
        sentence = f"{count_text(len(pending), 'case')} not run"
        if costs := [each.predicted_s for each in pending if each.predicted_s]:
            sentence += f", predicted to take {duration_text(sum(costs))}"
        sentences.append(named(source, sentence + "; results.csv lists them."))
    return sentences


def case_notes(rows: Sequence[Row]) -> list[str]:
    """Returns the notes of one case's rows.

    A note that only some of the case's rows have is given with their names.
    """
    owners: dict[str, list[str]] = {}
    for row in rows:
        for note in row.notes:
            owners.setdefault(note, []).append(row.label)
    return [x if len(who) >= len(rows) else f"{', '.join(who)}: {x}" for x, who in owners.items()]


def notes(view: View) -> list[str]:
    return [f"{rows[0].heading}: {note}" for rows in view.cases for note in case_notes(rows)]
