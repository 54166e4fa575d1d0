"""Spends time where the noise is, until each speedup's interval is as narrow as wanted.

Noise between rounds makes passes longer. Noise that is left between passes adds passes, by Stein's
two-stage procedure. Neither looks at the interval, so neither stops on a lucky one.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial

from rnnbench.base.units import duration_text
from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.rounds import Lengthening
from rnnbench.measure.planning.plan import Plan, Planned
from rnnbench.measure.scheduler import Wanted
from rnnbench.measure.stages.base import Planner, Stage
from rnnbench.results import stats
from rnnbench.results.model import CaseResult, Contender, Pass
from rnnbench.results.settings import is_oversubscribed, roles

DEFAULT_AIM = 0.1
MOST_CASES_WITH_AIM = 4
AIM_S = 52.0
"""The seconds after which the default aim adds no passes, so a run ends in about a minute."""
_FOR_REASONS_S = 3.0
"""The part of those seconds that is kept for profiling the largest win and loss."""
MOST_PASSES = 500
TYPICAL_SD = 0.03
"""The scatter between passes that a plan assumes before any pilot."""
_USUAL_ROUND_SD = 0.1
_ROUNDS_SHARE = 0.65
"""The share of the allowed sd between passes that noisy rounds may cause."""
_LONGEST_PASS = 4.0
"""The most that a pass is lengthened by, as a multiple of the cost of starting it.

Past that, new workers add little to the time.
"""
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""A median's standard error, over a mean's."""


