"""Times the rounds of one pass. In a round, each contender takes one turn of timed calls."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.measure.execution.clock import Clock
from rnnbench.measure.execution.instances import per_call_overall
from rnnbench.measure.execution.warm_up import WarmUp
from rnnbench.measure.harness import Harness
from rnnbench.results.block import Block
from rnnbench.results.model import CaseResult, Contender, Pass, Procedure
from rnnbench.worker.protocol import CallShape

Rounds = dict[Contender, Pass]
Order = list[Contender]

_MOST_RETAKES = 10
"""The most pairs of rounds that a pass repeats after pauses, so that it always ends."""


class Lengthening(NamedTuple):
    """Lets a pass go on past its usual rounds while they are noisy."""

    seconds: float
    """The most seconds by which the pass may grow."""
    is_noisy: Callable[[Mapping[Contender, Pass]], bool]
    """Whether the rounds so far scatter too much. To judge by their values would add bias."""


def time_rounds(
    harness: Harness,
    workers: CaseWorkers,
    result: CaseResult,
    procedure: Procedure,
    warmed: WarmUp,
    lengthening: Lengthening | None,
) -> Rounds:
    """Takes rounds in pairs, an order and its reverse, until the pass's time is used."""
    clock = harness.clock
    # The run's own order, so that rounds do not depend on which worker started first.
    members = [each for each in harness.config.contenders if each in workers.members]
    seed = f"{procedure.seed} {result.case.id}"
    rounds: Rounds = {each: [] for each in members}
    call_s = dict(warmed.call_s)
    usual_end = clock() + result.sampling_s * len(members)
    latest_end = None
    retakes_left = _MOST_RETAKES
    draws = _Draws(harness, result, seed, call_s) if result.case.is_mixed and members else None
    time_pair = partial(_time_pair, clock, workers, call_s, procedure.runs, draws)

    for number in itertools.count():
        orders = pass_rules.pair_of_rounds(members, seed, result.passes_done + number)
        if number == 0 and warmed.times_second_call:
            # The second calls make one more round, which goes before the first pair.
            orders.insert(0, orders[-1])
        pair = time_pair(orders)
        while pair.was_paused and retakes_left:
            retakes_left -= 1
            pair = time_pair(orders)
        for contender, block in pair.turns:
            rounds[contender].append(block)
            call_s[contender] = block.median * contender.instances / 1e9

        if procedure.runs:
            break  # one pair holds all the calls that the user asked for
        next_pair_end = clock() + 2 * pair.seconds / len(orders)
        if next_pair_end <= usual_end and number + 1 < pass_rules.MOST_PAIRS:
            continue
        if lengthening is None or not workers.members:
            break
        if latest_end is None:
            latest_end = clock() + lengthening.seconds
        if next_pair_end >= latest_end or not lengthening.is_noisy(rounds):
            break
    return {each: rounds[each] for each in workers.members}


class _Draws:
    """The shapes of one pass of a mixed case. No round repeats another's, in any pass."""

    def __init__(
        self, harness: Harness, result: CaseResult, seed: str, call_s: Mapping[Contender, float]
    ) -> None:
        fewest = harness.workload.fewest_draws(result.case)
        self.in_round = pass_rules.draws_in_round(list(call_s.values()), fewest)
        self._draw = partial(harness.workload.draw, result.case)
        self._seeds = (f"{seed} pass {result.passes_done} round {n}" for n in itertools.count())
        self._seed = ""

    def begin_round(self) -> None:
        self._seed = next(self._seeds)

    def shapes(self, turn: pass_rules.Turn) -> list[CallShape]:
        """Returns the lead-in's shapes and then the timed ones, which all contenders share."""
        lead_in = self._draw(f"{self._seed} lead-in", turn.lead_in)
        return lead_in + self._draw(self._seed, turn.calls)


class _Pair(NamedTuple):
    turns: list[tuple[Contender, Block]]
    seconds: float
    was_paused: bool
    """Whether the run was paused meanwhile, as by Ctrl-Z. Such rounds are taken again."""


def _time_pair(
    clock: Clock,
    workers: CaseWorkers,
    call_s: Mapping[Contender, float],
    runs: int | None,
    draws: _Draws | None,
    orders: list[Order],
) -> _Pair:
    """Times one round for each of `orders`, usually an order and its reverse."""
    began, pauses_before = clock(), clock.pauses
    turns = []
    for half, order in enumerate(orders):
        if draws:
            draws.begin_round()
        for contender in order:
            if runs:
                # The two rounds share the calls, and the first takes the odd one.
                turn = pass_rules.Turn(calls=(runs + 1 - half) // 2, lead_in=0)
            elif draws:
                turn = pass_rules.mixed_turn(call_s[contender], draws.in_round)
            else:
                turn = pass_rules.turn(call_s[contender], contender.instances)
            if not turn.calls:
                continue
            # The worker answers this in `Service.time`, and `Task.time` reads the clock.
            shapes = {"shapes": draws.shapes(turn)} if draws else {}
            durations = workers.request(contender, "time", **turn._asdict(), **shapes)
            if durations:
                turns.append((contender, Block(per_call_overall(durations, contender.instances))))
    return _Pair(turns, clock() - began, was_paused=clock.pauses != pauses_before)
