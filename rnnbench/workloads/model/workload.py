"""What the engine and the reports need to know about a model's cases."""

import json
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from rnnbench.base.accuracy import TOLERANCES
from rnnbench.base.errors import UsageError
from rnnbench.base.units import ratio_text
from rnnbench.base.values import ITEM_BYTES
from rnnbench.findings.advice import Advice
from rnnbench.graph.runtime.memory import bytes_to_run
from rnnbench.results import privacy
from rnnbench.results.model import Case, Run
from rnnbench.results.profile import shares
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.model import RECURRENT
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads import base
from rnnbench.workloads.base import Checks, Cost, Workload
from rnnbench.workloads.charts import Curve
from rnnbench.workloads.measuring import Measuring
from rnnbench.workloads.model import files, saving
from rnnbench.workloads.model.advice import model_advice
from rnnbench.workloads.model.cases import model_cases
from rnnbench.workloads.model.options import ModelOptions
from rnnbench.workloads.model.saving import AskAs, Delivery
from rnnbench.workloads.model.variants import REFERENCE, VARIANTS
from rnnbench.workloads.presentation import Presentation
from rnnbench.workloads.profiling import Profilable
from rnnbench.workloads.variant import Variant

_INSIDE, _OUTSIDE = "recurrent parts", "other operators"


class _Size(msgspec.Struct):
    nodes: base.Count
    weights: base.Count
    values: base.Count
    products: base.Count


class _Spec(msgspec.Struct):
    graph: str
    weights: str | None
    heads: list[str]
    arrays: dict[str, str]
    digests: dict[str, str]
    inputs: dict[str, base.Shape]
    swept: list[base.Size]
    mode: base.Mode
    dtype: base.Dtype
    batch: base.Count | None
    size: _Size


class ModelWorkload(Workload, Profilable):
    name = "model"
    default_variants = ("original", "fused")
    baseline = "original"
    options = ModelOptions
    variants = VARIANTS
    profile_categories = (_INSIDE, _OUTSIDE)
    measuring = Measuring(
        reference=REFERENCE,
        reference_name="the original",
        frameworks=("mxnet",),
        fresh_first_pass=True,
        takes_latency_limit=True,
    )
    presentation = Presentation(
        shape_traits=("batch", "size", "other sizes"),
        twin_traits=(("size", "batch"),),
        charts=(Curve("size"), Curve("threads")),
    )

    def cases(self, options: ModelOptions, request: base.CaseRequest) -> base.CaseList:
        return model_cases(options, request)

    def profiled(self, options: ModelOptions) -> bool:
        return options.explain

    def check_spec(self, spec: base.Spec) -> None:
        msgspec.convert(spec, _Spec)

    def guess(self, case: Case, variant: Variant) -> Cost:
        size = case.spec["size"]
        call_s = size["products"] / 3e10 + size["values"] * 1e-9 + size["nodes"] * 1e-5
        call_s *= 3 if case.trains else 1
        return Cost(call_s + 1e-4, 0.2 + size["nodes"] * 3e-4 + size["weights"] * 3e-8 + 2 * call_s)

    def position(self, case: Case) -> Sequence[float]:
        return math.log(1 + case.spec["size"]["values"]), 3.0 * case.trains

    def memory(self, case: Case, variant: Variant) -> float:
        return bytes_to_run(case.spec["size"], ITEM_BYTES[case.spec["dtype"]], case.trains)

    def checks(self, case: Case) -> Checks:
        return Checks(TOLERANCES[case.spec["dtype"]], case.spec, reference="always")

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        return [
            ProfileEntry(name.removeprefix(RECURRENT), _category(name), ms, calls)
            for name, ms, calls in operators
            if not base.ENGINE_WRAPPERS.search(name)
        ]

    def before_resuming(self, run: Run) -> None:
        digests = {path: x for each in run.cases for path, x in each.case.spec["digests"].items()}
        for path, digest in privacy.revealed(digests, run.private).items():
            if files.digest(path) != digest:
                raise UsageError(f"cannot resume: {path} has changed since the run began")

    def deliver(self, run: Run, cases: list[list[Row]], ask: AskAs) -> Delivery:
        """Carries out `--save`, once the cases are measured."""
        return saving.deliver(privacy.revealed(run.delivery, run.private), cases, ask)

    def columns(self, case: Case) -> dict[str, Any]:
        spec = case.spec
        return {
            "params": json.dumps(spec["inputs"]),
            **{x: spec[x] for x in ("mode", "dtype", "batch")},
        }

    def dimensions(self, case: Case) -> dict[str, Any]:
        first, *others = case.spec["swept"] or [None]
        return {"size": first, "other sizes": ",".join(map(str, others)) or None}

    def traits(self, case: Case) -> dict[str, Any]:
        """Returns the case's traits, of which `size` is the first size that was swept."""
        return {"batch": case.spec["batch"], **self.dimensions(case), "dtype": case.spec["dtype"]}

    def sort_key(self, case: Case) -> Sequence[float]:
        return list(case.spec["swept"])

    def advice(self, cases: list[list[Row]]) -> list[Advice]:
        return model_advice(cases)

    def profile_notes(self, rows: list[Row]) -> list[str]:
        originals = [row for row in rows if row.contender.variant == "original"]
        share = shares(originals[0], self.profile_categories) if originals else {}
        if not share.get(_INSIDE) or not share.get(_OUTSIDE):
            return []
        inside = share[_INSIDE] / (share[_INSIDE] + share[_OUTSIDE])
        return [
            f"The recurrent parts take {inside:.0%} of the time that the original spends in "
            "operators, so "
            f"speeding them up can shorten that time by {ratio_text(1 / (1 - inside))}x at most."
        ]


def _category(name: str) -> str:
    return _INSIDE if name.startswith(RECURRENT) else _OUTSIDE
