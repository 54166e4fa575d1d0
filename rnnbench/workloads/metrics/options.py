"""Which metrics to measure, and at what sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

from rnnbench.base import values
from rnnbench.base.options import option
from rnnbench.workloads.shared_options import dtype_option

METRICS = (
    "acc",
    "top_k_acc",
    "f1",
    "perplexity",
    "mae",
    "mse",
    "rmse",
    "ce",
    "nll_loss",
    "pearsonr",
)
USUAL_CLASSES = (128, 1024, 8192)


def _names(value: values.Words, flag: str) -> list[str]:
    """Reads the metrics' names, and lets unknown ones pass.

    Only MXNet can say whether it has a metric of another name.
    """
    return list(dict.fromkeys(name.lower() for name in values.words(value or METRICS) or [""]))


@dataclass(frozen=True)
class MetricsOptions:
    names: Sequence[str] = option(METRICS, _names, "[NAME]...", form="argument", repeatable=True)
    batch: Sequence[int] = option(
        (16, 64, 256, 1024),
        values.wholes,
        "N[,N...]",
        "Batch sizes. Default 16,64,256,1024.",
        "64",
        repeatable=True,
    )
    classes: Sequence[int] = option(
        (),
        values.wholes,
        "N[,N...]",
        "Numbers of classes. Default 128,1024,8192.",
        "128",
        repeatable=True,
    )
    dtype: Sequence[str] = dtype_option()
