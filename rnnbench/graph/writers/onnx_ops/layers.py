"""Dense and convolutional layers, pooling, norms and softmaxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnbench.base.errors import Unsupported

from ...ir import attributes
from ...ir.nodes import Node
from ...ir.operators import axis_of
from .. import onnx_int8
from ..walk import REFUSED_LENGTH, pools_what_may_be_nan
from .translator import Translator, translates


@translates("FullyConnected")
def _dense(b: Translator, node: Node, x: str, weight: str, bias: str = "") -> str:
    rank, (matrix, offsets) = len(node.inputs[0].shape), map(b.weights.get, (weight, bias))
    is_stored = matrix is not None and (offsets is not None or not bias)
    is_large = is_stored and onnx_int8.dense_gains(matrix)
    if is_large and b.takes_int8(f"the dense layer {weight}", matrix, node.inputs[0]):
        rows = b.Flatten(x, axis=1) if rank != 2 and node.flag("flatten") else x
        return onnx_int8.product(b, rows, matrix, None if offsets is None else offsets.ravel())
    if rank == 2 or node.flag("flatten"):
        rows = x if rank == 2 else b.Flatten(x, axis=1)
        bias = b.reshaped(bias, -1) if bias and node.inputs[2].shape[1:] else bias
        return b.Gemm(rows, weight, *filter(None, [bias]), transB=1)
    product = b.MatMul(x, b.Transpose(weight))
    return b.Add(product, bias) if bias else product


def _swapped(b: Translator, x: str, rank: int, is_wanted: bool) -> str:
    """Swaps the last two axes of `x` if `is_wanted`."""
    return b.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2]) if is_wanted else x


@translates("batch_dot", "_linalg_gemm2")
def _batch_dot(b: Translator, node: Node, x: str, y: str) -> str:
    rank, scale = len(node.inputs[0].shape), node.number("alpha", 1)
    attributes.check_matrices_last(node)
    x, y = (_swapped(b, z, rank, node.flag(f"transpose_{n}")) for z, n in ((x, "a"), (y, "b")))
    return b.MatMul(x, y) if scale == 1 else b.Mul(b.MatMul(x, y), b.scalar(scale, node.dtype))


@translates("dot")
def _dot(b: Translator, node: Node, x: str, y: str) -> str:
    """Sums over the last axis of the first array and the first axis of the second."""
    left, right = (len(each.shape) for each in node.inputs)
    if node.flag("transpose_a"):
        x = b.Transpose(x, perm=[*range(1, left), 0])
    if node.flag("transpose_b"):
        y = b.Transpose(y, perm=[right - 1, *range(right - 1)])
    if right == 1 and left > 1:
        # ONNX Runtime's optimizer gets a transposed matrix times a vector wrong.
        return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, b.integers(1))), b.integers(-1))
    if right <= 2:
        return b.MatMul(x, y) if left + right > 2 else b.reshaped(b.MatMul(x, y), 1)
    product = b.MatMul(x, b.Flatten(y, axis=1))
    return b.reshaped(product, *[0] * (left - 1), *(b.size(y, n) for n in range(1, right)))


def _window(node: Node) -> dict[str, Any]:
    kernel, stride, pad, _ = attributes.window(node)
    return {"kernel_shape": kernel, "strides": stride, "pads": pad * 2}


@translates("Convolution", "Convolution_v1", "Deconvolution")
def _convolution(b: Translator, node: Node, *inputs: str) -> str:
    options = {**_window(node), "group": node.integer("num_group")}
    options["dilations"] = attributes.window(node).dilate
    if node.op != "Deconvolution":
        return b.Conv(*inputs, **options)
    extra = node.integers("adj") or [0] * len(options["strides"])
    return b.ConvTranspose(*inputs, output_padding=extra, **options)


@translates("Pooling")
def _pooling(b: Translator, node: Node, x: str) -> str:
    kind, window = node.attrs["pool_type"], _window(node)
    if kind == "max" and pools_what_may_be_nan(node):
        # MXNet skips a NaN, and starts from the lowest finite number.
        x = b.at_least(x, float(np.finfo(node.dtype).min), node.dtype)
    if node.flag("global_pool"):
        op = {"max": "ReduceMax", "avg": "ReduceMean", "sum": "ReduceSum"}[kind]
        return b.reduced(op, x, range(2, len(node.inputs[0].shape)))
    if attributes.rounds_up(node, b.is_fixed):
        window["ceil_mode"] = 1
    if kind == "max":
        return b.MaxPool(x, **window)
    mean = b.AveragePool(x, count_include_pad=int(attributes.counts_padding(node)), **window)
    count = b.scalar(np.prod(window["kernel_shape"]), node.dtype)
    return b.Mul(mean, count) if kind == "sum" else mean


@translates("BatchNorm", "BatchNorm_v1")
def _batch_norm(b: Translator, node: Node, x: str, gamma: str, *rest: str) -> str:
    order = range(len(node.inputs[0].shape))
    axis = order[node.integer("axis", 1)]
    if node.flag("fix_gamma"):
        gamma = b.constant(np.ones(node.inputs[1].shape, node.inputs[1].dtype))
    if axis == 1:
        return b.BatchNormalization(x, gamma, *rest, epsilon=node.number("eps"))
    gamma, beta, mean, variance = (
        b.reshaped(z, -1, *[1] * len(order[axis + 1 :])) for z in (gamma, *rest)
    )
    scale = b.Div(gamma, b.Sqrt(b.Add(variance, b.scalar(node.number("eps"), node.dtype))))
    return b.Add(b.Mul(b.Sub(x, mean), scale), beta)


@translates("LayerNorm", "InstanceNorm")
def _layer_norm(b: Translator, node: Node, x: str, gamma: str, beta: str) -> str:
    rank, epsilon = len(node.inputs[0].shape), node.number("eps")
    if node.op == "InstanceNorm":
        return b.InstanceNormalization(x, gamma, beta, epsilon=epsilon)
    # ONNX Runtime knows this sequence of nodes, and runs it as one.
    axes, later = [axis_of(node) - rank], rank - 1 - axis_of(node)
    centred = b.Sub(x, b.reduced("ReduceMean", x, axes))
    variance = b.reduced("ReduceMean", b.Pow(centred, b.scalar(2, node.dtype)), axes)
    normed = b.Div(centred, b.Sqrt(b.Add(variance, b.scalar(epsilon, node.dtype))))
    gamma, beta = (b.reshaped(z, -1, *[1] * later) if later else z for z in (gamma, beta))
    return b.Add(b.Mul(normed, gamma), beta)


@translates("L2Normalization")
def _l2_norm(b: Translator, node: Node, x: str) -> str:
    squares = b.reduced("ReduceSumSquare", x, attributes.l2_axes(node))
    return b.Div(x, b.Sqrt(b.Add(squares, b.scalar(node.number("eps"), node.dtype))))


@translates("LRN")
def _local_response(b: Translator, node: Node, x: str) -> str:
    alpha, beta, bias = map(node.number, ("alpha", "beta", "knorm"))
    # ONNX Runtime's LRN keeps a running sum, which carries a NaN on to all later channels.
    size, squares = node.integer("nsize"), b.Unsqueeze(b.Mul(x, x), b.integers(1))
    window = {"kernel_shape": [size, 1, 1], "pads": [size // 2, 0, 0] * 2}
    mean = b.Squeeze(b.AveragePool(squares, count_include_pad=1, **window), b.integers(1))
    base = b.Add(b.Mul(mean, b.scalar(alpha, node.dtype)), b.scalar(bias, node.dtype))
    return b.Mul(x, b.Pow(base, b.scalar(-beta, node.dtype)))


@translates("softmax", "log_softmax", "softmin")
def _softmax(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    axis, source = axis_of(node), node.inputs[0]
    x = x if source.dtype == node.dtype else b.cast(x, node.dtype)
    if (scale := node.number("temperature", 1) * (-1 if node.op == "softmin" else 1)) != 1:
        x = b.Div(x, b.scalar(scale, node.dtype))
    if not lengths:
        return b.one("LogSoftmax" if node.op == "log_softmax" else "Softmax", x, axis=axis)
    is_past = b.Greater(b.whole(lengths), b.size(x, axis))
    x = b.unless(x, len(source.shape), is_past, f"softmax_{REFUSED_LENGTH}")
    places = b.reshaped(b.counting(b.size(x, axis)), -1, *[1] * len(source.shape[axis + 1 :]))
    is_real = b.Less(places, b.Unsqueeze(b.whole(lengths), b.integers(axis)))
    masked = b.Where(is_real, x, b.scalar(-np.inf, node.dtype))
    return b.Where(is_real, b.Softmax(masked, axis=axis), b.scalar(0, node.dtype))


@translates("SoftmaxActivation")
def _softmax_activation(b: Translator, node: Node, x: str) -> str:
    return b.Softmax(x, axis=1 if node.attrs["mode"] == "channel" else -1)


@translates("Dropout")
def _dropout(b: Translator, node: Node, x: str) -> str:
    if node.attrs["mode"] == "always" and node.number("p"):
        raise Unsupported("it also drops in inference")
    return x
