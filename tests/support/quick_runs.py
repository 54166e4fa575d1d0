"""Starting workers is most of a small run's time, and few tests are about that."""

from dataclasses import replace

from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.scheduler import Scheduler
from rnnbench.measure.stages import load, precision
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.variant import LAZY_MXNET


def _importing_lazily(config, contender, real=WorkerConfig.variant):
    variant = real(config, contender)
    if variant.framework != "mxnet":
        return variant
    return replace(variant, preload=LAZY_MXNET)


def shorten(assign=setattr, fresh_workers=False):
    """Three passes, all on the same workers unless told otherwise, and MXNet's quick import."""
    assign(pass_rules, "PASSES", 3)
    assign(precision, "MOST_CASES_WITH_AIM", 0)
    assign(load, "_SEARCH_S", 0.1)
    assign(load, "_CONFIRMING_S", 0.1)
    assign(WorkerConfig, "variant", _importing_lazily)
    if not fresh_workers:
        assign(Scheduler, "_renew_workers", lambda waves: None)
        for workload in WORKLOADS.values():
            assign(workload, "measuring", replace(workload.measuring, fresh_first_pass=False))
