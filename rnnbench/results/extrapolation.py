"""Estimates for cases that were not measured, from shorter ones of their family.

A variant's time is taken to be a + b x length. Families that list the same probe are one network at
several batch sizes, and are fitted together. An estimate is never a measurement.
"""

import math
import statistics
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from rnnbench.results import lines, stats
from rnnbench.results.model import CaseResult, Run
from rnnbench.results.settings import roles
from rnnbench.results.stats import Estimate

FEWEST_CHECKS = 3
WORST_MEDIAN_ERROR = 0.25
WORST_WIDENING = 3.0
_COVERAGE = 0.9
_INNER_SHARE = 2 / 3
_UNCHECKED_WIDENING = 1.5
_Z = statistics.NormalDist().inv_cdf((1 + stats.CONFIDENCE) / 2)
_MODEL_SD = 0.08
_MODEL_SD_PER_DOUBLING = 0.015
"""How far a straight line is off, on the log scale. It grows with the distance from the data."""
_BORROWED_SD = 0.08
"""How far the part of a time that rests on other batch sizes is off, beyond that."""
_USUAL_VARIANCE = 0.07**2
"""The variance between passes, for a run that has measured too little to tell."""


class Accuracy(NamedTuple):
    """How estimates did on cases that the run also measured in full."""

    checks: int
    inside: int
    """Measurements that lay in their estimate's interval, before any widening."""
    median_error: float
    widening: float
    """The factor by which every interval's half-width is multiplied, on the log scale."""
    is_within_noise: bool = False
    """Whether most measurements lay in the inner two thirds of their intervals.

    A large error is then the machine's noise, which the intervals show, and not a fault of the
    line.
    """

    @property
    def withheld(self) -> bool:
        is_off = self.median_error > WORST_MEDIAN_ERROR and not self.is_within_noise
        return self.checks >= FEWEST_CHECKS and (is_off or self.widening > WORST_WIDENING)


class Estimated(NamedTuple):
    time_ms: float
    speedup: Estimate | None


class _Point(NamedTuple):
    length: int
    result: CaseResult

    @property
    def batch(self) -> int:
        return self.result.case.samples or 1


class _Prediction(NamedTuple):
    log: float
    reach: float


_LOST_IN_NOISE = _Prediction(math.nan, math.inf)
"""The prediction where longer cases did not take longer."""


