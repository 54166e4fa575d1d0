"""Summaries, thresholds and crossovers, as sentences, titles and a table's cells."""

from collections.abc import Sequence

from rnnbench.base.accuracy import error_text
from rnnbench.base.units import count_text, is_resolved, ratio_text, speed_over, speedup_text
from rnnbench.findings.approximation import Approximation
from rnnbench.findings.summaries import Coverage, Figure, Part, Summary, Tally
from rnnbench.findings.thresholds import Crossover, Threshold

TOKENS = "batch x steps"
NO_MEAN = "no mean"


def error_remark(approximation: Approximation | None) -> str:
    """Returns the remark on an approximate variant's error, or an empty text for an exact one."""
    if approximation is None:
        return ""
    if not approximation.is_quantized:
        return " (stayed in float32)"
    error = error_text(approximation.worst_error)
    bound = "up to " if approximation.rows > 1 and not error.startswith("<") else ""
    return f" (error {bound}{error})"


def tally_text(tally: Tally) -> str:
    counts = zip(("faster", "slower", "unclear"), tally, strict=True)
    return ", ".join(f"{verdict} in {count:,}" for verdict, count in counts if count)


def coverage_text(coverage: Coverage) -> str:
    kinds = zip(("measured", "estimated", "without a figure"), coverage, strict=True)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds if count)


def cases_text(coverage: Coverage) -> str:
    """Returns `3 cases` if all were measured, or else `3 cases: 1 measured, 2 estimated`."""
    cases = count_text(coverage.cases, "case")
    return cases if coverage.is_all_measured else f"{cases}: {coverage_text(coverage)}"


def basis_text(coverage: Coverage) -> str:
    """Says which cases a mean is of."""
    with_figure = f"{coverage.cases - coverage.missing:,} of " if coverage.missing else ""
    return f"geometric mean of {with_figure}{cases_text(coverage)}"


def mean_text(summary: Summary) -> str:
    return f"{ratio_text(summary.mean)}x" if summary.mean else NO_MEAN


def ratio_of(summary: Summary) -> str:
    """Returns one case's ratio with its interval, or the mean of several."""
    if summary.only and summary.coverage.cases == 1:
        return _figure_text(summary.only)
    return mean_text(summary)


def ratio_with_basis(summary: Summary) -> str:
    """Returns one case's ratio with its interval, or a mean with the cases that it covers."""
    if summary.only and summary.coverage.cases == 1:
        return _figure_text(summary.only)
    if summary.mean:
        return f"{mean_text(summary)} ({basis_text(summary.coverage)})"
    return f"{NO_MEAN} ({cases_text(summary.coverage)})"


def _figure_text(figure: Figure) -> str:
    return "an estimated " * figure.is_estimate + speedup_text(figure.ratio)


def speed_text(summary: Summary) -> str:
    """Returns a text such as `2.00x the speed of unfused (geometric mean of 3 cases)`."""
    if only := summary.only:
        is_about = only.is_estimate and is_resolved(only.ratio)
        return "an estimated " * is_about + speed_over(only.ratio, summary.over)
    return f"{mean_text(summary)} the speed of {summary.over} ({basis_text(summary.coverage)})"


def summary_sentence(summary: Summary) -> str:
    label, coverage, error = summary.label, summary.coverage, error_remark(summary.approximation)
    if only := summary.only:
        text = f"{label} runs at {speed_text(summary)} on {only.case}{error}: {only.ratio.verdict}."
        if coverage.missing:
            text += f" It has no figure in {count_text(coverage.missing, 'other case')}."
        return text
    if summary.mean:
        return f"{label} runs at {speed_text(summary)}{error}: {tally_text(summary.tally)}."
    return (
        f"{label} against {summary.over}{error}: {tally_text(summary.tally)}. There is {NO_MEAN}, "
        f"since too many cases lack a figure ({cases_text(coverage)})."
    )


def end_sentences(summaries: Sequence[Summary]) -> list[str]:
    """Words the largest win and the largest loss among these variants."""
    wins = [(x.largest_win, x) for x in summaries if x.largest_win]
    losses = [(x.largest_loss, x) for x in summaries if x.largest_loss]
    sentences = []
    for name, ends, pick in (("win", wins, max), ("loss", losses, min)):
        if ends:
            figure, summary = pick(ends, key=lambda end: end[0].ratio.value)
            who = f"{summary.label} at " if len(summaries) > 1 else ""
            error = error_remark(summary.approximation)
            sentences.append(
                f"Largest {name}: {who}{_figure_text(figure)} on {figure.case}{error}."
            )
    return sentences


