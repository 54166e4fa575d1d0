"""The order and size of a pass's rounds."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PASSES = 5
FEWEST_PASSES = 3
SLOW_ROUND_S = 5.0
MOST_PAIRS = 25
PRIMING_STEPS = 12
_SHORT_STEP_S = 0.1
_MEDIUM_STEP_S = 0.3
_LONG_STEP_S = 2.0
_BLOCK_S = 0.02
_LEAD_IN_BELOW_S = 0.02
_MOST_STEPS = 60
_SHARED_TURNS = 4


class Turn(NamedTuple):
    """One variant's part of a round."""

    steps: int
    lead_in: int
    """Untimed steps that refill the caches, which the previous variant took over."""


def turn(step_s: float, instances: int = 1) -> Turn:
    """Several instances get longer turns, since the system shares out cores in slices of time."""
    scale = 1 if instances == 1 else _SHARED_TURNS
    steps = min(math.ceil(scale * _BLOCK_S / step_s), scale * _MOST_STEPS)
    return Turn(steps, math.ceil(steps / 5) if step_s < _LEAD_IN_BELOW_S else 0)


def needs_second_warm_up(step_s: float, training: bool, hurried: bool = False) -> bool:
    """A first step says little of a short step's length.

    And the second step still grows the heap, which costs some milliseconds in inference and tens
    of them in training.
    """
    if training:
        return step_s < _LONG_STEP_S
    return step_s < (_SHORT_STEP_S if hurried else _MEDIUM_STEP_S)


def times_second_step(steps_s: Sequence[float], training: bool, is_thorough: bool) -> bool:
    """Whether the second steps are timed as a third round, rather than spent on warming up.

    Their page faults are a few percent of such steps, and the median of three sets that aside.
    Inference would take such a warm-up only in a thorough pass.
    """
    shortest = min(steps_s, default=0)
    if training:
        return _MEDIUM_STEP_S <= shortest < _LONG_STEP_S
    return is_thorough and _SHORT_STEP_S <= shortest < _MEDIUM_STEP_S


def needs_priming(step_s: float, training: bool) -> bool:
    """Shorter steps have a whole block of warm-up, by which the heap has settled."""
    return training and step_s >= _LEAD_IN_BELOW_S


def rehearsal_steps(step_s: float) -> int:
    """Where steps are timed in blocks, the first block is slow, so one is taken untimed."""
    rehearsal = turn(step_s)
    return sum(rehearsal) if rehearsal.lead_in else 0


def rotated(members: Sequence[T], seed: str, number: int) -> list[T]:
    """A seeded order, in which who goes first rotates by `number`."""
    order = random.Random(seed).sample(list(members), len(members))
    shift = number % max(len(order), 1)
    return order[shift:] + order[:shift]


def pair_of_rounds(members: Sequence[T], seed: str, number: int) -> list[list[T]]:
    """An order and its reverse, which cancels steady drift."""
    order = rotated(members, seed, number)
    return [order, order[::-1]]


def passes_for_round(planned: int, round_s: float) -> int:
    return min(planned, FEWEST_PASSES) if round_s > SLOW_ROUND_S else planned


def sampling_seconds(steps_s: Sequence[float], sampling_s: float) -> float:
    """How long a pass's rounds take: as many pairs as fit, and at least one."""
    pair = sum(2 * step * sum(turn(step)) for step in steps_s)
    return pair * max(1, min(int(sampling_s * len(steps_s) / pair), MOST_PAIRS)) if pair else 0.0
