"""Imports MXNet under any NumPy 1, and hides the differences between 1.9 and 2.0."""

from __future__ import annotations

import contextlib
import importlib.util
from typing import Any

import numpy

from .arrays import Array
from .errors import Unsupported

vars(numpy).setdefault("bool", bool)  # MXNet reads np.bool, which NumPy 1.24 removed
if not importlib.util.find_spec("mxnet"):
    raise ModuleNotFoundError(
        "MXNet is not installed here; run `pip install mxnet==1.9.1 'numpy<2' setuptools`",
        name="mxnet",
    )
mx: Any = __import__("mxnet")
RELEASE = tuple(map(int, mx.__version__.split(".")[:2]))
IS_V2 = RELEASE >= (2, 0)


def require_release(release: tuple[int, int], feature: str) -> None:
    if release > RELEASE:
        needed = ".".join(map(str, release))
        raise Unsupported(f"{feature} needs MXNet {needed} or later, and this is {mx.__version__}")


def context(name: str) -> Any:
    """Returns MXNet's device for a name such as `cpu` or `gpu:1`."""
    kind, _, index = name.partition(":")
    return getattr(mx, kind)(int(index or 0))


def context_of(array: Any) -> Any:
    return array.device if IS_V2 and isinstance(array, mx.np.ndarray) else array.context


def gluon_array(values: Array, ctx: Any) -> Any:
    """Returns an array of the kind that this version's Gluon takes."""
    if IS_V2:
        return mx.np.array(values, dtype=values.dtype, device=ctx)
    return mx.nd.array(values, dtype=values.dtype, ctx=ctx)


def release_openmp_team() -> None:
    """Ends this thread's OpenMP team, which it got by copying data from NumPy.

    Beside the engine's team there are more threads than cores. libgomp then sleeps between
    operators, which slows cells by up to half.
    """
    with contextlib.suppress(AttributeError):
        mx.base._LIB.omp_pause_resource_all(1)  # omp_pause_soft