def _losses_text(threshold: Threshold, whose: str = "") -> str:
    below, strays = threshold.below.slower, threshold.above.slower
    losses = f"{below:,} of the {below + strays:,}" if strays else f"all {below:,}"
    return f"{losses} losses{whose} lie at {TOKENS} of {threshold.limit:,} or below"


def threshold_sentence(threshold: Threshold) -> str:
    below, above = threshold.below, threshold.above
    losses = _losses_text(threshold, f" of {threshold.label}")
    return (
        f"{losses[0].upper()}{losses[1:]}, where it is faster in {below.faster or 'none'} of "
        f"{count_text(below.cases, 'case')}. From {threshold.next_size:,} up, it is faster in "
        f"{above.faster:,} of {above.cases:,} and slower in {above.slower or 'none'}."
    )


def crossover_text(crossover: Crossover) -> str:
    near, low, high = crossover
    return f"near {near:.{int(near < 10)}f} ({low:g} to {high:g})"


def title(summaries: Sequence[Summary], over: str, threshold: Threshold | None = None) -> str:
    """Returns a chart's title from its variants' summaries.

    A figure in the title covers all the cases drawn.
    """
    if len(summaries) == 1:
        [summary] = summaries
        where = f"{_losses_text(threshold)}; overall " if threshold else ""
        return f"{summary.label} against {summary.over}: {where}{_speed_in_title(summary)}"
    if not summaries or not _are_comparable(summaries):
        return f"Speedup over {over}"
    best, *others, worst = sorted(summaries, key=lambda each: -(each.mean or 0))
    ends = [f"{mean_text(x)} for {x.label}{error_remark(x.approximation)}" for x in (worst, best)]
    span = f"from {' to '.join(ends)}" if others else " and ".join(reversed(ends))
    if best.coverage.cases > 1 or best.coverage.estimated:
        span += f" ({basis_text(best.coverage)})"
    return f"Speedup over {over}: {span}"


def _are_comparable(summaries: Sequence[Summary]) -> bool:
    """Says whether the summaries cover the same cases, and each has a mean that may be shown.

    The mean of a single case is that case's ratio, which is not shown unless it is resolved.
    """
    bases = {(x.coverage, frozenset(each.case for each in x.figures)) for x in summaries}
    is_withheld = any(not x.mean or (x.only and not is_resolved(x.only.ratio)) for x in summaries)
    return len(bases) == 1 and not is_withheld


def _speed_in_title(summary: Summary) -> str:
    figures, coverage = summary.figures, summary.coverage
    if coverage.cases == len({figure.mode for figure in figures}):
        text = " and ".join(_figure_text(x) + (f" in {x.mode}" if x.mode else "") for x in figures)
    elif summary.mean:
        text = ratio_with_basis(summary)
    else:
        text = f"{tally_text(summary.tally)} ({cases_text(coverage)})"
    return text + error_remark(summary.approximation)


def panel_remarks(summary: Summary) -> list[str]:
    """Returns two lines for a chart's panel: the mean with the verdicts, and the coverage."""
    mean = f"mean {mean_text(summary)}" if summary.mean else NO_MEAN
    return [f"{mean}; {tally_text(summary.tally)}", coverage_text(summary.coverage)]


def parts_table(heading: str, parts: Sequence[Part]) -> tuple[list[str], list[list[str]]]:
    """Returns the headings, and a line for each part that starts with its name and its mean."""
    columns = {heading: [part.name or "all" for part in parts]}
    summaries = [part.summary for part in parts]
    if len({summary.label for summary in summaries}) > 1:
        columns["variant"] = [summary.label for summary in summaries]
    columns["speedup"] = [ratio_of(x) + error_remark(x.approximation) for x in summaries]
    counts = ("faster", "slower", "unclear", "measured", "estimated", "no figure")
    for place, name in enumerate(counts):
        numbers = [(*summary.tally, *summary.coverage)[place] for summary in summaries]
        if any(numbers):
            columns[name] = [f"{number:,}" for number in numbers]
    return list(columns), [list(line) for line in zip(*columns.values(), strict=True)]


def parts_caption(parts: Sequence[Part]) -> str:
    summaries = [part.summary for part in parts]
    baselines = {summary.over for summary in summaries}
    text = f"Speedup over {baselines.pop() if len(baselines) == 1 else 'the baseline of each run'}"
    if any(summary.coverage.cases > 1 for summary in summaries):
        has_estimates = any(summary.coverage.estimated for summary in summaries)
        text += ", as the geometric mean" + " of measured and estimated cases" * has_estimates
    if not all(summary.mean for summary in summaries):
        text += f". There is {NO_MEAN} where too many cases lack a figure"
    return text + "."
