"""All the checks of one format's files, and the names of what they compared."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence, cast

from rnnbench.base.errors import ModelError

from ..ir.nodes import Axis, Program, Runner
from ..ir.sizes import Sizes, input_shapes
from ..readers.live import OTHER_IN_TRAINING
from ..readers.loading import Model
from ..writers import TrainingWriter, Writer
from .distributions import check_samplers
from .kernel_options import ignored_options
from .training import check_training
from .trials import Trial
from .verifier import Record, Verifier


class FormatCheck:
    """Compares one format's files with the original.

    `run` calls the files, which were written from `program` and take `sizes`.
    """

    def __init__(
        self, model: Model, ctx: Any, writer: Writer, program: Program, sizes: Sizes, run: Runner
    ) -> None:
        self._model, self._ctx, self._writer = model, ctx, writer
        self._program, self._sizes, self._run = program, sizes, run
        self.records: list[Record] = []
        """The trials of `run`."""
        self.checked: list[str] = []
        self.notes: list[str] = []
        self._verifier = Verifier(model, ctx)
        self._verifier.keep_to(sizes)
        self._verifier.check_rewrite(writer.trains, False, writer.in_memory)

    def exact(self, swept: Sequence[Model], original: Runner | None) -> None:
        """Checks a format that must give the original's results, at each shape of a sweep.

        `original` runs what the user gave, where the model's graph is not that.
        """
        verifier, writer = self._verifier, self._writer
        verifier.check_result(self._run, original)
        swept = [
            x
            for x in swept
            if writer.runs_in_mxnet or self._sizes.is_free_at(input_shapes(x.graph))
        ]
        for model in swept:
            Verifier(model, self._ctx, example_only=True).check_result(self._run)
        self.records = verifier.records
        self.checked = [*verifier.passed, *(["the swept sizes"] if swept else [])]
        self._check_samplers()
        if not writer.runs_in_mxnet:
            verifier.check_refusals(self._run, self._sizes)
            self._against_the_fused_graph()
        self.notes += verifier.not_checked()

    def approximate(
        self, judged: Sequence[Trial], limit: float, longest: Mapping[Axis, int]
    ) -> None:
        """Checks a format that may err, such as int8.

        The same graph in float32 has passed as exact. The files must be within `limit` on the
        `judged` trials. They refuse any size past `longest`, so such trials are left out.
        """
        self._verifier.trials = [
            trial
            for trial in self._verifier.trials
            if all(trial.shapes[name][axis] <= most for (name, axis), most in longest.items())
        ]
        self._verifier.check_approximation(self._run, judged, limit)
        self._verifier.check_refusals(self._run, self._sizes)
        self.records = self._verifier.records
        self.checked = [f"{judged[0].name}, within {100 * limit:g}%"]
        self._check_samplers()

    def _check_samplers(self) -> None:
        if check_samplers(self._program.graph, self._ctx, self._writer.in_memory):
            self.checked.append("its samplers' distributions")

    def _against_the_fused_graph(self) -> None:
        """Compares the files with the fused graph, at lengths that the original does not take.

        At those lengths, the fused graph is the only reference for another runtime.
        """
        (graph, weights), original = self._program, self._verifier.sizes
        if original.accepts(self._sizes.distinct):
            return
        verifier = Verifier(replace(self._model, graph=graph, weights=weights, data={}), self._ctx)
        verifier.trials[1:] = [
            each for each in verifier.trials if not original.accepts(each.shapes)
        ]
        verifier.check_result(self._run)
        if len(verifier.trials) > 1:
            self.checked.append("other lengths, against the fused graph")

    def why_untrainable(self) -> str:
        """Checks training, and returns why it fails, or an empty text if it passes."""
        graph = self._model.graph
        if any(OTHER_IN_TRAINING in node.attrs for node in graph.variables().values()):
            return "the original computes something else in training, or cannot run in it"
        if any(node.flag("sparse_grad") for node in graph.nodes()):
            return "MXNet updates only the used rows of a sparse_grad table, and PyTorch every row"
        try:
            make = cast(TrainingWriter, self._writer).trainer
            check_training(self._verifier, self._model, self._ctx, make)
        except ModelError as error:
            has_prelu = any(node.attrs.get("act_type") == "prelu" for node in graph.nodes())
            return str(error).rstrip(".") + ". MXNet's own gradient of a PReLU is wrong" * has_prelu
        self.checked.append("SGD steps in training")
        for warning in ignored_options(graph, True, self._ctx):
            self.notes.append(f"{warning.partition(', in the original')[0]}. PyTorch applies it.")
        return ""

    def again(self, original: Runner | None) -> None:
        """Checks the files again, after they were written anew to refuse training."""
        self._verifier.check_result(self._run, original)
