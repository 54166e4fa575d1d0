"""MXNet's operators in NumPy and in PyTorch, where one spelling serves both.

Each function takes the operator's arrays, then those of MXNet's arguments that it can honour,
with MXNet's defaults. A case with any other argument is `unsupported`.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable, Dict

Table = Dict[str, Callable[..., Any]]

_SAME_NAME = (
    "abs arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh exp expm1 fix floor log log10 "
    "log1p log2 logical_not negative reciprocal round sign sin sinh sqrt square tan tanh trunc "
    "zeros_like ones_like"
)
_UNARY = {"rint": "round", "degrees": "rad2deg", "radians": "deg2rad"}
_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "mod": "remainder",
    **{name: name for name in ("hypot", "maximum", "minimum", "greater", "greater_equal")},
    **{name: name for name in ("not_equal", "logical_and", "logical_or", "logical_xor")},
    "lesser": "less",
    "lesser_equal": "less_equal",
}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "nansum": "nansum", "max": "amax", "min": "amin"}

VIEWS = (
    *("identity", "BlockGrad", "Reshape", "reshape_like", "SwapAxis", "Flatten", "squeeze", "diag"),
    *("transpose", "expand_dims", "SliceChannel", "slice", "slice_axis", "slice_like"),
    *("broadcast_to", "broadcast_like", "broadcast_axis", "linalg_extractdiag"),
)
"""The operators whose counterpart is a view. It is copied in the timed call, as MXNet copies."""


def axes(data: Any, axis: Any, exclude: bool = False) -> tuple[int, ...]:
    """Returns the axes to work on, reading `axis` as MXNet does: None or `()` means all."""
    listed = {each % data.ndim for each in ((axis,) if isinstance(axis, int) else axis or ())}
    return tuple(n for n in range(data.ndim) if not listed or (n in listed) != bool(exclude))


def flipped(matrix: Any, transpose: bool) -> Any:
    """Returns the matrix, transposed if `transpose` is set."""
    return matrix.swapaxes(-1, -2) if transpose else matrix


def scaled(value: Any, factor: float) -> Any:
    return value if factor == 1 else factor * value


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """Returns the subscript that applies `index` to one axis and keeps all of the axes before."""
    return (*[slice(None)] * axis, index)


def _reshape(data: Any, shape: tuple[int, ...]) -> Any:
    if min(shape) < -1:
        raise NotImplementedError("the codes -2, -3 and -4")
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(shape)])


def _window(data: Any, begin: Any, end: Any, step: Any = ()) -> Any:
    return data[tuple(slice(*each) for each in zip(begin, end, step or [None] * len(begin)))]


def _split(data: Any, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
    axis, size = axis % data.ndim, data.shape[axis] // num_outputs
    places = (n if squeeze_axis else slice(n * size, (n + 1) * size) for n in range(num_outputs))
    return [data[along(axis, place)] for place in places]


def _product(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> Any:
    return scaled(flipped(a, transpose_a) @ flipped(b, transpose_b), alpha)


def _dot(xp: Any, a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    if max(a.ndim, b.ndim) <= 2 and a.ndim == b.ndim:
        return _product(a, b, transpose_a and a.ndim == 2, transpose_b and b.ndim == 2)
    if transpose_a or transpose_b:
        raise NotImplementedError("a transpose of more than two axes")
    return xp.tensordot(a, b, 1)


def _broadcast_axis(xp: Any, data: Any, axis: Any, size: Any) -> Any:
    sizes = dict(zip(*(each if isinstance(each, tuple) else (each,) for each in (axis, size))))
    return xp.broadcast_to(data, [sizes.get(n, old) for n, old in enumerate(data.shape)])


def _elementwise(xp: Any) -> Table:
    def unary(name: str) -> Callable[..., Any]:
        return lambda data: getattr(xp, name)(data)

    def binary(name: str) -> Callable[..., Any]:
        return lambda lhs, rhs: getattr(xp, name)(lhs, rhs)

    return {
        **{name: unary(_UNARY.get(name, name)) for name in (*_SAME_NAME.split(), *_UNARY)},
        **{f"broadcast_{ours}": binary(theirs) for ours, theirs in _BINARY.items()},
        **{f"elemwise_{name}": binary(_BINARY[name]) for name in ("add", "sub", "mul", "div")},
        **dict.fromkeys(("identity", "BlockGrad"), lambda data: data),
        "broadcast_equal": lambda lhs, rhs: lhs == rhs,
        "broadcast_power": lambda lhs, rhs: lhs**rhs,
        "add_n": lambda *arrays, num_args=0: functools.reduce(operator.add, arrays),
        "clip": lambda data, a_min, a_max: xp.clip(data, a_min, a_max),
        "hard_sigmoid": lambda data, alpha=0.2, beta=0.5: xp.clip(alpha * data + beta, 0, 1),
        "where": lambda condition, x, y: xp.where(condition, x, y),
    }


def _reductions(xp: Any) -> Table:
    def reduction(name: str) -> Callable[..., Any]:
        return lambda data, axis=None, keepdims=False, exclude=False: getattr(xp, name)(
            data, axis=axes(data, axis, exclude), keepdims=bool(keepdims)
        )

    def position(name: str) -> Callable[..., Any]:
        # MXNet gives floats, and the libraries integers; they are compared by value.
        return lambda data, axis=None, keepdims=False: getattr(xp, name)(data, axis)

    return {
        **{ours: reduction(theirs) for ours, theirs in _REDUCTIONS.items()},
        **{name: position(name) for name in ("argmax", "argmin")},
        "argmax_channel": lambda data: xp.argmax(data, 1),
        "cumsum": lambda a, axis=None: xp.cumsum(a.reshape(-1) if axis is None else a, axis or 0),
    }


def _linear_algebra(xp: Any) -> Table:
    return {
        "dot": functools.partial(_dot, xp),
        **dict.fromkeys(("batch_dot", "linalg_gemm2"), _product),
        "linalg_gemm": lambda a, b, c, alpha=1, beta=1: (
            _product(a, b, alpha=alpha) + scaled(c, beta)
        ),
        "linalg_syrk": lambda a, transpose=False, alpha=1: _product(
            a, a, transpose, not transpose, alpha
        ),
        "linalg_potrf": lambda a: xp.linalg.cholesky(a),
        "linalg_inverse": lambda a: xp.linalg.inv(a),
        "linalg_det": lambda a: xp.linalg.det(a),
        "linalg_slogdet": lambda a: list(xp.linalg.slogdet(a)),
        "linalg_extractdiag": lambda a, offset=0: a.diagonal(offset, -2, -1),
        "linalg_sumlogdiag": lambda a: xp.log(a.diagonal(0, -2, -1)).sum(-1),
    }


def _shapes(xp: Any) -> Table:
    return {
        "Reshape": _reshape,
        "reshape_like": lambda lhs, rhs: lhs.reshape(rhs.shape),
        "Flatten": lambda data: data.reshape(data.shape[0], -1),
        "SwapAxis": lambda data, dim1=0, dim2=0: data.swapaxes(dim1, dim2),
        "squeeze": lambda data, axis=None: data.squeeze() if axis is None else data.squeeze(axis),
        "expand_dims": lambda data, axis: data[along(axis % (data.ndim + 1), None)],
        "diag": lambda data, k=0: xp.diag(data, k) if data.ndim == 1 else data.diagonal(k, 0, 1),
        "tile": lambda data, reps: xp.tile(data, reps if isinstance(reps, tuple) else (reps,)),
        "Concat": lambda *arrays, num_args=0, dim=1: xp.concatenate(arrays, dim),
        "stack": lambda *arrays, num_args=0, axis=0: xp.stack(arrays, axis),
        "SliceChannel": _split,
        "slice": _window,
        "slice_axis": lambda x, axis, begin, end: x[along(axis % x.ndim, slice(begin, end))],
        "slice_like": lambda data, like: data[tuple(map(slice, like.shape))],
        "gather_nd": lambda data, indices: data[tuple(indices)],
        "broadcast_to": lambda x, shape: xp.broadcast_to(
            x, [a or b for a, b in zip(shape, x.shape)]
        ),
        "broadcast_like": lambda lhs, rhs: xp.broadcast_to(lhs, rhs.shape),
        "broadcast_axis": functools.partial(_broadcast_axis, xp),
    }


def common(xp: Any) -> Table:
    """Returns the counterparts that are spelled alike in both libraries.

    `xp` is `numpy` or `torch`. It is not touched until a function is called.
    """
    return {**_elementwise(xp), **_reductions(xp), **_linear_algebra(xp), **_shapes(xp)}
