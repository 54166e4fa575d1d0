"""What the calls of a mixed case draw their batch and steps from: two ranges, or a log."""

import bisect
import hashlib
import itertools
import math
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from rnnbench.base.values import MAX_DIMENSION
from rnnbench.worker.protocol import CallShape

_DRAWN_TO_CHECK = 3
_MOST_SCATTER, _MOST_DRAWS = 0.15, 4096
"""The relative sd that the draws may give a round's mean, and the most to draw for that."""
_SIZE = r"([1-9][0-9]{0,17})"


class Mix(ABC):
    text: str
    """The form that a spec stores, which `mix_of` reads."""
    batches: range
    steps: range
    mean_batch: float
    mean_steps: float
    mean_tokens: float
    smallest: CallShape
    largest: CallShape
    """The shape with the most batch x steps, which needs the most memory."""
    name = "mixed"
    """The word in a case's id and title. It tells apart two logs with the same ranges."""

    @property
    def fewest_draws(self) -> int:
        """Returns the fewest draws that represent the mix.

        Ranges have no rare calls, so one draw is enough.
        """
        return 1

    @abstractmethod
    def _stratified(self, chance: random.Random, count: int) -> list[CallShape]:
        """Draws `count` shapes that are spread evenly over the mix."""

    def draw(self, seed: str, count: int) -> list[CallShape]:
        """Draws shapes in a random order, each as likely as it is in the mix.

        They are spread evenly from small to large, so that their mean varies little between draws.
        """
        chance = random.Random(seed)
        return chance.sample(self._stratified(chance, count), count)

    def to_check(self) -> list[CallShape]:
        """Returns the shapes to verify at: the largest, the smallest and a few drawn ones.

        The smallest follows the largest, to expose values that a larger call left behind.
        """
        drawn = self.draw("verification", _DRAWN_TO_CHECK)
        return list(dict.fromkeys([self.largest, self.smallest, *drawn]))


def _quantiles(chance: random.Random, count: int, size: int) -> list[int]:
    """Splits `range(size)` into `count` equal parts, and draws an index from each."""
    return [(part * size + chance.randrange(size)) // count for part in range(count)]


def range_text(sizes: range) -> str:
    return f"{sizes[0]}..{sizes[-1]}" if len(sizes) > 1 else str(sizes[0])


class Ranges(Mix):
    """Every batch with every length, equally often. Its text is like `1..32,20..200`."""

    def __init__(self, batches: range, steps: range) -> None:
        self.batches, self.steps = batches, steps
        self.text = f"{range_text(batches)},{range_text(steps)}"
        self.mean_batch, self.mean_steps = ((x[0] + x[-1]) / 2 for x in (batches, steps))
        self.mean_tokens = self.mean_batch * self.mean_steps
        self.smallest, self.largest = (batches[0], steps[0]), (batches[-1], steps[-1])

    def _stratified(self, chance: random.Random, count: int) -> list[CallShape]:
        """Draws a Latin hypercube."""
        batches, steps = (
            [sizes[place] for place in _quantiles(chance, count, len(sizes))]
            for sizes in (self.batches, self.steps)
        )
        return list(zip(batches, chance.sample(steps, count), strict=True))


class Log(Mix):
    """Shapes, each as often as it occurred. Its text is like `1x20*7 4x35*2`."""

    def __init__(self, counts: Mapping[CallShape, int]) -> None:
        self._shapes = shapes = sorted(counts, key=lambda shape: (shape[0] * shape[1], shape))
        self._ends = list(itertools.accumulate(counts[shape] for shape in shapes))
        self.text = " ".join(f"{batch}x{steps}*{counts[batch, steps]}" for batch, steps in shapes)
        self.name = f"mixed-{hashlib.sha256(self.text.encode()).hexdigest()[:8]}"
        self.batches, self.steps = (range(min(x), max(x) + 1) for x in zip(*shapes, strict=True))
        calls = self._ends[-1]
        self.mean_batch = sum(batch * n for (batch, _), n in counts.items()) / calls
        self.mean_steps = sum(steps * n for (_, steps), n in counts.items()) / calls
        self.mean_tokens = sum(batch * steps * n for (batch, steps), n in counts.items()) / calls
        self.smallest, self.largest = shapes[0], shapes[-1]

    def _stratified(self, chance: random.Random, count: int) -> list[CallShape]:
        places = _quantiles(chance, count, self._ends[-1])
        return [self._shapes[bisect.bisect_right(self._ends, place)] for place in places]

    @cached_property
    def fewest_draws(self) -> int:
        """Returns the fewest draws that represent the log.

        A few rare calls may hold much of the work, and a round that misses them looks steady.
        """
        costs = [b * t for b, t in self._shapes], [steps for _, steps in self._shapes]
        counts = [end - start for start, end in itertools.pairwise([0, *self._ends])]
        return max(_draws_for(each, counts) for each in costs)


def _draws_for(costs: Sequence[int], counts: Sequence[int]) -> int:
    """Returns how many stratified draws keep the mean cost steady, as a power of two.

    It is at most `_MOST_DRAWS`, even where the mean still scatters.
    """
    calls = [0, *itertools.accumulate(counts)]
    totals = [0, *itertools.accumulate(x * n for x, n in zip(costs, counts, strict=True))]
    mean_square = sum(x * x * n for x, n in zip(costs, counts, strict=True)) / calls[-1]

    def total_below(share: float) -> float:
        index = min(bisect.bisect_right(calls, share * calls[-1]), len(costs)) - 1
        return totals[index] + (share * calls[-1] - calls[index]) * costs[index]

    draws = 1
    while draws < _MOST_DRAWS:
        edges = [total_below(part / draws) for part in range(draws + 1)]
        means = [(b - a) * draws / calls[-1] for a, b in itertools.pairwise(edges)]
        within = max(mean_square - sum(mean * mean for mean in means) / draws, 0)
        if math.sqrt(within / draws) <= _MOST_SCATTER * totals[-1] / calls[-1]:
            break
        draws *= 2
    return draws


@lru_cache(maxsize=256)
def mix_of(text: str) -> Mix:
    """Reads a spec's `mixed`. Raises ValueError if it is damaged."""
    mix: Mix | None = None
    if found := re.fullmatch(rf"{_SIZE}(?:\.\.{_SIZE})?,{_SIZE}(?:\.\.{_SIZE})?", text):
        batches, steps = (range(int(found[n]), int(found[n + 1] or found[n]) + 1) for n in (1, 3))
        mix = Ranges(batches, steps) if batches and steps else None
    elif entries := re.findall(rf"{_SIZE}x{_SIZE}\*{_SIZE}", text):
        mix = Log({(int(batch), int(steps)): int(count) for batch, steps, count in entries})
    if not mix or mix.text != text or max(mix.batches[-1], mix.steps[-1]) > MAX_DIMENSION:
        raise ValueError("its mixed shapes are neither two ranges nor a log")
    return mix
