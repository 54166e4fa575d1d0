"""`rnnbench tune`."""

from dataclasses import make_dataclass
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.options import declared, flag_of
from rnnbench.cli import options
from rnnbench.workloads.model import variants as model_variants
from rnnbench.workloads.model.options import ModelOptions
from rnnbench.workloads.rnn import variants as rnn_variants
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.shared_options import mode_option

_MODE = mode_option("inference, training or both. Default: both for layers, inference for a model.")
_EITHER = make_dataclass(
    "Either", [("mode", tuple[str, ...], _MODE)], bases=(ModelOptions, RnnOptions), frozen=True
)
_VARIANTS = {each.name: each for each in (*rnn_variants.VARIANTS, *model_variants.VARIANTS)}

_REFUSED = ("fail_slower", "strict", "shard", "verify", "estimate")


@options.command(
    "tune --shape 64,50,500 --mode inference", "tune net-symbol.json --input data=1,50,128"
)
@options.measuring(_EITHER, list(_VARIANTS.values()), hidden=_REFUSED)
def tune(**values: Any) -> int:
    """Find the fastest threads and settings for layers or a model.

    A setting is a thread count, a hybridize mode and environment variables. Give a saved graph
    as SYMBOL.json, or else layers with --shape, --shapes or --preset.
    """
    from rnnbench.cli.benchmark import run_benchmark

    typed = options.typed(values)
    workload, own = ("model", ModelOptions) if "model" in typed else ("rnn", RnnOptions)
    for name, spec in declared(_EITHER).items():
        if name in typed and name not in declared(own):
            needs = "does not go with a model" if workload == "model" else "needs a model"
            raise UsageError(f"{flag_of(name, spec)} {needs}; see `rnnbench tune --help`")
    return run_benchmark(workload, values, tune=True)
