"""The RNN operator, and loops."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, cast

from ...ir import layout
from ...ir.attributes import check_rnn_options
from ...ir.errors import Unsupported
from ...ir.nodes import Array, Loop, Node
from ...ir.shapes import annotate
from .. import onnx_int8
from ..onnx_scan import scanned
from .translator import Translator, translates

Weight = Callable[[str], Array]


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
        # ONNX's cells have no projection, and ONNX Runtime has them in float32 only.
        if layer.projection or layer.dtype == "float64":
            sequence, *final = scanned(b, layer, depth, weight, [sequence, "", *initial])
        elif b.takes_int8(
            _title(node, layer, depth), weight(f"l{depth}_h2h_weight"), onnx_int8.layer_gains(layer)
        ):
            lengths, used = "", cast(Weight, weight)
            if layout.marks_padding(layer, weight("l0_i2h_weight")):
                sequence, lengths, used = _unmarked(b, sequence, weight)
            sequence, *final = onnx_int8.recurrent(
                b, layer, depth, used, [sequence, lengths, *initial]
            )
        else:
            sequence, *final = b.recurrent(layer, depth, weight, sequence, "", *initial)
        finals.append(final)
    return [sequence, *(b.Concat(*each, axis=0) for each in zip(*finals))]


def _title(node: Node, layer: layout.Layer, depth: int) -> str:
    which = f"layer {depth + 1} of " if layer.layers > 1 else ""
    return f"{which}the {layer.family} at {node.name.replace('_fused', '')}"


def _unmarked(b: Translator, sequence: str, weight: Weight) -> tuple[str, str, Weight]:
    """Lengths in the place of the input that marks padding, whose huge weights int8 cannot hold."""
    real = b.Sub(b.scalar(1, "float32"), b.sliced(sequence, 2, -1, None))
    lengths = b.cast(b.ReduceSum(real, b.integers(0, 2), keepdims=0), "int32")

    def narrower(name: str) -> Array:
        return weight(name)[:, :-1] if name == "l0_i2h_weight" else weight(name)

    return b.sliced(sequence, 2, 0, -1), lengths, narrower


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
