"""Metric cases, and what the engine and the reports need to know about them."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from rnnbench.base.errors import UsageError
from rnnbench.base.values import check_count, choice, gpu_index, is_gpu
from rnnbench.results.model import Case
from rnnbench.worker.metrics import kinds
from rnnbench.workloads import base
from rnnbench.workloads.base import CaseList, Checks, Cost, Workload, element_limit
from rnnbench.workloads.charts import TimeCurves
from rnnbench.workloads.measuring import Measuring
from rnnbench.workloads.metrics.options import METRICS, USUAL_CLASSES, MetricsOptions
from rnnbench.workloads.metrics.variants import REFERENCE, VARIANTS
from rnnbench.workloads.presentation import Presentation
from rnnbench.workloads.variant import Variant

_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
_USUAL_TRAITS = {"dtype": "float32", "prediction_ctx": "cpu", "label_ctx": "cpu"}


class _Sizes(msgspec.Struct):
    batch: base.Size
    classes: base.Size
    prediction_ctx: str
    label_ctx: str


class _Spec(msgspec.Struct):
    metric: str
    batch: base.Size
    dtype: base.Dtype
    params: _Sizes


def metric_cases(options: MetricsOptions, contexts: Sequence[str]) -> CaseList:
    """Makes a case for each metric, size, dtype and pair of prediction and label contexts."""
    names, batches, dtypes = options.names, options.batch, options.dtype
    classes = options.classes or USUAL_CLASSES
    if min(classes) < 2:
        raise UsageError("--classes must be at least 2")
    check_count(len(names) * len(batches) * len(classes) * len(dtypes) * len(contexts) ** 2)
    cases = [
        _case(name, *point)
        for name in names
        for point in itertools.product(
            batches, [2] if name in kinds.BINARY else classes, dtypes, contexts, contexts
        )
    ]
    notes = [
        f"{name} is measured with 2 classes, whatever --classes says."
        for name in names
        if name in kinds.BINARY and any(count != 2 for count in options.classes)
    ]
    return CaseList(cases, notes, ctx=contexts[-1])


def _check_names(names: Sequence[str], ask: base.Ask) -> None:
    for name in names:
        if name in kinds.WRAPPERS:
            raise UsageError(f"metric {name} cannot be timed, since {kinds.WRAPPERS[name]}")
    if others := [name for name in names if name not in kinds.KNOWN]:
        # A query that failed answers with its problem, which is no list.
        answers = ask(".metrics.update", "registered", [{}])
        registered = [name for [each] in answers if isinstance(each, list) for name in each]
        allowed = [name for name in registered if name not in kinds.WRAPPERS]
        for name in others:
            choice(name, "metric", allowed or kinds.KNOWN)


def _gpu_count(ask: base.Ask) -> int:
    # A query that failed answers with its problem, which is no count.
    counts = ask(".frameworks.mxnet_adapter", "gpu_count", [{}])
    return max((count for [count] in counts if isinstance(count, int)), default=0)


def _case(name: str, batch: int, classes: int, dtype: str, prediction: str, label: str) -> Case:
    params = {"batch": batch, "classes": classes, "prediction_ctx": prediction, "label_ctx": label}
    extras = [] if dtype == "float32" else [dtype]
    if (prediction, label) != ("cpu", "cpu"):
        extras += [f"pred-{prediction}", f"label-{label}"]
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
    options = MetricsOptions
    variants = VARIANTS
    measuring = Measuring(reference=REFERENCE, needs_ctx=False, sampling_s=0.1)
    presentation = Presentation(
        kind_columns=("name",),
        shape_traits=("batch", "classes"),
        usual_traits=_USUAL_TRAITS,
        charts=(TimeCurves("metrics", "batch"),),
    )

    def cases(self, options: MetricsOptions, request: base.CaseRequest) -> CaseList:
        _check_names(options.names, request.ask)
        if request.ctx is None:
            return metric_cases(options, ["cpu", "gpu"] if _gpu_count(request.ask) else ["cpu"])
        listed = metric_cases(options, list(dict.fromkeys(["cpu", request.ctx])))
        index = gpu_index(request.ctx)
        if index is None or index < _gpu_count(request.ask):
            return listed
        # Only the CPU's cases can run, so the results must not be labelled with a GPU.
        note = f"MXNet has no {request.ctx} here, so only the cases on the CPU are measured."
        return replace(listed, notes=[*listed.notes, note], ctx="cpu")

    def check_spec(self, spec: base.Spec) -> None:
        msgspec.convert(spec, _Spec)

    def guess(self, case: Case, variant: Variant) -> Cost:
        call_s = 2e-4 + _elements(case) * 5e-9
        return Cost(call_s, 0.02 + _elements(case) * 3e-8 + 2 * call_s)

    def position(self, case: Case) -> Sequence[float]:
        return (math.log(_elements(case)) / 2, *(2.0 * (case.name == each) for each in METRICS))

    def memory(self, case: Case, variant: Variant) -> float:
        # pcc keeps a confusion matrix, and makes copies of it.
        matrix = case.spec["params"]["classes"] ** 2 if case.name == "pcc" else 0
        return 80 * _elements(case) + 32 * matrix

    def gpu_memory(self, case: Case, variant: Variant) -> float:
        params = case.spec["params"]
        is_regression = kinds.kind_of(case.name) in kinds.REGRESSION
        labels = _elements(case) if is_regression else params["batch"]
        sizes = {"prediction_ctx": _elements(case), "label_ctx": labels}
        return float(sum(12 * size for role, size in sizes.items() if is_gpu(params[role])))

    def too_large(self, case: Case, variant: Variant, target: base.Target) -> str | None:
        return element_limit({"the prediction": _elements(case)}, target.build_features)

    def checks(self, case: Case) -> Checks:
        params = case.spec["params"]
        sizes = {"batch": 16, "classes": min(params["classes"], 32)}
        small = {**case.spec, "batch": 16, "params": {**params, **sizes}}
        devices = params["prediction_ctx"], params["label_ctx"]
        checks = Checks(_TOLERANCES[case.spec["dtype"]], case.spec, small, devices=devices)
        is_known = case.spec["metric"] in kinds.KNOWN
        return checks if is_known else replace(checks, reference="if it can")

    def columns(self, case: Case) -> dict[str, Any]:
        return {**case.spec, "params": json.dumps(case.spec["params"])}

    def traits(self, case: Case) -> dict[str, Any]:
        return {**case.spec["params"], "dtype": case.spec["dtype"]}

    def shape(self, case: Case) -> str:
        return "{batch}x{classes}".format(**case.spec["params"])

    def sort_key(self, case: Case) -> Sequence[float]:
        return [case.spec["params"][name] for name in self.presentation.shape_traits]
