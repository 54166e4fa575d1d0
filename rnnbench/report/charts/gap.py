"""A waterfall chart of the causes that lead from the baseline's time to a variant's."""

import math

from matplotlib.axes import Axes

from rnnbench.base.units import figure
from rnnbench.findings.reasons import Reason
from rnnbench.findings.words.sentences import reasons_title, signed_ms
from rnnbench.report.charts.breakdown import category_fills
from rnnbench.report.charts.frame import ChartFrame, Heading
from rnnbench.report.charts.style import GREY
from rnnbench.report.charts.text import shortened
from rnnbench.report.content import reasons
from rnnbench.report.content.view import View
from rnnbench.results.gap import FIXED, UNEXPLAINED

_MOST_PANELS = 12
_OWN_FILLS = {FIXED: "#88CCEE", UNEXPLAINED: "#DDDDDD"}


def draw(view: View) -> ChartFrame | None:
    every = [reason for reason in reasons.found(view)[0] if reason.changes]
    if not every:
        return None
    shown = every[:_MOST_PANELS]
    columns = 1 if len(shown) <= 2 else 2
    bars = 2 + max(len(reason.changes) for reason in shown)
    height = math.ceil(len(shown) / columns) * (0.27 * bars + 0.95)
    notes = [
        "The grey bars are measured times. The steps between them come from a profile, corrected "
        "for the profiler's own cost. The fused kernel's gate arithmetic counts as matrix products."
    ]
    if len(every) > len(shown):
        notes.append(f"These are the first {len(shown)} of {len(every)} gaps.")
    frame = ChartFrame(
        view, Heading(reasons_title(shown), [], notes), 8 if columns == 1 else 13, height
    )
    for axes, reason in zip(frame.grid(len(shown), columns), shown, strict=True):
        _draw_steps(axes, reason, category_fills(view) | _OWN_FILLS)
        frame.title_panel(axes, shortened(reason.case, 110), beside=1.5)
    return frame


def _draw_steps(axes: Axes, reason: Reason, fills: dict[str, str]) -> None:
    """Draws the baseline's time, a floating bar for each cause, and the variant's time."""
    level = reason.baseline_ms
    bars = [(shortened(reason.baseline, 30), 0.0, level, GREY, figure(level))]
    for name, change in reason.changes:
        text = signed_ms(change).replace("-", "\N{MINUS SIGN}")
        bars.append((name, level, level + change, fills.get(name, GREY), text))
        level += change
    bars.append((shortened(reason.label, 30), 0.0, reason.ms, GREY, figure(reason.ms)))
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
