"""Checks that what is handed over computes what the original does, or raises `Mismatch`."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any, Callable, Container, Dict, Mapping, NamedTuple, Sequence

import numpy as np

from rnnbench.base.accuracy import TOLERANCES, difference
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch, ModelError, summarize

from ..ir.nodes import Graph, Program, Runner, inherited
from ..ir.operators import is_sampler
from ..ir.sizes import Sizes, shapes_text
from ..readers.loading import Model
from ..rewrite import variants
from ..rewrite.steps import find_steps
from ..runtime.network import Network, Trainer
from ..writers.walk import REFUSED_LENGTH, REFUSED_NAN, REFUSED_TIE
from . import instrumented
from .choices import Ties, deciding_choice, heads_after_choices
from .randomness import is_random_node
from .rounding_noise import NOISE_MARGIN, input_noises, noises
from .trials import EXAMPLE, REAL_DATA, Trial, trials

Results = Dict[str, Array]
_Side = Callable[[Mapping[str, Array]], Results]
_REFUSALS = {
    REFUSED_LENGTH: "a softmax gets a length past its axis, where MXNet reads into the next row",
    REFUSED_NAN: "a NaN reaches a sort or a relu RNN, where the result is peculiar to MXNet",
    REFUSED_TIE: "an output is computed from a choice among ties, which MXNet makes in its own way",
}


class Reference(NamedTuple):
    program: Program
    names: Sequence[str]
    """The names of its outputs."""
    training: bool
    drawn: Container[str] = ()
    """The outputs that are random."""
    chosen: Container[str] = ()
    """The outputs that follow from a choice such as an argmax."""
    exact: bool = True
    """Whether the limit may widen for the original's rounding noise. A user's own limit may not."""


class _Excess(NamedTuple):
    gap: float
    limit: float


class Record(NamedTuple):
    """One trial of the very thing that is handed over, for repeating it elsewhere."""

    trial: Trial
    wanted: list[Array]
    gaps: list[float]
    limits: list[float | None]
    """Each output's limit, or None where chance or a near-tie decides the values."""


