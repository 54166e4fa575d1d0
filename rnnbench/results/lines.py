"""Fits a network's times as a + b x length, with one a for all batch sizes and a b for each."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

SMALLEST_INTERPOLATED_FROM = 16
"""The smallest batch from which times are interpolated. Below it, a product changes its kernel."""
_WIDEST_SPAN = 8


class Timing(NamedTuple):
    batch: int
    length: int
    ms: float
    passes: int


class Reading(NamedTuple):
    """A fitted line, read at one length."""

    ms: float
    shares: list[float]
    """Each timing's share in that time, and so how much of its relative error is passed on."""


def blend(batch: int, known: Collection[int]) -> dict[int, float]:
    """Returns weights on the known batch sizes whose cost per step (b) stands for this one's.

    That is the batch size itself, or its two neighbours. It is empty if neither will do.
    """
    if batch in known:
        return {batch: 1.0}
    below = max((each for each in known if each < batch), default=0)
    above = min((each for each in known if each > batch), default=0)
    if below < SMALLEST_INTERPOLATED_FROM or not 0 < above <= _WIDEST_SPAN * below:
        return {}
    weight = (batch - below) / (above - below)
    return {below: 1 - weight, above: weight}


def read(timings: Sequence[Timing], weights: Mapping[int, float], length: int) -> Reading | None:
    """Fits a line to the timings, and reads it at a length.

    Fits by least squares on relative errors. None where longer cases did not take longer.

    `weights` come from `blend`. Some batch size must have been timed at two lengths.
    """
    trust = [each.passes / each.ms**2 for each in timings]
    moment = dict.fromkeys((each.batch for each in timings), 0.0)
    square = dict(moment)
    for w, each in zip(trust, timings, strict=True):
        moment[each.batch] += w * each.length
        square[each.batch] += w * each.length**2

    # Both a and b are sums over the timings, whose terms are kept apart.
    pulls = [
        w * (1 - each.length * moment[each.batch] / square[each.batch])
        for w, each in zip(trust, timings, strict=True)
    ]
    total = sum(pulls)
    fixed = [each.ms * pull / total for pull, each in zip(pulls, timings, strict=True)]
    slope_lost_to_fixed = sum(weights[x] * moment[x] / square[x] for x in weights)
    slope = [
        weights.get(each.batch, 0) * w * each.length * each.ms / square[each.batch]
        - slope_lost_to_fixed * a
        for w, a, each in zip(trust, fixed, timings, strict=True)
    ]
    if sum(slope) <= 0:
        return None
    parts = [a + b * length for a, b in zip(fixed, slope, strict=True)]
    if sum(fixed) < 0:  # no call costs less than nothing
        parts = _longest_scaled(timings, weights, length)
    ms = sum(parts)
    return Reading(ms, [part / ms for part in parts])


def _longest_scaled(
    timings: Sequence[Timing], weights: Mapping[int, float], length: int
) -> list[float]:
    """Returns each timing's part of the time, by scaling each batch's longest one to `length`."""
    parts = [0.0] * len(timings)
    for batch, weight in weights.items():
        longest = max((x for x in timings if x.batch == batch), key=lambda x: x.length)
        parts[timings.index(longest)] = weight * longest.ms * length / longest.length
    return parts
