"""`rnnbench ops`."""

from functools import partial
from typing import Any

from rnnbench.base.options import parse
from rnnbench.base.values import is_gpu
from rnnbench.cli import options
from rnnbench.measure.options import MachineOptions
from rnnbench.workloads.ops.options import OpsOptions
from rnnbench.workloads.ops.variants import VARIANTS


@options.command(
    "ops FullyConnected 'broadcast_*'",
    "ops argmax --shape 256,1024 --param axis=0 --variants nd,numpy,torch",
)
@options.flag("--list", "Show the operators, and whether each can be timed.")
@options.measuring(OpsOptions, VARIANTS, (*options.FORMATS, "opperf"), hidden=options.FOR_NETWORKS)
def ops(**values: Any) -> int:
    """Benchmark operators, by name or glob; by default all."""
    from rnnbench.cli import output
    from rnnbench.cli.benchmark import run_benchmark
    from rnnbench.measure.environment import probe
    from rnnbench.workloads.ops.cases import operator_records

    if not values.pop("list"):
        return run_benchmark("ops", values)
    typed = options.typed(values)
    machine = parse(MachineOptions, typed)
    environment, _ = probe.describe(machine.interpreters, ["mxnet"])
    ask = partial(probe.ask_mxnet, environment)
    records = operator_records(parse(OpsOptions, typed), ask, is_gpu(machine.ctx))
    output.print_records(list(records[0]), records, values["format"])
    for kind, is_contrib in (("operators", False), ("contrib operators", True)):
        if listed := [x for x in records if (x["category"] == "contrib") == is_contrib]:
            covered = sum(record["covered"] for record in listed)
            output.print_line(f"{covered} of {len(listed)} {kind} are covered.", values["format"])
    return 0
