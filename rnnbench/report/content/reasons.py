"""Why a variant is clearly faster or slower than its baseline."""

from functools import partial

from rnnbench.findings.advice import Advice
from rnnbench.findings.reasons import Reason, reason
from rnnbench.findings.words.sentences import reason_sentence
from rnnbench.report.content.view import View
from rnnbench.results import gap
from rnnbench.workloads.profiling import category_name
from rnnbench.workloads.rnn.workload import RnnWorkload


def _pairs(view: View) -> list[gap.Pair]:
    """Returns the clear wins and losses of the last run, which is usually the present one."""
    source, selected = list(view.by_run.items())[-1]
    # A selection may leave out the baseline's row, which a reason needs.
    shown = {(row.case.id, row.index) for rows in selected for row in rows}
    pairs = gap.clear_pairs(view.whole.by_run[source])
    return [pair for pair in pairs if (pair.row.case.id, pair.row.index) in shown]


def with_evidence(view: View) -> list[gap.Pair]:
    """Returns the largest profiled win and loss, or all of them after `explain`."""
    wins, losses = gap.wins_and_losses([each for each in _pairs(view) if each.has_evidence])
    is_explained = list(view.runs.values())[-1].procedure.profile
    return wins + losses if is_explained else wins[:1] + losses[:1]


def found(view: View) -> tuple[list[Reason], list[Advice]]:
    """Returns the reasons for the view's wins and losses, and the first advice from them."""
    workload = view.workload
    if not isinstance(workload, RnnWorkload):
        return [], []
    name_of = partial(category_name, workload)
    if pairs := with_evidence(view):
        reasons = [reason(pair, name_of) for pair in pairs]
        divided = (pair for pair, its in zip(pairs, reasons, strict=True) if its.changes)
        return reasons, [x for pair in divided for x in workload.gap_advice(pair)][:1]
    every = _pairs(view)
    obstacles = [next(filter(None, map(workload.why_not_divisible, x)), "") for x in every]
    if every and all(obstacles) and every[0].row.run.seeks_reasons:
        return [reason(every[0], name_of, obstacles[0])], []
    return [], []


def lines(view: View) -> list[str]:
    reasons, advice = found(view)
    return [*map(reason_sentence, reasons), *(each.sentence() for each in advice)]
