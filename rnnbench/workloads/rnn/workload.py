"""Holds what the engine and the reports need to know about RNN cases."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

import msgspec

from rnnbench.base.values import ITEM_BYTES
from rnnbench.findings.advice import Advice
from rnnbench.graph.ir.layout import GATES
from rnnbench.results.gap import Pair
from rnnbench.results.model import Case, Run
from rnnbench.results.profile import Traffic
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.protocol import CallShape
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads import base
from rnnbench.workloads.base import MAX_ELEMENTS, Checks, Cost, Workload, element_limit
from rnnbench.workloads.charts import Curve, Heatmap
from rnnbench.workloads.measuring import Measuring
from rnnbench.workloads.presentation import Presentation
from rnnbench.workloads.profiling import Profilable
from rnnbench.workloads.rnn import advice, against, checks, own_cells, profile, repeated_shapes
from rnnbench.workloads.rnn.cases import USUAL_TRAITS, flops, ranges, resized, rnn_cases, shape_text
from rnnbench.workloads.rnn.mix import mix_of
from rnnbench.workloads.rnn.options import MAX_LAYERS, RnnOptions
from rnnbench.workloads.rnn.variants import LENGTHS, PROJECTION, REFERENCE, STEPPED, VARIANTS
from rnnbench.workloads.variant import Variant

_FIELDS = {each.name for each in fields(RnnSpec)}
_COMPILING_S = {"torch-compile": 10.0, "compiled": 0.5}
"""The seconds that these variants add to a pass. Only the first pass compiles a kernel."""


class _Ranges(msgspec.Struct):
    """The values that a stored spec's fields may have."""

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
    classes: base.Size = 1


def _spec(case: Case) -> RnnSpec:
    return RnnSpec(**case.spec)


def _sized(case: Case) -> RnnSpec:
    """Returns the spec by which a case's cost is guessed. A user's cell counts as an LSTM."""
    spec = _spec(case)
    return replace(spec, cell="lstm") if spec.source else spec


def _at_largest(case: Case) -> RnnSpec:
    """Returns the sizes that must fit, which in a mixed case are those of its largest call."""
    spec = _sized(case)
    batch, steps = mix_of(spec.mixed).largest if spec.mixed else (spec.batch, spec.steps)
    return replace(spec, batch=batch, steps=steps)


def _own_projection(case: Case) -> dict[str, Any]:
    """Returns the keyword that keeps a user's cell's projection, or none for a stock cell.

    A user's cell may need its projection in order to be made at all.
    """
    return {"projection": case.spec.get("projection", 0)} if case.spec.get("source") else {}


def _cell_steps(spec: RnnSpec) -> int:
    """Counts a call's cell steps, over all layers and directions."""
    return spec.steps * spec.layers * len(spec.directions)


def _head_elements(spec: RnnSpec) -> int:
    """Estimates the elements that a full step's head holds.

    The scores and the weights are each held with their gradients and a copy or two.
    """
    return 4 * spec.head_width * (spec.steps * spec.batch + spec.width)


