"""Writes a variant's files, and checks them by running the very lines that the user is shown."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from ..frameworks.mxnet_adapter import context, gluon_array, mx
from ..task import Array
from . import variants
from .distributions import check_samplers
from .loading import load
from .network import Network
from .proof import Mismatch, Proof, Run
from .reading import PARAMS_MAGIC
from .shapes import symbol_of
from .sizes import Axis, Sizes, input_shapes, shapes_text
from .trials import Trial
from .variants import Program

GRAPH, WEIGHTS, ONNX = "fused-symbol.json", "fused-0000.params", "model.onnx"
_RESTORE_BOOL = "import numpy; numpy.bool = bool  # MXNet needs this under NumPy 1.24 and later"


class _MxnetFiles:
    def __init__(self, ctx: str) -> None:
        self._ctx = context(ctx)

    def contents(self, program: Program) -> dict[str, bytes]:
        symbol = symbol_of(program.graph)
        auxiliary = set(symbol.list_auxiliary_states())
        arrays = {
            ("aux:" if name in auxiliary else "arg:") + name: array
            for name, array in program.weights.items()
            if name in program.graph.variables()
        }
        return {GRAPH: symbol.tojson().encode(), WEIGHTS: _params_file(arrays)}

    def lines(self, folder: str, names: list[str]) -> list[str]:
        graph, weights = (_literal(str(Path(folder, each))) for each in (GRAPH, WEIGHTS))
        ctx = "" if self._ctx == mx.cpu() else f", ctx=mx.{self._ctx}"
        lines = [_RESTORE_BOOL] if np.lib.NumpyVersion(np.__version__) >= "1.24.0" else []
        return [
            *lines,
            "import mxnet as mx",
            f"net = mx.gluon.SymbolBlock.imports({graph}, {_literal(names)}, {weights}{ctx})",
            "net.hybridize(static_alloc=True, static_shape=True)",
        ]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        outputs = made["net"](*(gluon_array(each, self._ctx) for each in inputs.values()))
        return [x.asnumpy() for x in (outputs if isinstance(outputs, list) else [outputs])]

    def in_memory(self, program: Program) -> Run:
        return Network(program, self._ctx, False, static=True).run

    def free_axes(self, sizes: Sizes) -> list[Axis]:
        return sizes.free_axes()

    def check_refusals(self, run: Run, sizes: Sizes, example: Trial) -> None:
        """The file is the graph, and so refuses what the graph does."""


def _params_file(arrays: Mapping[str, Array]) -> bytes:
    """What `mx.nd.save` writes. That would not say why a write failed, as on a full disk."""
    count = struct.pack("<Q", len(arrays))
    records = [gluon_array(x, mx.cpu()).__getstate__()["handle"] for x in arrays.values()]
    names = [struct.pack("<Q", len(name)) + name for name in map(str.encode, arrays)]
    return b"".join([PARAMS_MAGIC, bytes(8), count, *records, count, *names])


class _OnnxFile:
    def __init__(self, swept: list[Axis]) -> None:
        self._swept = swept

    def contents(self, program: Program) -> dict[str, bytes]:
        from .onnx_export import export

        names = program.graph.input_names()
        open_axes = {name: [axis for its, axis in self._swept if its == name] for name in names}
        return {ONNX: export(program, open_axes)}

    def lines(self, folder: str, names: list[str]) -> list[str]:
        path = _literal(str(Path(folder, ONNX)))
        return [
            "import onnxruntime",
            f'session = onnxruntime.InferenceSession({path}, providers=["CPUExecutionProvider"])',
        ]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        return list(made["session"].run(None, inputs))

    def in_memory(self, program: Program) -> Run:
        from ..frameworks.onnxruntime_adapter import open_session

        made, names = (
            {"session": open_session(self.contents(program)[ONNX], 1)},
            program.graph.input_names(),
        )
        return lambda inputs: self.call(made, {name: inputs[name] for name in names})

    def free_axes(self, sizes: Sizes) -> list[Axis]:
        return [axis for axis in self._swept if axis[0] in sizes.example]

    def check_refusals(self, run: Run, sizes: Sizes, example: Trial) -> None:
        """ONNX cuts a slice short where MXNet refuses it, so an open axis may take too much."""
        for group in (x for x in sizes.groups if set(x) <= set(self._swept)):
            size = sizes.size(group[0])
            for shapes in (sizes.resized(group, x) for x in (1, size - 1, size + 1) if x):
                if sizes.accepts(shapes):
                    continue
                try:
                    run({name: np.resize(example.inputs[name], x) for name, x in shapes.items()})
                except Exception:  # ONNX Runtime's errors have no common type
                    continue
                raise Mismatch(f"it takes {shapes_text(shapes)}, which the original refuses")


def _literal(value: Any) -> str:
    """Text, or a list of it, as Python reads it."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else ascii(value)


def save(
    specs: list[dict[str, Any]], as_onnx: bool, folder: str, shown: str, ctx: str, seed: int
) -> dict[str, Any]:
    """Writes into `folder`, which is ours, and checks at each spec. `shown` is where it will go."""
    models = [load(spec, seed) for spec in specs]
    first, measured = models[0], [input_shapes(model.graph) for model in models]
    program = variants.fused(Program(first.graph, first.weights), False)
    names = sorted(program.graph.input_names(), key=first.graph.input_names().index)
    swept = [
        (name, axis)
        for name, shape in measured[0].items()
        for axis in range(len(shape))
        if any(each[name][axis] != shape[axis] for each in measured)
    ]
    files = _OnnxFile(swept) if as_onnx else _MxnetFiles(ctx)
    for name, content in files.contents(program).items():
        try:
            Path(folder, name).write_bytes(content)
        except OSError as error:
            return {"problem": f"cannot write {name}: {error.strerror}"}
    made: dict[str, Any] = {}
    exec("\n".join(files.lines(folder, names)), made)

    def run(inputs: Mapping[str, Array]) -> Sequence[Array]:
        return files.call(made, {name: inputs[name] for name in names})

    sizes, proof = Sizes(program.graph), Proof(first, context(ctx))
    free = files.free_axes(sizes)
    proof.keep_to(names, free)
    try:
        proof.check_new_sizes(program.graph)
        proof.check_rewrite(False, False, files.in_memory)
        proof.check_result(run)
        for model in models[1:]:
            Proof(model, context(ctx), example_only=True).check_result(run)
        samplers = check_samplers(program.graph, context(ctx), files.in_memory)
        files.check_refusals(run, sizes, proof.trials[0])
    except Mismatch as error:
        return {"mismatch": str(error)}
    checked = [*proof.passed, *(["the swept sizes"] if models[1:] else [])]
    return {
        "mismatch": "",
        "lines": files.lines(shown, names),
        "takes": sizes.describe(free),
        "checked": [*checked, "its samplers' distributions"] if samplers else checked,
    }
