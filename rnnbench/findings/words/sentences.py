"""Choices, winners, reasons and changes, as sentences."""

from collections.abc import Sequence

from rnnbench.base.units import count_text, figure, speedup_text
from rnnbench.findings.changes import Change, Tuned
from rnnbench.findings.choices import Choice, Leader, Winners
from rnnbench.findings.reasons import Reason
from rnnbench.findings.words.speedups import error_remark, ratio_with_basis, speed_text

_TUNED_LISTED = 8


def choice_sentence(choice: Choice) -> str:
    text = f"{_scope(choice)}, {_verdict(choice)}"
    if choice.left_out:
        text += f" That leaves out {' and '.join(choice.left_out)}, with too few cases."
    return text


def _scope(choice: Choice) -> str:
    """Words which cases a choice rests on.

    A choice says nothing of the cases that were not measured.
    """
    best = choice.best
    if best.coverage.cases == choice.asked:
        return f"In {choice.mode}" if choice.mode else "Here"
    if best.only:
        return f"On {best.only.case}"
    cases = f"{choice.mode} cases".strip()
    return f"In the {best.coverage.cases:,} of {choice.asked:,} {cases} measured for all variants"


def _verdict(choice: Choice) -> str:
    """Words the advice of a choice: which variant to use, and how clear its lead is."""
    best, cases = choice.best, choice.best.coverage.cases
    label, error = best.label, error_remark(best.approximation)
    gain = "" if choice.is_baseline else speed_text(best)
    if choice.losses:
        return (
            f"choose by case: {label}{error} is the fastest on average"
            f"{f', at {gain}' if gain else ''}, but is clearly beaten in {choice.losses} of "
            f"{count_text(cases, 'case')}."
        )
    if equals := [x for x in choice.ties if x.cases == cases]:
        names = [label + error, *(x.label + error_remark(x.approximation) for x in equals)]
        text = f"use {' or '.join(names)}: no clear difference."
        is_gain = gain and best.over not in (x.label for x in equals)
        return f"{text} {label} runs at {gain}." if is_gain else text
    text = f"use {label}: {gain}{error}." if gain else f"keep {label}{error}: it is the fastest."
    if cases == 1:
        return text
    if not choice.ties:
        return f"{text} It clearly beats the others in all {cases:,} cases."
    ties = ", ".join(f"{x.label}{error_remark(x.approximation)} in {x.cases}" for x in choice.ties)
    return f"{text} It clearly beats the others in {choice.wins} of {cases}, and ties with {ties}."


def leaders_text(leaders: Sequence[Leader]) -> str:
    """Names the fastest variant, and names or counts those that it does not clearly beat."""
    winner, *close = [x.label + error_remark(x.approximation) for x in leaders] or [""]
    if not close:
        return winner
    others = close[0] if len(close) == 1 else f"{len(close)} others"
    return f"{winner}, not clearly ahead of {others}"


def winners_sentence(winners: Winners) -> str:
    counts = [*winners.wins, ("a tie", winners.ties)]
    cases = f"{sum(count for _, count in counts):,} cases"
    if winners.runs > 1:
        cases += " that every run measured"
    elif not winners.is_every_case:
        cases += " that were measured"
    return f"Fastest of {cases}: {', '.join(f'{x} in {count}' for x, count in counts if count)}."


def signed_ms(ms: float) -> str:
    return ("+" if ms > 0 else "-") + figure(abs(ms), 2)


def reason_sentence(reason: Reason) -> str:
    lead = f"Why {reason.label} is {reason.verdict} than {reason.baseline} on {reason.case}"
    if reason.obstacle:
        return f"{lead}: the causes cannot be told apart, since {reason.obstacle}."
    listed = ", ".join(f"{name} {signed_ms(ms)} ms" for name, ms in reason.changes)
    return f"{lead}, by {figure(abs(reason.ms - reason.baseline_ms))} ms a call: {listed}."


def reasons_title(reasons: Sequence[Reason]) -> str:
    first = reasons[0]
    if len(reasons) > 1:
        return f"Where the gap to {first.baseline} comes from"
    return f"Why {first.label} is {first.verdict}: the largest cause is {first.changes[0][0]}"


def change_sentence(change: Change) -> str:
    variants = ", ".join(f"{x.label} {ratio_with_basis(x)}" for x in change.variants)
    where = f"{'in' if change.is_of_run else 'with'} {change.name}"
    return f"Speed {where}, over {change.variants[0].over}: {variants}."


def tuning_sentences(cases: Sequence[Tuned]) -> list[str]:
    if len(cases) <= _TUNED_LISTED:
        return list(map(_tuning_sentence, cases))
    gains = [gain for case in cases for gain in case.gains]
    tuned = sum(gain.over_default is not None for gain in gains)
    return [f"Tuning found a faster setting for {tuned} of {len(gains)} rows."]


def _tuning_sentence(tuned: Tuned) -> str:
    gains = "; ".join(
        f"{label} gains {speedup_text(gain)} over its default"
        if gain
        else f"{label} keeps its default"
        for label, gain in tuned.gains
    )
    contrasts = "".join(
        f" {x.label} over {x.baseline}: {speedup_text(x.tuned)} with each at its best setting, "
        f"{speedup_text(x.default)} at the defaults{error_remark(x.approximation)}."
        for x in tuned.contrasts
    )
    return f"Tuned on {tuned.case}: {gains}.{contrasts}"
