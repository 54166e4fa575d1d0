"""Shows that what is handed over computes what the original does, or raises `Mismatch`."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any, Callable, Container, Dict, Mapping, Sequence

import numpy as np

from .. import seeded
from ..protocol import summarize
from ..task import Array
from . import checking, variants
from .choices import heads_after_choices
from .constants import TOLERANCES
from .graph import Graph, ModelError, Node, inherited
from .loading import Model
from .network import Network
from .operators import is_sampler
from .randomness import is_random_node
from .rewrite.guards import new_sizes
from .rewrite.length_constants import length_constant
from .sizes import Axis, Sizes, shapes_text
from .trials import Trial, trials
from .variants import Program

Run = Callable[[Mapping[str, Array]], Sequence[Array]]
"""From inputs by name to outputs."""
Results = Dict[str, Array]
_Side = Callable[[Mapping[str, Array]], Results]

_NUDGES = {"float16": 2e-3, "float32": 1e-6, "float64": 1e-7}
"""A relative change that is about what rounding does."""
_NOISE_MARGIN = 10


class Mismatch(ModelError):
    """A rewritten model differs from its original."""


def difference(got: Array, wanted: Array) -> float:
    """The largest, where the original has a finite value. Infinite for another shape."""
    if got.shape != wanted.shape:
        return np.inf
    with np.errstate(all="ignore"):
        gaps = np.abs(got.astype("float64") - wanted)[np.isfinite(wanted)]
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


class Proof:
    def __init__(self, model: Model, ctx: Any, example_only: bool = False) -> None:
        self._model, self._ctx = model, ctx
        self.sizes = Sizes(model.graph)
        self.trials = list(itertools.islice(trials(model, self.sizes), 1 if example_only else None))
        self.passed: dict[str, None] = {}
        """The names of the trials on which something was compared."""

    def keep_to(self, names: Container[str], free: Container[Axis]) -> None:
        """Leaves out the trials at which a file with only these inputs and free axes is refused."""

        def fits(trial: Trial) -> bool:
            return all(
                name not in names or (name, axis) in free or size == self.sizes.size((name, axis))
                for name, shape in trial.shapes.items()
                for axis, size in enumerate(shape)
            )

        self.trials = list(filter(fits, self.trials))

    def check_rewrite(
        self, for_training: bool, training: bool, load: Callable[[Program], Run] | None = None
    ) -> None:
        """Compares inner values too, with fixed functions in the place of samplers and choices.

        `for_training` is how the graph is rewritten, and `training` the mode in which it runs.
        `load` runs the rewritten graph in another runtime.
        """
        sides = []
        for rewrite in (variants.fused, variants.original):
            chosen = partial(_rewritten, rewrite, for_training)
            program, names = checking.checked_program(self._model, chosen, training)
            sides.append(program)
        fused, original = sides
        candidate = (
            partial(_named, names, load(fused)) if load else self._side(fused, names, training)
        )
        self._compare(candidate, original, names, training, self.trials)

    def check_result(self, run: Run, original: Run | None = None, training: bool = False) -> None:
        """Compares the outputs of the very thing that is handed over.

        `original` is the user's own block, where there is one. Of an output that is random, only
        the shape and type can be compared.
        """
        graph, names = self._model.graph, checking.output_names(self._model.graph)
        marks = {node: 1 for node in graph.nodes() if is_random_node(node, training)}
        random = inherited(graph.nodes(), marks)
        drawn = {name for name, head in zip(names, graph.heads) if random[head.node]}
        self._compare(
            partial(_named, names, run),
            Program(graph, self._model.weights),
            names,
            training,
            # A sampler may never return from a parameter that is not finite.
            [x for x in self.trials if not (x.is_awkward and any(map(_samples, marks)))],
            original and partial(_named, names, original),
            drawn,
            {names[index] for index in heads_after_choices(graph)},
        )

    def check_new_sizes(self, fused: Graph) -> None:
        """Where the original refuses a size there is nothing to compare with, only the graph."""
        for group, longer in new_sizes(fused, self.sizes):
            if name := length_constant(longer):
                takes = shapes_text({group[0][0]: self.sizes.example[group[0][0]]}, group)
                raise Mismatch(f"it takes {takes}, though {name} may hold the example's size")

    def _side(self, program: Program, names: Sequence[str], training: bool) -> _Side:
        network = Network(program, self._ctx, training, static=True)
        return partial(_all_results, network, names)

    def _compare(
        self,
        candidate: _Side,
        program: Program,
        names: Sequence[str],
        training: bool,
        tried: Sequence[Trial],
        original: _Side | None = None,
        drawn: Container[str] = (),
        chosen: Container[str] = (),
    ) -> None:
        original = original or self._side(program, names, training)
        scales: dict[str, float] = {}
        for trial in tried:
            when = f"on {trial.name}" + (", in training" if training else "")
            try:
                wanted = original(trial.inputs)
            except Exception:  # the user's own block may raise anything
                if trial is tried[0]:
                    raise
                continue  # the original does not take this input, so nothing is promised
            try:
                got = candidate(trial.inputs)
            except Exception as error:  # as may another runtime
                raise Mismatch(f"it fails {when}: {summarize(error)}") from error
            noise: dict[str, float] = {}
            for name, right in wanted.items():
                if name not in got or _form(got[name]) != _form(right):
                    found = _form(got[name]) if name in got else "missing"
                    raise Mismatch(f"{name} is {found} {when}, and should be {_form(right)}")
                # An output that saturates to nearly 0 is judged by its usual size.
                scale = max(_largest(right), scales.setdefault(name, _largest(right)))
                gap = 0 if name in drawn else difference(got[name], right)
                if gap <= (limit := TOLERANCES[self._model.dtype] * scale):
                    continue
                if trial is not tried[0] or name in chosen:
                    noise = noise or self._noise(program, names, training, trial)
                    flips = name in chosen and noise[name] > limit
                    if flips or gap <= _NOISE_MARGIN * noise[name]:
                        continue
                raise Mismatch(f"{name} differs by {gap:.2g} {when}; its largest is {scale:.2g}")
            self.passed[trial.name] = None

    def _noise(
        self, program: Program, names: Sequence[str], training: bool, trial: Trial
    ) -> dict[str, float]:
        """How far the original itself moves when its weights change in their last digits.

        Awkward values can magnify rounding, and rounding can flip a choice between near-ties.
        """
        plain, nudge = (
            self._side(program, names, training)(trial.inputs),
            _NUDGES[self._model.dtype],
        )
        found = dict.fromkeys(plain, 0.0)
        for seed, sign in itertools.product(range(2), (1, -1)):
            weights = {k: _nudged(k, x, seed, sign * nudge) for k, x in program.weights.items()}
            moved = self._side(Program(program.graph, weights), names, training)(trial.inputs)
            found = {k: max(x, difference(moved[k], plain[k])) for k, x in found.items()}
        return found


def _nudged(name: str, weight: Array, seed: int, nudge: float) -> Array:
    if np.array_equal(weight, weight.round()):
        return weight  # it may hold indices
    factors = 1 + nudge * seeded.uniform(seed, name, weight.shape, "float64", -2, 2)
    return (weight * factors).astype(weight.dtype)


def _rewritten(rewrite: variants.Rewrite, for_training: bool, program: Program, _: bool) -> Program:
    return rewrite(program, for_training)


def _samples(node: Node) -> bool:
    return is_sampler(node) or bool(node.subgraphs)


def _form(array: Array) -> str:
    return f"{array.dtype.name} of shape {array.shape}"


def _named(names: Sequence[str], run: Run, inputs: Mapping[str, Array]) -> Results:
    return dict(zip(names, run(inputs)))


def _all_results(network: Network, names: Sequence[str], inputs: Mapping[str, Array]) -> Results:
    """In training, with the gradients of weights and inputs, and the running statistics."""
    outputs = network.run(inputs)
    gradients = {**network.gradients(), **network.input_gradients()}
    found = {name.rstrip(): x for name, x in checking.named(names, outputs, gradients, "")}
    return {**found, **{f"the statistic {name}": x for name, x in network.statistics().items()}}
