"""What the engine and the reports need to know about operator cases."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec

from rnnbench.base.units import size_text
from rnnbench.base.values import ITEM_BYTES, is_gpu
from rnnbench.findings.advice import Advice
from rnnbench.results.model import Case
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.ops.rule import matches
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads import base
from rnnbench.workloads.base import Checks, Cost, Effect, Workload, element_limit
from rnnbench.workloads.measuring import Measuring
from rnnbench.workloads.ops.advice import furthest_behind
from rnnbench.workloads.ops.cases import ops_cases
from rnnbench.workloads.ops.opperf import opperf_layout
from rnnbench.workloads.ops.options import OpsOptions
from rnnbench.workloads.ops.variants import REFERENCE, VARIANTS
from rnnbench.workloads.presentation import Presentation
from rnnbench.workloads.profiling import Profilable
from rnnbench.workloads.variant import Variant

# Wider than the RNNs', since an operator may sum a million terms in one element.
_TOLERANCES = {"float16": 2e-2, "float32": 1e-3, "float64": 1e-6}

_ONE_HOT_BYTES = {"float32": 4, "float64": 8}
"""The types with which `one_hot` counts its output's bytes in 32 bits."""
_NO_TUNING = "MXNET_USE_OPERATOR_TUNING=0"
_TUNED = (
    "abs arc* *cbrt ceil cos cosh degrees erf* exp expm1 fix floor gamma gammaln log log1* log2 "
    "logical_not negative radians reciprocal rint round *sqrt sign sin sinh square tan tanh trunc "
    "relu sigmoid softsign Activation elemwise_* *RegressionOutput smooth_l1"
)
"""The operators whose native kernels ask operator tuning whether to use threads."""


class _Spec(msgspec.Struct):
    operator: str
    registered: str
    mode: base.Mode
    dtype: base.Dtype
    params: dict[str, Any]
    inputs: list[str]
    outputs: list[base.Shape]


def _elements(case: Case) -> dict[str, int]:
    """Counts the elements of each input, and of all outputs together."""
    spec = case.spec
    inputs = {name: math.prod(spec["params"][name]) for name in spec["inputs"]}
    return {**inputs, "the output": sum(map(math.prod, spec["outputs"])) or 1}


def _multiplications(case: Case) -> int:
    """Estimates the multiplications of an operator whose work outgrows its data."""
    params, outputs = case.spec["params"], _elements(case)["the output"]
    if "weight" in case.spec["inputs"] and case.spec["operator"] != "Embedding":
        return outputs * math.prod(params["weight"][1:]) if "grad" not in params else 0
    is_product = "dot" in case.name or "linalg" in case.name
    return outputs * params[case.spec["inputs"][0]][-1] if is_product and case.spec["inputs"] else 0


def _length_effects(spec: base.Spec) -> list[Effect]:
    """Returns the check that the RNN operator heeds its lengths.

    Generated lengths are shorter than the sequence, so they must change the operator's output.
    """
    padded: base.Spec = spec | {"arrays": {}}
    params = {k: v for k, v in spec["params"].items() if "sequence_length" not in k}
    full = padded | {"params": params, "inputs": spec["inputs"][:-1]}
    complaint = "the kernel ({kernel}) ignores the lengths: its output is the same without them"
    return [Effect(padded, full, complaint)] if params["data"][0] > 1 else []


