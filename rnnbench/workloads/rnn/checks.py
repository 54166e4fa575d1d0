"""Says how an RNN case is verified."""

import math
from dataclasses import replace

from rnnbench.base.accuracy import LARGE_VALUE_TOLERANCE
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.base import Checks, Effect, ExtraCheck, Judge, SecondOpinion
from rnnbench.workloads.rnn.mix import mix_of
from rnnbench.workloads.rnn.variants import STEPPED

_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-10}
# In float64, MXNet's native relu kernel and 2.0's mean still round through float32.
_ROUNDED_ONCE = 1e-6
_EXPECTED_DROPS = 40
_IGNORES_DROPOUT = (
    "the {variant} kernel ({kernel}) ignores dropout: its output is the same with and without it"
)
_IGNORES_LENGTHS = (
    "the {variant} kernel ({kernel}) ignores the lengths: it computes the padding as if it were "
    "data"
)
_LOSES_WRITES = "a graph drops a write by out=, so assign the result of a clip"
_MOST_STEPS_IN_FLOAT64 = 100
"""The most steps of the second opinion. With layer norm, rounding can grow by a tenth a step."""
_ANY_MIX = "1..4,1..5"


def drops(spec: RnnSpec) -> bool:
    """Says whether dropout has any effect in the case."""
    return spec.dropout > 0 and spec.training and spec.layers > 1


def checks(spec: RnnSpec) -> Checks:
    return _of_mixed(spec) if spec.mixed else _of_one_shape(spec)


def _of_mixed(spec: RnnSpec) -> Checks:
    """Returns a mixed case's checks, which compare one block at several shapes in a row.

    The weights must not change between those calls, so a full step's learning rate is 0 there.
    The update is checked at the small shape.
    """
    mix = mix_of(spec.mixed)
    # Any mix gives the same blocks, and a short one lets cases share their check at a small shape.
    found = _of_one_shape(replace(spec, steps=mix.steps[-1], mixed=_ANY_MIX))
    changes = {"steps": spec.steps, "mixed": spec.mixed}
    changes |= {"learning_rate": 0.0} if spec.full_step else {}
    shapes, opinion = mix.to_check(), found.second_opinion
    if opinion:
        longest = opinion.spec["steps"]
        shorter = list(dict.fromkeys((batch, min(steps, longest)) for batch, steps in shapes))
        finer = opinion.spec | changes | {"steps": min(spec.steps, longest)}
        opinion = SecondOpinion(finer, opinion.note, shorter)
    return replace(found, compared=found.compared | changes, second_opinion=opinion, shapes=shapes)


def _of_one_shape(spec: RnnSpec) -> Checks:
    """Returns the checks for a case with a fixed shape."""
    exact = replace(spec, dropout=0.0) if drops(spec) else spec
    if spec.full_step:
        # A full-sized update, since the timed one is too small to show in the weights.
        exact = replace(exact, learning_rate=1.0)
    if spec.source:
        return _of_own_cell(exact)
    # oneDNN takes another path where the input is as wide as the layer.
    projection = spec.projection and (6 if spec.projection < spec.hidden else 8)
    inputs = (projection or 8) if spec.input == spec.output else 7
    shortest = spec.min_steps and (2 if spec.min_steps < spec.steps else 5)
    small = replace(exact, batch=3, steps=5, input=inputs, hidden=8, clear_of_kink=False)
    small = replace(small, min_steps=shortest, projection=projection, classes=min(spec.classes, 9))
    effects = []
    if drops(spec):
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


def _of_own_cell(exact: RnnSpec) -> Checks:
    """Returns the checks for a user's cell.

    The small shape keeps its widths, since the cell may not take others.
    """
    small = replace(exact, batch=4, steps=3, min_steps=min(exact.min_steps, 2))
    steps = min(exact.steps, _MOST_STEPS_IN_FLOAT64)
    finer = replace(exact, dtype="float64", steps=steps, min_steps=min(exact.min_steps, steps))
    note = (
        f"verified in float64 over {steps} steps, since at the measured shape its results differ "
        "by {error:.2g}: a ReLU or a long sequence can amplify rounding that much"
    )
    # Few steps and one layer, since each magnifies the rounding of large values.
    large = replace(small, steps=2, layers=1, full_step=False, classes=0, large_values=True)
    return Checks(
        max(_TOLERANCES[exact.dtype], _ROUNDED_ONCE),
        exact.as_dict(),
        small.as_dict(),
        reference="always",
        tensors=("outputs", "states"),
        judge=Judge(STEPPED, "the cell stepped imperatively"),
        second_opinion=SecondOpinion(finer.as_dict(), note) if finer != exact else None,
        extra=ExtraCheck(large.as_dict(), LARGE_VALUE_TOLERANCE, "on large values", _LOSES_WRITES),
    )