class Verifier:
    def __init__(self, model: Model, ctx: Any, example_only: bool = False) -> None:
        self._model, self._ctx = model, ctx
        self.sizes = Sizes(model.graph)
        every = list(itertools.islice(trials(model, self.sizes), 1 if example_only else None))
        self.trials = [trial for trial in every if trial.is_safe]
        self.left_out = {
            x.name: "MXNet would read outside its arrays" for x in every if not x.is_safe
        }
        """What could not be compared, each with the reason."""
        self.passed: dict[str, None] = {}
        """The names of the trials on which something was compared."""
        self.records: list[Record] = []
        """The trials of the last comparison."""

    def not_checked(self) -> list[str]:
        """Returns a list with one note on all that could not be compared, or an empty list."""
        listed = [
            f"{trial} ({why})" for trial, why in self.left_out.items() if trial not in self.passed
        ]
        return [f"Not checked: {'; '.join(listed)}."] if listed else []

    def keep_to(self, sizes: Sizes) -> None:
        """Leaves out the trials that a file refuses, if only these sizes are free in it."""
        self.trials = [trial for trial in self.trials if sizes.is_free_at(trial.shapes)]

    def check_rewrite(
        self, for_training: bool, training: bool, load: Callable[[Program], Runner] | None = None
    ) -> None:
        """Compares the rewritten graph with the original, in its inner values too.

        Fixed functions take the place of samplers and choices.

        `for_training` is how the graph is rewritten, and `training` the mode in which it runs.
        `load` runs the rewritten graph in another runtime.
        """
        sides = []
        for rewrite in (variants.fused, variants.original):
            chosen = partial(_rewritten, rewrite, for_training)
            program, names = instrumented.checked_program(self._model, chosen, training)
            sides.append(program)
        fused, original = (Reference(program, names, training) for program in sides)
        candidate = partial(_named, names, load(fused.program)) if load else self._side(fused)
        self.compare(candidate, self._side(original), original, self.trials)

    def check_result(
        self,
        run: Runner,
        original: Runner | None = None,
        training: bool = False,
        example_only: bool = False,
    ) -> None:
        """Compares the outputs of the very thing that is handed over.

        `original` is the user's own block, where there is one. Of an output that is random, only
        the shape and type can be compared.
        """
        graph, names = self._model.graph, instrumented.output_names(self._model.graph)
        drawn, samples = self._drawn(training)
        reference = Reference(
            Program(graph, self._model.weights),
            names,
            training,
            drawn=drawn,
            chosen={names[index] for index in heads_after_choices(graph)},
        )
        # A sampler may never return from a parameter that is not finite.
        tried = [x for x in self.trials if not (x.is_awkward and samples)]
        for name in drawn if not training else ():
            why = "they are random, so fixed functions stood in for the draws"
            self.left_out[f"the values of {name}"] = why
        self.compare(
            partial(_named, names, run),
            partial(_named, names, original) if original else self._side(reference),
            reference,
            tried[:1] if example_only else tried,
        )

    def check_approximation(self, run: Runner, judged: Sequence[Trial], limit: float) -> None:
        """Compares an approximation with the original on the `judged` trials, within `limit`.

        On the other usual inputs it need only run, and give results of the right size.
        """
        graph, names = self._model.graph, instrumented.output_names(self._model.graph)
        loose = {names[n] for n in heads_after_choices(graph)} | self._drawn(False)[0]
        reference = Reference(Program(graph, self._model.weights), names, False, loose, exact=False)
        sides = partial(_named, names, run), self._side(reference)
        self.compare(*sides, reference, [x for x in self.trials if not x.is_awkward], 1.0)
        usual = self.records
        self.compare(*sides, reference, judged, limit)
        if any(trial.is_private for trial in judged):
            self.records += [_for_repeating(x, limit) for x in usual if not x.trial.is_private]

    def _drawn(self, training: bool) -> tuple[set[str], bool]:
        """Returns the outputs that are random, and whether a sampler may be among the causes."""
        graph, names = self._model.graph, instrumented.output_names(self._model.graph)
        marks = {node: 1 for node in graph.nodes() if is_random_node(node, training)}
        random = inherited(graph.nodes(), marks)
        drawn = {name for name, head in zip(names, graph.heads) if random[head.node]}
        return drawn, any(is_sampler(node) or node.subgraphs for node in marks)

    def check_refusals(self, run: Runner, fused: Sizes) -> None:
        """Checks that the files refuse the sizes that the fused graph refuses.

        Another runtime may take what MXNet refuses. ONNX cuts a slice short, for one.
        """
        for group in fused.groups:
            size = fused.size(group[0])
            for shapes in (fused.resized(group, x) for x in (1, size - 1, size + 1) if x):
                if fused.accepts(shapes):
                    continue
                try:
                    run({k: np.resize(self.trials[0].inputs[k], x) for k, x in shapes.items()})
                except Exception:  # a runtime's errors need have no common type
                    continue
                raise Mismatch(f"it takes {shapes_text(shapes)}, which the original refuses")

    def _side(self, side: Reference) -> _Side:
        """Returns a function that runs the reference's graph in MXNet and names its results."""
        network = Network(side.program, self._ctx, side.training, static=True)
        return partial(all_results, network, side.names)

    def compare(
        self,
        candidate: _Side,
        original: _Side,
        reference: Reference,
        tried: Sequence[Trial],
        wider: float = 0.0,
    ) -> None:
        """Compares the candidate with the original on each trial, or raises Mismatch.

        A `wider` limit is for an approximation, or for another framework's gradients.
        """
        tolerance = max(TOLERANCES[self._model.dtype], wider)
        scales: dict[str, float] = {}
        self.records = []
        for trial in tried:
            if reference.training and trial.is_awkward and not trial.is_finite:
                continue  # a NaN spoils the gradients of the whole batch
            when = f"on {trial.name}" + (", in training" if reference.training else "")
            try:
                wanted = original(trial.inputs)
            except Exception as error:  # the user's own block may raise anything
                if trial is tried[0]:
                    raise ModelError(f"the original fails {when}: {summarize(error)}") from error
                self.left_out[trial.name] = "the original refuses it"
                continue
            self._note_what_is_not_finite(wanted, reference, trial)
            try:
                got = candidate(trial.inputs)
            except Exception as error:  # as may another runtime
                self._note_refusal(error, trial, when, may_refuse=trial is not tried[0])
                continue
            is_repeatable = True
            # After an infinite input a relu cell may recover, where its fused form stays NaN.
            is_infinite = trial.is_awkward and any(np.isinf(x).any() for x in trial.inputs.values())
            may_give_nan = is_infinite and self._has_cell_that_keeps_nan()
            gaps: dict[str, _Excess] = {}
            for name, right in wanted.items():
                if name not in got or _form(got[name]) != _form(right):
                    found = _form(got[name]) if name in got else "missing"
                    raise Mismatch(f"{name} is {found} {when}, and should be {_form(right)}")
                if may_give_nan or _is_spoiled_in_both(
                    got[name], right, by_row=not trial.is_awkward
                ):
                    got[name] = np.where(np.isnan(got[name]), right, got[name])
                    is_repeatable = False
                gap, scale = difference(got[name], right, finite_only=True)
                # On awkward values an infinity may be an overflow, whose edge is not exact.
                if not trial.is_awkward and (got[name] != right)[np.isinf(right)].any():
                    gap = math.inf
                # An output that saturates to nearly 0 is judged by its size on the example.
                limit = tolerance * max(scale, scales.setdefault(name, scale))
                gaps[name] = _Excess(gap, limit)
            excesses = {
                k: x for k, x in gaps.items() if x.gap > x.limit and k not in reference.drawn
            }
            for name in [each for each in excesses if each in reference.chosen]:
                if self._is_tie(name, got, wanted, reference, trial):
                    del excesses[name]
            # On the user's own example, only a flipped choice is put down to rounding.
            is_strict = trial is tried[0] and not wider
            if reference.exact and (
                not is_strict or all(_is_choice(x, reference) for x in excesses)
            ):
                excesses = self._beyond_rounding(excesses, reference, trial)
            if excesses and reference.exact and trial.is_private:
                for noise in input_noises(trial.inputs, self._side(reference)):
                    excesses = {
                        k: x for k, x in excesses.items() if x.gap > NOISE_MARGIN * noise[k]
                    }
            if excesses:
                name, (gap, limit) = next(iter(excesses.items()))
                text = f"{name} differs by {gap:.2g} {when}; the limit is {limit:.2g}"
                if not trial.is_finite and self._has_cell_that_keeps_nan():
                    text += ". A fused relu cell gives NaN from its first input that is not finite"
                raise Mismatch(text)
            self.passed[trial.name] = None
            if is_repeatable or trial is tried[0]:
                self.records.append(_record(trial, wanted, gaps, reference))

    def _has_cell_that_keeps_nan(self) -> bool:
        """Says whether the graph has a relu cell, whose fused form never recovers from a NaN."""
        return any(step.output.op == "relu" for step in find_steps(self._model.graph))

    def _note_refusal(self, error: Exception, trial: Trial, when: str, may_refuse: bool) -> None:
        """Records that a file refused a trial, or raises Mismatch if it must not.

        A file raises where it cannot follow MXNet. On the user's own values, that is a fault.
        """
        why = next((x for mark, x in _REFUSALS.items() if mark in str(error)), "")
        if not why or not may_refuse or trial.name == REAL_DATA:
            raise Mismatch(f"it fails {when}: {why or summarize(error)}") from error
        self.left_out[trial.name] = f"the file raises an error, since {why}"
        self.passed.pop(trial.name, None)

    def _is_tie(
        self, name: str, got: Results, wanted: Results, reference: Reference, trial: Trial
    ) -> bool:
        """Says whether a ranking differs from the original's only among tied scores."""
        ties = Ties(reference.program, self._ctx, trial.inputs)
        head = reference.program.graph.heads[reference.names.index(name)]
        return ties.is_as_good(head, got[name], wanted[name], TOLERANCES[self._model.dtype])

    def _beyond_rounding(
        self, excesses: dict[str, _Excess], reference: Reference, trial: Trial
    ) -> dict[str, _Excess]:
        """Returns the differences that the original's own rounding noise does not explain.

        Awkward values can magnify rounding, and rounding can flip a choice between near-ties.
        """

        def results(program: Program) -> Results:
            return self._side(reference._replace(program=program))(trial.inputs)

        tries = noises(reference.program, self._model.dtype, results, reference.training)
        while excesses and (noise := next(tries, None)):
            for name, (gap, limit) in list(excesses.items()):
                is_flipped = _is_choice(name, reference) and noise[name] > limit
                if gap <= NOISE_MARGIN * noise[name] or is_flipped:
                    del excesses[name]
        return excesses

    def _note_what_is_not_finite(self, wanted: Results, reference: Reference, trial: Trial) -> None:
        """Notes where the original gives NaN, and raises if an example's output is all NaN."""
        for name in instrumented.output_names(self._model.graph) if not reference.training else ():
            if not np.isnan(wanted[name]).any() or (trial.is_awkward and not trial.is_finite):
                continue
            weights = self._model.weights.items()
            broken = [key for key, array in weights if not np.isfinite(array).all()]
            why = f"its weight {broken[0]} is not finite" if broken else "it gives NaN there"
            if trial.name == EXAMPLE and np.isnan(wanted[name]).all():
                hint = why if broken else "give inputs that suit it, as with --input NAME=FILE.npy"
                raise ModelError(f"the original's {name} is all NaN on the example: {hint}")
            self.left_out[f"part of {name} on {trial.name}"] = f"in the original, {why}"


