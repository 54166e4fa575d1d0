"""How two runs' machines, builds and settings differ, in words."""

from typing import Any

from msgspec.structs import asdict

from rnnbench.results.model import Environment, Run


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _facts(environment: Environment) -> dict[str, Any]:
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
    return {name: fact for name, fact in facts.items() if fact} | environment.variables


def environment_differences(old: Environment, new: Environment) -> list[str]:
    found = _differences(_facts(old), _facts(new))
    generations = old.host.cpu_generation, new.host.cpu_generation
    if all(generations) and generations[0] != generations[1]:
        found.append("CPU generation: {} -> {}".format(*generations))
    sizes = old.host.memory_gb, new.host.memory_gb
    # Like machines differ a little in what their firmware and kernel set aside.
    if abs(sizes[0] - sizes[1]) > 0.05 * max(sizes):
        found.append(f"memory: {sizes[0]:.0f} GB -> {sizes[1]:.0f} GB")
    return found


def _settings(run: Run) -> dict[str, Any]:
    return {
        **asdict(run.settings),
        "variants": ",".join(dict.fromkeys(each.label for each in run.contenders)),
        "threads": ",".join(map(str, run.thread_counts)),
    }


def run_differences(old: Run, new: Run) -> list[str]:
    settings = _differences(_settings(old), _settings(new))
    return settings + environment_differences(old.environment, new.environment)
