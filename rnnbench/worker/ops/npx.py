"""`npx`: the operator under its `mx.npx` name, which takes the classic arguments."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from rnnbench.base.errors import Unsupported
from rnnbench.base.mxnet_api import mx, require_release

from .names import snake_case
from .operator_task import OperatorTask


class Extension(OperatorTask):
    def function(self, params: dict[str, Any]) -> Callable[..., Any]:
        require_release((1, 6), "mx.npx")
        mx.npx.set_np()
        name = snake_case(self.operator.name)
        function = getattr(mx.npx, name, None)
        if not callable(function):
            raise Unsupported(f"mx.npx has no {name}")
        if name == "reshape":
            params["newshape"] = params.pop("shape")
        if "no_bias" in self.operator.optional:
            # The two APIs have different defaults.
            params["no_bias"] = "bias" not in self.job.spec["inputs"]
        return partial(function, **params)
