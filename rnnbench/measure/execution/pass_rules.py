"""Decides the order and size of a pass's rounds, and how much warm-up comes before them."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PASSES = 5
FEWEST_PASSES = 3
SLOW_ROUND_S = 5.0
MOST_PAIRS = 25
PRIMING_CALLS = 12
_SHORT_CALL_S = 0.1
_MEDIUM_CALL_S = 0.3
_LONG_CALL_S = 2.0
_BLOCK_S = 0.02
_LEAD_IN_BELOW_S = 0.02
_MOST_CALLS = 60
_SHARED_TURNS = 4
_MIXED_TURN_S, _LONGEST_MIXED_ROUND_S = 0.1, 10.0
_USUAL_DRAWS, _MOST_DRAWS = 9, 200
"""The usual and the most draws in a round. Six usual rounds have the 50 calls of a p90."""


class Turn(NamedTuple):
    """One contender's part of a round."""

    calls: int
    lead_in: int
    """Untimed calls that refill the caches, which the previous contender took over."""


def turn(call_s: float, instances: int = 1) -> Turn:
    """Returns how many timed and untimed calls fill a turn.

    Several instances get longer turns, since the system shares out cores in slices of time.
    """
    scale = 1 if instances == 1 else _SHARED_TURNS
    calls = min(math.ceil(scale * _BLOCK_S / call_s), scale * _MOST_CALLS)
    return Turn(calls, math.ceil(calls / 5) if call_s < _LEAD_IN_BELOW_S else 0)


def draws_in_round(calls_s: Sequence[float], fewest: int) -> int:
    """Returns how many calls every contender makes in a round of a mixed case."""
    total_s = sum(calls_s)
    filling = min(math.ceil(_MIXED_TURN_S * len(calls_s) / total_s), _MOST_DRAWS)
    return max(min(max(filling, _USUAL_DRAWS, fewest), int(_LONGEST_MIXED_ROUND_S / total_s)), 2)


def mixed_turn(call_s: float, draws: int) -> Turn:
    return Turn(draws, min(turn(call_s).lead_in, draws))


def needs_second_warm_up(call_s: float, training: bool, shortened: bool = False) -> bool:
    """Says whether a second call is spent on warming up.

    A first call says little of a short call's length. And the second call still grows the heap,
    which costs some milliseconds in inference and tens of them in training.
    """
    if training:
        return call_s < _LONG_CALL_S
    return call_s < (_SHORT_CALL_S if shortened else _MEDIUM_CALL_S)


def times_second_call(calls_s: Sequence[float], training: bool, is_thorough: bool) -> bool:
    """Says whether the second calls are timed as a third round, rather than spent on warming up.

    Page faults add a few percent to calls of this length, which the median of three rounds ignores.
    In inference it applies only to a thorough pass, since no other has that warm-up.
    """
    shortest = min(calls_s, default=0)
    if training:
        return _MEDIUM_CALL_S <= shortest < _LONG_CALL_S
    return is_thorough and _SHORT_CALL_S <= shortest < _MEDIUM_CALL_S


def needs_priming(call_s: float, training: bool) -> bool:
    """Says whether a new worker first makes calls at a tiny shape, to settle its heap.

    Shorter calls have a whole block of warm-up, by which the heap has settled.
    """
    return training and call_s >= _LEAD_IN_BELOW_S


def rehearsal_calls(call_s: float) -> int:
    """Returns the number of untimed calls before the first round.

    Where calls are timed in blocks, the first block is slow, so one is taken untimed.
    """
    rehearsal = turn(call_s)
    return sum(rehearsal) if rehearsal.lead_in else 0


def rotated(members: Sequence[T], seed: str, number: int) -> list[T]:
    """Returns the members shuffled by `seed`, and then rotated by `number` places."""
    order = random.Random(seed).sample(list(members), len(members))
    shift = number % max(len(order), 1)
    return order[shift:] + order[:shift]


def pair_of_rounds(members: Sequence[T], seed: str, number: int) -> list[list[T]]:
    """Returns an order and its reverse, which cancels steady drift."""
    order = rotated(members, seed, number)
    return [order, order[::-1]]


def passes_for_round(planned: int, round_s: float) -> int:
    """Returns the planned number of passes, cut to the fewest if a round is slow."""
    return min(planned, FEWEST_PASSES) if round_s > SLOW_ROUND_S else planned


def sampling_seconds(calls_s: Sequence[float], sampling_s: float, fewest_draws: int = 0) -> float:
    """Predicts how long a pass's rounds take: as many pairs as fit, and at least one.

    Only a mixed case has `fewest_draws`.
    """
    draws = draws_in_round(calls_s, fewest_draws) if fewest_draws and calls_s else 0
    turns = (mixed_turn(call, draws) if draws else turn(call) for call in calls_s)
    pair = sum(2 * call * sum(its) for call, its in zip(calls_s, turns, strict=True))
    return pair * max(1, min(int(sampling_s * len(calls_s) / pair), MOST_PAIRS)) if pair else 0.0
