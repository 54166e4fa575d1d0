"""Checks training in another framework, by taking the same SGD updates there and in MXNet."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterable

import numpy as np

from rnnbench.base.accuracy import GRADIENT_TOLERANCE, TOLERANCES
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch

from ..ir.nodes import Program
from ..ir.operators import multipliers, running_statistics
from ..readers.loading import Model
from ..rewrite import variants
from ..runtime.network import Learner, Network
from . import instrumented
from .choices import heads_after_choices
from .randomness import is_random_node, make_repeatable, stop_operator_dropout
from .rounding_noise import NOISE_MARGIN, noises
from .verifier import Reference, Verifier, all_results

_STEPS = 3
_STEP = 0.01
"""About how far one update's gradient, or its decay, moves a weight, as a share of the largest."""


def check_training(
    verifier: Verifier, model: Model, ctx: Any, make: Callable[[Program | None], Learner]
) -> None:
    """Compares outputs and gradients on a few trials, and then what SGD does to each weight."""
    graph, names = model.graph.copy(), instrumented.output_names(model.graph)
    stop_operator_dropout(graph, True)
    fixed, rewritten = graph.copy(), None
    make_repeatable(fixed, True)
    program = Program(fixed, model.weights)
    if heads_after_choices(graph) or any(is_random_node(x, False) for x in graph.nodes()):
        program, names = instrumented.checked_program(model, variants.original, True)
        rewritten = instrumented.checked_program(model, variants.fused, True)[0]
    original, other = Network(program, ctx, True, static=True), make(rewritten)
    usual = [each for each in verifier.trials if not each.is_awkward]
    # The module keeps the biased variance, as MXNet's CPU does. cuDNN keeps the unbiased.
    variances = running_statistics(graph)[1::2] if ctx.device_type == "gpu" else []
    verifier.compare(
        partial(all_results, other, names),
        partial(all_results, original, names),
        Reference(program, names, True, drawn={f"the statistic {x.name}" for x in variances}),
        [*usual[:3], *usual[3:][-1:]],  # a backward pass is slow
        GRADIENT_TOLERANCE,
    )
    inputs = verifier.records[0].trial.inputs
    original.run(inputs)
    if not original.gradients():
        return
    rate = _STEP * _largest(model.weights.values()) / _largest(original.gradients().values())
    pairs = [multipliers(node) for node in graph.variables().values()]
    fastest = max(1, *(lr_mult * max(wd_mult, 1) for lr_mult, wd_mult in pairs))

    def changes(learner: Learner) -> dict[str, Array]:
        for _ in range(_STEPS):
            learner.run(inputs)
            learner.learn(rate / fastest, _STEP / rate)
        return learner.changes()

    gaps = _gaps_in_changes(changes(other), changes(original), model)
    # Each step magnifies the rounding of the one before, most of all under ReLUs and batch norms.
    tries = noises(program, model.dtype, lambda x: changes(Network(x, ctx, True, True)), True)
    while gaps and (noise := next(tries, None)):
        gaps = {name: gap for name, gap in gaps.items() if gap > NOISE_MARGIN * noise[name]}
    if gaps:
        name, gap = next(iter(gaps.items()))
        raise Mismatch(f"after {_STEPS} SGD steps with weight decay, {name} differs by {gap:.2g}")


def _largest(arrays: Iterable[Array]) -> float:
    """Returns the largest finite magnitude in the arrays, or 1 if that is 0."""
    sizes = (float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in arrays)
    return max(sizes, default=0) or 1.0


def _gaps_in_changes(
    got: dict[str, Array], wanted: dict[str, Array], model: Model
) -> dict[str, float]:
    """Compares how training changed each weight, and returns the gaps that are past their limit."""
    tolerance, gaps = 2 * max(GRADIENT_TOLERANCE, TOLERANCES[model.dtype]), {}
    largest = _largest(model.weights.values())
    for name, change in got.items():
        if name not in wanted:
            raise Mismatch(f"a few SGD steps change {name}, which the original does not have")
        # A change is a difference of weights, and so has their rounding.
        rounding = 20 * np.finfo(change.dtype).eps * largest
        gap = float(np.nanmax(np.abs(change - wanted[name]), initial=0))
        if gap > tolerance * np.nanmax(np.abs(wanted[name]), initial=0) + rounding:
            gaps[name] = gap
    return gaps
