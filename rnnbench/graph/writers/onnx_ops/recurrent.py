"""The RNN operator, and loops."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ...ir import layout
from ...ir.attributes import check_rnn_options
from ...ir.nodes import Loop, Node
from ...ir.shapes import annotate
from .. import onnx_int8
from ..onnx_scan import scanned
from .translator import Translator, translates


@translates("RNN")
def _rnn(b: Translator, node: Node, sequence: str, flat: str, *states: str) -> list[str]:
    check_rnn_options(node)
    if flat not in b.weights:
        raise Unsupported("its weights are computed from the inputs")
    layer = layout.layer_of(node, node.inputs[0].shape[2])
    layer = replace(layer, projection=node.integer("projection_size"), dtype=node.inputs[0].dtype)
    spans, shapes = layer.weight_spans(), layer.weight_shapes()

    def weight(name: str) -> Array:
        return b.weights[flat][slice(*spans[name])].reshape(shapes[name])

    sides, finals = len(layer.directions), []
    for depth in range(layer.layers):
        initial = [
            x if layer.layers == 1 else b.sliced(x, 0, depth * sides, (depth + 1) * sides)
            for x in states[: len(layer.state_names)]
        ]
        inputs, title = [sequence, "", *initial], _title(node, layer, depth)
        if not onnx_int8.why_in_float(layer) and b.takes_int8(
            title, weight(f"l{depth}_h2h_weight"), node.inputs[2]
        ):
            is_bounded = depth > 0 or b.is_bounded(node.inputs[0])
            sequence, *final = onnx_int8.recurrent(b, layer, depth, weight, inputs, is_bounded)
        # ONNX's cells have no projection. ONNX Runtime's lack float64, and its relu keeps a NaN.
        elif layer.projection or layer.dtype == "float64" or layer.activation == "relu":
            sequence, *final = scanned(b, layer, depth, weight, inputs)
        else:
            results = b.recurrent(layer, depth, weight, *inputs)
            sequence, *final = _with_nan_passed_on(b, layer, sequence, initial, results)
        finals.append(final)
    return [sequence, *(b.Concat(*each, axis=0) for each in zip(*finals))]


def _title(node: Node, layer: layout.Layer, depth: int) -> str:
    which = f"layer {depth + 1} of " if layer.layers > 1 else ""
    return f"{which}the {layer.family} at {node.name.replace('_fused', '')}"


def _with_nan_passed_on(
    b: Translator, layer: layout.Layer, sequence: str, initial: list[str], results: list[str]
) -> list[str]:
    """Returns a layer's results with NaN wherever MXNet would have one.

    ONNX Runtime's LSTM and GRU clip a NaN to a number. In MXNet it spoils all later steps.

    So do two infinities in one step, which meet as inf - inf, while one only saturates the gates.
    """
    if layer.activation:
        return results
    largest, zero = float(np.finfo("float32").max), b.scalar(0, "float32")

    def nan_or_zero(x: str) -> str:
        x = x if layer.dtype == "float32" else b.cast(x, "float32")
        finite = b.Clip(x, b.scalar(-largest, "float32"), b.scalar(largest, "float32"))
        return b.Mul(b.reduced("ReduceSum", b.Abs(finite), [2]), zero)

    def spoiled(x: str, marks: str) -> str:
        return b.Add(x, marks if layer.dtype == "float32" else b.cast(marks, layer.dtype))

    steps, (output, *finals) = nan_or_zero(sequence), results
    first = nan_or_zero(b.Concat(*initial, axis=2))
    sides = [
        b.Add(b.CumSum(steps, b.scalar(0, "int64"), reverse=n), b.sliced(first, 0, n, n + 1))
        for n in range(len(layer.directions))
    ]
    if layer.bidirectional:
        marks = b.reshaped(b.Concat(*sides, axis=2), 0, 0, 2, 1)
        output = b.reshaped(spoiled(b.reshaped(output, 0, 0, 2, -1), marks), 0, 0, -1)
    else:
        output = spoiled(output, sides[0])
    last = b.Add(b.reduced("ReduceSum", steps, [0]), first)
    return [output, *(spoiled(each, last) for each in finals)]


@translates("_foreach")
def _foreach(b: Translator, node: Node, *inputs: str) -> list[str]:
    loop, twin = Loop(node), Loop(b.twins[node])
    for each in (loop, twin):
        annotate(each.body)
    outer = dict(zip(loop.bound, inputs))
    stepped = [*loop.states, *loop.data]
    inner = dict(zip(stepped, b.new_names(len(stepped))))
    known = len(b.problems)
    # ONNX lists the states first, and MXNet last.
    heads = loop.body.heads[loop.outputs :] + loop.body.heads[: loop.outputs]
    with b.subgraph() as nodes:
        names = b.translate_with(loop.body, twin.body, {**outer, **inner})
        outputs = list(map(b.Identity, names[loop.outputs :] + names[: loop.outputs]))
    b.blame_the_loop(known)
    body = b.graph(
        nodes,
        {inner[x]: (x.dtype, [None] * len(x.out().shape)) for x in stepped},
        {name: (x.dtype, [None] * len(x.shape)) for name, x in zip(outputs, heads)},
    )
    given = [outer[each] for each in stepped]
    results = b.several("Scan", given, len(heads), body=body, num_scan_inputs=len(loop.data))
    return results[len(loop.states) :] + results[: len(loop.states)]