class OpsWorkload(Workload, Profilable):
    name = "ops"
    default_variants = ("nd",)
    baseline = "nd"
    options = OpsOptions
    variants = VARIANTS
    measuring = Measuring(reference=REFERENCE, frameworks=("mxnet",), sampling_s=0.1)
    presentation = Presentation(shows_percentiles=True, exports={"opperf": opperf_layout})

    def cases(self, options: OpsOptions, request: base.CaseRequest) -> base.CaseList:
        return ops_cases(options, request.ask, on_gpu=is_gpu(request.ctx))

    def profiled(self, options: OpsOptions) -> bool:
        return options.profiler == "native"

    def check_spec(self, spec: base.Spec) -> None:
        checked = msgspec.convert(spec, _Spec)
        msgspec.convert([checked.params.get(name) for name in checked.inputs], list[base.Shape])

    def guess(self, case: Case, variant: Variant) -> Cost:
        elements = sum(_elements(case).values())
        passes = 3 if case.spec["mode"] == "training" else 1
        kernels = passes * (elements * 1e-9 + _multiplications(case) * 3e-11)
        call_s = passes * 5e-5 + kernels
        return Cost(call_s, 0.02 + elements * 1.2e-8 + 2 * call_s, kernels)

    def position(self, case: Case) -> Sequence[float]:
        # One operator's cost says little of another's, so a hash of the name sets them apart.
        corner = [(zlib.crc32(case.name.encode()) >> bit) % 2 * 1.5 for bit in range(12)]
        size = math.log(sum(_elements(case).values()))
        return (size / 2, float(case.spec["mode"] == "training"), *corner)

    def memory(self, case: Case, variant: Variant) -> float:
        copies = 5 if case.spec["mode"] == "training" else 3
        return copies * sum(_elements(case).values()) * ITEM_BYTES[case.spec["dtype"]]

    def gpu_memory(self, case: Case, variant: Variant) -> float:
        # The copies that the host makes while it checks the results are not on the card.
        return self.memory(case, variant) / 2

    def too_large(self, case: Case, variant: Variant, target: base.Target) -> str | None:
        if case.spec["registered"] == "one_hot" and variant.framework == "mxnet":
            size = _elements(case)["the output"] * _ONE_HOT_BYTES.get(
                case.spec["params"].get("dtype", "float32"), 0
            )
            if (
                size >= 2**31
                and not target.on_gpu
                and "INT64_TENSOR_SIZE" not in target.build_features
            ):
                return (
                    f"the output has {size_text(size)}, and MXNet's one_hot crashes from 2 GB; try "
                    "a smaller --shape or --param depth=100"
                )
        return element_limit(_elements(case), target.build_features)

    def row_note(self, case: Case, variant: Variant, kernel: str, target: base.Target) -> str:
        is_tuned = matches(case.spec["registered"], _TUNED) and kernel == "native"
        if not (is_tuned and variant.framework == "mxnet" and target.tuning_stops_threads):
            return ""
        return (
            f"{variant.name} ran on one thread, as MXNet's operator tuning decides with fewer than "
            f"4 CPUs; --env {_NO_TUNING} lets it use all"
        )

    def checks(self, case: Case) -> Checks:
        spec, tolerance = case.spec, _TOLERANCES[case.spec["dtype"]]
        if spec["registered"] == "RNN" and "sequence_length" in spec["inputs"]:
            return Checks(tolerance, spec, spec, _length_effects(spec), reference="if it can")
        return Checks(tolerance, spec, reference="if it can")

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        """Sorts a profile's entries into the case's forward operator, backward ones and others.

        The forward name is matched whole, so that `sum` does not pick up another operator's time.
        """
        entries = []
        for name, ms, calls in operators:
            is_own = name == case.spec["registered"] or name.startswith(("_np_", "_npi_", "_npx_"))
            category = "other"
            if "_backward_" in name:
                category = "backward"
            elif is_own and round(calls, 6) == 1:  # with more calls, backward runs it too
                category = "forward"
            entries.append(ProfileEntry(name, category, ms, calls))
        return entries

    def columns(self, case: Case) -> dict[str, Any]:
        return {**case.spec, "params": json.dumps(case.spec["params"])}

    def traits(self, case: Case) -> dict[str, Any]:
        return {"shape": self.shape(case), "dtype": case.spec["dtype"]}

    def advice(self, cases: list[list[Row]]) -> list[Advice]:
        return furthest_behind(cases)
