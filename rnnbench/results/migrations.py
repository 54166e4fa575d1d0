"""Brings a run that an earlier release stored into today's form, as it loads."""

from rnnbench.results import privacy
from rnnbench.results.model import CaseResult, Run


def migrate(run: Run) -> None:
    # Runs of 0.3.0 and earlier hold their private values openly.
    privacy.make_shareable(run)
    for result in run.cases:
        _join_pilot(result)
        if result.retry:
            _join_pilot(result.retry)


def _join_pilot(result: CaseResult) -> None:
    """Moves an older run's pilot passes in among its other passes.

    Up to 0.2.0, the passes that sized a case were held apart from its result.

    A finished case keeps the figures that it had. An unfinished one goes on with all its passes.
    """
    pilot_passes = max(len(each.pilot) for each in result.measurements)
    if not pilot_passes or not result.pending:
        return
    for measurement in result.measurements:
        measurement.passes, measurement.pilot = measurement.pilot + measurement.passes, []
    result.pilot_passes = pilot_passes
    result.planned_passes += pilot_passes
