"""Products with int8 weights, whose inputs are quantized as the model runs.

Each sample is scaled alone at each step, so padding and outliers do no harm to the others.
ONNX Runtime's own int8 LSTM is faster, but has one scale for all samples and steps.
"""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

from rnnbench.base.arrays import Array

from ..ir.layout import Layout
from .onnx_builder import Builder
from .onnx_scan import float_product, scanned

_DOMAIN = "com.microsoft"
_LARGEST = 63
"""The largest quantized weight. Without VNNI, 127 would overflow a 16-bit sum of two products."""
_LEAST_HIDDEN = {"LSTM": 512, "GRU": 640, "RNN": 512}
"""The smallest hidden size that takes int8. Below it, quantizing each step's state is a loss."""
_LEAST_DENSE = 2**16
_APART = 16
"""How many times above or below its row's median a weight must be, to stand apart."""
_MOST_APART = 0.25
"""The largest share of a product's inputs that may stay in float32, for int8 still to pay."""


def why_in_float(layer: Layout) -> str:
    """Says why a layer never takes int8. The text is empty if it may."""
    if layer.activation == "relu" or layer.projection:
        return "its state has no bound"
    is_large = layer.dtype == "float32" and layer.hidden >= _LEAST_HIDDEN[layer.family]
    return "" if is_large else "too small to gain from int8"


def dense_gains(weight: Array) -> bool:
    """Says whether a dense layer's weight is float32, and large enough to gain from int8."""
    return bool(weight.dtype == np.float32 and weight.size >= _LEAST_DENSE)


def _inputs_apart(weight: Array) -> Array:
    """Returns a mask of the inputs whose weights show that they cannot share the others' scale.

    One huge weight would round the rest of its row to 0. Weights that are all tiny may belong to an
    input that is larger than the others, and would round those to 0.
    """
    sizes = np.abs(weight)
    ordered, zeros = np.sort(sizes, axis=1), (sizes == 0).sum(axis=1, keepdims=True)
    middle = np.minimum((zeros + sizes.shape[1]) // 2, sizes.shape[1] - 1)
    medians = np.take_along_axis(ordered, middle, axis=1)  # of the weights that are not 0
    is_huge = ~np.isfinite(sizes) | (sizes > _APART * medians)
    return is_huge.any(axis=0) | (_APART * sizes <= medians).all(axis=0)


def suits(weight: Array) -> bool:
    """Says whether few enough of the weight's inputs must stay in float32 for int8 to pay."""
    return bool(_inputs_apart(weight).mean() <= _MOST_APART)


def _quantized(b: Builder, weight: Array) -> list[str]:
    """Adds three constants: the transposed int8 weight, and each output's scale and zero point."""
    scales = np.abs(weight).max(axis=-1) / _LARGEST
    scales[scales == 0] = 1
    whole = np.rint(weight / scales[..., None]).astype("int8").swapaxes(-1, -2)
    return list(map(b.constant, (whole, scales, np.zeros(scales.shape, "int8"))))


def _in_int8(b: Builder, x: str, weight: Array) -> str:
    """Writes `x @ weight.T` in int8, with a scale of its own for each row of `x`."""
    sizes = b.Abs(x)
    # The mean is never the largest. It passes on a NaN, which ReduceMax and rounding would lose.
    reduced = (b.reduced(op, sizes, [-1]) for op in ("ReduceMean", "ReduceMax"))
    largest = b.Max(*reduced, b.scalar(1e-30, "float32"))
    step, zero = b.scalar(1 / 127, "float32"), b.scalar(128, "uint8")
    whole, scales, zeros = _quantized(b, weight)
    rows = b.QuantizeLinear(b.Div(x, largest), step, zero)
    result = b.MatMulIntegerToFloat(rows, whole, step, scales, zero, zeros, domain=_DOMAIN)
    return b.Mul(result, largest)


def product(b: Builder, x: str, weight: Array, bias: Array) -> str:
    """Writes `x @ weight.T + bias` for a bounded `x`, in int8 where the weight suits that.

    The inputs that stand apart stay in float32, and so do all if too many stand apart.
    """
    is_apart = _inputs_apart(weight)
    if is_apart.mean() > _MOST_APART:
        return float_product(b, x, weight, bias)
    if not is_apart.any():
        result = _in_int8(b, x, weight)
        return result if bias is None else b.Add(result, b.constant(bias))
    usual, apart = (
        (b.Gather(x, b.integers(*np.flatnonzero(each)), axis=-1), weight[:, each])
        for each in (~is_apart, is_apart)
    )
    return b.Add(_in_int8(b, *usual), float_product(b, *apart, bias))


def recurrent(
    b: Builder,
    layer: Layout,
    depth: int,
    weight: Callable[[str], Array],
    inputs: Sequence[str],
    is_input_bounded: bool,
) -> list[str]:
    """Does what `Builder.recurrent` does, with the state's product in int8.

    The first state must be bounded.
    """
    of_input = product if is_input_bounded else float_product
    return scanned(b, layer, depth, weight, inputs, of_input, product)
