"""The `onnx` format. MXNet's exporter translates the operators that `onnx_operators` does not."""

from __future__ import annotations

import importlib
import sys
import types
from pathlib import Path
from typing import Any, Container, NamedTuple, Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ..errors import Unsupported, summarize
from ..nodes import VARIABLE, Array, Axis, Graph, Node, Program, Run, Value
from ..shapes import annotate
from . import FORMATS, literal
from .onnx_builder import OPSET, Builder, check_size, type_code
from .onnx_operators import OWN_TRANSLATIONS, for_mxnets_exporter, recurrent

[_FILE] = FORMATS["onnx"].files
_PROVIDERS = ["CPUExecutionProvider"]


class _Output(NamedTuple):
    """A node's output, in the form in which MXNet's translations look it up."""

    name: str
    dtype: Any


def _exporter() -> Any:
    """MXNet's exporter. It imports two tables that `onnx` no longer has, so they are put back."""
    if not hasattr(onnx, "mapping"):
        names = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")
        codes = {np.dtype(x): helper.np_dtype_to_tensor_dtype(np.dtype(x)) for x in names}
        tables = types.ModuleType("onnx.mapping")
        vars(tables).update(
            NP_TYPE_TO_TENSOR_TYPE=codes, TENSOR_TYPE_TO_NP_TYPE={v: k for k, v in codes.items()}
        )
        onnx.mapping = sys.modules["onnx.mapping"] = tables
    return importlib.import_module("mxnet.onnx.mx2onnx._export_onnx").MXNetGraph


def check_exportable(graph: Graph) -> None:
    translated = {
        x for opset, table in _exporter().registry_.items() for x in table if opset <= OPSET
    }
    lacking = {node.op for node in graph.nodes()} - translated - set(OWN_TRANSLATIONS)
    if lacking:
        raise Unsupported(f"MXNet's ONNX exporter has no {', '.join(sorted(lacking))}")


def export(program: Program, open_axes: Container[Axis] = ()) -> bytes:
    """`open_axes` are those that may have any size."""
    graph = program.graph
    check_exportable(graph)
    check_size(sum(each.nbytes for each in program.weights.values()))
    annotate(graph)
    translation, inputs, outputs = _Translation(graph, program.weights), {}, {}
    for name in graph.input_names():
        node = translation.variables[name]
        sizes = enumerate(node.out().shape)
        inputs[name] = (
            node.dtype,
            [f"{name}_{n}" if (name, n) in open_axes else x for n, x in sizes],
        )
    for index, head in enumerate(graph.heads):
        name, (source, dtype) = f"output{index}", translation.output(head)
        name = f"{translation.prefix}{name}" if name in translation.variables else name
        dtype = dtype if head.slot else head.node.dtype or dtype
        cast = helper.make_node("Cast", [source], [name], to=type_code(dtype))
        translation.builder.nodes.append(cast)
        outputs[name] = dtype, [None] * len(head.shape)
    return translation.builder.serialized(inputs, outputs)


class _Translation:
    """Calls the translations itself, since MXNet's own loop loses outputs and their order."""

    def __init__(self, graph: Graph, weights: dict[str, Array]) -> None:
        self.variables = graph.variables()
        self.prefix = "node"
        while any(name.startswith(self.prefix) for name in self.variables):
            self.prefix = f"_{self.prefix}"
        self.builder = Builder(self.prefix)
        self._weights = weights
        nodes, self._entries = graph.nodes(), graph.to_json()["nodes"]
        self._index = {node: index for index, node in enumerate(nodes)}
        self._outputs: list[list[_Output]] = []
        for index, node in enumerate(nodes):
            self._outputs.append(self._translate(node, index))

    def output(self, value: Value) -> _Output:
        return self._outputs[self._index[value.node]][value.slot]

    def _translate(self, node: Node, index: int) -> list[_Output]:
        builder, dtype = self.builder, np.dtype(node.dtype or "float32")
        if node.op == VARIABLE:
            if node.is_weight:
                builder.constants.append(
                    numpy_helper.from_array(self._weights[node.name], node.name)
                )
            return [_Output(node.name, dtype)]
        if node.op == "BatchNorm" and node.flag("fix_gamma"):
            # MXNet ignores gamma then, but its exporter would use it.
            ones = builder.constant(np.ones(node.inputs[1].shape, node.inputs[1].node.dtype))
            self._outputs[self._entries[index]["inputs"][1][0]].append(_Output(ones, dtype))
            self._entries[index]["inputs"][1][1] = -1
        names = [self.output(value).name for value in node.inputs]
        if node.op == "RNN":
            flat = self._weights[names[1]] if node.inputs[1].node.is_weight else None
            return [_Output(name, dtype) for name in recurrent(builder, node, names, flat)]
        if node.op in OWN_TRANSLATIONS:
            results = OWN_TRANSLATIONS[node.op](builder, node, names)
            if node.op == "_sample_multinomial":  # its log probability has its input's type
                return list(map(_Output, results, (dtype, self.output(node.inputs[0]).dtype)))
            return [_Output(name, dtype) for name in results]
        return self._by_mxnet(node, index)

    def _by_mxnet(self, node: Node, index: int) -> list[_Output]:
        name = self._entries[index]["name"] = f"{self.prefix}{index}_"
        self._entries[index]["attrs"] = for_mxnets_exporter(node)
        try:
            made, dtypes = _exporter().convert_layer(
                self._entries[index],
                is_input=False,
                mx_graph=self._entries,
                weights=self._weights,
                proc_nodes=self.builder.nodes,
                initializer=self.builder.constants,
                outputs_lookup=self._outputs,
                idx=index,
                opset_version=OPSET,
            )
        except (NotImplementedError, AttributeError, AssertionError, KeyError, ValueError) as error:
            problem = summarize(error)
            raise Unsupported(
                f"MXNet's ONNX exporter cannot write this {node.op}: {problem}"
            ) from None
        self.builder.nodes += [each for each in made if isinstance(each, onnx.NodeProto)]
        results = [x for each in made for x in getattr(each, "output", ())]
        own = [x for x in results if x == name or x[len(name) :].isdigit()] or results[-1:]
        inherited = self.output(node.inputs[0]).dtype if node.inputs else node.dtype
        return [_Output(x, np.dtype(dtypes[n] if dtypes else inherited)) for n, x in enumerate(own)]


class OnnxFile:
    runs_in_mxnet = False

    def __init__(self, ctx: Any, swept: list[Axis]) -> None:
        self._swept = swept

    def contents(self, program: Program) -> dict[str, bytes]:
        return {_FILE: export(program, self._swept)}

    def lines(self, folder: str, names: list[str]) -> list[str]:
        arguments = f"{literal(str(Path(folder, _FILE)))}, providers={literal(_PROVIDERS)}"
        return ["import onnxruntime", f"session = onnxruntime.InferenceSession({arguments})"]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        return runner(made["session"])(inputs)

    def in_memory(self, program: Program) -> Run:
        exported = export(program, self._swept)
        return runner(onnxruntime.InferenceSession(exported, providers=_PROVIDERS))

    def free_axes(self, free: list[Axis]) -> list[Axis]:
        return self._swept


def runner(session: Any) -> Run:
    return lambda inputs: session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})
