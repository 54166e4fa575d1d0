"""Writes a variant's files, and checks them by running the very lines that the user is shown."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from ..frameworks.mxnet_adapter import context, gluon_array, mx
from ..task import Array
from . import checking, variants
from .loading import Model, load
from .randomness import make_repeatable
from .shapes import symbol_of
from .variants import Program

GRAPH, WEIGHTS, ONNX = "fused-symbol.json", "fused-0000.params", "model.onnx"
_RESTORE_BOOL = "import numpy; numpy.bool = bool  # MXNet needs this under NumPy 1.24 and later"


class _MxnetFiles:
    def __init__(self, ctx: str) -> None:
        self._ctx = context(ctx)

    def write(self, program: Program, folder: str) -> None:
        symbol = symbol_of(program.graph)
        auxiliary = set(symbol.list_auxiliary_states())
        arrays = {
            ("aux:" if name in auxiliary else "arg:") + name: gluon_array(array, mx.cpu())
            for name, array in program.weights.items()
            if name in program.graph.variables()
        }
        symbol.save(os.path.join(folder, GRAPH))
        mx.nd.save(os.path.join(folder, WEIGHTS), arrays)

    def lines(self, folder: str, names: list[str]) -> list[str]:
        graph, weights = (_literal(os.path.join(folder, each)) for each in (GRAPH, WEIGHTS))
        ctx = f", ctx=mx.{self._ctx}" * (self._ctx != mx.cpu())
        return [
            *[_RESTORE_BOOL] * (np.lib.NumpyVersion(np.__version__) >= "1.24.0"),
            "import mxnet as mx",
            f"net = mx.gluon.SymbolBlock.imports({graph}, {_literal(names)}, {weights}{ctx})",
            "net.hybridize(static_alloc=True, static_shape=True)",
        ]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        outputs = made["net"](*(gluon_array(each, self._ctx) for each in inputs.values()))
        return [x.asnumpy() for x in (outputs if isinstance(outputs, list) else [outputs])]


class _OnnxFile:
    def __init__(self, open_axes: Mapping[str, list[int]]) -> None:
        self._open_axes = open_axes

    def write(self, program: Program, folder: str) -> None:
        from .onnx_export import export

        with open(os.path.join(folder, ONNX), "wb") as file:
            file.write(export(program, self._open_axes))

    def lines(self, folder: str, names: list[str]) -> list[str]:
        path = _literal(os.path.join(folder, ONNX))
        return [
            "import onnxruntime",
            f'session = onnxruntime.InferenceSession({path}, providers=["CPUExecutionProvider"])',
        ]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        return list(made["session"].run(None, inputs))


def _literal(value: Any) -> str:
    """Text, or a list of it, as Python reads it."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else ascii(value)


def save(
    specs: list[dict[str, Any]], as_onnx: bool, folder: str, shown: str, ctx: str, seed: int
) -> dict[str, Any]:
    """Writes into `folder`, which is ours, and checks at each spec. `shown` is where it will go."""
    models = [load(spec, seed) for spec in specs]
    first = models[0]
    program = variants.fused(Program(first.graph, first.weights), False)
    names = program.graph.input_names()
    names.sort(key=first.graph.input_names().index)
    shapes = {name: [x.graph.variables()[name].out().shape for x in models] for name in names}
    open_axes = {
        name: [axis for axis, sizes in enumerate(zip(*each)) if len(set(sizes)) > 1]
        for name, each in shapes.items()
    }
    files = _OnnxFile(open_axes) if as_onnx else _MxnetFiles(ctx)
    files.write(program, folder)

    def runner(place: str) -> checking.Runner:
        made: dict[str, Any] = {}
        exec("\n".join(files.lines(place, names)), made)
        return lambda inputs: (files.call(made, {name: inputs[name] for name in names}), {})

    run = runner(folder)
    with tempfile.TemporaryDirectory() as other:
        if make_repeatable(program.graph, False):
            # Samples cannot be compared, so a copy with stand-ins is. The files must still run.
            run(first.inputs())
            names = [name for name in names if name in program.graph.variables()]
            files.write(program, other)
            run = runner(other)
        problems = (_disagreement(model, run, ctx) for model in models)
        problem = next(filter(None, problems), "")
    return {
        "problem": problem,
        "lines": files.lines(shown, list(shapes)),
        "shapes": {
            name: ["any" if axis in open_axes[name] else x for axis, x in enumerate(each[0])]
            for name, each in shapes.items()
        },
    }


def _disagreement(model: Model, run: Callable[..., Any], ctx: str) -> str:
    graph, names = model.graph.copy(), checking.output_names(model.graph)
    make_repeatable(graph, False)
    original = checking.mxnet_runner(Program(graph, model.weights), context(ctx), False)
    got, wanted = (checking.on_each_draw(model, each, names) for each in (run, original))
    return checking.disagreement(got, wanted, model.dtype)
