"""Writes a model in each format, and checks it by running the lines that the user is shown."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence, cast

import numpy as np

from rnnbench.base.accuracy import DEFAULT_MAX_ERROR, TOLERANCES
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch, ModelError, Unsupported, summarize
from rnnbench.base.mxnet_api import context

from ..checks import check_files
from ..checks.format_check import FormatCheck
from ..checks.kernel_options import ignored_options
from ..checks.predictor_check import check_loads
from ..checks.verifier import Record, Verifier
from ..ir.asserted_sizes import size_notes
from ..ir.axes import BATCH, axis_names
from ..ir.errors import CannotWrite
from ..ir.inputs import valid_ranges
from ..ir.nodes import Axis, Program, Runner
from ..ir.shapes import annotate, symbol_of
from ..ir.sizes import Sizes
from ..readers.heads import head_before
from ..readers.loading import Model, load, type_sensitive_node
from ..rewrite import variants
from ..rewrite.free_batch import with_free_batch
from ..rewrite.fuse import fuse
from ..runtime.memory import bytes_to_convert
from ..runtime.network import Network
from ..writers import FORMATS, IN_PROGRESS, Interface, Writer, predictor_files

if TYPE_CHECKING:
    from ..checks.int8 import Int8Choice


def save(
    specs: list[dict[str, Any]],
    formats: list[str],
    folder: str,
    shown: str,
    ctx: str,
    seed: int,
    max_error: float = DEFAULT_MAX_ERROR,
    free_bytes: float = math.inf,
    version: str = "",
    is_live: bool = False,
) -> dict[str, Any]:
    """Converts the model to each format, and checks the files at each spec's shapes.

    The files are written into `folder`, which is ours, and `shown` is where they will go.
    `is_live` says that the saved model was made from an object in the user's own program.
    Each format is answered with its `files`, or with a `mismatch` or a `refusal`.
    """
    try:
        models = [load(spec, seed) for spec in specs]
        for model in models:
            _check_memory(model, "torch" in formats, free_bytes)
        conversion = _Conversion(models, context(ctx), max_error, is_live)
        answers = {name: conversion.attempt(name, folder, shown) for name in formats}
        shared = conversion.shared_files(specs[0], folder, version)
        _write(shared, folder)
    except _CannotStore as error:
        return {"problem": str(error)}
    except (ModelError, Unsupported) as error:
        return {"refusal": str(error), "patterns": getattr(error, "patterns", None)}
    return {"formats": answers, "files": list(shared), "notes": conversion.notes}


def _check_memory(model: Model, training: bool, free_bytes: float) -> None:
    weights = sum(each.size for each in model.weights.values())
    needed = bytes_to_convert(model.graph, weights, np.dtype(model.dtype).itemsize, training)
    if needed > free_bytes:
        raise ModelError(
            f"checking the model at these shapes needs about {needed / 2**30:,.1f} GB of memory, "
            f"and {free_bytes / 2**30:,.1f} GB is free; give smaller inputs, since free sizes stay "
            "free"
        )


class _CannotStore(Exception):
    pass


def _write(contents: Mapping[str, bytes], folder: str) -> None:
    for name, content in contents.items():
        try:
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        except OSError as error:
            raise _CannotStore(f"cannot write {name}: {error.strerror}") from None


class _Form(NamedTuple):
    """The fused graph for one mode, and what it takes."""

    program: Program
    interface: Interface
    axes: dict[Axis, str]


class _Conversion:
    def __init__(self, models: list[Model], ctx: Any, max_error: float, is_live: bool) -> None:
        self._max_error, self._is_live = max_error, is_live
        self._model, *swept = models
        self._ctx, self._given = ctx, self._model.graph
        self.notes = [*self._model.notes, *ignored_options(self._given, False, ctx)]
        self._swept = [x for x in swept if x.graph.input_names() == self._given.input_names()]
        if len(self._swept) < len(swept):
            self.notes.append(
                "Not checked: some swept sizes, since the saved initial states fit only one batch, "
                "and become inputs at the others."
            )
        self.records: dict[str, list[Record]] = {}
        self._checked: dict[str, list[str]] = {}
        self._forms: dict[str, _Form] = {}
        """The graph of each format that passed its checks."""
        if not self._given.input_names():
            raise ModelError("the graph's outputs depend on no input")
        self._original: Runner | None = None
        """Runs the user's own graph on a batch piece by piece. None unless the batch was freed."""
        self._inference = self._form(False)
        if BATCH not in self._inference.axes.values():
            self._free_the_batch()
            self._inference = self._form(False)
        self.notes += size_notes(self._inference.program.graph, self._inference.interface.sizes)

    def _form(self, for_training: bool) -> _Form:
        """Fuses the graph for training or for inference, and works out its inputs and outputs."""
        program = variants.fused(Program(self._model.graph, self._model.weights), for_training)
        graph = program.graph
        annotate(graph)
        order = [*(self._model.predictor.fields if self._model.predictor else ())]
        inputs = sorted(graph.input_names(), key=[*order, *self._given.input_names()].index)
        taken, outputs = {*graph.variables()}, []
        for name in symbol_of(self._given).list_outputs():
            while name in taken:
                name += "_"
            taken.add(name)
            outputs.append(name)
        interface = Interface(inputs, outputs, Sizes(graph), self._model.losses)
        return _Form(program, interface, axis_names(graph, interface.sizes))

    def _free_the_batch(self) -> None:
        """Takes a model with a free batch in place of a fixed one, if the results still match."""
        inputs, _, sizes, *_ = self._inference.interface
        batches = (part.batch for part in fuse(self._given, False)[1] if part.batch)
        batch = next(batches, sizes.example[inputs[0]][0])
        given = Program(self._given, self._model.weights)
        if not (freed := with_free_batch(given, batch)):
            axes = ((k, n) for k, shape in sizes.example.items() for n in range(len(shape)))
            fixed = [axis for axis in axes if axis not in sizes.free_axes()]
            if any(axis[1] == 0 or sizes.size(axis) == batch for axis in fixed):
                self.notes.append("The graph fixes its batch, and so do the files.")
            return
        model = replace(self._model, graph=freed.graph)
        original = freed.piece_by_piece(Network(given, self._ctx, False).run)
        run = Network(Program(model.graph, model.weights), self._ctx, False).run
        try:
            Verifier(model, self._ctx).check_result(run, original)
        except Mismatch as error:
            self.notes.append(f"The batch stays at {batch}, since with a free one {error}.")
            return
        self._model, self._original = model, original
        self.notes.append(
            f"The graph fixed its batch at {batch}. It is now free, and other batches were "
            "compared with the original, run piece by piece."
        )

    def attempt(self, name: str, folder: str, shown: str) -> dict[str, Any]:
        """Writes and checks one format. A failure is returned, so that the other formats go on."""
        try:
            _write({IN_PROGRESS: name.encode()}, folder)
            return self._proved(name, folder, shown)
        except Mismatch as error:
            return {"mismatch": self._with_likely_cause(error)}
        except CannotWrite as error:
            head = head_before(self._given, error.nodes)
            return {"refusal": str(error), "head": head}
        except Unsupported as error:
            return {"refusal": self._with_likely_cause(error)}
        except (_CannotStore, ModelError):
            raise
        except Exception as error:  # a fault of ours, or of a runtime
            return {"refusal": summarize(error)}
        finally:
            Path(folder, IN_PROGRESS).unlink(missing_ok=True)

    def _with_likely_cause(self, error: Exception) -> str:
        """Returns the error's text, with its likely cause if one is known.

        Runtimes differ on fractions of integers, and on weights that training has spoiled.
        """
        causes, variables = [], self._given.variables()
        for given in map(variables.__getitem__, self._given.input_names()):
            if "int" in given.dtype and (node := type_sensitive_node(self._given, given)):
                causes.append(
                    f"{node.name} ({node.op}) computes in {given.dtype}, as {given.name} is"
                )
        weights = self._model.weights.items()
        causes += [f"The weight {name} holds a NaN" for name, x in weights if np.isnan(x).any()]
        return ". ".join([str(error).rstrip("."), *causes[:1]])

    def _proved(self, name: str, folder: str, shown: str) -> dict[str, Any]:
        """Writes one format and checks it, and returns its files, usage lines and checks."""
        writer: Writer = FORMATS[name].load()(self._ctx)
        form = self._form(True) if writer.trains else self._inference
        names = form.interface.inputs
        if extra := set(names) - set(self._inference.interface.inputs):
            raise Unsupported(f"only training reads its input {min(extra)}")
        predictor = self._model.predictor
        if predictor and not writer.runs_in_mxnet:
            predictor_files.check_leaves_mxnet(predictor)
        choice = self._choose_parts(writer) if FORMATS[name].is_approximate else None
        made: dict[str, Any] = {}

        def write(interface: Interface) -> dict[str, bytes]:
            contents = writer.contents(form.program, interface)
            if predictor and writer.runs_in_mxnet:
                contents.update(predictor_files.for_mxnet(predictor, form.program, names))
            _write(contents, folder)
            try:
                exec("\n".join(writer.lines(folder, names)), made)
            except Exception as error:  # a runtime's errors need have no common type
                raise Unsupported(f"its runtime cannot load it: {summarize(error)}") from None
            return contents

        def run(inputs: Mapping[str, Array]) -> Sequence[Array]:
            return writer.call(made, {each: inputs[each] for each in names})

        contents = write(form.interface)
        check = FormatCheck(self._model, self._ctx, writer, form.program, form.interface.sizes, run)
        if choice:
            longest = cast(Any, writer).longest
            check.approximate(choice.trials, self._max_error, longest)
            self.notes += choice.sentences()
            self.notes += [
                f"In int8, axis {axis} of {name} may be {most:,} at most: the longest that was "
                f"tried and kept within {100 * self._max_error:g}%."
                for (name, axis), most in longest.items()
            ]
        else:
            check.exact(self._swept, self._original)
        if writer.trains and (cause := check.why_untrainable()):
            sentence = f"The PyTorch module is for inference only, and raises in training: {cause}."
            write(form.interface._replace(untrainable=sentence))
            check.again(self._original)
            self.notes.append(sentence)
        if predictor and self._is_live and not writer.runs_in_mxnet:
            _write(self._predictor_files([name]), folder)
            check_loads(folder)
            check.checked.append("loading the predictor without MXNet")
        self.records[name], self._checked[name] = check.records, check.checked
        self.notes += [note for note in check.notes if note not in self.notes]
        self._forms[name] = form
        return {
            "files": list(dict.fromkeys(Path(each).parts[0] for each in contents)),
            "lines": predictor_files.lines(shown, name)
            if predictor
            else writer.lines(shown, names),
            "checked": self._checked[name],
            "takes": form.interface.sizes.describe(),
        }

    def _choose_parts(self, writer: Any) -> Int8Choice:
        """Chooses what int8 keeps in float32 and tells the writer, or raises Mismatch."""
        from ..checks.int8 import Int8Choice  # it loads ONNX Runtime

        choice = Int8Choice(self._model, self._ctx, self._max_error)
        if problem := choice.problem():
            raise Mismatch(problem)
        writer.kept, writer.longest = choice.kept, choice.longest_sizes()
        return choice

    def shared_files(self, spec: Mapping[str, Any], folder: str, version: str) -> dict[str, bytes]:
        """Makes the files that go with all the formats that passed their checks."""
        if not self.records:
            return {}
        found = check_files.contents(self._summary(spec, version), self.records, folder)
        return {**found, **self._predictor_files(list(self.records.keys() - {"mxnet"}))}

    def _predictor_files(self, formats: list[str]) -> dict[str, bytes]:
        if not (self._model.predictor and formats):
            return {}
        (graph, _), interface, _ = self._inference
        return predictor_files.without_mxnet(
            self._model.predictor, graph, interface.inputs, formats
        )

    def _summary(self, spec: Mapping[str, Any], version: str) -> check_files.Summary:
        graph, (inputs, outputs, sizes, *_) = (
            self._inference.program.graph,
            self._inference.interface,
        )
        notes = list(self.notes)
        if any(x.op == "Dropout" or (x.op == "RNN" and x.number("p")) for x in self._given.nodes()):
            fixed = [name for name, form in self._forms.items() if form is self._inference]
            notes += [
                f"The {x} files are for inference, where dropout does nothing." for x in fixed
            ]

        def size(axis: Axis) -> object:
            """Returns an axis's name if its size is free, or else the size.

            A size counts as free only if it is free in every format.
            """
            is_free = all(axis in form.axes for form in self._forms.values())
            return self._inference.axes.get(axis, sizes.size(axis)) if is_free else sizes.size(axis)

        shapes = {k: [size((k, n)) for n, _ in enumerate(sizes.example[k])] for k in inputs}
        return check_files.Summary(
            version=version,
            original=Path(spec["graph"]).name,
            digests={
                Path(path).name: spec["digests"][path]
                for path in (spec["graph"], spec["weights"])
                if path
            },
            vocabularies={
                k: x.high + 1
                for k, x in valid_ranges(graph).items()
                if x.meaning == "token ids" and not x.low
            },
            inputs={name: (graph.variables()[name].dtype, shapes[name]) for name in inputs},
            outputs=dict(zip(outputs, (head.op for head in self._given.heads))),
            checked=self._checked,
            notes=notes,
            tolerance=TOLERANCES[self._model.dtype],
        )