class Extrapolation:
    def __init__(self, run: Run) -> None:
        self._run, self._by_id = run, {result.case.id: result for result in run.cases}
        self._baselines = [role.baseline for role in roles(run)]
        pairs = list(enumerate(self._baselines))
        # Speedups are judged, and times in a run that has no speedups.
        self._judged_pairs = [x for x in pairs if x[1] not in (None, x[0])] or [
            (index, None) for index, _ in pairs
        ]
        self._variances: dict[tuple[int, int | None], float] = {}
        self._timings: dict[tuple[int, int], lines.Timing] = {}
        self._listed_by: dict[str, list[str]] = {}
        for name, family in run.families.items():
            for case_id in family.lengths:
                self._listed_by.setdefault(case_id, []).append(name)
        self.accuracy = _judged(list(self._errors()))

    def estimates(self) -> dict[tuple[str, int], Estimated]:
        """Returns the estimates by case id and contender."""
        found = {}
        for name in () if self.accuracy.withheld else self._run.families:
            for target in self._members(name):
                if not can_be_estimated(target.result):
                    continue
                for index, measurement in enumerate(target.result.measurements):
                    if not measurement.problem and (got := self._estimate(name, target, index)):
                        found[target.result.case.id, index] = got
        return found

    def log_width(self, name: str, result: CaseResult) -> float:
        """Gives the width of the case's widest interval, on the log scale.

        It is infinite where noise hides what a step costs. A variant that could not be timed does
        not count, since more probes would not help it.
        """
        target = _Point(self._run.families[name].lengths[result.case.id], result)
        found = (self._predict(name, target, *pair) for pair in self._judged_pairs)
        reach = max((each.reach for each in found if each), default=0) * self.accuracy.widening
        return 2 * reach

    def _estimate(self, name: str, target: _Point, index: int) -> Estimated | None:
        time, baseline = self._predict(name, target, index, None), self._baselines[index]
        if time is None or time is _LOST_IN_NOISE:
            return None
        speedup = None
        got = None if baseline in (None, index) else self._predict(name, target, index, baseline)
        if got and got is not _LOST_IN_NOISE:
            reach = got.reach * self.accuracy.widening
            speedup = Estimate(*(math.exp(got.log + side * reach) for side in (0, -1, 1)))
        return Estimated(math.exp(time.log), speedup)

    def _members(self, name: str) -> list[_Point]:
        """Returns the run's cases that the family lists, each with its length."""
        known, lengths = self._by_id, self._run.families[name].lengths
        return [_Point(length, known[x]) for x, length in lengths.items() if x in known]

    def _probes(self, name: str) -> list[_Point]:
        family = self._run.families[name]
        return [_Point(family.lengths[each.case.id], each) for each in family.probes]

    def _is_shared(self, point: _Point) -> bool:
        """Says whether several families list the point, as they do a network's short probe."""
        return len(self._listed_by[point.result.case.id]) > 1

    @cached_property
    def _network_points(self) -> dict[str, list[_Point]]:
        """Gives all that was timed of each family's network, at any batch size."""
        own = {
            name: self._probes(name) + [x for x in self._members(name) if not x.result.pending]
            for name in self._run.families
        }
        found = {}
        for name, family in self._run.families.items():
            network = dict.fromkeys(each for x in family.lengths for each in self._listed_by[x])
            found[name] = [point for each in network for point in own[each]]
        return found

    def _points(self, name: str, batch: int, who: list[int], upto: float) -> list[_Point]:
        """Returns the timed cases and probes that an estimate for the contenders `who` rests on.

        Points longer than `upto` are left out. Those of other batch sizes stay if this batch size
        has a short enough point of its own, since they then only inform the fixed cost of a call.

        There are none if one of the contenders is wrong, or crashes, at any size.
        """
        points = self._network_points[name]
        problems = {x.result.measurements[index].problem for x in points for index in who}
        if problems & {"mismatch", "failed"}:
            return []
        points = [x for x in points if _has_times(x.result, who)]
        short = [x for x in points if x.length <= upto]
        if not any(x.batch == batch and not self._is_shared(x) for x in short):
            return short
        return [x for x in points if x.length <= upto or x.batch != batch]

    def _timing(self, point: _Point, index: int) -> lines.Timing:
        key = id(point.result), index  # a probe may have the id of a case
        if key not in self._timings:
            logs = stats.time_logs(point.result.measurements[index].passes)
            ms = math.exp(statistics.fmean(logs))
            self._timings[key] = lines.Timing(point.batch, point.length, ms, len(logs))
        return self._timings[key]

    def _predict(
        self, name: str, target: _Point, index: int, baseline: int | None, upto: float = math.inf
    ) -> _Prediction | None:
        """Predicts the log of the speedup over `baseline`, or of the time, with its half-width.

        It returns None if the points are too few.
        """
        who = [index] if baseline is None else [index, baseline]
        points = self._points(name, target.batch, who, upto)
        # The shared probe is too short to say what a step costs.
        weights = lines.blend(target.batch, {x.batch for x in points if not self._is_shared(x)})
        has_two_lengths = len({(x.batch, x.length) for x in points}) > len(
            {x.batch for x in points}
        )
        if not weights or not has_two_lengths or target.length < min(x.length for x in points):
            return None
        readings = []
        for each in who:
            reading = lines.read([self._timing(x, each) for x in points], weights, target.length)
            if reading is None:
                return _LOST_IN_NOISE
            readings.append(reading)

        log = math.log(readings[0].ms if baseline is None else readings[1].ms / readings[0].ms)
        passes = [len(point.result.measurements[index].passes) for point in points]
        noise = self._noise(readings, index, baseline)
        variance = sum(each / count for each, count in zip(noise, passes, strict=True))
        longest = min(max(x.length for x in points if x.batch == batch) for batch in weights)
        model_sd = _MODEL_SD + _MODEL_SD_PER_DOUBLING * max(math.log2(target.length / longest), 0)
        borrowed = max(
            abs(sum(y for x, y in zip(points, each.shares, strict=True) if x.batch != target.batch))
            for each in readings
        )
        variance += model_sd**2 + (_BORROWED_SD * borrowed) ** 2
        return _Prediction(log, _Z * math.sqrt(variance))

    def _noise(
        self, readings: list[lines.Reading], index: int, baseline: int | None
    ) -> list[float]:
        """Returns the variance that each point would add to the prediction, if it had one pass."""
        mine = self._variance(index)
        if baseline is None:
            return [share**2 * mine for share in readings[0].shares]
        theirs = self._variance(baseline)
        # Load that strikes both sides of a round cancels, as far as their shares are alike.
        shared = min(mine + theirs - self._variance(index, baseline), 2 * (mine * theirs) ** 0.5)
        return [
            a**2 * mine + b**2 * theirs - a * b * max(shared, 0)
            for a, b in zip(readings[0].shares, readings[1].shares, strict=True)
        ]

    def _variance(self, index: int, baseline: int | None = None) -> float:
        """Returns the variance between passes, pooled over the run, since a probe has too few."""
        if (index, baseline) not in self._variances:
            series = (_logs(result, index, baseline) for result in self._run.cases)
            found = [stats.variance(logs) for logs in series if len(logs) > 1]
            enough = len(found) >= FEWEST_CHECKS
            self._variances[index, baseline] = (
                statistics.fmean(found) if enough else _USUAL_VARIANCE
            )
        return self._variances[index, baseline]

    def _errors(self) -> Iterator[tuple[float, float]]:
        """Yields the log error of each measured case's estimate, and its interval's half-width.

        A step's cost rests on cases at most half as long, and on the probes alone where they are
        enough.
        """
        for name, family in self._run.families.items():
            probed = [x.length for x in self._probes(name) if not self._is_shared(x)]
            borrows = any(len(self._listed_by[x]) > 1 for x in family.lengths)
            enough = len(probed) >= (1 if borrows else 2)
            for target in self._members(name):
                upto = min(target.length / 2, max(probed) if enough else math.inf)
                for index, baseline in self._judged_pairs:
                    logs = [] if target.result.pending else _logs(target.result, index, baseline)
                    got = self._predict(name, target, index, baseline, upto) if logs else None
                    if got and got is not _LOST_IN_NOISE:
                        yield got.log - statistics.fmean(logs), got.reach