class Precision(Stage):
    @property
    def _aim(self) -> float:
        return self.run.procedure.precision or self.run.aim or DEFAULT_AIM

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        """Lists the index pairs (baseline, contender) whose speedups should reach the aim."""
        pairs = (
            (x, n) for n, role in enumerate(roles(self.run)) for x in (role.baseline, role.first)
        )
        # No number of passes would steady the instances that fight over the cores.
        steady = [
            n for n, x in enumerate(self.run.contenders) if not is_oversubscribed(x, self.run)
        ]
        return list(
            dict.fromkeys((a, b) for a, b in pairs if a is not None and a != b and b in steady)
        )

    def _series(self, passes: Mapping[int, Sequence[Pass]], mixed: bool) -> list[list[list[float]]]:
        """Returns the log of each speedup in each round of each pass.

        Where there is no speedup, it returns the logs of the times.
        """
        found = [
            list(map(partial(stats.round_speedup_logs, mixed=mixed), passes[a], passes[b]))
            for a, b in self._pairs
            if a in passes and b in passes
        ]
        return found or [[stats.round_logs(x, mixed) for x in each] for each in passes.values()]

    def _spare_seconds(self, end: float) -> float:
        """Returns the seconds that are left beyond what the planned passes will take."""
        if not self.run.procedure.precision:
            end = min(end, self.tracker.began + AIM_S - _FOR_REASONS_S * self.run.seeks_reasons)
        return max(end - max(self.tracker.expected_end, self.harness.clock()), 0)

    def preview(self, planner: Planner, wanted: Wanted, seconds: float) -> Plan:
        """Returns the plan, with the time for the extra passes that typical noise would need."""
        plan, pass_seconds = planner(wanted, seconds), self.harness.costs.fresh_pass_seconds
        passes = stats.passes_for(self._aim, TYPICAL_SD, pass_rules.PASSES, MOST_PASSES)
        more, share = passes - pass_rules.PASSES, max(seconds - plan.seconds, 0)
        extra = [
            min(more * pass_seconds(x, plan.effort.sampling_s), share / len(plan.chosen))
            for x, _ in plan.chosen
            if not x.is_piloted
        ]
        added = iter(extra)
        chosen = [Planned(x, s if x.is_piloted else s + next(added)) for x, s in plan.chosen]
        return plan._replace(chosen=chosen, seconds=plan.seconds + sum(extra))

    def lengthening(self, result: CaseResult, end: float) -> Lengthening | None:
        if self.run.procedure.runs or not result.paired:
            return None
        # Under a budget, a case that is not yet measured may need far more than was predicted.
        if end < math.inf and any(each.pending and not each.begun for each in self.tracker.cases):
            return None
        costs, contenders = self.harness.costs, self.run.contenders
        starting_s = costs.fresh_pass_seconds(result, 0) - 2 * costs.round_seconds(result)
        longest_s = _LONGEST_PASS * max(starting_s, costs.startup_s)
        seconds = min(self._spare_seconds(end) * self._share(result), longest_s)
        allowed_sd = _ROUNDS_SHARE * math.log1p(self._aim) / stats.half_width(1, pass_rules.PASSES)

        def is_noisy(rounds: Mapping[Contender, Pass]) -> bool:
            passes = {
                index: [*each.passes, rounds[contenders[index]]]
                for index, each in enumerate(result.measurements)
                if not each.problem and rounds.get(contenders[index])
            }
            return any(
                _MEDIAN_ERROR * _round_sd(each) > allowed_sd * math.sqrt(len(each[-1]))
                for each in self._series(passes, result.case.is_mixed)
            )

        return Lengthening(seconds, is_noisy)

    def _share(self, result: CaseResult) -> float:
        """Returns the fraction of the spare time that the case's next pass may use.

        Noisy cases get more rounds from it, and costly ones fewer.
        """

        def weight(each: CaseResult) -> float:
            timed = {n: x.passes for n, x in enumerate(each.measurements) if x.passes}
            series = self._series(timed, each.case.is_mixed)
            sd = max(map(_round_sd, series), default=_USUAL_ROUND_SD)
            return max(sd, _USUAL_ROUND_SD / 10) * math.sqrt(self.harness.costs.round_seconds(each))

        own, pending = weight(result), (each for each in self.tracker.cases if each.pending)
        return own / sum(
            weight(x) * (x.planned_passes - x.passes_done)
            if x.planned_passes
            else own * pass_rules.PASSES
            for x in pending
        )

    def after_pass(self, result: CaseResult, end: float) -> None:
        """Fixes the case's number of passes from the pilot's scatter, once the pilot is whole."""
        pilot, tracker = result.passes_done, self.tracker
        if result.pending or result.is_piloted or pilot < pass_rules.FEWEST_PASSES:
            return
        sound = {
            n: x.passes for n, x in enumerate(result.measurements) if x.passes and not x.problem
        }
        logs = [
            stats.speedup_logs(sound[a], sound[b], result.paired, result.case.is_mixed)
            for a, b in self._pairs
            if a in sound and b in sound
        ] or [stats.time_logs(each, result.case.is_mixed) for each in sound.values()]
        sd = math.sqrt(max(map(stats.variance, logs), default=0))
        needed = stats.passes_for(self._aim, sd, pilot, MOST_PASSES)
        pass_s = result.spent_s / pilot + self.harness.costs.startup_s
        waiting = sum(each.pending and not each.is_piloted for each in tracker.cases)
        seconds = (
            tracker.seconds_left(end) if self.run.procedure.precision else self._spare_seconds(end)
        )
        more = int(min(needed - pilot, max(seconds, 0) / (1 + waiting) / pass_s))
        result.pilot_passes, result.planned_passes = pilot, pilot + more
        tracker.expected_end += more * pass_s
        if result.planned_passes < needed and self.run.procedure.precision:
            result.notes = [
                *result.notes,
                f"the budget cannot reach --precision {self._aim * 100:g}%: that takes about "
                f"{needed} passes ({duration_text(needed * pass_s)})",
            ]


def _round_sd(passes: Sequence[Sequence[float]]) -> float:
    """Estimates, on the high side, the standard deviation between the rounds of a pass.

    It comes from the gaps between neighbouring rounds, which one stall does not inflate much.
    """
    gaps = [abs(a - b) for rounds in passes for a, b in itertools.pairwise(rounds)]
    if not gaps:
        return 0.0
    sd = sum(gaps) / len(gaps) * math.sqrt(math.pi) / 2
    return sd * stats.t_quantile(len(gaps), 0.9) / stats.t_quantile(math.inf, 0.9)
