"""`nd`: the classic `mx.nd` operator."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, Callable

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import mx

from .operator_task import OperatorTask


class Classic(OperatorTask):
    def array(self, values: Array) -> Any:
        return mx.nd.array(values, self.ctx, values.dtype)

    def function(self, params: dict[str, Any]) -> Callable[..., Any]:
        if not self.operator.arrays:
            params = {**params, "ctx": self.ctx}
            if self.operator.name != "random_randint":
                params.setdefault("dtype", self.job.spec["dtype"])
        # From `op`, since `mx.nd` wraps a few operators in Python functions of the same name.
        module = mx.nd.contrib if self.operator.contrib else mx.nd.op
        call = partial(getattr(module, self.operator.name), **params)
        if not self.operator.name.endswith("_update"):
            return call
        # An optimizer writes over its weights, as it does in training.
        names = self.job.spec["inputs"]
        weights = [at for at, name in enumerate(names) if re.fullmatch(r"weight(_\d+)?", name)]
        return lambda *arrays: call(*arrays, out=[arrays[at] for at in weights])