def can_be_estimated(result: CaseResult) -> bool:
    """Says whether the case is still pending, and no variant of it was too large to run."""
    too_large = ("not-run", "out-of-memory")
    return result.pending and not any(each.problem in too_large for each in result.measurements)


def _has_times(result: CaseResult, who: list[int]) -> bool:
    return all(result.measurements[x].passes and not result.measurements[x].problem for x in who)


def _logs(result: CaseResult, index: int, baseline: int | None) -> list[float]:
    """Returns the log of the time, or of the speedup over `baseline`, in each pass."""
    if not _has_times(result, [index] if baseline is None else [index, baseline]):
        return []
    passes = result.measurements[index].passes
    if baseline is None:
        return stats.time_logs(passes)
    return stats.speedup_logs(result.measurements[baseline].passes, passes, result.paired)


def _judged(errors: list[tuple[float, float]]) -> Accuracy:
    """Summarizes the estimates' (error, half-width) pairs as an `Accuracy`."""
    needed = sorted(abs(error) / reach for error, reach in errors)
    least = 1.0 if len(errors) >= FEWEST_CHECKS else _UNCHECKED_WIDENING
    if not errors:
        return Accuracy(0, 0, 0.0, least)
    return Accuracy(
        checks=len(errors),
        inside=sum(each <= 1 for each in needed),
        median_error=statistics.median(abs(math.expm1(error)) for error, _ in errors),
        widening=max(least, needed[math.ceil(_COVERAGE * len(needed)) - 1]),
        is_within_noise=statistics.median(needed) <= _INNER_SHARE,
    )
