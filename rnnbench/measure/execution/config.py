"""Turns a run's contenders into the commands that start workers, and the jobs that they build."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.measure.environment import host, own_mxnet
from rnnbench.results import privacy
from rnnbench.results.model import Contender, Environment, Framework, Procedure
from rnnbench.results.variables import environment_variables
from rnnbench.worker.protocol import Job
from rnnbench.workloads.base import Spec, Target
from rnnbench.workloads.variant import Variant

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TF32 = "NVIDIA_TF32_OVERRIDE"


@dataclass(frozen=True)
class WorkerConfig:
    procedure: Procedure
    environment: Environment
    contenders: list[Contender]
    variants: Sequence[Variant]
    reference_variant: Variant | None = None
    private: privacy.Private = field(default_factory=dict)
    cache: str = ""
    """The folder for compiled code, which lasts as long as the run."""

    def as_reference(self, variant: Variant) -> Contender:
        """Returns the contender that computes a reference with this variant.

        It has the first setting's interpreter and threads, and all settings are checked against it.
        """
        first = self.contenders[0]
        return Contender(variant.name, variant.name, first.interpreter, first.threads)

    @property
    def on_gpu(self) -> bool:
        return values.is_gpu(self.procedure.ctx)

    @property
    def gpu_index(self) -> int | None:
        return values.gpu_index(self.procedure.ctx)

    def allows_tf32(self, contender: Contender) -> bool:
        return self.all_variables(contender).get(_TF32) != "0"

    def has_unseen_pointwise_fusion(self, contender: Contender) -> bool:
        """Says whether MXNet joins pointwise operators where no profile shows it.

        That holds for 1.6, whose profiler misses most operators of a hybridized graph.
        """
        variant = self.variant(contender)
        if not (self.on_gpu and variant.framework == "mxnet" and variant.hybridizes):
            return False
        is_graph = (contender.hybridize or self.procedure.hybridize) != "off"
        is_on = self.all_variables(contender).get("MXNET_USE_FUSION") not in ("0", "false")
        return is_graph and is_on and self.framework(contender).version.startswith("1.6.")

    def variant(self, contender: Contender) -> Variant:
        for variant in (*self.variants, self.reference_variant):
            if variant and variant.name == contender.plain_variant:
                return variant
        raise UsageError(f"this rnnbench has no variant {contender.variant!r}; upgrade it")

    def framework(self, contender: Contender) -> Framework:
        interpreter = self.environment.interpreters[contender.interpreter]
        return interpreter.frameworks[self.variant(contender).framework]

    def python(self, contender: Contender) -> str:
        interpreter = self.environment.interpreters[contender.interpreter]
        if interpreter.is_own:
            return own_mxnet.python()
        return privacy.revealed(interpreter.path, self.private) or sys.executable

    def variables(self, contender: Contender) -> dict[str, str]:
        """Returns the environment variables that are set for the contender's worker."""
        # TF32 keeps 10 bits of a float32, which is another computation.
        exact = {_TF32: "0"} if self.on_gpu and _TF32 not in os.environ else {}
        added: dict[str, str] = privacy.revealed(environment_variables(contender.env), self.private)
        return (
            exact
            | dict.fromkeys(_THREAD_POOLS, str(contender.threads))
            | added
            | self.variant(contender).environment
        )

    def all_variables(self, contender: Contender) -> dict[str, str]:
        """Returns the worker's environment: the inherited variables, and its own over them."""
        return os.environ | self.variables(contender)

    @cached_property
    def target(self) -> Callable[[Contender], Target]:
        """Returns a function that describes where a contender runs.

        The answer is remembered, since it is asked for each of many thousand rows.
        """
        return cache(self._target)

    def _target(self, contender: Contender) -> Target:
        tuning = self.all_variables(contender).get("MXNET_USE_OPERATOR_TUNING")
        is_stopped = contender.threads > 1 and tuning != "0" and not host.mxnet_calibrates()
        return Target(self.framework(contender).features, self.on_gpu, is_stopped)

    def job(self, contender: Contender, spec: Spec, module: str = "") -> dict[str, Any]:
        """Returns the arguments of the `build` request with which the contender builds `spec`."""
        procedure, variant = self.procedure, self.variant(contender)
        module = module or (spec.get("source") and variant.own_cell_module) or variant.module
        hybridize = (contender.hybridize or procedure.hybridize) if variant.hybridizes else "off"
        job = Job(
            module,
            privacy.revealed(spec, self.private),
            procedure.ctx,
            contender.threads,
            hybridize,
            procedure.seed,
            procedure.max_error,
            self.cache,
        )
        return {"job": asdict(job)}
