"""The stages, in the order in which the engine calls them."""

from rnnbench.measure.stages import delivery, load, precision, profiling, reasons, tails
from rnnbench.measure.stages.base import Stage
from rnnbench.measure.stages.estimating.stage import Estimating
from rnnbench.measure.stages.tuning.stage import Tuning
from rnnbench.results.model import Run
from rnnbench.workloads.abilities import Delivering, Divisible, Estimable, Profilable
from rnnbench.workloads.base import Workload


def stages_for(run: Run, workload: Workload) -> list[type[Stage]]:
    wanted = {
        precision.Precision: run.settings.precision or run.aim,
        profiling.Profiling: run.settings.profile and isinstance(workload, Profilable),
        Tuning: run.tuning,
        Estimating: run.estimate and isinstance(workload, Estimable),
        reasons.Reasons: run.seeks_reasons and isinstance(workload, Divisible),
        tails.Tails: run.latency_limit_s and not run.under_load,
        load.Load: run.under_load,
        delivery.Delivery: run.delivery and not run.delivered and isinstance(workload, Delivering),
    }
    return [stage for stage, is_wanted in wanted.items() if is_wanted]
