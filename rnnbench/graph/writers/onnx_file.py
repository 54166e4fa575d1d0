"""The `onnx` format. `onnx_ops` holds each operator's translation."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any, Container, Mapping, Sequence

import onnx
import onnxruntime
from onnx import helper

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported, summarize

from ..ir.axes import axis_names, size_limits
from ..ir.errors import CannotWrite
from ..ir.nodes import Axis, Program, Runner, Value
from ..ir.shapes import annotate
from ..ir.sizes import Sizes, set_shapes
from ..rewrite.fold import fold_weights
from ..rewrite.lags import shorten_lags
from ..rewrite.single_steps import with_step_operators
from . import FORMATS, Interface, literal
from .onnx_ops.translator import Int8Parts, Translator

_PROVIDERS = ["CPUExecutionProvider"]
LARGEST_STATE = 1.001
"""The largest state that an int8 file takes: 1, with room for rounding."""


def export(
    program: Program, interface: Interface | None = None, int8: Int8Parts | None = None
) -> dict[str, bytes]:
    """Translates the graph to ONNX, with the same free sizes, and returns the files by name."""
    given = program.graph
    annotate(given)
    sizes = interface.sizes if interface else Sizes(given)
    graph, weights = _tuned(program, sizes)
    variables = {**given.variables(), **graph.variables()}
    prefix = "value"
    while any(
        x.startswith(prefix) for x in (*variables, *(interface.outputs if interface else ()))
    ):
        prefix = f"_{prefix}"
    b = Translator(weights, sizes, prefix, int8)
    b.constants.update(weights)
    guarded = _guarded(b)
    results = b.translate_with(
        graph,
        set_shapes(graph.copy(), sizes.distinct),
        {node: guarded.get(name, name) for name, node in variables.items()},
    )
    if b.problems:
        raise CannotWrite("ONNX", [(node.op, node.name, why) for node, why in b.problems])
    for name in sorted(b.bounded_states):
        is_large = b.Greater(b.Abs(name), b.scalar(LARGEST_STATE, variables[name].dtype))
        title = f"in_int8_{name}_must_lie_between_minus_1_and_1"
        results = [b.unless(x, len(y.shape), is_large, title) for x, y in zip(results, graph.heads)]
    names = interface.outputs if interface else b.new_names(len(results))
    b.nodes += [helper.make_node("Identity", [x], [name]) for x, name in zip(results, names)]
    axes = axis_names(given, sizes)
    inputs = {
        name: (
            variables[name].dtype,
            [axes.get((name, n), x) for n, x in enumerate(sizes.example[name])],
        )
        for name in (interface.inputs if interface else given.input_names())
    }
    by_sizes = {(sizes.size(x), sizes.size(x, sizes.distinct)): name for x, name in axes.items()}

    def described(head: Value) -> list[Any]:
        pairs = zip(head.shape, b.twin(head).shape)
        return [size if size == other else by_sizes.get((size, other)) for size, other in pairs]

    outputs = {name: (x.dtype, described(x)) for name, x in zip(names, graph.heads)}
    files = FORMATS["onnx-int8" if int8 else "onnx"].files
    model, data = b.model(inputs, outputs, files[1])
    if not data:  # the checker would look for the file
        onnx.checker.check_model(model)
    contents: list[Any] = [model.SerializeToString(), data]
    return dict(zip(files, filter(None, contents)))


def _tuned(program: Program, sizes: Sizes) -> Program:
    """Applies the rewrites that pay in ONNX Runtime, and not in MXNet."""
    graph = shorten_lags(program.graph, sizes)
    if all(x.dtype == "float32" for x in program.weights.values()):
        graph = with_step_operators(graph, sizes)
    weights = fold_weights(graph, program.weights)
    annotate(graph)
    return Program(graph, weights)


def _guarded(b: Translator) -> dict[str, str]:
    """Returns new names for the inputs that need checks, which refuse the sizes not allowed.

    Those are the sizes that the original refuses, and any too long for int8. ONNX would cut a slice
    short or broadcast a 1, and ONNX Runtime may crash on an empty window.
    """
    found: dict[str, str] = {}

    def require(size: str, allowed: str, title: str, names: list[str]) -> None:
        for each in names:
            rank, unique = (
                len(b.sizes.example[each]),
                title + f"_as_must_{each}" * (each != names[0]),
            )
            found[each] = b.guarded(found.get(each, each), rank, size, allowed, unique)

    for group, low, high in size_limits(b.sizes):
        name, axis = group[0]
        size = b.size(name, axis)
        clipped = b.Min(b.Max(size, b.integers(low)), b.integers(high or 2**31 - 1))
        allowed = f"from_{low}_to_{high}" if high else f"of_at_least_{low}"
        title = f"{name}_must_have_a_size_{allowed}_on_axis_{axis}"
        require(size, clipped, title, list(dict(group)))
    for (name, axis), most in b.int8.longest.items() if b.int8 else ():
        title = f"in_int8_{name}_must_have_a_size_of_at_most_{most}_on_axis_{axis}"
        require(b.size(name, axis), b.Min(b.size(name, axis), b.integers(most)), title, [name])
    for (name, axis), (other, its) in b.sizes.unequal():
        title = f"{name}_on_axis_{axis}_must_have_the_size_of_{other}_on_axis_{its}"
        require(b.size(name, axis), b.size(other, its), title, [name])
    return found


def open_files(files: Mapping[str, bytes], options: Any = None) -> Any:
    """Returns an ONNX Runtime session for the contents of a model's files."""
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, so they need no log
    try:
        model, *data = files
        if not data:
            return onnxruntime.InferenceSession(files[model], options, _PROVIDERS)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            return onnxruntime.InferenceSession(str(Path(folder, model)), options, _PROVIDERS)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise Unsupported(f"ONNX Runtime cannot run it: {summarize(error)}") from None


class OnnxFile:
    runs_in_mxnet = trains = False
    _file = FORMATS["onnx"].files[0]

    def __init__(self, ctx: Any) -> None:
        """Ignores the context, since the file is checked on the CPU."""

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        return export(program, interface)

    def lines(self, folder: str, names: list[str]) -> list[str]:
        arguments = f"{literal(str(Path(folder, self._file)))}, providers={literal(_PROVIDERS)}"
        return ["import onnxruntime", f"session = onnxruntime.InferenceSession({arguments})"]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        return runner(made["session"])(inputs)

    def in_memory(self, program: Program) -> Runner:
        return runner(open_files(export(program)))


class OnnxInt8File(OnnxFile):
    _file = FORMATS["onnx-int8"].files[0]
    kept: Container[Any] = ()
    """The parts that stay in float32."""
    longest: Mapping[Axis, int] = {}

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        return export(program, interface, Int8Parts(self.kept, longest=self.longest))


def runner(session: Any) -> Runner:
    return lambda inputs: session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})
