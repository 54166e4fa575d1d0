"""The changes to a default setting that are worth trying here.

docs/reference/deploy.md lists them.
"""

from typing import Any

from msgspec.structs import replace

from rnnbench.measure.environment import host
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.results.model import Contender, Tuning
from rnnbench.results.variables import environment_variables, shell_words
from rnnbench.worker.frameworks import FRAMEWORKS

Change = tuple[str, Any]
"""An axis of settings, and a value for it. The value for `instances` is (instances, threads)."""


def candidates(
    config: WorkerConfig, default: Contender, tuning: Tuning, is_served: bool = False
) -> list[Change]:
    """Lists the changes to the default setting that are worth trying.

    `is_served` also tries the ways to divide the cores among several instances.
    """
    cores = max(int(config.environment.host.usable_cores), 1)
    threads = tuning.threads or {1, cores // 4, cores // 2, cores} - {0}
    modes = (
        (tuning.hybridize or ["static", "dynamic"]) if config.variant(default).hybridizes else []
    )
    found: list[Change] = [("threads", count) for count in sorted(threads)]
    counts = tuning.instances or [n for n in (2, 4, cores) if is_served and 1 < n <= cores]
    found += [
        ("instances", (n, max(cores // n, 1))) for n in sorted(set(counts) - {default.instances})
    ]
    found += [("hybridize", mode) for mode in modes]
    found += [("env", words) for words in dict.fromkeys(_variables(config, default) + tuning.env)]
    return [change for change in found if changed(default, change) != default]


def _variables(config: WorkerConfig, default: Contender) -> list[str]:
    """Lists the `--env` settings that may help this contender here, and are not yet set."""
    needs, features = (
        FRAMEWORKS[config.variant(default).framework],
        config.framework(default).features,
    )
    on_cpu, on_linux = not config.on_gpu, config.environment.host.system.startswith("Linux")
    onednn = needs.has_onednn or bool({"MKLDNN", "ONEDNN"} & set(features))
    applies = {
        **dict.fromkeys(needs.thread_settings, on_cpu and on_linux and default.threads > 1),
        **dict.fromkeys(needs.settings, True),
        **dict.fromkeys(needs.gpu_settings, config.on_gpu),
        "DNNL_MAX_CPU_ISA=AVX2": on_cpu and onednn and host.has_avx512(),
        "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4294967296": on_cpu and on_linux,
    }
    already = config.environment.variables.items()
    return [x for x in applies if applies[x] and not environment_variables(x).items() <= already]


def changed(contender: Contender, change: Change) -> Contender:
    axis, value = change
    if axis == "instances":
        return replace(contender, instances=value[0], threads=value[1])
    if axis == "env":
        variables = environment_variables(contender.env) | environment_variables(value)
        value = shell_words(variables)
    return replace(contender, **{axis: value})
