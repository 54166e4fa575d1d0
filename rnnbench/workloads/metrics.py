"""Metric options in, cases out, and what the engine needs to know about them."""

import itertools
import math
from collections.abc import Sequence
from typing import TypedDict

from rnnbench.errors import UsageError
from rnnbench.results.model import Case
from rnnbench.worker.variants import Variant
from rnnbench.workloads import values
from rnnbench.workloads.base import Checks, Cost, Workload, check_count, element_limit
from rnnbench.workloads.values import Numbers, Words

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
_BATCHES = (16, 64, 256, 1024)
_CLASSES = (128, 1024, 8192)
_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}


class MetricsOptions(TypedDict, total=False):
    """What to compute. Each is the command-line option of that name."""

    names: Words
    batch: Numbers
    classes: Numbers
    dtype: Words


def metric_cases(options: MetricsOptions, contexts: Sequence[str]) -> tuple[list[Case], list[str]]:
    """Every pairing of `contexts` for predictions and labels."""
    names = values.choices(options.get("names") or METRICS, METRICS, "metric")
    batches = values.wholes(options.get("batch", _BATCHES), "--batch")
    classes = values.wholes(options.get("classes", _CLASSES), "--classes")
    if min(classes) < 2:
        raise UsageError("--classes must be at least 2; try --classes 128")
    dtypes = values.dtypes(options.get("dtype"))
    check_count(len(names) * len(batches) * len(classes) * len(dtypes) * len(contexts) ** 2)
    cases = [
        _case(name, *point)
        for name in names
        for point in itertools.product(
            batches, [2] if name == "f1" else classes, dtypes, contexts, contexts
        )
    ]
    unused = "f1" in names and "classes" in options and classes != [2]
    return cases, ["f1 is measured with 2 classes, whatever --classes says."] * unused


def _case(name: str, batch: int, classes: int, dtype: str, prediction: str, label: str) -> Case:
    params = {"batch": batch, "classes": classes, "prediction_ctx": prediction, "label_ctx": label}
    extras = [dtype] * (dtype != "float32")
    extras += [f"pred-{prediction}", f"label-{label}"] * ((prediction, label) != ("cpu", "cpu"))
    return Case(
        id="-".join([name, f"b{batch}", f"c{classes}", *extras]),
        title=" ".join([name, f"{batch}x{classes}", *extras]),
        group=name,
        spec={"metric": name, "batch": batch, "dtype": dtype, "params": params},
        name=name,
        samples=batch,
    )


def _elements(case: Case) -> int:
    return int(case.spec["batch"] * case.spec["params"]["classes"])


class MetricsWorkload(Workload):
    name = "metrics"
    default_variants = ("mxnet",)
    baseline = "mxnet"
    sampling_s = 0.1
    needs_ctx = False

    def guess(self, case: Case, variant: Variant) -> Cost:
        step = 2e-4 + _elements(case) * 5e-9
        return Cost(step, 0.02 + _elements(case) * 3e-8 + 2 * step)

    def position(self, case: Case) -> Sequence[float]:
        return (math.log(_elements(case)) / 2, *(2.0 * (case.name == each) for each in METRICS))

    def memory(self, case: Case, variant: Variant) -> float:
        return 80 * _elements(case)

    def too_large(self, case: Case, variant: Variant, features: Sequence[str]) -> str | None:
        return element_limit({"the prediction": _elements(case)}, features)

    def devices(self, case: Case, ctx: str) -> list[str]:
        return [case.spec["params"][role] for role in ("prediction_ctx", "label_ctx")]

    def checks(self, case: Case) -> Checks:
        params = case.spec["params"]
        sizes = {"batch": 16, "classes": min(params["classes"], 32)}
        small = {**case.spec, "batch": 16, "params": {**params, **sizes}}
        return Checks(_TOLERANCES[case.spec["dtype"]], case.spec, small)