def _is_choice(name: str, reference: Reference) -> bool:
    """Says whether the output is a choice itself, and not something that is computed from one."""
    if name not in reference.chosen:
        return False
    head = reference.program.graph.heads[reference.names.index(name)]
    return not deciding_choice(Graph([head]))


def _is_spoiled_in_both(got: Array, wanted: Array, by_row: bool) -> bool:
    """Says whether `got` has more NaNs, but only in a result or a row where `wanted` has one too.

    oneDNN's softmax, for one, gives a NaN only in the place of a NaN, and 0 in the rest of its row.
    """
    is_nan = np.isnan(wanted)
    is_extra = np.isnan(got) & ~is_nan
    is_near = is_nan.any(axis=-1 if by_row else None, keepdims=True)
    return bool(is_extra.any() and not (is_extra & ~is_near).any())


def _record(
    trial: Trial, wanted: Results, gaps: dict[str, _Excess], reference: Reference
) -> Record:
    """Returns the record of a trial, with the limit that each output must meet when repeated."""
    limits = [
        None
        if name in reference.drawn or (name in reference.chosen and gap > limit)
        # Another CPU rounds differently, which matters where this trial magnifies rounding.
        else max(limit, (NOISE_MARGIN if reference.exact else 1) * gap)
        for name, (gap, limit) in gaps.items()
    ]
    return Record(trial, list(wanted.values()), [each.gap for each in gaps.values()], limits)