class RnnWorkload(Workload, Profilable):
    name = "rnn"
    command, profile_command = "run", "explain"
    default_variants = ("fused", "unfused")
    baseline = "unfused"
    options = RnnOptions
    variants = VARIANTS
    profile_categories = profile.CATEGORIES
    category_names = profile.NAMES
    measuring = Measuring(
        reference=REFERENCE,
        other_references=(STEPPED,),
        fresh_first_pass=True,
        takes_latency_limit=True,
        gives_reasons=True,
    )
    presentation = Presentation(
        kind_columns=("cell", "mode"),
        shape_traits=("batch", "steps", "input", "hidden"),
        usual_traits=USUAL_TRAITS,
        twin_traits=(("input", "hidden"), ("classes", "input")),
        charts=(
            Heatmap("map", "batch", "hidden", subject="fused"),
            *map(Curve, ("batch", "steps", "hidden", "threads")),
        ),
        title_note="Shapes are batch,steps[,input],hidden.",
    )

    def cases(self, options: RnnOptions, request: base.CaseRequest) -> base.CaseList:
        return rnn_cases(options, request.ask)

    def chosen_variants(self, options: RnnOptions, asked: Sequence[str]) -> list[str]:
        return against.chosen_variants(options, asked)

    def before_resuming(self, run: Run) -> None:
        own_cells.check_unchanged(run)

    def profiled(self, options: RnnOptions) -> bool:
        return options.explain

    def check_spec(self, spec: base.Spec) -> None:
        msgspec.convert(spec, _Ranges)
        found = msgspec.convert(spec, RnnSpec)
        if not (found.source or found.cell in GATES) or spec.keys() - _FIELDS:
            raise ValueError("it has an unknown cell or setting")
        if found.mixed:
            mix_of(found.mixed)

    def features(self, case: Case) -> list[str]:
        spec = _spec(case)
        needs = {
            "training": spec.training,
            spec.dtype: spec.dtype != "float32",
            "dropout": checks.drops(spec),
            LENGTHS: spec.min_steps > 0,
            PROJECTION: spec.projection > 0,
        }
        return [feature for feature, needed in needs.items() if needed]

    def unsupported(self, case: Case, variant: Variant) -> str:
        if case.spec.get("source"):
            if not variant.own_cell_module:
                return f"{variant.name} is only for the stock cells"
            if variant.name == "fused" and case.spec.get("min_steps"):
                return f"for a cell of your own, fused does not support {LENGTHS}"
        elif case.spec.get("projection") and case.spec["cell"] != "lstm":
            return "only an LSTM has a projection"
        return super().unsupported(case, variant)

    def guess(self, case: Case, variant: Variant) -> Cost:
        spec = _sized(case)
        weights = spec.parameters * ITEM_BYTES[spec.dtype]
        arithmetic = flops(spec) / 1e11
        if variant.stepwise:
            # Every time step reads all weights and, in training, adds to all their gradients.
            traffic = spec.steps * weights * (12 if spec.training else 1) / 2e10
            graph = _cell_steps(spec) * GATES[spec.cell] * (6e-4 if spec.training else 4e-4)
            kernels, host = arithmetic + traffic, graph / 10
        else:
            traffic = spec.steps * weights * (1.5 if spec.training else 0.5) / 2e10
            graph = 0.0
            preparing = weights * (4e-9 if spec.training else 2e-9)
            kernels, host = arithmetic + traffic + preparing, 2e-4
        call_s = kernels + host
        data = spec.steps * spec.batch * (spec.input + spec.width * spec.training)
        setup = 0.03 + spec.parameters * 2e-8 + data * 5e-9 + graph + base.CALLS_IN_SETUP * call_s
        return Cost(call_s, setup + _COMPILING_S.get(variant.name, 0), kernels)

    def position(self, case: Case) -> Sequence[float]:
        spec = _sized(case)
        sizes = (math.log(spec.batch), math.log(spec.steps) / 2, math.log(spec.parameters))
        return (*sizes, GATES[spec.cell] / 2, 3.0 * spec.training, 3.0 * (spec.dtype == "float64"))

    def memory(self, case: Case, variant: Variant) -> float:
        spec = _at_largest(case)
        activations = _cell_steps(spec) * spec.batch * spec.hidden
        per_gate = 6 if spec.training else 1
        # Hoisting keeps the input's product, whole and cut into steps.
        per_gate += 2 * (variant.name == "hoisted")
        kept = activations * (4 + per_gate * GATES[spec.cell])
        copies = (4 if variant.stepwise else 9) if spec.training else (2 if variant.stepwise else 5)
        elements = kept + copies * spec.parameters + 4 * spec.steps * spec.batch * spec.input
        elements += _head_elements(spec)
        graph = _cell_steps(spec) * GATES[spec.cell] * 40e3 * variant.stepwise
        item = 8 if variant.framework == "numpy" else ITEM_BYTES[spec.dtype]
        return elements * item + graph

    def gpu_memory(self, case: Case, variant: Variant) -> float:
        """Estimates the bytes that the variant needs on a GPU.

        The counts are those of MXNet's own allocations. cuDNN's are estimates.
        """
        spec = _at_largest(case)
        gates, reserve = GATES[spec.cell], 0
        activations = _cell_steps(spec) * spec.batch * spec.hidden
        if variant.stepwise:
            per_activation = (20 if gates > 1 else 6) if spec.training else 3
            if variant.name == "hoisted":
                per_activation += gates * (3 if spec.training else 2)
            per_weight = 3 if spec.training else 1
        else:
            # MXNet allocates cuDNN's reserve for training in inference too, for all layers.
            has_reserve = spec.training or variant.framework == "mxnet"
            reserve = (gates + 2) * activations if has_reserve else 0
            per_activation = 2 if has_reserve else gates + 2
            per_weight = 6 if spec.training else 3
        if not spec.training:
            activations //= spec.layers  # the next layer takes the same memory again
        inputs = spec.steps * spec.batch * spec.input * (2 if spec.training else 1)
        elements = reserve + per_activation * activations + per_weight * spec.parameters + inputs
        return (elements + _head_elements(spec)) * ITEM_BYTES[spec.dtype]

    def time_steps(self, spec: base.Spec) -> int:
        return _cell_steps(RnnSpec(**spec))

    def too_large(self, case: Case, variant: Variant, target: base.Target) -> str | None:
        if variant.framework != "mxnet":
            return None
        spec = _at_largest(case)
        tensors = {
            "the input": spec.steps * spec.batch * spec.input,
            "the output": spec.steps * spec.batch * spec.width,
            "the weight vector": spec.parameters,
            "the head's output": spec.steps * spec.batch * spec.head_width,
            "the head's weight": spec.width * spec.head_width,
        }
        if variant.name == "hoisted":
            tensors["the input's product"] = (
                spec.steps * spec.batch * spec.hidden * GATES[spec.cell]
            )
        has_operator = not variant.stepwise and variant.name != "compiled"
        native = variant.name == "native" or (spec.dtype != "float32" and has_operator)
        workspace = tensors["the output"] * ((7 * spec.layers - 1) if spec.training else 4)
        if native and not target.on_gpu and workspace > MAX_ELEMENTS:
            # The kernel sizes it in unchecked 32-bit arithmetic, whatever the build.
            return element_limit({**tensors, "the native kernel's workspace": workspace}, ())
        return element_limit(tensors, target.build_features)

    def checks(self, case: Case) -> Checks:
        return checks.checks(_spec(case))

    def draw(self, case: Case, seed: str, count: int) -> list[CallShape]:
        return mix_of(case.spec["mixed"]).draw(seed, count)

    def fewest_draws(self, case: Case) -> int:
        return mix_of(case.spec["mixed"]).fewest_draws if case.is_mixed else 0

    def notes(self, case: Case) -> list[str]:
        spec = _spec(case)
        if spec.dropout and not spec.training:
            return ["dropout has no effect in inference"]
        if spec.dropout and spec.layers == 1:
            return ["dropout has no effect with one layer: it acts between layers"]
        return []

    def calibration(self, cases: Sequence[Case], on_gpu: bool) -> list[Case]:
        kinds = {(case.mode, case.spec["dtype"]): case for case in cases}
        plain = {name: x for name, x in USUAL_TRAITS.items() if name != "dtype"} | {"steps": 10}
        # It takes a larger case to keep a GPU busy.
        sizes = ((1, 768), (256, 2048) if on_gpu else (64, 512))
        return [
            resized(case, **plain | _own_projection(case), batch=batch, input=size, hidden=size)
            for case in kinds.values()
            for batch, size in sizes
        ]

    def length(self, case: Case) -> int:
        """Gives a size in which the time is nearly linear, or 0 if the case has none."""
        # A padded batch has no one length, and nor have mixed calls.
        return 0 if case.spec.get("min_steps") or case.is_mixed else int(case.spec["steps"])

    def at_length(self, case: Case, length: int) -> Case:
        return resized(case, steps=length)

    def family(self, case: Case) -> str:
        """Gives the same text for cases that differ only in length."""
        return f"{case.group}: {self.describe(case, ('steps',))}"

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        return profile.breakdown(operators, primitives)

    def why_not_divisible(self, row: Row) -> str:
        """Says why the row's profile cannot tell the causes of a gap apart, if it cannot."""
        return profile.why_not_divisible(row)

    def tiny(self, case: Case) -> Case:
        """Returns a case with the same graph, and next to no work in each operator."""
        projection = min(_spec(case).projection, 1)
        return resized(case, batch=1, input=1, hidden=1, projection=projection, classes=0)

    def gap_advice(self, pair: Pair) -> list[Advice]:
        return advice.slow_products(pair)

    def traffic(self, case: Case) -> Traffic | None:
        spec = _spec(case)
        if spec.source:
            return None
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
        spec = _spec(case)
        return case.spec | {"classes": spec.head_width or None} | ranges(spec)

    def dimensions(self, case: Case) -> dict[str, Any]:
        spec = _spec(case)
        batch, steps = ranges(spec).values() or (spec.batch, spec.steps)
        return {
            "batch": batch,
            "steps": steps,
            "input": spec.input != spec.hidden and spec.input,
            "hidden": spec.hidden,
            "layers": spec.layers > 1 and spec.layers,
            "bidirectional": spec.bidirectional,
            "NTC": spec.layout == "NTC",
            "dropout": spec.dropout,
            "min steps": spec.min_steps,
            "projection": spec.projection,
            "full-step": spec.full_step,
            "classes": "input" if spec.classes == spec.input else spec.classes,
            "dtype": spec.dtype != "float32" and spec.dtype,
            "cell args": spec.cell_args,
        }

    def traits(self, case: Case) -> dict[str, Any]:
        names = (*self.presentation.shape_traits, *USUAL_TRAITS, "cell_args")
        return {name: case.spec.get(name) for name in names}

    def shape(self, case: Case) -> str:
        return shape_text(_spec(case))

    def sort_key(self, case: Case) -> Sequence[float]:
        return [case.spec[name] for name in ("hidden", "steps", "batch")]

    def answers(self, cases: list[list[Row]]) -> list[Advice]:
        return against.answers(cases)

    def advice(self, cases: list[list[Row]]) -> list[Advice]:
        stock = [rows for rows in cases if not rows[0].case.spec.get("source")]
        found = advice.fusion_advice(stock) + advice.for_own_cells(cases)
        return found + repeated_shapes.caveat(cases, found)

    def how_to_get(self, case: Case, variant: str) -> str:
        # For a user's cell, `advice` says how.
        return "" if case.spec.get("source") else advice.HOW_TO_GET.get(variant, "")

    def profile_notes(self, rows: list[Row]) -> list[str]:
        return advice.per_call_contrast(rows)
