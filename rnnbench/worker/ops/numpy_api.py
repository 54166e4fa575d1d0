"""`np`: the `mx.np` function that computes what the classic operator does."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, Callable

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import IS_V2, mx, require_release

from .names import numpy_name
from .operator_task import OperatorTask

# The classic arguments that mean the same to `mx.np`, under its names for them.
_ARGUMENTS = {
    **{name: name for name in ("axis", "keepdims", "axes", "reps", "repeats", "a_min", "a_max")},
    "dim": "axis",
    "dim1": "axis1",
    "dim2": "axis2",
}
_TAKE_A_LIST = ("concatenate", "stack")
# `mx.np` has functions of these names that compute something else.
_FALSE_FRIENDS = ("pad", "split", "topk", "shuffle")


class NumpyStyle(OperatorTask):
    def function(self, params: dict[str, Any]) -> Callable[..., Any]:
        require_release((1, 6), "mx.np")
        mx.npx.set_np()
        name = numpy_name(self.operator.name)
        if name == "slice" and set(params) == {"begin", "end"}:
            window = tuple(map(slice, params["begin"], params["end"]))
            return lambda data: data[window]
        function: Any = reduce(lambda at, part: getattr(at, part, None), name.split("."), mx.np)
        # MXNet 2.0 fills its gaps with NumPy's own functions, which would time a copy and NumPy.
        borrowed = name in getattr(getattr(mx.np, "fallback", None), "__all__", ())
        if not callable(function) or borrowed or name in _FALSE_FRIENDS:
            raise Unsupported("mx.np has no function that computes the same")
        if IS_V2 and name == "repeat" and self.job.spec["mode"] == "training":
            raise Unsupported("mx.np.repeat has no gradient in MXNet 2.0, and silently gives zeros")
        params.pop("num_args", None)
        positional = [params.pop("shape")] if name in ("reshape", "broadcast_to") else []
        known = () if name == "matmul" else _ARGUMENTS  # `linalg_gemm2` has its own `axis`
        if foreign := sorted(set(params) - set(known)):
            raise Unsupported(f"mx.np.{name} has no counterpart of {foreign[0]}")
        defaults = {"axis": 0} if name == "take" else {}
        call = partial(function, **{**defaults, **{_ARGUMENTS[k]: v for k, v in params.items()}})
        if name in _TAKE_A_LIST:
            return lambda *arrays: call(list(arrays))
        return (lambda data: call(data, *positional)) if positional else call
