"""The RNN operator, and loops."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ... import layout
from ...errors import Unsupported
from ...nodes import Array, Loop, Node
from ...shapes import annotate
from ..attributes import check_rnn_options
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
        # ONNX's cells have no projection, and ONNX Runtime has them in float32 only.
        if layer.projection or layer.dtype == "float64":
            sequence, *final = _scanned(b, layer, depth, weight, sequence, initial)
        else:
            sequence, *final = b.recurrent(layer, depth, weight, sequence, "", *initial)
        finals.append(final)
    return [sequence, *(b.Concat(*each, axis=0) for each in zip(*finals))]


def _scanned(
    b: Translator,
    layer: layout.Layer,
    depth: int,
    weight: Callable[[str], Array],
    sequence: str,
    initial: list[str],
) -> list[str]:
    """One layer as a loop in each direction. Gives its output, then its final states."""
    results, count = [], len(initial)
    for backward, side in enumerate(layer.directions):

        def product(x: str, role: str, cell: str = f"{side}{depth}") -> str:
            result = b.MatMul(x, b.constant(weight(f"{cell}_{role}_weight").T))
            return (
                result
                if role == "h2r"
                else b.Add(result, b.constant(weight(f"{cell}_{role}_bias")))
            )

        *states, step = b.new_names(count + 1)
        with b.subgraph() as nodes:
            new = _cell(b, layer, step, product(states[0], "h2h"), states)
            if layer.projection:
                new[0] = product(new[0], "h2r")
            outputs = [b.Identity(each) for each in (*new, new[0])]
        body = b.graph(
            nodes,
            *(dict.fromkeys(x, (layer.dtype, [None] * 2)) for x in ([*states, step], outputs)),
        )
        given = [b.Gather(each, b.scalar(backward, "int64")) for each in initial]
        order = {f"scan_{end}_directions": [backward] for end in ("input", "output")}
        *finals, output = b.several(
            "Scan",
            [*given, product(sequence, "i2h")],
            count + 1,
            body=body,
            num_scan_inputs=1,
            **order,
        )
        results.append([output, *(b.Unsqueeze(each, b.integers(0)) for each in finals)])
    return [b.Concat(*each, axis=0 if n else 2) for n, each in enumerate(zip(*results))]


def _cell(
    b: Translator, layer: layout.Layer, own: str, fed_back: str, states: list[str]
) -> list[str]:
    """The next states, from the input's product and the state's."""

    def gates(x: str) -> list[str]:
        count = layout.GATES[layer.cell]
        return b.several("Split", [x], count, axis=1, num_outputs=count)

    if layer.activation:
        return [b.one(layer.activation.title(), b.Add(own, fed_back))]
    if layer.cell == "lstm":
        admit, forget, candidate, emit = gates(b.Add(own, fed_back))
        memory = b.Add(
            b.Mul(b.Sigmoid(forget), states[1]), b.Mul(b.Sigmoid(admit), b.Tanh(candidate))
        )
        return [b.Mul(b.Sigmoid(emit), b.Tanh(memory)), memory]
    reset, keep, parts = zip(gates(own), gates(fed_back))
    new = b.Tanh(b.Add(parts[0], b.Mul(b.Sigmoid(b.Add(*reset)), parts[1])))
    return [b.Add(new, b.Mul(b.Sigmoid(b.Add(*keep)), b.Sub(states[0], new)))]


@translates("_foreach")
def _foreach(b: Translator, node: Node, *inputs: str) -> list[str]:
    loop, twin = Loop(node), Loop(b.twins[node])
    for each in (loop, twin):
        annotate(each.body)
    b.twins.update(zip(loop.body.nodes(), twin.body.nodes()))
    outer = dict(zip(loop.bound, inputs))
    stepped = [*loop.states, *loop.data]
    inner = dict(zip(stepped, b.new_names(len(stepped))))
    known = len(b.problems)
    # ONNX lists the states first, and MXNet last.
    heads = loop.body.heads[loop.outputs :] + loop.body.heads[: loop.outputs]
    with b.subgraph() as nodes:
        names = b.translate(loop.body, {**outer, **inner})
        outputs = list(map(b.Identity, names[loop.outputs :] + names[: loop.outputs]))
    if problems := b.problems[known:]:
        del b.problems[known:]
        listed = dict.fromkeys(f"{x.op}: {why}" if why else x.op for x, why in problems)
        raise Unsupported(f"its body has {'; '.join(listed)}")
    body = b.graph(
        nodes,
        {inner[x]: (x.dtype, [None] * len(x.out().shape)) for x in stepped},
        {name: (x.dtype, [None] * len(x.shape)) for name, x in zip(outputs, heads)},
    )
    given = [outer[each] for each in stepped]
    results = b.several("Scan", given, len(heads), body=body, num_scan_inputs=len(loop.data))
    return results[len(loop.states) :] + results[: len(loop.states)]
