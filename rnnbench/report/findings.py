"""What the measurements say, in sentences. Each follows from this run's samples alone."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from rnnbench.report.view import View, named
from rnnbench.results import stats
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.units import count_text, figure, ratio_text

LISTED_SINGLY = 8
"""Up to this many cases are each given a sentence; more are counted."""


def speedup_text(speedup: Estimate) -> str:
    text = f"{ratio_text(speedup.value)}x"
    if speedup.low is None or speedup.high is None:
        return text
    return f"{text} ({ratio_text(speedup.low)}-{ratio_text(speedup.high)})"


def versus(row: Row, other: Row) -> Estimate:
    """How many times as fast `row` is as `other`, from the rounds they shared."""
    passes = other.measurement.passes, row.measurement.passes
    return stats.estimate(stats.speedup_logs(*passes, row.result.paired))


def fastest(rows: Sequence[Row]) -> list[Row]:
    """The quickest verified variant, and all that it does not clearly beat."""
    sound = sorted((row for row in rows if row.status == "ok"), key=lambda row: row.time or (0,))
    if len(sound) < 2:
        return []
    return [sound[0], *(row for row in sound[1:] if versus(sound[0], row).verdict != "faster")]


def fastest_text(rows: Sequence[Row]) -> str:
    labels = [row.label for row in fastest(rows)]
    return "".join(labels) if len(labels) < 2 else "a tie of " + ", ".join(labels)


def _compared(rows: Iterable[Row]) -> dict[str, list[Row]]:
    by_label: dict[str, list[Row]] = {}
    for row in rows:
        if row.speedup and not row.is_baseline and not row.case.alias_of:
            by_label.setdefault(row.label, []).append(row)
    return by_label


def mean_text(speedups: Iterable[float]) -> str:
    return f"{ratio_text(statistics.geometric_mean(speedups))}x"


def _mean_speedup(rows: Sequence[Row]) -> str:
    return mean_text(row.speedup.value for row in rows if row.speedup)


def _tally(rows: Sequence[Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    order = ("faster", "slower", "no clear difference", "no interval")
    return ", ".join(f"{verdict} in {counts[verdict]}" for verdict in order if counts[verdict])


def headlines(view: View) -> list[str]:
    """The finding: one sentence for each variant that has a speedup."""
    sentences = []
    for label, rows in _compared(view.rows).items():
        first, baseline = rows[0], rows[0].run.settings.baseline
        assert first.speedup is not None
        if len(rows) > 1:
            sentences.append(
                f"{label} runs at {_mean_speedup(rows)} the speed of {baseline} (geometric mean of "
                f"{len(rows)} cases): {_tally(rows)}."
            )
        else:
            sentences.append(
                f"{label} runs at {speedup_text(first.speedup)} the speed of {baseline} on "
                f"{first.heading}: {first.verdict}."
            )
    if sentences:
        return sentences
    timed = sum(any(row.status == "ok" for row in rows) for rows in view.cases)
    if len(view.rows) > len(view.cases) or not timed:
        return [f"No speedup to report: {timed} of {count_text(len(view.cases), 'case')} timed."]
    return [f"Timed {timed} of {count_text(len(view.cases), 'case')}."]


def group_means(view: View) -> list[list[str]]:
    """Group, variant, geometric mean and the cases it covers; empty where that adds nothing."""
    table = []
    for label, rows in _compared(view.rows).items():
        groups: dict[str, list[Row]] = {}
        for row in rows:
            groups.setdefault(row.case.group, []).append(row)
        if 1 < len(groups) < len(rows):
            table += [[name, label, _mean_speedup(x), str(len(x))] for name, x in groups.items()]
    return sorted(table, key=lambda line: line[0])


def conclusions(view: View) -> list[str]:
    """The fastest variants, and what to try where fusion loses."""
    sentences = []
    for source, cases in view.by_run.items():
        winners = [(rows[0].heading, text) for rows in cases if (text := fastest_text(rows))]
        if len(winners) <= LISTED_SINGLY:
            sentences += [f"Fastest on {case}: {winner}." for case, winner in winners]
        else:
            counts = Counter("a tie" if text.startswith("a tie") else text for _, text in winners)
            tally = ", ".join(f"{winner} in {count}" for winner, count in counts.most_common())
            sentences.append(named(source, f"Fastest of {len(winners)} cases: {tally}."))
        sentences += [named(source, sentence) for sentence in _fusion_advice(cases)]
    return sentences


def _siblings(row: Row, rows: Sequence[Row]) -> dict[str, Row]:
    """The verified variants that ran as `row` did, by name."""
    setting = row.contender.interpreter, row.contender.threads
    alike = (x for x in rows if (x.contender.interpreter, x.contender.threads) == setting)
    return {each.contender.variant: each for each in alike if each.status == "ok"}


def _fusion_advice(cases: list[list[Row]]) -> list[str]:
    """Advice is grouped by what it says, with the cases that it holds for."""
    advice: dict[str, dict[str, None]] = {}
    for rows in cases:
        for row in rows:
            peers = _siblings(row, rows) if row.contender.variant == "fused" else {}
            if {"fused", "unfused"} <= peers.keys():
                tried = {each.contender.variant for each in rows}
                for sentence in _advice_for(peers, tried):
                    advice.setdefault(sentence, {})[row.heading] = None
    return [
        sentence.replace("{where}", next(iter(where)) if len(where) == 1 else f"{len(where)} cases")
        for sentence, where in advice.items()
    ]


def _advice_for(peers: dict[str, Row], tried: set[str]) -> list[str]:
    fused, cells = peers["fused"], peers["unfused"]
    verdict = versus(fused, cells).verdict
    if verdict == "faster":
        native = peers.get("native")
        from_onednn = native and fused.measurement.kernel == "onednn"
        if native and from_onednn and versus(native, cells).verdict == "slower":
            return [f"On {{where}}, {fused.label}'s gain is oneDNN's: without it, fusion loses."]
        return []
    if verdict != "slower":
        return []
    loses = f"Fusion loses on {{where}} ({fused.label} is slower than {cells.label})"
    if "packed" not in tried:
        return [
            f"{loses}. Try --variants fused,unfused,packed, and `rnnbench explain` for the cause."
        ]
    if "packed" in peers and versus(peers["packed"], cells).verdict == "faster":
        return [f"{loses}, but packed beats both: convert your layer with rnnbench.gluon.pack."]
    return [f"{loses}, and packed does not clearly beat the cells: keep them unrolled."]


def warnings(view: View) -> list[str]:
    sentences = []
    for source, run in view.runs.items():
        rows = [row for each in view.by_run[source] for row in each if row.status == "ok"]
        found = list(run.notes)
        if not run.settings.verify:
            found.append("Not verified (--no-verify): the variants may compute different things.")
        found += _noise_warnings(rows)
        if precision := run.settings.precision:
            found += _precision_warnings(rows, precision)
        sentences += [named(source, sentence) for sentence in found]
    return sentences


def _noise_warnings(rows: list[Row]) -> list[str]:
    remedies = {
        "scatter": "The machine was noisy: times scattered in {}. Stop other work, or narrow the "
        "intervals with --precision 5%.",
        "drift": "Times drifted from pass to pass in {}. Check for thermal throttling or a "
        "changing load, and run again.",
    }
    sentences = []
    for kind, remedy in remedies.items():
        if cases := list(dict.fromkeys(row.case.title for row in rows if row.noise == kind)):
            sentences.append(remedy.format(cases[0] if len(cases) == 1 else f"{len(cases)} cases"))
    return sentences


def _precision_warnings(rows: list[Row], precision: float) -> list[str]:
    estimates = [row.speedup or row.time for row in rows]
    missed = [x.margin for x in estimates if x and x.margin and x.margin > precision]
    if not missed:
        return []
    return [
        f"--precision {precision * 100:g}% was not reached in {count_text(len(missed), 'row')}; "
        f"the widest interval is ±{figure(100 * max(missed))}%."
    ]


def not_measured(view: View) -> list[list[str]]:
    """Case, variants, status and reason of every row that is not `ok`."""
    lines = []
    for rows in view.cases:
        labels: dict[tuple[str, str], list[str]] = {}
        for row in rows:
            if row.status != "ok":
                labels.setdefault((row.status, row.reason), []).append(row.label)
        lines += [[rows[0].heading, ", ".join(who), *why] for why, who in labels.items()]
    return lines
