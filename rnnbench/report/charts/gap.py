"""The chart of a gap's causes, which lead from the baseline's time to the other side's."""

import math

from matplotlib.axes import Axes

from rnnbench.report.charts.breakdown import category_fills
from rnnbench.report.charts.frame import ChartFrame, Heading
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import case_label, shortened
from rnnbench.report.content import reasons
from rnnbench.report.content.view import View
from rnnbench.results.gap import FIXED, UNEXPLAINED, Pair
from rnnbench.units import figure

_MOST_PANELS = 12
_OWN_FILLS = {FIXED: "#88CCEE", UNEXPLAINED: "#DDDDDD"}


def draw(view: View) -> ChartFrame | None:
    every = [pair for pair in reasons.with_evidence(view) if pair.is_told_apart]
    if not every:
        return None
    pairs = every[:_MOST_PANELS]
    columns = 1 if len(pairs) <= 2 else 2
    bars = 2 + max(len(reasons.parts(view, pair)) for pair in pairs)
    height = math.ceil(len(pairs) / columns) * (0.27 * bars + 0.95)
    notes = [
        "The grey bars are measured times. The steps between them come from a profile, corrected "
        "for the profiler's own cost. The fused kernel's gate arithmetic counts as matrix products."
    ]
    if len(every) > len(pairs):
        notes.append(f"These are the first {len(pairs)} of {len(every)} gaps.")
    frame = ChartFrame(
        view, Heading(_title(view, pairs), [], notes), 8 if columns == 1 else 13, height
    )
    for axes, pair in zip(frame.grid(len(pairs), columns), pairs, strict=True):
        _draw_steps(axes, view, pair)
        frame.title_panel(axes, case_label(pair.row), beside=1.5)
    return frame


def _title(view: View, pairs: list[Pair]) -> str:
    if len(pairs) > 1:
        return f"Where the gap to {pairs[0].baseline.label} comes from"
    row, cause = pairs[0].row, next(iter(reasons.parts(view, pairs[0])))
    return f"Why {row.label} is {row.verdict}: the largest cause is {cause}"


def _draw_steps(axes: Axes, view: View, pair: Pair) -> None:
    assert pair.row.time and pair.baseline.time
    fills, level = category_fills(view) | _OWN_FILLS, pair.baseline.time.value
    direction = -1 if pair.saved_ms > 0 else 1
    bars = [(shortened(pair.baseline.label, 30), 0.0, level, GREY, figure(level))]
    for name, ms in reasons.parts(view, pair).items():
        change = direction * ms
        text = ("+" if change > 0 else "\N{MINUS SIGN}") + figure(abs(change), 2)
        bars.append((name, level, level + change, fills.get(name, GREY), text))
        level += change
    own = pair.row.time.value
    bars.append((shortened(pair.row.label, 30), 0.0, own, GREY, figure(own)))
    for place, (_, start, end, fill, text) in enumerate(bars):
        axes.barh(place, end - start, 0.7, start, color=fill)
        axes.annotate(
            text, (max(start, end), place), (4, 0), textcoords="offset points", va="center"
        )
        if place < len(bars) - 1:
            axes.plot([end, end], [place + 0.35, place + 0.65], color=GREY, linewidth=0.8)
    ends = [end for _, _, end, _, _ in bars]
    axes.set_yticks(range(len(bars)), [name for name, *_ in bars])
    axes.set(xlim=(min(0, *ends), 1.14 * max(ends)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks([x for x in axes.get_xticks() if min(0, *ends) <= x <= 1.14 * max(ends)])
    axes.set_xlabel("ms per call")
