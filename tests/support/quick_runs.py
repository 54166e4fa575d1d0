"""Starting workers is most of a small run's time, and few tests are about that."""

from rnnbench.measure.engine import Engine
from rnnbench.measure.execution import schedule
from rnnbench.workloads.registry import WORKLOADS


def shorten(assign=setattr, fresh_workers=False):
    """Three passes, all on the same workers unless told otherwise."""
    assign(schedule, "PASSES", 3)
    if not fresh_workers:
        assign(Engine, "_renew_workers", lambda engine: None)
        for workload in WORKLOADS.values():
            assign(workload, "fresh_first_pass", False)
