"""From options or a stored run to an engine that is ready to go."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from msgspec.structs import replace

from rnnbench import __version__
from rnnbench.errors import UsageError
from rnnbench.measure import survey
from rnnbench.measure.context import Context
from rnnbench.measure.cost import CostModel
from rnnbench.measure.crew import Crew
from rnnbench.measure.engine import Engine, Progress
from rnnbench.measure.lineup import Lineup
from rnnbench.measure.options import (
    RunOptions,
    apply_limits,
    parse_interpreters,
    parse_settings,
    parse_shard,
)
from rnnbench.results import shards
from rnnbench.results.differences import environment_differences
from rnnbench.results.model import Case, CaseResult, Measurement, Run
from rnnbench.results.store import RunFolder
from rnnbench.worker.variants import VARIANTS
from rnnbench.workloads.base import Workload
from rnnbench.workloads.registry import WORKLOADS

CaseSource = Callable[[Run], tuple[list[Case], list[str]]]
"""Gives the cases, and notes on them, for a run that knows its interpreters."""


def new_run(
    workload: Workload, source: CaseSource, options: RunOptions, command: list[str], profile: bool
) -> Run:
    settings = parse_settings(workload, options, profile)
    share = parse_shard(options["shard"]) if "shard" in options else None
    environment, installed = survey.survey(parse_interpreters(options))
    contenders, notes = survey.choose_contenders(workload, options, environment, installed)
    run = Run(
        rnnbench_version=__version__,
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        command=command,
        settings=replace(settings, baseline=survey.choose_baseline(workload, options, contenders)),
        environment=environment,
        contenders=contenders,
    )
    apply_limits(run, options)
    cases, case_notes = source(run)
    if share:
        cases, run.shard = shards.take_share(cases, *share, lambda case: _weight(workload, case))
    run.notes = case_notes + notes
    run.cases = [CaseResult(case, [Measurement() for _ in contenders]) for case in cases]
    return run


def _weight(workload: Workload, case: Case) -> float:
    """Whole milliseconds by a fixed formula, so that every machine cuts the same shards."""
    variants = [each for each in VARIANTS[workload.name] if each.name in workload.default_variants]
    costs = [workload.guess(case, variant) for variant in variants]
    return round(1000 * sum(workload.sampling_s + cost.setup + 2 * cost.step for cost in costs))


@contextlib.contextmanager
def engine_for(
    run: Run, folder: RunFolder, began: float, tell: Callable[[Progress], None]
) -> Iterator[Engine]:
    """Loads the frameworks first, so that a wrong environment stops the run before it is stored."""
    workload, stored = WORKLOADS[run.settings.workload], run.environment
    resumed = any(each.frameworks for each in stored.interpreters.values())
    paths = {name: each.path for name, each in stored.interpreters.items()}
    lineup = Lineup(run.settings, survey.survey(paths)[0] if resumed else stored, run.contenders)
    timers, tracers = crews = Crew(lineup), Crew(lineup, tracing=True)
    try:
        loading = time.monotonic()
        survey.load_frameworks(tracers, lineup)
        costs = CostModel(workload, lineup, time.monotonic() - loading)
        if workload.needs_ctx:
            survey.check_gpu(lineup)
        if differences := environment_differences(stored, lineup.environment):
            raise UsageError(
                f"cannot resume: the run was measured elsewhere ({'; '.join(differences)}); "
                "start a new run"
            )
        for crew in crews:
            crew.max_memory = (run.max_memory_mb or math.inf) * 2**20
        yield Engine(Context(run, workload, lineup, folder, costs, timers, tracers), began, tell)
    finally:
        for crew in crews:
            crew.dismiss()
