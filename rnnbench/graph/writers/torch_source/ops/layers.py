"""Dense and convolutional layers, pooling, norms and softmaxes.

A layer that has its weights to itself becomes a module. Any other becomes a function call.
"""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np

from rnnbench.base.errors import Unsupported

from ....ir import attributes
from ....ir.nodes import Node
from ....ir.operators import axis_of
from ...walk import pools_what_may_be_nan
from ..sized import is_fixed
from ..translator import Translator, axes_text, listed, number, translates
from .shapes import flattened


def _weights(node: Node, *names: str) -> dict[str, Any]:
    """Returns the node's inputs after the first by these names, or as `weight` and `bias`."""
    return dict(zip(names or ("weight", "bias"), node.inputs[1:]))


def _options(given: Mapping[str, tuple[Any, Any]]) -> list[str]:
    """Writes a keyword argument for each value that is not its default.

    A list of equal sizes is written as one number.
    """
    found = []
    for name, (value, default) in given.items():
        value = value[0] if isinstance(value, list) and len(set(value)) == 1 else value
        if value != default:
            found.append(f"{name}={tuple(value) if isinstance(value, list) else value}")
    return found


def _sizes(values: list[int]) -> str:
    """Writes sizes as a tuple, or as one number if they are all equal."""
    return axes_text(values if len(set(values)) > 1 else values[:1])


@translates("FullyConnected")
def _dense(b: Translator, node: Node, x: str, weight: str, bias: str = "") -> str:
    units, width = node.inputs[1].shape
    if node.flag("flatten"):
        x = b.let(flattened(x, len(node.inputs[0].shape)), "features")
    if bias and node.inputs[2].shape[1:]:
        return f"F.linear({x}, {weight}, {bias}.flatten())"
    constructor = f"nn.Linear({width}, {units}{'' if bias else ', bias=False'})"
    layer = b.layers.holding(constructor, _weights(node))
    return f"{layer}({x})" if layer else f"F.linear({listed(filter(None, (x, weight, bias)))})"


@translates("batch_dot", "_linalg_gemm2")
def _batch_dot(b: Translator, node: Node, x: str, y: str) -> str:
    attributes.check_matrices_last(node)
    x, y = (f"{z}.mT" if node.flag(f"transpose_{n}") else z for z, n in ((x, "a"), (y, "b")))
    scale = node.number("alpha", 1)
    return f"{x} @ {y}" if scale == 1 else f"{x} @ {y} * {number(scale)}"


@translates("dot")
def _dot(b: Translator, node: Node, x: str, y: str) -> str:
    """Sums over the last axis of the first array and the first axis of the second."""
    left, right = (len(each.shape) for each in node.inputs)
    if node.flag("transpose_a"):
        x += ".T" if left == 2 else ".movedim(0, -1)"
    if node.flag("transpose_b"):
        y += ".T" if right == 2 else ".movedim(-1, 0)"
    if right > 2:
        return f"torch.tensordot({x}, {y}, 1)"
    return f"{x} @ {y}" if left + right > 2 else f"({x} @ {y}).reshape(1)"


@translates("Convolution", "Convolution_v1", "Deconvolution")
def _convolution(b: Translator, node: Node, *inputs: str) -> str:
    kernel, stride, pad, dilate = attributes.window(node)
    given = {"stride": (stride, 1), "padding": (pad, 0), "dilation": (dilate, 1)}
    extra = {
        "groups": (node.integer("num_group"), 1),
        "output_padding": (node.integers("adj") or 0, 0),
    }
    options = _options({**given, **extra})
    name, function = ("ConvTranspose", "conv_transpose") if node.op[0] == "D" else ("Conv", "conv")
    arguments = [node.inputs[0].shape[1], node.integer("num_filter"), _sizes(kernel), *options]
    arguments += [] if len(inputs) > 2 else ["bias=False"]
    layer = b.layers.holding(f"nn.{name}{len(kernel)}d({listed(arguments)})", _weights(node))
    if layer:
        return f"{layer}({inputs[0]})"
    return f"F.{function}{len(kernel)}d({listed([*inputs, *options])})"


@translates("Pooling")
def _pooling(b: Translator, node: Node, x: str) -> str:
    kind, (kernel, stride, pad, _) = node.attrs["pool_type"], attributes.window(node)
    if kind == "max" and pools_what_may_be_nan(node):
        x = b.let(f"for_max_pool({x})", "features")
    if node.flag("global_pool"):
        name = {"max": "amax", "avg": "mean"}.get(kind, "sum")
        return f"{x}.{name}({axes_text(range(2, len(node.inputs[0].shape)))}, keepdim=True)"
    counts = kind == "max" or attributes.counts_padding(node)
    if any(2 * width > size for width, size in zip(pad, kernel)):
        if not counts:
            raise Unsupported("its padding is more than half of its window, and is not counted")
        widths = listed(width for width in pad[::-1] for _ in range(2))
        value = ", value=-torch.inf" if kind == "max" else ""
        x, pad = b.let(f"F.pad({x}, ({widths}){value})", "features"), [0]
    arguments = [x, _sizes(kernel), *([] if stride == kernel else [_sizes(stride)])]
    rounds_up = attributes.rounds_up(node, is_fixed)
    arguments += _options({"padding": (pad, 0), "ceil_mode": (rounds_up, False)})
    arguments += [] if counts or not any(pad) else ["count_include_pad=False"]
    pooled = f"F.{'max' if kind == 'max' else 'avg'}_pool{len(kernel)}d({listed(arguments)})"
    return f"{pooled} * {math.prod(kernel)}" if kind == "sum" else pooled


