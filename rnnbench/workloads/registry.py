"""The workloads by name, as a stored run refers to them."""

import os

import msgspec

from rnnbench.base.errors import UsageError
from rnnbench.results import store
from rnnbench.results.model import Run
from rnnbench.workloads.base import Workload
from rnnbench.workloads.metrics.workload import MetricsWorkload
from rnnbench.workloads.model.workload import ModelWorkload
from rnnbench.workloads.ops.workload import OpsWorkload
from rnnbench.workloads.rnn.workload import RnnWorkload

WORKLOADS: dict[str, Workload] = {
    each.name: each for each in (RnnWorkload(), OpsWorkload(), MetricsWorkload(), ModelWorkload())
}


def checked(run: Run, source: str) -> Run:
    """Returns the run, or raises UsageError if its cases do not fit their workload."""
    try:
        if run.procedure.workload not in WORKLOADS:
            raise ValueError(f"{run.procedure.workload!r} is not a workload")
        for result in run.cases + [x for family in run.families.values() for x in family.probes]:
            for case in filter(None, (result.case, result.case.against)):
                WORKLOADS[run.procedure.workload].check_spec(case.spec)
    except (msgspec.MsgspecError, ValueError) as error:
        raise UsageError(f"{source} is damaged or not an rnnbench result: {error}") from None
    return run


def load_run(path: str | os.PathLike[str]) -> Run:
    return checked(store.load(path), str(path))
