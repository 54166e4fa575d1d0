"""MXNet's operators in NumPy. Those that NumPy lacks are composed of its functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .counterparts import Table, axes, common


def _sigmoid(data: Any) -> Any:
    return 1 / (1 + np.exp(-data))


def _softmax(data: Any, axis: int = -1) -> Any:
    powers = np.exp(data - data.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax(data: Any, axis: int = -1) -> Any:
    shifted = data - data.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _dense(
    data: Any,
    weight: Any,
    bias: Any = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Any:
    rows = data.reshape(len(data), -1) if flatten else data.reshape(-1, data.shape[-1])
    result = rows @ weight.T if bias is None else rows @ weight.T + bias
    return result if flatten else result.reshape(*data.shape[:-1], -1)


def _pad(data: Any, mode: str, pad_width: Any, constant_value: float = 0) -> Any:
    widths, pad = np.reshape(pad_width, (-1, 2)), np.pad
    if mode == "constant":
        return pad(data, widths, constant_values=constant_value)
    return pad(data, widths, "edge") if mode == "edge" else pad(data, widths, "reflect")


def _pick(data: Any, index: Any, axis: int = -1) -> Any:
    return np.take_along_axis(data, np.expand_dims(index, axis), axis)


def _norm(data: Any, ord: int = 2, axis: Any = None, keepdims: bool = False) -> Any:
    if ord == 1:
        return np.abs(data).sum(axes(data, axis))
    return np.linalg.norm(data, axis=axis[0] if isinstance(axis, tuple) and not axis[1:] else axis)


def _fft(data: Any, compute_size: int = 0) -> Any:
    """Computes MXNet's `fft`, which interleaves the real and the imaginary parts."""
    spectrum = np.fft.fft(data)
    return np.stack([spectrum.real, spectrum.imag], -1).reshape(*data.shape[:-1], -1)


def _ifft(data: Any, compute_size: int = 0) -> Any:
    """Computes MXNet's `ifft`, which keeps the real part and does not divide by the length."""
    spectrum = data[..., 0::2] + 1j * data[..., 1::2]
    return np.fft.ifft(spectrum).real * spectrum.shape[-1]


_ACTIVATIONS: Table = {
    "relu": lambda data: np.maximum(data, 0),
    "sigmoid": _sigmoid,
    "softsign": lambda data: data / (1 + np.abs(data)),
}
_BY_ACT_TYPE: Table = {**_ACTIVATIONS, "tanh": np.tanh, "softrelu": lambda x: np.logaddexp(x, 0)}

TABLE: Table = {
    **common(np),
    **_ACTIVATIONS,
    **dict.fromkeys(("Cast", "amp_cast"), lambda data, dtype: data.astype(dtype)),
    "cbrt": lambda data: np.cbrt(data),
    "rcbrt": lambda data: 1 / np.cbrt(data),
    "rsqrt": lambda data: 1 / np.sqrt(data),
    "Activation": lambda data, act_type: _BY_ACT_TYPE[act_type](data),
    "LeakyReLU": lambda data, slope=0.25: np.where(data > 0, data, slope * data),
    "softmax": _softmax,
    "softmin": lambda data, axis=-1: _softmax(-data, axis),
    "log_softmax": _log_softmax,
    "prod": lambda data, axis=None, keepdims=False: np.prod(data, axes(data, axis)),
    "nanprod": lambda data, axis=None, keepdims=False: np.nanprod(data, axes(data, axis)),
    "norm": _norm,
    "moments": lambda data, axes=None, keepdims=False: [data.mean(axes), data.var(axes)],
    "transpose": lambda data, axes=(): data.transpose(axes or None),
    "reverse": lambda data, axis: np.flip(data, axis).copy(),
    "repeat": lambda data, repeats, axis=None: data.repeat(repeats, axis),
    "Pad": _pad,
    "take": lambda a, indices, axis=0, mode="clip": np.take(a, indices, axis, mode=mode),
    "pick": _pick,
    "batch_take": lambda a, indices: _pick(a, indices),
    "one_hot": lambda indices, depth: (indices[..., None] == np.arange(depth)).astype("float32"),
    "Embedding": lambda data, weight, input_dim, output_dim: weight[data],
    "sort": lambda data, axis=-1: np.sort(data, axis),
    "argsort": lambda data, axis=-1: np.argsort(data, axis),
    "FullyConnected": _dense,
    "fft": _fft,
    "ifft": _ifft,
}
