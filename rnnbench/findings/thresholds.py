"""Finds the size at which a variant turns from slower than the baseline to faster."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.findings.summaries import Tally, speedup_of, summarize, tally
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate

_FEWEST_LOSSES = 2
_MOST_STRAYS = 0.2
"""The share of the losses that may lie above the limit."""
_MOST_CHANCE = 0.02
_FEWEST_POINTS = 3
_WIDEST_STEP = 4
"""The largest factor between two sizes, for a crossover to be placed between them."""


@dataclass(frozen=True)
class Threshold:
    """A size below which a variant loses, and above which it wins. Estimates count."""

    label: str
    limit: int
    """The largest batch x steps on the losing side."""
    next_size: int
    """The smallest batch x steps above it. The run shows nothing in between."""
    below: Tally
    """The verdicts up to and including the limit."""
    above: Tally


class _Placed(NamedTuple):
    tokens: int
    group: str
    speedup: Estimate


def threshold(rows: Sequence[Row], tokens_of: Callable[[Row], int | None]) -> Threshold | None:
    """Returns the largest batch x steps that divides one variant's losses from its wins.

    Returns None unless the rows show one. A mixed case has no one size, and does not count.
    """
    placed = []
    for row in (each for each in rows if not each.case.is_mixed):
        if speedup := speedup_of(row):
            if not (tokens := tokens_of(row)):
                return None
            placed.append(_Placed(tokens, row.case.group, speedup))
    for limit in sorted({x.tokens for x in placed if x.speedup.verdict == "slower"}, reverse=True):
        small = [each for each in placed if each.tokens <= limit]
        large = [each for each in placed if each.tokens > limit]
        below, above = tally(x.speedup for x in small), tally(x.speedup for x in large)
        if _divides(below, above) and _holds_within_groups(small, large):
            next_size = min(each.tokens for each in large)
            return Threshold(summarize(rows).label, limit, next_size, below, above)
    return None


def _divides(below: Tally, above: Tally) -> bool:
    """Says whether losses lie mostly below a limit and wins above it, by more than chance."""
    loses_below = below.slower >= max(_FEWEST_LOSSES, below.cases / 2)
    wins_above = above.faster > above.cases / 2
    has_few_strays = above.slower <= _MOST_STRAYS * (below.slower + above.slower)
    return loses_below and wins_above and has_few_strays and _chance(below, above) <= _MOST_CHANCE


def _chance(below: Tally, above: Tally) -> float:
    """Returns the probability of at least this many losses below the limit, by chance alone."""
    losses = below.slower + above.slower
    ways = sum(
        math.comb(below.cases, count) * math.comb(above.cases, losses - count)
        for count in range(below.slower, losses + 1)
    )
    return ways / math.comb(below.cases + above.cases, losses)


def _holds_within_groups(small: Sequence[_Placed], large: Sequence[_Placed]) -> bool:
    """Says whether the sizes also divide losses from wins within single groups.

    Where one cell has the losses and another the wins, the size may not be what matters.
    """
    winning = {each.group for each in large if each.speedup.verdict == "faster"}
    losing = [each.group for each in small if each.speedup.verdict == "slower"]
    return sum(group in winning for group in losing) > len(losing) / 2


class Crossover(NamedTuple):
    near: float
    low: float
    high: float
    """The nearest size above the crossover whose verdict is clear, as `low` is below it."""


def crossovers(points: Sequence[tuple[float, Estimate]]) -> list[Crossover]:
    """Finds where a sweep passes 1x between a clear loss and a clear win, on log axes.

    Two points show nothing of the curve between them, and nor do two that lie far apart.
    """
    if len({x for x, _ in points}) < _FEWEST_POINTS:
        return []
    clear = [i for i, (_, each) in enumerate(points) if each.verdict in ("faster", "slower")]
    found = []
    for start, end in itertools.pairwise(clear):
        if points[start][1].verdict == points[end][1].verdict:
            continue
        logs = [(x, math.log(each.value)) for x, each in points[start : end + 1]]
        (x0, y0), (x1, y1) = next(
            pair for pair in itertools.pairwise(logs) if pair[0][1] * pair[1][1] <= 0
        )
        if x1 <= _WIDEST_STEP * x0:
            near = x0 * (x1 / x0) ** (y0 / (y0 - y1))
            found.append(Crossover(near, points[start][0], points[end][0]))
    return found
