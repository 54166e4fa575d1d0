"""The call that the operator variants share."""

from __future__ import annotations

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Callable

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported, summarize
from rnnbench.base.mxnet_api import RELEASE, mx

from ..frameworks.mxnet_adapter import SharedWorkerTask, context_name, raise_pending_errors
from ..protocol import Job
from ..task import Tensors
from . import registry
from .inputs import Inputs
from .rule import Operator
from .rules import rule_for, why_not

_WRONG_TYPE = re.compile(r"type|float(16|32|64)|not implemented", re.I)
_NOT_THE_INPUTS = re.compile(
    r"alloc|out of memory|illegal memory|kernel image|cuda|cublas|cufft"
    r"|cudnn_status_(?!bad_param|not_supported)",
    re.I,
)
"""Errors of memory or of the GPU, which are not the inputs' fault and may have spoilt the worker.
"""


class OperatorTask(SharedWorkerTask):
    @abstractmethod
    def function(self, params: dict[str, Any]) -> Callable[..., Any]:
        """Returns a function from the input arrays to the operator's output, or a list of them."""

    def array(self, values: Array) -> Any:
        return mx.np.array(values, values.dtype, self.ctx)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        spec = job.spec
        if spec.get("problem"):
            raise Unsupported(spec["problem"])
        operator = registry.operators().get(spec["operator"])
        if operator is None:
            raise Unsupported(f"MXNet {mx.__version__} has no such operator")
        rule = rule_for(operator)
        if rule is None:
            raise Unsupported(f"in MXNet {mx.__version__}, {why_not(operator, job.on_gpu)}")
        self.operator, self._rule, self._training = operator, rule, spec["mode"] == "training"
        if self._training and not rule.gradient:
            raise Unsupported("it has no gradient")
        # Releases may name an operator's inputs differently, and all must get the same values.
        planned = Operator(*spec["signature"]) if "signature" in spec else operator
        self._given = Inputs(job, rule_for(planned) or rule)
        self._names = self._given.names
        self._call = self.function(dict(self._given.arguments))
        self._inputs = [self.array(self._given.values(name)) for name in self._names]
        self._pristine = [each.copy() for each in self._inputs] if rule.in_place else []
        self._outputs: list[Any] = []
        self._has_run = False
        self._leaves: dict[str, Any] = {}
        self._heads: list[Any] = []
        if self._training:
            self._prepare_training()
        mx.nd.waitall()

    def _prepare_training(self) -> None:
        for name, array in zip(self._names, self._inputs):
            if self._given.has_gradient(name):
                array.attach_grad()
                self._leaves[name] = array
        # A forward pass shows what shapes the head gradients need.
        self._run(self._forward)
        self._heads = [
            self.array(self._given.head_gradient(i, x.shape, np.dtype(x.dtype).name))
            for i, x in enumerate(self._outputs)
        ]

    def _forward(self) -> None:
        outputs = self._call(*self._inputs)
        many = isinstance(outputs, (list, tuple)) or outputs is None
        self._outputs = list(outputs or []) if many else [outputs]

    def _forward_and_backward(self) -> None:
        with mx.autograd.record():
            self._forward()
        mx.autograd.backward(self._outputs, self._heads)

    def _run(self, compute: Callable[[], None]) -> None:
        """Runs `compute` and waits, and turns errors about unsuitable cases into Unsupported."""
        try:
            compute()
            mx.nd.waitall()
            if not self._has_run:
                raise_pending_errors(self._outputs)
                self._has_run = True
        except (mx.MXNetError, TypeError) as error:
            spec, cause = self.job.spec, summarize(error)
            if _NOT_THE_INPUTS.search(cause):
                raise
            if "is non-differentiable" in cause and RELEASE < (1, 9):
                raise Unsupported(f"it has no gradient in MXNet {mx.__version__}") from error
            if spec["dtype"] != "float32" and _WRONG_TYPE.search(cause):
                raise Unsupported(f"not in {spec['dtype']}: {cause}") from error
            if spec.get("unusual") and self._works():
                raise Unsupported(self._rule.misfit(cause)) from error
            raise

    def _works(self) -> bool:
        """Says whether the operator runs on the inputs that our rule makes for it.

        Only then can an error be put down to the user's inputs, and not to the build.
        """
        spec = self.job.spec
        usual = {
            **spec,
            **registry.plan(spec["operator"], None, {}, self.job.on_gpu),
            "arrays": {},
            "unusual": False,
        }
        try:
            type(self)(replace(self.job, spec=usual)).call()
        except (mx.MXNetError, TypeError, Unsupported):
            return False
        return True

    def call(self) -> None:
        self._run(self._forward_and_backward if self._training else self._forward)

    def restore(self) -> None:
        self._outputs = []
        for pristine, array in zip(self._pristine, self._inputs):
            pristine.copyto(array)
        if self._pristine:
            mx.nd.waitall()

    def tensors(self) -> Tensors:
        results = {f"output {index}": output for index, output in enumerate(self._outputs)}
        results.update({f"gradient of {name}": leaf.grad for name, leaf in self._leaves.items()})
        for name, array in zip(self._names, self._inputs):
            if self._rule.in_place:
                if self._rule.category == "optimizer":
                    results[f"updated {name}"] = array
            elif not np.array_equal(array.asnumpy(), self._given.values(name)):
                raise RuntimeError(f"the operator changed its input {name}, so its times drift")
        for name, array in results.items():
            yield name, self._given.comparable(array.asnumpy())

    def devices(self) -> set[str]:
        return set(map(context_name, self._inputs + self._outputs))

    def kernel(self, primitives: set[str]) -> str:
        if self.job.on_gpu:
            return "cuda"
        return "onednn" if primitives - {"reorder"} else "native"
