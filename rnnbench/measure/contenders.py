"""Settles who takes part in a run: every variant, at every setting."""

import itertools
import math
from collections.abc import Sequence

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.measure.environment import host, probe
from rnnbench.measure.environment.probe import Installed
from rnnbench.measure.options import MeasuringOptions
from rnnbench.results.model import Contender, Environment
from rnnbench.workloads.base import Workload
from rnnbench.workloads.variant import Variant

MAX_CONTENDERS = 256


def choose_contenders(
    workload: Workload, options: MeasuringOptions, environment: Environment, installed: Installed
) -> tuple[list[Contender], list[str]]:
    """Returns the contenders, and notes on what is left out or has no effect."""
    available, notes = _available(workload, options.variants, environment, installed)
    # Unless told otherwise, instances divide the cores among them.
    divisions = [
        (instances, count)
        for instances in options.instances or [1]
        for count in options.threads or [max(host.default_threads() // instances, 1)]
    ]
    contenders = [
        Contender(
            name + (f"@{interpreter}" if len(installed) > 1 else ""),
            name,
            interpreter,
            count,
            hybridize,
            env,
            instances,
            variant.approximate,
        )
        for env, hybridize, (instances, count) in itertools.product(
            ["", *options.env], options.hybridize, divisions
        )
        for name, variant, interpreter in available
        if variant.hybridizes or hybridize == options.hybridize[0]
    ]
    if (workers := sum(each.instances for each in contenders)) > MAX_CONTENDERS:
        raise UsageError(
            f"those variants and settings need {workers:,} workers, and the limit is "
            f"{MAX_CONTENDERS}; name fewer"
        )
    cores = environment.host.usable_cores
    instances, count = max(divisions, key=math.prod)
    if (most := count * instances) > max(cores, 1):
        whose = f" ({instances} instances with {count} each)" if instances > 1 else ""
        notes.append(f"{most} threads{whose} share the {cores:g} cores that this process may use.")
    if not options.verify and (loose := next((x for x in contenders if x.approximate), None)):
        raise UsageError(f"{loose.variant} is always shown with its error; leave out --no-verify")
    variants = [variant for _, variant, _ in available]
    if list(options.hybridize) != ["static"] and not any(x.hybridizes for x in variants):
        notes.append("--hybridize has no effect on these variants.")
    in_mxnet = any(each.framework == "mxnet" for each in variants)
    if options.threads and in_mxnet and environment.host.system.startswith("Darwin"):
        notes.append(host.THREADS_ON_MACOS)
    return contenders, notes


def wanted_variants(workload: Workload, names: Sequence[str]) -> dict[str, Variant]:
    """Finds the variants, keyed by the names of their rows, such as `fused` and `lstm/fused`."""
    found = {}
    for prefix, slash, plain in (name.rpartition("/") for name in names):
        for each in workload.variants:
            is_among_all = not (each.approximate or each.compiles)
            if plain == each.name or (plain == "all" and is_among_all):
                found[prefix + slash + each.name] = each
    return found


def takes_all(names: Sequence[str]) -> bool:
    """Says whether any of the variant names is `all`, as in `all` or `lstm/all`."""
    return any(name.rpartition("/")[2] == "all" for name in names)


def _available(
    workload: Workload, names: Sequence[str], environment: Environment, installed: Installed
) -> tuple[list[tuple[str, Variant, str]], list[str]]:
    """Returns (row name, variant, interpreter) for each that is installed, and notes on others."""
    variants = wanted_variants(workload, names)
    available, notes = [], []
    for name, frameworks in installed.items():
        suffix = f"@{name}" if len(installed) > 1 else ""
        missing: dict[str, list[str]] = {}
        for label, variant in variants.items():
            if variant.framework in frameworks:
                available.append((label, variant, name))
            else:
                missing.setdefault(variant.framework, []).append(label + suffix)
        for framework, labels in missing.items():
            problem = probe.not_installed(environment, name, [framework])
            nowhere = not any(framework in each for each in installed.values())
            none_left = sum(map(len, missing.values())) == len(variants)
            if none_left or (nowhere and not takes_all(names)):
                raise UsageError(problem)
            # A note is stored, and so would show a placeholder for the interpreter's path.
            if path := environment.interpreters[name].path:
                problem = problem.replace(path, f"the environment {name}")
            notes.append(f"Left out {', '.join(labels)}: {problem}.")
    return available, notes


def baseline_label(name: str, contenders: list[Contender]) -> str:
    """Returns the label of the contender that `--baseline` names."""
    # Of several interpreters, a bare variant name means the first that has it.
    labels = {each.variant: each.label for each in reversed(contenders)}
    labels |= {each.label: each.label for each in contenders}
    return labels[values.choice(name, "--baseline", list(labels))]


def choose_baseline(
    workload: Workload, options: MeasuringOptions, contenders: list[Contender]
) -> str:
    if options.baseline is not None:
        return baseline_label(options.baseline, contenders)
    first = contenders[0]
    usual = workload.baseline, first.interpreter
    return next((x for x in contenders if (x.variant, x.interpreter) == usual), first).label