def _on_axis(b: Translator, node: Node, x: str, axis: int, wanted: int, call: str) -> str:
    """Writes `call`, with `{}` for its input, and moves `axis` to `wanted` and back around it."""
    if axis == wanted % len(node.inputs[0].shape):
        return call.format(x)
    role = b.role(node.out())
    done = b.let(call.format(b.let(f"{x}.movedim({axis}, {wanted})", role)), role)
    return f"{done}.movedim({wanted}, {axis})"


def _epsilon(node: Node) -> list[str]:
    """Writes the argument `eps`, unless it has PyTorch's default."""
    # MXNet keeps it in float32, and prints it with that type's error.
    return _options({"eps": (float(f"{node.number('eps'):.7g}"), 1e-5)})


@translates("BatchNorm", "BatchNorm_v1")
def _batch_norm(b: Translator, node: Node, x: str, gamma: str, beta: str, *running: str) -> str:
    rank, channels = len(node.inputs[0].shape), node.inputs[1].shape[0]
    if not 2 <= rank <= 5:
        raise Unsupported(f"its input has {rank} axes")
    weights = _weights(node, "weight", "bias", "running_mean", "running_var")
    if node.flag("fix_gamma"):
        weights["weight"], gamma = np.ones(channels, node.inputs[1].dtype), "None"
    # PyTorch's momentum is the share of the new value, and MXNet's that of the old.
    options = _epsilon(node) + _options({"momentum": (round(1 - node.number("momentum"), 7), 0.1)})
    constructor = f"BatchNorm({listed([channels, *options])})"
    layer = b.layers.holding(constructor, {**weights, "num_batches_tracked": np.array(0)})
    if layer and not node.flag("use_global_stats"):
        call = f"{layer}({{}})"
    else:
        learns = "False" if node.flag("use_global_stats") else "self.training"
        call = f"batch_norm({listed(['{}', *running, gamma, beta, learns, *options])})"
    return _on_axis(b, node, x, node.integer("axis", 1) % rank, 1, call)


@translates("LayerNorm", "InstanceNorm")
def _layer_norm(b: Translator, node: Node, x: str, gamma: str, beta: str) -> str:
    size, options = node.inputs[1].shape[0], _epsilon(node)
    if node.op == "InstanceNorm":
        source = node.inputs[0]
        if not any(n > 1 and is_fixed(source, k) for k, n in enumerate(source.shape) if k != 1):
            # The module refuses a single value for each channel, which MXNet takes.
            return f"torch.group_norm({listed([x, size, gamma, beta, *options])})"
        layer = b.layers.holding(f"nn.GroupNorm({listed([size, size, *options])})", _weights(node))
        return (
            f"{layer}({x})"
            if layer
            else f"F.group_norm({listed([x, size, gamma, beta, *options])})"
        )
    layer = b.layers.holding(f"nn.LayerNorm({listed([size, *options])})", _weights(node))
    function = f"F.layer_norm({listed(['{}', [size], gamma, beta, *options])})"
    return _on_axis(b, node, x, axis_of(node), -1, f"{layer}({{}})" if layer else function)


@translates("L2Normalization")
def _l2_norm(b: Translator, node: Node, x: str) -> str:
    axes = axes_text(attributes.l2_axes(node))
    squares = b.let(f"{x}.square().sum({axes}, keepdim=True)", "squares")
    return f"{x} / ({squares} + {number(node.number('eps'))}).sqrt()"


@translates("LRN")
def _local_response(b: Translator, node: Node, x: str) -> str:
    given = (number(node.number(name)) for name in ("nsize", "alpha", "beta", "knorm"))
    return f"F.local_response_norm({x}, {listed(given)})"


@translates("softmax", "log_softmax", "softmin")
def _softmax(b: Translator, node: Node, x: str, lengths: str = "") -> str:
    axis = node.integer("axis")
    if node.inputs[0].dtype != node.dtype:
        x = b.let(b.cast(x, node.dtype), "scores")
    if (scale := node.number("temperature", 1) * (-1 if node.op == "softmin" else 1)) != 1:
        x = b.let(f"{x} / {number(scale)}", "scores")
    if lengths:
        return f"masked_softmax({x}, {lengths}, {axis})"
    return f"{x}.{node.op.replace('softmin', 'softmax')}({axis})"


@translates("SoftmaxActivation")
def _softmax_activation(b: Translator, node: Node, x: str) -> str:
    return f"{x}.softmax({1 if node.attrs['mode'] == 'channel' else -1})"


@translates("Dropout")
def _dropout(b: Translator, node: Node, x: str) -> str:
    rate, rank = node.number("p"), len(node.inputs[0].shape)
    when = "True" if node.attrs["mode"] == "always" else "self.training"
    if not rate:
        return x
    if not (shared := [axis % rank for axis in node.integers("axes")]):
        return f"F.dropout({x}, {number(rate)}, {when})"
    sizes = listed(1 if n in shared else f"{x}.shape[{n}]" for n in range(rank))
    return f"{x} * F.dropout({b.let(f'{x}.new_ones({sizes})', 'ones')}, {number(rate)}, {when})"
