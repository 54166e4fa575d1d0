"""What the engine needs to know about RNN cases."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from rnnbench.results.model import Case, ProfileEntry
from rnnbench.results.specs import ITEM_BYTES
from rnnbench.worker.rnn.spec import GATES, RnnSpec
from rnnbench.worker.task import OperatorTime
from rnnbench.worker.variants import Variant
from rnnbench.workloads import rnn_profile
from rnnbench.workloads.base import MAX_ELEMENTS, Checks, Cost, Effect, Workload, element_limit
from rnnbench.workloads.rnn_cases import make_case

_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-10}
# In float64, MXNet's native relu kernel and 2.0's mean still round through float32.
_ROUNDED_ONCE = 1e-6
_EXPECTED_DROPS = 40
_IGNORES_DROPOUT = (
    "the {variant} kernel ({kernel}) ignores dropout: its output is the same with and without it; "
    "try --variants native,unfused or --dropout 0"
)


def _spec(case: Case) -> RnnSpec:
    return RnnSpec(**case.spec)


def _cell_steps(spec: RnnSpec) -> int:
    return spec.steps * spec.layers * len(spec.directions)


class RnnWorkload(Workload):
    name = "rnn"
    default_variants = ("fused", "unfused")
    baseline = "unfused"
    fresh_first_pass = True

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

    def too_large(self, case: Case, variant: Variant, features: Sequence[str]) -> str | None:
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
        if native and workspace > MAX_ELEMENTS:
            # The kernel sizes it in unchecked 32-bit arithmetic, whatever the build.
            return element_limit({**tensors, "the native kernel's workspace": workspace}, ())
        return element_limit(tensors, features)

    def checks(self, case: Case) -> Checks:
        spec = _spec(case)
        drops = spec.dropout > 0 and spec.training and spec.layers > 1
        exact = replace(spec, dropout=0.0) if drops else spec
        if spec.full_step:
            # A full-sized update, since the timed one is too small to show in the weights.
            exact = replace(exact, learning_rate=1.0)
        # oneDNN takes another path where the input is as wide as the layer.
        inputs = 8 if spec.input == spec.hidden else 7
        small = replace(exact, batch=3, steps=5, input=inputs, hidden=8, clear_of_kink=False)
        effect = None
        if drops:
            batch = math.ceil(_EXPECTED_DROPS / spec.dropout / (small.steps * small.hidden))
            probe = replace(small, batch=batch)
            with_dropout = asdict(replace(probe, dropout=spec.dropout))
            effect = Effect(with_dropout, asdict(probe), _IGNORES_DROPOUT)
        tolerance = _TOLERANCES[spec.dtype]
        if spec.cell == "rnn-relu" or spec.full_step:
            tolerance = max(tolerance, _ROUNDED_ONCE)
        return Checks(tolerance, asdict(exact), asdict(small), effect)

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

    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        return rnn_profile.breakdown(operators, primitives)
