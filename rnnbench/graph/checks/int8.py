"""Chooses the parts of a model that int8 may take, and measures what that costs."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from rnnbench.base.accuracy import difference, error_text
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..ir.nodes import Axis, Value
from ..ir.shapes import annotate
from ..ir.sizes import Sizes
from ..readers.loading import Model
from ..rewrite import variants
from ..runtime.network import Network
from ..writers.onnx_file import LARGEST_STATE, export, open_files, runner
from ..writers.onnx_ops.translator import Int8Parts
from . import instrumented
from .choices import deciding_choice, is_choice
from .int8_lengths import longest_sizes
from .trials import Trial, real_trials

_SCORES = ("softmax", "log_softmax", "SoftmaxActivation", "FullyConnected")
_LISTED = 4


class Accuracy(NamedTuple):
    errors: dict[str, float]
    """By output: the largest difference over the largest element, in the worst call."""
    changes: dict[str, tuple[int, int]]
    """How often the top class changed, and out of how many, for each output of scores."""

    @property
    def worst(self) -> float:
        return max(self.errors.values())


class Int8Choice:
    """Keeps the most sensitive parts in float32 until the error is within the limit.

    If that would leave no part in int8, none is kept for its sensitivity, and `accuracy` shows
    that the limit is missed.
    """

    def __init__(self, model: Model, ctx: Any, limit: float) -> None:
        self._ctx = ctx
        self._limit, self._is_real = limit, bool(model.data or model.arrays)
        source = "your data" if self._is_real else "made-up values"
        self.trials = [
            Trial(source, model.inputs(n), is_private=self._is_real)
            for n in range(instrumented.DRAWS)
        ]
        self.trials += real_trials(model, Sizes(model.graph)) if model.data else []
        original, _ = instrumented.checked_program(model, variants.original, False, inner=False)
        self.program, self.names = instrumented.checked_program(
            model, variants.fused, False, inner=False
        )
        self._heads, run = original.graph.heads, Network(original, ctx, False).run
        self._wanted = [run(trial.inputs) for trial in self.trials]
        self.titles: dict[Any, str] = {}
        self._large = [
            name
            for name in model.graph.input_names()
            if any((np.abs(x.inputs[name]) > LARGEST_STATE).any() for x in self.trials)
        ]
        """The inputs with values too large for a cell's state, which count as unbounded."""
        self._sensitive: list[Any] = []
        self.accuracy = self._measure(())
        if self.titles and (choice := deciding_choice(model.graph)):
            raise Unsupported(
                f"an output is computed from the choice at {choice}, which int8's error can flip"
            )
        if self.accuracy.worst > limit and len(self.titles) > 1:
            self._keep_the_most_sensitive()

    @property
    def kept(self) -> list[Any]:
        """Returns the inputs and the parts that stay in float32."""
        return [*self._large, *self._sensitive]

    def _keep_the_most_sensitive(self) -> None:
        alone = {key: self._measure(self.titles.keys() - {key}).worst for key in self.titles}
        ranked = sorted(alone, key=alone.__getitem__, reverse=True)
        for count in range(1, len(ranked)):
            if (accuracy := self._measure(ranked[:count])).worst <= self._limit:
                self._sensitive, self.accuracy = ranked[:count], accuracy
                return

    def _measure(self, kept: Iterable[Any]) -> Accuracy:
        """Returns the accuracy on the trials with the `kept` parts in float32, the rest in int8."""
        parts = Int8Parts([*self._large, *kept], self.titles)
        run = runner(open_files(export(self.program, int8=parts)))
        results = [run(trial.inputs) for trial in self.trials]
        # The first draws of real data are one batch shifted about, which is no held-out sample.
        counted = slice(0, 1 if self._is_real else None)
        if self.trials[instrumented.DRAWS :]:
            counted = slice(instrumented.DRAWS, None)
        errors, changes = {}, {}
        for n, (name, head) in enumerate(zip(self.names, self._heads)):
            if is_choice(head):
                continue  # it is fixed here, and its scores are measured in its place
            pairs = [(got[n], right[n]) for got, right in zip(results, self._wanted)]
            errors[name] = max(difference(*pair, finite_only=True).error for pair in pairs)
            if (axis := _class_axis(head)) is not None:
                changes[name] = _top_changes(pairs[counted], axis)
        return Accuracy(errors, changes)

    def longest_sizes(self) -> dict[Axis, int]:
        """Returns the largest tried size within the error limit, for each free size but batch."""
        if not self.titles:
            return {}
        exact = Network(self.program, self._ctx, False).run
        run = runner(open_files(export(self.program, int8=Int8Parts(self.kept))))

        def meets_limit(inputs: Mapping[str, Array]) -> bool:
            errors = (
                difference(got, wanted, finite_only=True).error
                for head, got, wanted in zip(self._heads, run(inputs), exact(inputs))
                if not is_choice(head)
            )
            return max(errors) <= self._limit

        annotate(self.program.graph)
        return longest_sizes(self.program.graph, [x.inputs for x in self.trials], meets_limit)

    def problem(self) -> str:
        """Returns a message if the error is past the limit, or else an empty text."""
        name = max(self.accuracy.errors, key=self.accuracy.errors.__getitem__)
        if self.accuracy.worst <= self._limit:
            return ""
        return (
            f"in int8, {name} errs by {error_text(self.accuracy.worst)}, and keeping parts in "
            f"float32 does not bring that within {100 * self._limit:g}%; see --max-error"
        )

    def sentences(self) -> Iterator[str]:
        """Yields notes for the user on int8's errors, and on what stays in float32."""
        if not self.titles:
            yield "No large part has a bounded input, as int8 needs, so all stay in float32."
            yield f"It errs by {error_text(self.accuracy.worst)}."
            return
        source = "your data" if self._is_real else "made-up inputs"
        errors, changes = self.accuracy
        for name in sorted(errors, key=errors.__getitem__, reverse=True)[:_LISTED]:
            error = error_text(errors[name])
            changed, count = changes.get(name, (0, 0))
            classes = f", and its top class changes in {changed:,} of {count:,}" if count else ""
            yield f"In int8, on {source}, {name} errs by up to {error}{classes}."
        if self._sensitive:
            titles = ", ".join(self.titles[key] for key in self._sensitive)
            yield f"To stay within {100 * self._limit:g}%, these stay in float32: {titles}."
        if not self._is_real:
            yield "To measure that on your own inputs, give --data FILE.npz."


def _class_axis(head: Value) -> int | None:
    """Returns the axis of the classes, if the value holds scores."""
    while head.op in ("BlockGrad", "_copy"):
        head = head.inputs[0]
    axis = 1 if head.node.attrs.get("mode") == "channel" else head.node.integer("axis", -1)
    return axis if head.op in _SCORES and head.shape[axis] > 1 else None


def _top_changes(pairs: Sequence[tuple[Array, Array]], axis: int) -> tuple[int, int]:
    """Returns how often the top class differs within the pairs, and out of how many."""
    changed = np.concatenate([(a.argmax(axis) != b.argmax(axis)).ravel() for a, b in pairs])
    return int(changed.sum()), changed.size
