"""Layers with int8 weights, whose inputs ONNX Runtime quantizes as it runs.

These are the nodes that its quantizer writes. That takes whole files, and skips GRUs.
"""

from __future__ import annotations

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
    biases = [] if bias is None else [b.constant(bias)]
    return b.DynamicQuantizeMatMul(x, *_quantized(b, weight), *biases, domain=_DOMAIN)


def recurrent(
    b: Builder, layer: Layout, depth: int, weight: Callable[[str], Array], inputs: Sequence[str]
) -> list[str]:
    """As `Builder.recurrent`."""
    if layer.cell != "lstm":
        return scanned(b, layer, depth, weight, inputs, product)
    *matrices, biases = stacked_weights(layer, depth, weight)
    (own, *own_scales), (fed_back, *fed_back_scales) = (_quantized(b, x) for x in matrices)
    given = [inputs[0], own, fed_back, b.constant(biases), *inputs[1:], ""]
    scales = [*own_scales, *fed_back_scales]
    return b.layer_node("DynamicQuantizeLSTM", layer, [*given, *scales], domain=_DOMAIN)
