"""The options that all workloads share, checked before anything runs."""

import math
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from rnnbench import units
from rnnbench.errors import UsageError
from rnnbench.results.model import Run, Settings
from rnnbench.results.shards import MAX_SHARDS
from rnnbench.units import quoted
from rnnbench.workloads import values
from rnnbench.workloads.base import Workload
from rnnbench.workloads.values import Numbers, Words

OWN_INTERPRETER = "default"
MAX_THREADS = 4096


class Limits(TypedDict, total=False):
    """What may change when a run is resumed."""

    budget: str | float
    timeout: str | float
    max_memory: str


class RunOptions(Limits, total=False):
    """How to measure. Each is the command-line option of that name."""

    variants: Words
    baseline: str
    python: str | os.PathLike[str] | Iterable[str] | Mapping[str, str]
    ctx: str
    threads: Numbers
    hybridize: str
    seed: int | str
    verify: bool
    precision: str
    warmup: int | str
    runs: int | str
    shard: str


def apply_limits(run: Run, limits: Limits) -> None:
    if "budget" in limits:
        run.budget_s = _limit(limits["budget"], "--budget")
    if "timeout" in limits:
        run.timeout_s = _limit(limits["timeout"], "--timeout")
    if "max_memory" in limits:
        run.max_memory_mb = units.parse_megabytes(limits["max_memory"], "--max-memory")


def _limit(value: str | float, option: str) -> float:
    seconds = units.parse_duration(value, option)
    return 0.0 if seconds == math.inf else seconds


def parse_ctx(text: str) -> str:
    found = re.fullmatch(r"(cpu|gpu)(?::([0-9]{1,3})|\(([0-9]{1,3})\))?", str(text).strip().lower())
    if not found:
        raise UsageError(f"--ctx {quoted(text)} is not a context; try --ctx cpu or --ctx gpu:0")
    index = int(found[2] or found[3] or 0)
    return f"{found[1]}:{index}" if index else found[1]


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*/\s*([0-9]{1,5})\s*", str(text))
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise UsageError(f"--shard {quoted(text)} is not K/N with K from 1 to N; try --shard 1/4")
    return int(found[1]), int(found[2])


def parse_settings(workload: Workload, options: RunOptions, profile: bool) -> Settings:
    """All but the baseline, which depends on what is installed."""
    precision = None
    if "precision" in options:
        precision = units.parse_percent(options["precision"], "--precision")
        if not 0 < precision < 1:
            raise UsageError("--precision must be between 0% and 100%; try --precision 2%")
    modes = ("static", "dynamic", "off")
    return Settings(
        workload=workload.name,
        baseline="",
        ctx=parse_ctx(options.get("ctx", "cpu")),
        hybridize=values.choice(options.get("hybridize", "static"), modes, "--hybridize"),
        seed=values.whole(options.get("seed", 0), "--seed", 0, 2**32 - 1),
        verify=bool(options.get("verify", True)),
        profile=profile,
        precision=precision,
        warmup=_step_count(options.get("warmup"), "--warmup", 0),
        runs=_step_count(options.get("runs"), "--runs", 1),
    )


def _step_count(value: int | str | None, option: str, fewest: int) -> int | None:
    return None if value is None else values.whole(value, option, fewest, 10**6)


def parse_interpreters(options: RunOptions) -> dict[str, str | None]:
    """Paths by name; None stands for the interpreter that runs rnnbench."""
    given = options.get("python", [])
    if isinstance(given, Mapping):
        given = [f"{name}={path}" for name, path in given.items()]
    entries = [given] if isinstance(given, str | os.PathLike) else given
    interpreters: dict[str, str | None] = {}
    for entry in map(str, entries):
        named = None if os.path.exists(entry) else re.fullmatch(r"([^=/]+)=(.*)", entry, re.S)
        path = _executable(named[2] if named else entry)
        name = named[1] if named else _name_for(path, interpreters)
        if name in interpreters or not name.isprintable() or "," in name:
            raise UsageError(
                f"--python name {quoted(name)} is taken or holds a comma; "
                "try --python old=PATH --python new=PATH"
            )
        interpreters[name] = path
    return interpreters or {OWN_INTERPRETER: None}


def _executable(text: str) -> str:
    path = os.path.expanduser(text)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if not found:
        raise UsageError(f"--python {quoted(text)} is not a program; try --python ENV/bin/python")
    # Not resolved: a virtual environment's interpreter is a link to another.
    return os.path.abspath(found)


def _name_for(path: str, taken: Mapping[str, object]) -> str:
    name = re.sub(r"[^\w.-]", "", Path(path).parent.parent.name).lstrip(".") or "python"
    return name if name not in taken else f"{name}-{len(taken) + 1}"
