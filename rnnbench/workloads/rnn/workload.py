"""What the engine and the reports need to know about RNN cases."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

import msgspec

from rnnbench.graph.ir.layout import GATES
from rnnbench.results.gap import Pair
from rnnbench.results.model import Case
from rnnbench.results.profile import Traffic
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.values import ITEM_BYTES
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads import base
from rnnbench.workloads.abilities import Divisible, Estimable
from rnnbench.workloads.base import MAX_ELEMENTS, Checks, Cost, Effect, Workload, element_limit
from rnnbench.workloads.charts import Curve, Heatmap
from rnnbench.workloads.rnn import advice, profile
from rnnbench.workloads.rnn.cases import USUAL_TRAITS, make_case, rnn_cases, shape_text
from rnnbench.workloads.rnn.options import MAX_LAYERS, RnnOptions
from rnnbench.workloads.rnn.variants import LENGTHS, PROJECTION, REFERENCE, VARIANTS
from rnnbench.workloads.variant import Variant

_FIELDS = {each.name for each in fields(RnnSpec)}
_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-10}
# In float64, MXNet's native relu kernel and 2.0's mean still round through float32.
_ROUNDED_ONCE = 1e-6
_EXPECTED_DROPS = 40
_IGNORES_DROPOUT = (
    "the {variant} kernel ({kernel}) ignores dropout: its output is the same with and without it; "
    "try --variants layerwise,unfused"
)
_IGNORES_LENGTHS = (
    "the {variant} kernel ({kernel}) ignores the lengths: it computes the padding as if it were "
    "data; try --variants layerwise,unfused"
)


class _Ranges(msgspec.Struct):
    mode: base.Mode
    batch: base.Size
    steps: base.Size
    input: base.Size
    hidden: base.Size
    layers: Annotated[int, msgspec.Meta(ge=1, le=MAX_LAYERS)]
    layout: Literal["TNC", "NTC"]
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    dtype: base.Dtype
    min_steps: base.Size = 1
    projection: base.Size = 1


def _spec(case: Case) -> RnnSpec:
    return RnnSpec(**case.spec)


def _drops(spec: RnnSpec) -> bool:
    return spec.dropout > 0 and spec.training and spec.layers > 1


def _cell_steps(spec: RnnSpec) -> int:
    return spec.steps * spec.layers * len(spec.directions)


class RnnWorkload(Workload, Estimable, Divisible):
    name = "rnn"
    command, profile_command = "run", "explain"
    default_variants = ("fused", "unfused")
    baseline = "unfused"
    options = RnnOptions
    variants = VARIANTS
    reference = REFERENCE
    fresh_first_pass = True
    is_deployed = True
    kind_columns = ("cell", "mode")
    shape_traits = ("batch", "steps", "input", "hidden")
    usual_traits = USUAL_TRAITS
    twin_traits = (("input", "hidden"),)
    charts = (
        Heatmap("map", "batch", "hidden", subject="fused"),
        *map(Curve, ("batch", "steps", "hidden", "threads")),
    )
    title_note = "Shapes are batch,steps[,input],hidden."
    profile_categories = profile.CATEGORIES
    category_names = profile.NAMES

    def cases(self, options: RnnOptions, surroundings: base.Surroundings) -> base.CaseList:
        return rnn_cases(options)

    def profiled(self, options: RnnOptions) -> bool:
        return options.explain

    def check_spec(self, spec: base.Spec) -> None:
        msgspec.convert(spec, _Ranges)
        if msgspec.convert(spec, RnnSpec).cell not in GATES or spec.keys() - _FIELDS:
            raise ValueError("it has an unknown cell or setting")

    def features(self, case: Case) -> list[str]:
        spec = _spec(case)
        needs = {
            "training": spec.training,
            spec.dtype: spec.dtype != "float32",
            "dropout": _drops(spec),
            LENGTHS: spec.min_steps > 0,
            PROJECTION: spec.projection > 0,
        }
        return [feature for feature, needed in needs.items() if needed]

    def unsupported(self, case: Case, variant: Variant) -> str:
        if case.spec.get("projection") and case.spec["cell"] != "lstm":
            return "only an LSTM has a projection"
        return super().unsupported(case, variant)

    def guess(self, case: Case, variant: Variant) -> Cost:
        spec = _spec(case)
        weights = spec.parameters * ITEM_BYTES[spec.dtype]
        arithmetic = (case.flops or 0) / 1e11
        if variant.stepwise:
            # Every time step reads all weights and, in training, adds to all their gradients.
            traffic = spec.steps * weights * (12 if spec.training else 1) / 2e10
            graph = _cell_steps(spec) * GATES[spec.cell] * (6e-4 if spec.training else 4e-4)
            step = arithmetic + traffic + graph / 10
        else:
            traffic = spec.steps * weights * (1.5 if spec.training else 0.5) / 2e10
            graph = 0.0
            step = arithmetic + traffic + weights * (4e-9 if spec.training else 2e-9) + 2e-4
        return Cost(step, 0.03 + spec.parameters * 2e-8 + graph + 1.5 * step)

    def position(self, case: Case) -> Sequence[float]:
        spec = _spec(case)
        sizes = (math.log(spec.batch), math.log(spec.steps) / 2, math.log(spec.parameters))
        return (*sizes, GATES[spec.cell] / 2, 3.0 * spec.training, 3.0 * (spec.dtype == "float64"))

    def memory(self, case: Case, variant: Variant) -> float:
        spec = _spec(case)
        activations = _cell_steps(spec) * spec.batch * spec.hidden
        per_gate = 6 if spec.training else 1
        kept = activations * (4 + per_gate * GATES[spec.cell])
        copies = (4 if variant.stepwise else 9) if spec.training else (2 if variant.stepwise else 5)
        elements = kept + copies * spec.parameters + 4 * spec.steps * spec.batch * spec.input
        graph = _cell_steps(spec) * GATES[spec.cell] * 40e3 * variant.stepwise
        item = 8 if variant.framework == "numpy" else ITEM_BYTES[spec.dtype]
        return elements * item + graph

    def too_large(self, case: Case, variant: Variant, target: base.Target) -> str | None:
        if variant.framework != "mxnet":
            return None
        spec = _spec(case)
        tensors = {
            "the input": spec.steps * spec.batch * spec.input,
            "the output": spec.steps * spec.batch * spec.width,
            "the weight vector": spec.parameters,
        }
        native = variant.name == "native" or (spec.dtype != "float32" and not variant.stepwise)
        workspace = tensors["the output"] * ((7 * spec.layers - 1) if spec.training else 4)
        if native and not target.on_gpu and workspace > MAX_ELEMENTS:
            # The kernel sizes it in unchecked 32-bit arithmetic, whatever the build.
            return element_limit({**tensors, "the native kernel's workspace": workspace}, ())
        return element_limit(tensors, target.build_features)

    def checks(self, case: Case) -> Checks:
        spec = _spec(case)
        drops = _drops(spec)
        exact = replace(spec, dropout=0.0) if drops else spec
        if spec.full_step:
            # A full-sized update, since the timed one is too small to show in the weights.
            exact = replace(exact, learning_rate=1.0)
        # oneDNN takes another path where the input is as wide as the layer.
        projection = spec.projection and (6 if spec.projection < spec.hidden else 8)
        inputs = (projection or 8) if spec.input == spec.output else 7
        shortest = spec.min_steps and (2 if spec.min_steps < spec.steps else 5)
        small = replace(exact, batch=3, steps=5, input=inputs, hidden=8, clear_of_kink=False)
        small, effects = replace(small, min_steps=shortest, projection=projection), []
        if drops:
            batch = math.ceil(_EXPECTED_DROPS / spec.dropout / (small.steps * small.hidden))
            probe = replace(small, batch=batch)
            with_dropout = replace(probe, dropout=spec.dropout).as_dict()
            effects.append(Effect(with_dropout, probe.as_dict(), _IGNORES_DROPOUT))
        if 0 < shortest < small.steps:
            full = replace(small, min_steps=small.steps).as_dict()
            effects.append(Effect(small.as_dict(), full, _IGNORES_LENGTHS, explains_errors=True))
        tolerance = _TOLERANCES[spec.dtype]
        if spec.cell == "rnn-relu" or spec.full_step:
            tolerance = max(tolerance, _ROUNDED_ONCE)
        return Checks(
            tolerance, exact.as_dict(), small.as_dict(), effects, tensors=("outputs", "states")
        )

    def notes(self, case: Case) -> list[str]:
        spec = _spec(case)
        if spec.dropout and not spec.training:
            return ["dropout has no effect in inference"]
        if spec.dropout and spec.layers == 1:
            return ["dropout has no effect with one layer: it acts between layers"]
        return []

    def calibration(self, cases: Sequence[Case]) -> list[Case]:
        kinds = {(spec.mode, spec.dtype): spec.cell for spec in map(_spec, cases)}
        return [
            make_case(RnnSpec(cell, mode, batch, 10, hidden, hidden, dtype=dtype))
            for (mode, dtype), cell in kinds.items()
            for batch, hidden in ((1, 768), (64, 512))
        ]

    def length(self, case: Case) -> int:
        # A padded batch has no one length.
        return 0 if case.spec.get("min_steps") else int(case.spec["steps"])

    def at_length(self, case: Case, length: int) -> Case:
        return make_case(replace(_spec(case), steps=length))

    def family(self, case: Case) -> str:
        return f"{case.group}: {self.describe(case, ('steps',))}"

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        return profile.breakdown(operators, primitives)

    def why_not_divisible(self, row: Row) -> str:
        return profile.why_not_divisible(row)

    def tiny(self, case: Case) -> Case:
        spec = _spec(case)
        return make_case(
            replace(spec, batch=1, input=1, hidden=1, projection=min(spec.projection, 1))
        )

    def gap_advice(self, pair: Pair) -> list[str]:
        return advice.slow_products(pair)

    def traffic(self, case: Case) -> Traffic:
        spec = _spec(case)
        item, recurrent = ITEM_BYTES[spec.dtype], GATES[spec.cell] * spec.hidden**2
        cells = spec.layers * len(spec.directions)
        # Input weights serve all steps in one product; recurrent ones are read again at each step.
        weights = spec.parameters + cells * recurrent * (spec.steps - 1)
        activations = spec.steps * spec.batch * (spec.input + cells * spec.hidden)
        moved = weights + activations
        if spec.training:
            moved = 2 * moved + spec.parameters
        return Traffic(spec.dtype, moved * item, recurrent * item)

    def columns(self, case: Case) -> dict[str, Any]:
        return case.spec

    def dimensions(self, case: Case) -> dict[str, Any]:
        spec = _spec(case)
        return {
            "batch": spec.batch,
            "steps": spec.steps,
            "input": spec.input != spec.hidden and spec.input,
            "hidden": spec.hidden,
            "layers": spec.layers > 1 and spec.layers,
            "bidirectional": spec.bidirectional,
            "NTC": spec.layout == "NTC",
            "dropout": spec.dropout,
            "min steps": spec.min_steps,
            "projection": spec.projection,
            "full-step": spec.full_step,
            "dtype": spec.dtype != "float32" and spec.dtype,
        }

    def traits(self, case: Case) -> dict[str, Any]:
        return {name: case.spec.get(name) for name in (*self.shape_traits, *USUAL_TRAITS)}

    def shape(self, case: Case) -> str:
        return shape_text(_spec(case))

    def sort_key(self, case: Case) -> Sequence[float]:
        return [case.spec[name] for name in ("hidden", "steps", "batch")]

    def advice(self, cases: list[list[Row]]) -> list[str]:
        return advice.fusion_advice(cases)

    def profile_notes(self, rows: list[Row]) -> list[str]:
        return advice.per_call_contrast(rows)
