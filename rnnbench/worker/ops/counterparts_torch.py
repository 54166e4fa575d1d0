"""MXNet's operators in PyTorch."""

from __future__ import annotations

from functools import partial
from typing import Any

from .counterparts import Table, along, axes, common


def _functional(torch: Any, name: str, *arrays: Any, **options: Any) -> Any:
    return getattr(torch.nn.functional, name)(*arrays, **options)


def _dense(
    torch: Any,
    data: Any,
    weight: Any,
    bias: Any = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Any:
    return torch.nn.functional.linear(data.flatten(1) if flatten else data, weight, bias)


def _convolution(
    torch: Any,
    data: Any,
    weight: Any,
    bias: Any = None,
    *,
    kernel: Any,
    num_filter: int,
    stride: Any = 1,
    pad: Any = 0,
    dilate: Any = 1,
    num_group: int = 1,
    no_bias: bool = False,
) -> Any:
    name = f"conv{data.ndim - 2}d"
    return _functional(torch, name, data, weight, bias, stride, pad, dilate, num_group)


def _pooling(
    torch: Any, data: Any, kernel: Any, pool_type: str = "max", stride: Any = 1, pad: Any = 0
) -> Any:
    if pool_type not in ("max", "avg"):
        raise NotImplementedError(f"pool_type {pool_type}")
    return _functional(torch, f"{pool_type}_pool{data.ndim - 2}d", data, kernel, stride, pad)


def _batch_norm(
    torch: Any,
    data: Any,
    gamma: Any,
    beta: Any,
    mean: Any,
    variance: Any,
    eps: float = 1e-3,
    fix_gamma: bool = True,
) -> Any:
    scale, training = None if fix_gamma else gamma, torch.is_grad_enabled()
    return torch.nn.functional.batch_norm(data, mean, variance, scale, beta, training, 0.1, eps)


def _pad(torch: Any, data: Any, mode: str, pad_width: Any, constant_value: float = 0) -> Any:
    # PyTorch lists the last axis first.
    widths = [size for at in range(len(pad_width) - 2, 2, -2) for size in pad_width[at : at + 2]]
    value = constant_value if mode == "constant" else None
    return torch.nn.functional.pad(data, widths, {"edge": "replicate"}.get(mode, mode), value)


def _product(data: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Computes MXNet's `prod` one axis at a time, since PyTorch's takes only one."""
    for each in reversed(axes(data, axis)):
        data = data.prod(each)
    return data


def _pick(data: Any, index: Any, axis: int = -1) -> Any:
    return data.gather(axis, index.unsqueeze(axis))


def table(torch: Any) -> Table:
    """Returns PyTorch's counterpart of each operator.

    PyTorch is not touched until a function is called, so the names can be listed without it.
    """
    call = partial(_functional, torch)
    return {
        **common(torch),
        **dict.fromkeys(("Cast", "amp_cast"), lambda data, dtype: data.to(getattr(torch, dtype))),
        "rsqrt": lambda data: data.rsqrt(),
        "erf": lambda data: data.erf(),
        "erfinv": lambda data: data.erfinv(),
        "gammaln": lambda data: data.lgamma(),
        "relu": lambda data: data.relu(),
        "sigmoid": lambda data: data.sigmoid(),
        "softsign": lambda data: call("softsign", data),
        "Activation": lambda data, act_type: call(act_type.replace("softrelu", "softplus"), data),
        "LeakyReLU": lambda data, slope=0.25: call("leaky_relu", data, slope),
        "softmax": lambda data, axis=-1: data.softmax(axis),
        "softmin": lambda data, axis=-1: call("softmin", data, axis),
        "log_softmax": lambda data, axis=-1: data.log_softmax(axis),
        "Dropout": lambda data, p=0.5: call("dropout", data, p, torch.is_grad_enabled()),
        "prod": _product,
        "norm": lambda x, ord=2, axis=None, keepdims=False: torch.linalg.vector_norm(
            x, ord, axes(x, axis)
        ),
        "moments": lambda x, axes=None, keepdims=False: list(torch.var_mean(x, axes, correction=0))[
            ::-1
        ],
        "transpose": lambda data, axes=(): data.permute(axes or tuple(range(data.ndim))[::-1]),
        "reverse": lambda data, axis: data.flip(axes(data, axis)),
        "repeat": lambda data, repeats, axis=None: data.repeat_interleave(repeats, axis),
        "Pad": partial(_pad, torch),
        "take": lambda a, indices, axis=0: a[along(axis % a.ndim, indices)],
        "pick": _pick,
        "batch_take": lambda a, indices: _pick(a, indices),
        "one_hot": lambda indices, depth: call("one_hot", indices, depth),
        "Embedding": lambda data, weight, input_dim, output_dim: call("embedding", data, weight),
        "sort": lambda data, axis=-1, is_ascend=True: data.sort(axis, not is_ascend)[0],
        "argsort": lambda data, axis=-1, is_ascend=True: data.argsort(axis, not is_ascend),
        "topk": lambda data, k=1, axis=-1, is_ascend=False: data.topk(k, axis, not is_ascend)[1],
        "FullyConnected": partial(_dense, torch),
        "Convolution": partial(_convolution, torch),
        "Pooling": partial(_pooling, torch),
        "BatchNorm": partial(_batch_norm, torch),
        "LayerNorm": lambda x, gamma, beta, eps=1e-5: call(
            "layer_norm", x, x.shape[-1:], gamma, beta, eps
        ),
        "InstanceNorm": lambda x, gamma, beta, eps=1e-3: call(
            "instance_norm", x, weight=gamma, bias=beta, eps=eps
        ),
        "AdaptiveAvgPooling2D": lambda x, output_size: call("adaptive_avg_pool2d", x, output_size),
        "BilinearResize2D": lambda data, height, width: call(
            "interpolate", data, (height, width), mode="bilinear", align_corners=True
        ),
    }
