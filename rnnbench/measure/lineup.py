"""How a run's contenders become workers and jobs."""

import sys
from dataclasses import asdict, dataclass
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.results.model import Contender, Environment, Framework, Settings
from rnnbench.worker.protocol import Job
from rnnbench.worker.variants import REFERENCES, Variant, find_variant
from rnnbench.workloads.base import Spec


@dataclass(frozen=True)
class Lineup:
    settings: Settings
    environment: Environment
    contenders: list[Contender]

    @property
    def reference(self) -> Contender | None:
        variant, first = REFERENCES.get(self.settings.workload), self.contenders[0]
        if variant is None:
            return None
        return Contender(variant.name, variant.name, first.interpreter, first.threads)

    def variant(self, contender: Contender) -> Variant:
        workload = self.settings.workload
        if contender == self.reference:
            return REFERENCES[workload]
        if variant := find_variant(workload, contender.variant):
            return variant
        raise UsageError(f"this rnnbench has no variant {contender.variant!r}; upgrade it")

    def framework(self, contender: Contender) -> Framework:
        interpreter = self.environment.interpreters[contender.interpreter]
        return interpreter.frameworks[self.variant(contender).framework]

    def python(self, contender: Contender) -> str:
        return self.environment.interpreters[contender.interpreter].path or sys.executable

    def variables(self, contender: Contender) -> dict[str, str]:
        pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        return dict.fromkeys(pools, str(contender.threads)) | self.variant(contender).environment

    def job(self, contender: Contender, spec: Spec, module: str = "") -> dict[str, Any]:
        settings = self.settings
        module = module or self.variant(contender).module
        job = Job(module, spec, settings.ctx, contender.threads, settings.hybridize, settings.seed)
        return {"job": asdict(job)}
