"""How two runs' machines, builds and settings differ, in words."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from rnnbench.results.model import Case, Environment, Run
from rnnbench.results.settings import AXES
from rnnbench.results.variables import is_credential

_ALWAYS_RECORDED = re.compile(
    r"(MXNET|OMP|GOMP|KMP|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|MALLOC)_|LD_PRELOAD"
)
"""The names of the environment variables that every version of rnnbench records.

Only these are compared if either run is too old to have stored `Environment.rnnbench`.
"""


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Returns a line `name: old -> new` for each entry that differs."""
    return [
        f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _facts(environment: Environment) -> dict[str, Any]:
    """Returns the facts of the machine and its frameworks that every run records, by name."""
    host = environment.host
    facts: dict[str, Any] = {
        "CPU": host.cpu,
        "architecture": host.architecture,
        "cores": f"{host.physical_cores} physical, {host.logical_cores} logical",
        "usable cores": f"{host.usable_cores:g}",
    }
    for name, interpreter in environment.interpreters.items():
        suffix = f"@{name}" if len(environment.interpreters) > 1 else ""
        facts[f"Python{suffix}"] = interpreter.python
        for package, framework in interpreter.frameworks.items():
            facts[package + suffix] = framework.version
            facts[f"{package}{suffix} features"] = " ".join(framework.features)
            facts[f"{package}{suffix} GPUs"] = ", ".join(framework.gpus) or None
    return {name: fact for name, fact in facts.items() if fact}


def _optional_facts(environment: Environment) -> dict[str, Any]:
    """Returns the facts of a machine that not every run records.

    Some stored runs lack these facts, so they count only where both sides have them.
    """
    facts = {"CPU generation": environment.host.cpu_generation, "rnnbench": environment.rnnbench}
    for name, interpreter in environment.interpreters.items():
        suffix = f"@{name}" if len(environment.interpreters) > 1 else ""
        for package, framework in interpreter.frameworks.items():
            facts[f"NumPy beside {package}{suffix}"] = framework.numpy
            if framework.releases_openmp is not None:
                released = "released" if framework.releases_openmp else "kept"
                facts[f"{package}{suffix} OpenMP team"] = released
    return {name: fact for name, fact in facts.items() if fact}


def environment_differences(old: Environment, new: Environment) -> list[str]:
    complete = old.rnnbench and new.rnnbench
    known = _optional_facts(old).keys() & _optional_facts(new).keys()
    before, after = (
        _facts(each)
        | {k: v for k, v in _optional_facts(each).items() if k in known}
        | {
            name: value
            for name, value in each.variables.items()
            if (complete or _ALWAYS_RECORDED.match(name)) and not is_credential(name)
        }
        for each in (old, new)
    )
    found = _differences(before, after)
    sizes = old.host.memory_gb, new.host.memory_gb
    # Like machines differ a little in what their firmware and kernel set aside.
    if abs(sizes[0] - sizes[1]) > 0.05 * max(sizes):
        found.append(f"memory: {sizes[0]:.0f} GB -> {sizes[1]:.0f} GB")
    return found


def _settings(run: Run) -> dict[str, Any]:
    """Returns the run's procedure, variants and settings by name, for comparing with another's."""
    axes = {
        axis: ",".join(dict.fromkeys(str(getattr(each, axis)) or "none" for each in run.contenders))
        for axis in AXES
        if not AXES[axis].in_label
    }
    variants = ",".join(dict.fromkeys(each.label for each in run.contenders))
    return {**asdict(run.procedure), "variants": variants, **axes}


def named_cells(run: Run) -> Iterator[tuple[str, Case]]:
    """Yields (cell name, case) for each case that has a cell, and for its `--against` case.

    The latter is named `--against NAME`, since it may be another cell of the same name.
    """
    for case in (result.case for result in run.cases if "cell" in result.case.spec):
        yield case.spec["cell"], case
        if case.against:
            yield f"--against {case.against.spec['cell']}", case.against


def code_of(run: Run) -> dict[str, dict[str, str]]:
    """Returns, by cell name, the digests of the cell's code and of the modules that it imports.

    The cell's own is under the key "", and each module's under its name. A cell that has no digest
    gets the placeholder of its source instead, or "" if it has no source.
    """
    own = {cell: x.code or x.spec.get("source", "") for cell, x in named_cells(run)}
    return {
        cell: {"": code} | {name: x.digest for name, x in run.modules.get(cell, {}).items()}
        for cell, code in own.items()
    }


def _code_differences(old: Run, new: Run) -> list[str]:
    """Words how the code of the users' cells differs between two runs.

    A module that only one run imported is no difference, since other cases may not need it.
    """
    found, theirs = [], code_of(new)
    for cell, ours in code_of(old).items():
        changed = [name for name, x in ours.items() if theirs.get(cell, {}).get(name, x) != x]
        modules = ", ".join(list(filter(None, changed))[:3])
        if changed:
            found.append(f"the code of {cell}" + (f", in {modules}" if modules else ""))
    return found


def run_differences(old: Run, new: Run) -> list[str]:
    """Lists what keeps two runs' samples from being mixed."""
    settings = _differences(_settings(old), _settings(new))
    settings += [f"{each}: not the same" for each in _code_differences(old, new)]
    return settings + environment_differences(old.environment, new.environment)


def compared_differences(old: Run, new: Run) -> list[str]:
    """Returns all that may explain a change between two runs."""
    versions = _differences({"rnnbench": old.rnnbench_version}, {"rnnbench": new.rnnbench_version})
    return list(dict.fromkeys(run_differences(old, new) + versions))