def _for_repeating(record: Record, limit: float) -> Record:
    """Returns a made-up trial of an approximation, to store in the place of the user's data.

    It was compared at a limit of 100%. It may err more than `limit`, which real data had to meet.
    """
    limits = [
        None if whole is None else max(limit * whole, 1.5 * gap)
        for whole, gap in zip(record.limits, record.gaps)
    ]
    # As an awkward trial, it is left out of the error that is reported.
    return record._replace(trial=record.trial._replace(is_awkward=True), limits=limits)


def _rewritten(rewrite: variants.Rewrite, for_training: bool, program: Program, _: bool) -> Program:
    return rewrite(program, for_training)


def _form(array: Array) -> str:
    """Returns an array's type and shape as text."""
    return f"{array.dtype.name} of shape {array.shape}"


def _named(names: Sequence[str], run: Runner, inputs: Mapping[str, Array]) -> Results:
    return dict(zip(names, run(inputs)))


def all_results(network: Trainer, names: Sequence[str], inputs: Mapping[str, Array]) -> Results:
    """Runs the network, and returns its results by name.

    In training, the results include the gradients and the running statistics.
    """
    outputs = network.run(inputs)
    gradients = {**network.gradients(), **network.input_gradients()}
    found = {name.rstrip(): x for name, x in instrumented.named(names, outputs, gradients, "")}
    return {**found, **{f"the statistic {name}": x for name, x in network.statistics().items()}}
