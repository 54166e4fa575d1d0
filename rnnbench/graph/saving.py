"""Writes a model in each format, and proves it by running the very lines that the user is shown."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping, Sequence

from .axes import BATCH, axis_names
from .checks import proof_files
from .checks.compare import TOLERANCES
from .checks.distributions import check_samplers
from .checks.kernel_options import ignored_options
from .checks.proof import Proof, Record
from .errors import CannotWrite, Mismatch, ModelError, Unsupported, summarize
from .free_batch import with_free_batch
from .mxnet_api import context
from .nodes import Array, Program, Run
from .readers.heads import head_before
from .readers.loading import Model, load
from .rewrite import variants
from .rewrite.fuse import fuse
from .shapes import annotate, symbol_of
from .sizes import Sizes, input_shapes
from .writers import FORMATS, Interface, Writer


def save(
    specs: list[dict[str, Any]], formats: list[str], folder: str, shown: str, ctx: str, seed: int
) -> dict[str, Any]:
    """Writes into `folder`, which is ours, and checks at each spec. `shown` is where it will go.

    Each format is answered with its `files`, or with a `mismatch` or a `refusal`.
    """
    try:
        conversion = _Conversion([load(spec, seed) for spec in specs], context(ctx))
        answers = {name: conversion.attempt(name, folder, shown) for name in formats}
        if conversion.records:
            contents = proof_files.contents(
                conversion.summary(specs[0]), conversion.records, folder
            )
            _write(contents, folder)
    except _CannotStore as error:
        return {"problem": str(error)}
    except (ModelError, Unsupported) as error:
        return {"refusal": str(error), "patterns": getattr(error, "patterns", None)}
    takes = conversion.interface.sizes.describe()
    return {"formats": answers, "takes": takes, "notes": conversion.notes}


class _CannotStore(Exception):
    pass


def _write(contents: Mapping[str, bytes], folder: str) -> None:
    for name, content in contents.items():
        try:
            Path(folder, name).write_bytes(content)
        except OSError as error:
            raise _CannotStore(f"cannot write {name}: {error.strerror}") from None


class _Conversion:
    def __init__(self, models: list[Model], ctx: Any) -> None:
        model, *self._swept = models
        self._ctx, self._given = ctx, model.graph
        self.notes = [*model.notes, *ignored_options(model.graph, False, ctx)]
        self.records: dict[str, list[Record]] = {}
        self._checked: dict[str, list[str]] = {}
        if not model.graph.input_names():
            raise ModelError("the graph's outputs depend on no input")
        self._adopt(model)
        if BATCH not in self._axes.values():
            self._free_the_batch()

    def _adopt(self, model: Model) -> None:
        self._model = model
        self._program = variants.fused(Program(model.graph, model.weights), False)
        graph = self._program.graph
        annotate(graph)
        inputs = sorted(graph.input_names(), key=self._given.input_names().index)
        taken, outputs = {*graph.variables()}, []
        for name in symbol_of(self._given).list_outputs():
            while name in taken:
                name += "_"
            taken.add(name)
            outputs.append(name)
        self.interface = Interface(inputs, outputs, Sizes(graph))
        self._axes = axis_names(graph, self.interface.sizes)

    def _free_the_batch(self) -> None:
        batches = (part.batch for part in fuse(self._given, False)[1] if part.batch)
        batch = next(batches, self.interface.sizes.example[self.interface.inputs[0]][0])
        if freed := with_free_batch(self._model, batch, self._ctx):
            self._adopt(freed[0])
        self.notes.append(freed[1] if freed else "The graph fixes its batch, and so do the files.")

    def attempt(self, name: str, folder: str, shown: str) -> dict[str, Any]:
        """One format's failure leaves the others."""
        try:
            return self._proved(name, folder, shown)
        except Mismatch as error:
            return {"mismatch": str(error)}
        except CannotWrite as error:
            head = head_before(self._given, error.nodes)
            return {"refusal": str(error), "head": head}
        except Unsupported as error:
            return {"refusal": str(error)}

    def _proved(self, name: str, folder: str, shown: str) -> dict[str, Any]:
        writer: Writer = FORMATS[name].load()(self._ctx)
        graph, (names, _, sizes), ctx = self._program.graph, self.interface, self._ctx
        contents = writer.contents(self._program, self.interface)
        _write(contents, folder)
        made: dict[str, Any] = {}
        try:
            exec("\n".join(writer.lines(folder, names)), made)
        except Exception as error:  # a runtime's errors need have no common type
            raise Unsupported(f"its runtime cannot load it: {summarize(error)}") from None

        def run(inputs: Mapping[str, Array]) -> Sequence[Array]:
            return writer.call(made, {each: inputs[each] for each in names})

        proof = Proof(self._model, ctx)
        proof.keep_to(sizes)
        proof.check_new_sizes(graph)
        proof.check_rewrite(False, False, writer.in_memory)
        proof.check_result(run)
        swept = [
            x
            for x in self._swept
            if writer.runs_in_mxnet or sizes.is_free_at(input_shapes(x.graph))
        ]
        for model in swept:
            Proof(model, ctx, example_only=True).check_result(run)
        checked = [*proof.passed, *(["the swept sizes"] if swept else [])]
        if check_samplers(graph, ctx, writer.in_memory):
            checked.append("its samplers' distributions")
        if not writer.runs_in_mxnet:
            proof.check_refusals(run, sizes)
            checked += self._against_the_fused_graph(run, proof.sizes)
        self.records[name], self._checked[name] = proof.records, checked
        return {
            "files": list(contents),
            "lines": writer.lines(shown, names),
            "checked": checked,
        }

    def _against_the_fused_graph(self, run: Run, original: Sizes) -> list[str]:
        """At the lengths that only the fused graph takes, it is what another runtime must match."""
        graph, weights = self._program
        if all(axis in original.free_axes() for axis in self.interface.sizes.free_axes()):
            return []
        proof = Proof(replace(self._model, graph=graph, weights=weights, data={}), self._ctx)
        proof.trials[1:] = [each for each in proof.trials if not original.accepts(each.shapes)]
        proof.check_result(run)
        return ["other lengths, against the fused graph"] if proof.trials[1:] else []

    def summary(self, spec: Mapping[str, Any]) -> proof_files.Summary:
        graph, (inputs, outputs, sizes) = self._program.graph, self.interface
        notes = list(self.notes)
        if any(x.op == "Dropout" or (x.op == "RNN" and x.number("p")) for x in self._given.nodes()):
            notes.append("The files are for inference, where dropout does nothing.")
        shapes = {
            k: [self._axes.get((k, n), x) for n, x in enumerate(sizes.example[k])] for k in inputs
        }
        return proof_files.Summary(
            original=Path(spec["graph"]).name,
            inputs={name: (graph.variables()[name].dtype, shapes[name]) for name in inputs},
            outputs=dict(zip(outputs, (head.op for head in self._given.heads))),
            checked=self._checked,
            notes=notes,
            tolerance=TOLERANCES[self._model.dtype],
        )
