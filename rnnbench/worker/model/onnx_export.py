"""Writes a graph as ONNX: MXNet's exporter translates each operator, but for a few."""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any, Container, Mapping, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..protocol import Unsupported, summarize
from ..task import Array
from .graph import VARIABLE, Graph, Node, Value
from .onnx_operators import OWN_TRANSLATIONS, Writer, for_mxnets_exporter
from .shapes import annotate
from .variants import Program

# MXNet's translations are written for this opset.
_OPSET = 13
_IR_VERSION = 8
_PROTOBUF_LIMIT = 2**31


class _Output(NamedTuple):
    """As MXNet's translations look up their inputs."""

    name: str
    dtype: Any


def _exporter() -> Any:
    """MXNet's needs two tables that `onnx` no longer has."""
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
        x for opset, table in _exporter().registry_.items() for x in table if opset <= _OPSET
    }
    lacking = {node.op for node in graph.nodes()} - translated - set(OWN_TRANSLATIONS)
    if lacking:
        raise Unsupported(f"MXNet's ONNX exporter has no {', '.join(sorted(lacking))}")


def export(program: Program, open_axes: Mapping[str, Container[int]] | None = None) -> bytes:
    """`open_axes` names, by input, those that may have any size."""
    graph = program.graph
    check_exportable(graph)
    if sum(each.nbytes for each in program.weights.values()) >= _PROTOBUF_LIMIT:
        raise Unsupported("the weights are past an ONNX model's limit of 2 GB")
    annotate(graph)
    translation, inputs = _Translation(graph, program.weights), []
    for name in graph.input_names():
        node, free = translation.variables[name], (open_axes or {}).get(name, ())
        shape = [f"{name}_{n}" if n in free else x for n, x in enumerate(node.out().shape)]
        inputs.append(helper.make_tensor_value_info(name, _type_code(node.dtype), shape))
    writer, outputs = translation.writer, []
    for index, head in enumerate(graph.heads):
        name = f"output{index}"
        name = f"{translation.prefix}{name}" if name in translation.variables else name
        known = head.node.dtype if not head.slot else ""
        code = _type_code(known or translation.output(head).dtype)
        writer.nodes.append(
            helper.make_node("Cast", [translation.output(head).name], [name], to=code)
        )
        outputs.append(helper.make_tensor_value_info(name, code, [None] * len(head.shape)))
    used = {name for node in writer.nodes for name in node.input}
    constants = [each for each in writer.constants if each.name in used]
    body = helper.make_graph(writer.nodes, "model", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    return bytes(
        helper.make_model(body, ir_version=_IR_VERSION, opset_imports=opsets).SerializeToString()
    )


def _type_code(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Translation:
    """Calls the translations itself, since MXNet's own loop loses outputs and their order."""

    def __init__(self, graph: Graph, weights: dict[str, Array]) -> None:
        self.variables = graph.variables()
        self.prefix = "node"
        while any(name.startswith(self.prefix) for name in self.variables):
            self.prefix = f"_{self.prefix}"
        self.writer = Writer(weights, self.prefix)
        nodes, self._entries = graph.nodes(), graph.to_json()["nodes"]
        self._index = {node: index for index, node in enumerate(nodes)}
        self._outputs: list[list[_Output]] = []
        for index, node in enumerate(nodes):
            self._outputs.append(self._translate(node, index))

    def output(self, value: Value) -> _Output:
        return self._outputs[self._index[value.node]][value.slot]

    def _translate(self, node: Node, index: int) -> list[_Output]:
        writer, dtype = self.writer, np.dtype(node.dtype or "float32")
        if node.op == VARIABLE:
            if node.is_weight:
                writer.constants.append(
                    numpy_helper.from_array(writer.weights[node.name], node.name)
                )
            return [_Output(node.name, dtype)]
        if node.op == "BatchNorm" and node.flag("fix_gamma", True):
            # MXNet then reads no gamma, and its exporter does.
            ones = writer.constant(np.ones(node.inputs[1].shape, node.inputs[1].node.dtype))
            self._outputs[self._entries[index]["inputs"][1][0]].append(_Output(ones, dtype))
            self._entries[index]["inputs"][1][1] = -1
        if node.op in OWN_TRANSLATIONS:
            names = [self.output(value).name for value in node.inputs]
            results = OWN_TRANSLATIONS[node.op](writer, node, names)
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
                weights=self.writer.weights,
                proc_nodes=self.writer.nodes,
                initializer=self.writer.constants,
                outputs_lookup=self._outputs,
                idx=index,
                opset_version=_OPSET,
            )
        except (NotImplementedError, AttributeError, AssertionError, KeyError, ValueError) as error:
            problem = summarize(error)
            raise Unsupported(
                f"MXNet's ONNX exporter cannot write this {node.op}: {problem}"
            ) from None
        self.writer.nodes += [each for each in made if isinstance(each, onnx.NodeProto)]
        results = [x for each in made for x in getattr(each, "output", ())]
        own = [x for x in results if x == name or x[len(name) :].isdigit()] or results[-1:]
        inherited = self.output(node.inputs[0]).dtype if node.inputs else node.dtype
        return [_Output(x, np.dtype(dtypes[n] if dtypes else inherited)) for n, x in enumerate(own)]
