"""A recurrent layer as an ONNX loop, for the layers that no ONNX Runtime kernel suits."""

from __future__ import annotations

from typing import Callable, Sequence

from rnnbench.base.arrays import Array

from ..ir.layout import GATES, Layout
from .onnx_builder import Builder

Product = Callable[[Builder, str, Array, Array], str]
"""Writes `x @ weight.T + bias`. The bias may be None."""


def float_product(b: Builder, x: str, weight: Array, bias: Array) -> str:
    result = b.MatMul(x, b.constant(weight.T))
    return result if bias is None else b.Add(result, b.constant(bias))


def scanned(
    b: Builder,
    layer: Layout,
    depth: int,
    weight: Callable[[str], Array],
    inputs: Sequence[str],
    of_input: Product = float_product,
    of_state: Product = float_product,
) -> list[str]:
    """Writes one layer as a `Scan` over its steps, with the results of `Builder.recurrent`.

    The input's product is taken for all steps at once.
    """
    sequence, lengths, *initial = inputs
    results, count, masks = [], len(initial), []
    if lengths:
        steps = b.reshaped(b.counting(b.size(sequence, 0)), -1, 1, 1)
        masks.append(b.Less(steps, b.reshaped(b.whole(lengths), -1, 1)))
    for backward, side in enumerate(layer.directions):

        def times(x: str, role: str, cell: str = f"{side}{depth}") -> str:
            bias = None if role == "h2r" else weight(f"{cell}_{role}_bias")
            product = of_input if role == "i2h" else of_state
            return product(b, x, weight(f"{cell}_{role}_weight"), bias)

        (*states, step), is_real = b.new_names(count + 1), b.new_names(len(masks))
        with b.subgraph() as nodes:
            new = _cell(b, layer, step, times(states[0], "h2h"), states)
            if layer.projection:
                new[0] = times(new[0], "h2r")
            outputs = [
                b.Where(*is_real, x, old) if masks else b.Identity(x)
                for x, old in zip((*new, new[0]), (*states, b.scalar(0, layer.dtype)))
            ]
        matrix = (layer.dtype, [None] * 2)
        taken = {
            **dict.fromkeys([*states, step], matrix),
            **dict.fromkeys(is_real, ("bool", [None] * 2)),
        }
        given = [b.Gather(each, b.scalar(backward, "int64")) for each in initial]
        *finals, output = b.several(
            "Scan",
            [*given, times(sequence, "i2h"), *masks],
            count + 1,
            body=b.graph(nodes, taken, dict.fromkeys(outputs, matrix)),
            num_scan_inputs=1 + len(masks),
            scan_input_directions=[backward] * (1 + len(masks)),
            scan_output_directions=[backward],
        )
        results.append([output, *(b.Unsqueeze(each, b.integers(0)) for each in finals)])
    if not results[1:]:
        return results[0]
    return [b.Concat(*each, axis=0 if n else 2) for n, each in enumerate(zip(*results))]


def _cell(b: Builder, layer: Layout, own: str, fed_back: str, states: list[str]) -> list[str]:
    """Returns the next states, from the input's product and the state's."""

    def gates(x: str) -> list[str]:
        count = GATES[layer.cell]
        return b.several("Split", [x], count, axis=1)

    if layer.activation:
        total = b.Add(own, fed_back)
        return [b.Tanh(total) if layer.activation == "tanh" else b.at_least(total, 0, layer.dtype)]
    if layer.cell == "lstm":
        admit, forget, candidate, emit = gates(b.Add(own, fed_back))
        memory = b.Add(
            b.Mul(b.Sigmoid(forget), states[1]), b.Mul(b.Sigmoid(admit), b.Tanh(candidate))
        )
        return [b.Mul(b.Sigmoid(emit), b.Tanh(memory)), memory]
    reset, keep, parts = zip(gates(own), gates(fed_back))
    new = b.Tanh(b.Add(parts[0], b.Mul(b.Sigmoid(b.Add(*reset)), parts[1])))
    return [b.Add(new, b.Mul(b.Sigmoid(b.Add(*keep)), b.Sub(states[0], new)))]
