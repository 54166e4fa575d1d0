"""Layers with int8 weights, whose inputs are quantized as the model runs.

Each sample is scaled alone, so that an outlier in one costs the others nothing.
"""

from __future__ import annotations

from functools import partial
from typing import Callable, Sequence

import numpy as np

from ..ir.layout import Layout
from ..ir.nodes import Array
from .onnx_builder import Builder, stacked_weights
from .onnx_scan import scanned

_DOMAIN = "com.microsoft"
_LARGEST = 63
"""Not 127: without VNNI, a CPU adds two products in 16 bits, which that would overflow."""
_LEAST_HIDDEN = {"LSTM": 256, "GRU": 640, "RNN": 512}
"""Below these, quantizing the state at every step costs more than it saves."""
_LEAST_DENSE = 2**16


def layer_gains(layer: Layout) -> bool:
    return layer.dtype == "float32" and layer.hidden >= _LEAST_HIDDEN[layer.family]


def dense_gains(weight: Array) -> bool:
    return bool(weight.dtype == np.float32 and weight.size >= _LEAST_DENSE)


def _quantized(b: Builder, weight: Array) -> list[str]:
    """Transposed, with a scale and a zero point for each output."""
    scales = np.abs(weight).max(axis=-1) / _LARGEST
    scales[scales == 0] = 1
    whole = np.rint(weight / scales[..., None]).astype("int8").swapaxes(-1, -2)
    return list(map(b.constant, (whole, scales, np.zeros(scales.shape, "int8"))))


def product(b: Builder, x: str, weight: Array, bias: Array) -> str:
    largest = b.Max(b.reduced("ReduceMax", b.Abs(x), [-1]), b.scalar(1e-30, "float32"))
    step, zero = b.scalar(1 / 127, "float32"), b.scalar(128, "uint8")
    whole, scales, zeros = _quantized(b, weight)
    rows = b.QuantizeLinear(b.Div(x, largest), step, zero)
    result = b.MatMulIntegerToFloat(rows, whole, step, scales, zero, zeros, domain=_DOMAIN)
    result = b.Mul(result, largest)
    return result if bias is None else b.Add(result, b.constant(bias))


def recurrent(
    b: Builder, layer: Layout, depth: int, weight: Callable[[str], Array], inputs: Sequence[str]
) -> list[str]:
    """As `Builder.recurrent`."""
    if layer.cell != "lstm":
        return scanned(b, layer, depth, weight, inputs, product)
    # ONNX Runtime's own kernel is faster, but it scales a whole batch together.
    branches = {}
    for name, write in (("then", _lstm_kernel), ("else", partial(scanned, product=product))):
        with b.subgraph() as nodes:
            results = write(b, layer, depth, weight, inputs)
        outputs = dict.fromkeys(results, (layer.dtype, [None] * 3))
        branches[f"{name}_branch"] = b.graph(nodes, {}, outputs)
    return b.several("If", [b.Equal(b.size(inputs[0], 1), b.integers(1))], 3, **branches)


def _lstm_kernel(
    b: Builder, layer: Layout, depth: int, weight: Callable[[str], Array], inputs: Sequence[str]
) -> list[str]:
    *matrices, biases = stacked_weights(layer, depth, weight)
    (own, *own_scales), (fed_back, *fed_back_scales) = (_quantized(b, x) for x in matrices)
    given = [inputs[0], own, fed_back, b.constant(biases), *inputs[1:], ""]
    scales = [*own_scales, *fed_back_scales]
    return b.layer_node("DynamicQuantizeLSTM", layer, [*given, *scales], domain=_DOMAIN)
