"""How to measure: the options that all workloads share."""

import math
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rnnbench.base import units, values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import option, switch
from rnnbench.base.units import quoted
from rnnbench.results.variables import shell_words
from rnnbench.workloads.shared_options import max_error_option

MAX_THREADS, MAX_INSTANCES = 4096, 256
SET_PER_WORKER = re.compile(r"(OMP|OPENBLAS|MKL)_NUM_THREADS|(DNNL|MKLDNN|ONEDNN)_VERBOSE")
_HYBRIDIZE = ("static", "dynamic", "off")


def _limit(value: str | float, flag: str) -> float:
    """Reads a time limit as seconds, with 0 for no limit."""
    seconds = units.parse_duration(value, flag)
    return 0.0 if seconds == math.inf else seconds


def _ctx(text: str, flag: str) -> str:
    found = re.fullmatch(r"(cpu|gpu)(?::([0-9]{1,3})|\(([0-9]{1,3})\))?", str(text).strip().lower())
    if not found:
        raise UsageError(f"{flag} {quoted(text)} is not a context: cpu, cpu:N, gpu or gpu:N")
    index = int(found[2] or found[3] or 0)
    return f"{found[1]}:{index}" if index else found[1]


def _shard(text: str, flag: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*/\s*([0-9]{1,5})\s*", str(text))
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= values.MAX_SHARDS:
        raise UsageError(f"{flag} {quoted(text)} is not K/N with K from 1 to N, as in --shard 1/4")
    return int(found[1]), int(found[2])


def _precision(value: str, flag: str) -> float:
    """Reads `--precision` as a fraction, with 0 for none."""
    if str(value).strip().lower() == "none":
        return 0.0
    precision = units.parse_percent(value, flag)
    if not 0 < precision < 1:
        raise UsageError(f"{flag} must be between 0% and 100%")
    return precision


def _text(value: object, flag: str) -> str:
    return str(value)


def _label(value: object, flag: str) -> str:
    if not isinstance(value, str | int) or not str(value).isprintable():
        raise UsageError(f"{flag} {quoted(value)} is not one line of text")
    return str(value).strip()


def _names(value: values.Words, flag: str) -> list[str]:
    """Reads a list of names, and turns an empty list into one empty name, to be refused."""
    return values.words(value) or [""]


def _environments(value: Any, flag: str) -> list[str]:
    listed = [value] if isinstance(value, Mapping) else values.items(value)
    return list(dict.fromkeys(_environment(each, flag) for each in listed))


def _environment(value: Any, flag: str) -> str:
    """Reads one `--env`, and returns its variables as shell words."""
    try:
        is_map = isinstance(value, Mapping)
        words = [f"{k}={v}" for k, v in value.items()] if is_map else shlex.split(str(value))
    except ValueError:
        words = []
    pairs = [re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", word) for word in words]
    variables = {pair[1]: pair[2] for pair in pairs if pair and pair[2].isprintable()}
    if not variables or len(variables) < len(words):
        raise UsageError(
            f"{flag} {quoted(value)} is not NAME=VALUE, once for each name, "
            f"as in {flag} 'MXNET_USE_OPERATOR_TUNING=0 OMP_PROC_BIND=true'"
        )
    for name in variables:
        if SET_PER_WORKER.fullmatch(name):
            instead = "use --threads" if "THREADS" in name else "`explain` reads oneDNN's trace"
            raise UsageError(f"{flag} cannot set {name}, which rnnbench sets itself; {instead}")
    return shell_words(variables)


def _interpreters(given: Any, flag: str) -> dict[str, str]:
    """Reads `--python`, and returns the interpreters' paths by name."""
    if isinstance(given, Mapping):
        given = [f"{name}={path}" for name, path in given.items()]
    interpreters: dict[str, str] = {}
    for entry in map(str, values.items(given)):
        named = None if os.path.exists(entry) else re.fullmatch(r"([^=/]+)=(.*)", entry, re.S)
        path = _executable(named[2] if named else entry)
        name = named[1] if named else _name_for(path, interpreters)
        if name in interpreters or not name.isprintable() or "," in name:
            raise UsageError(
                f"{flag} name {quoted(name)} is taken or holds a comma; "
                "try --python old=PATH --python new=PATH"
            )
        interpreters[name] = path
    return interpreters


def _executable(text: str) -> str:
    path = os.path.expanduser(text)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if not found:
        raise UsageError(f"--python {quoted(text)} is not a program; try --python ENV/bin/python")
    # Not resolved: a virtual environment's interpreter is a link to another.
    return values.stored_path(found)


def _name_for(path: str, taken: Mapping[str, object]) -> str:
    """Names an interpreter after its environment's folder, with a number if that is taken."""
    environment = Path(path).parent.parent
    # The home folder is named after its user, and labels go into charts.
    folder = "" if environment == Path.home() else environment.name
    name = re.sub(r"[^\w.-]", "", folder).lstrip(".") or "python"
    return name if name not in taken else f"{name}-{len(taken) + 1}"


@dataclass(frozen=True)
class LimitOptions:
    """What may change when a run is resumed."""

    budget: float | None = option(
        None,
        _limit,
        "TIME",
        "A time limit for the whole run, such as 1h, or `none`. Default 15m, which never cuts a "
        "model or a shape that you typed.",
        "15m",
    )
    timeout: float | None = option(
        None,
        _limit,
        "TIME",
        "Give up on a variant if one pass of it takes longer than this.",
        "10m",
    )
    max_memory: float | None = option(
        None,
        units.parse_megabytes,
        "SIZE",
        "Skip cases that would need more memory than this, such as 8GB.",
        "8GB",
    )
    estimate: bool = switch(
        "Only measure; do not estimate the cases that the budget leaves out.",
        default=True,
        flag="--no-estimate",
    )


@dataclass(frozen=True)
class MachineOptions:
    """Where to run."""

    python: Mapping[str, str] | None = option(
        None,
        _interpreters,
        "[NAME=]PATH",
        "Use the MXNet, PyTorch or ONNX Runtime of this Python interpreter. Give several to "
        "compare them, except in tune.",
        "ENV/bin/python",
        repeatable=True,
    )
    ctx: str | None = option(
        None, _ctx, "CTX", "The device: cpu (default), cpu:N, gpu or gpu:N.", offers=("cpu", "gpu")
    )
    threads: Sequence[int] = option(
        (),
        partial(values.wholes, high=MAX_THREADS),
        "N[,N...]",
        "Threads in each process. Default: OMP_NUM_THREADS, else one for each physical core.",
        "1,2",
        repeatable=True,
    )

    @property
    def interpreters(self) -> Mapping[str, str | None]:
        """Returns the interpreters' paths by name. None stands for the one that runs rnnbench."""
        return self.python or {"default": None}


@dataclass(frozen=True)
class MeasuringOptions(LimitOptions, MachineOptions):
    variants: Sequence[str] = option(
        (), _names, "LIST", "The implementations to compare, or all.", repeatable=True
    )
    baseline: str | None = option(
        None, _text, "NAME", "The variant that the others are compared with."
    )
    hybridize: Sequence[str] = option(
        ("static",),
        partial(values.choices, allowed=_HYBRIDIZE),
        "LIST",
        "How Gluon runs the graph: static (default; with static_alloc and static_shape), dynamic "
        "(without them) or off.",
        offers=_HYBRIDIZE,
        repeatable=True,
    )
    instances: Sequence[int] = option(
        (),
        partial(values.wholes, high=MAX_INSTANCES),
        "N[,N...]",
        "Run this many processes at once, as a server does. Without --threads, they divide the "
        "cores.",
        "1,2",
        repeatable=True,
    )
    env: Sequence[str] = option(
        (),
        _environments,
        "'A=1 B=2'",
        "Also measure with these environment variables. Repeatable.",
        "MXNET_USE_OPERATOR_TUNING=0",
        repeatable=True,
    )
    fail_slower: float | None = option(
        None,
        units.parse_percent,
        "PERCENT",
        "Exit 1 if a later setting is slower than the first by more than this.",
        "5%",
    )
    strict: bool = switch("With --fail-slower, also exit 1 if such a slowdown cannot be ruled out.")
    latency_limit: float | None = option(
        None,
        units.parse_latency,
        "TIME",
        "Recommend the batch, variant and setting with the most samples/s among those where 99% of "
        "calls take at most this long.",
        "20ms",
    )
    under_load: bool = switch(
        "Let requests arrive at random and queue, and find the highest rate that keeps within "
        "--latency-limit."
    )
    max_error: float = max_error_option()
    tune: bool = option(False, values.boolean, form="api")
    precision: float | None = option(
        None,
        _precision,
        "PERCENT",
        "Measure until the 95% intervals are about this narrow on each side. Default 10% for up to "
        "four cases; `none` takes five passes.",
        "2%",
    )
    warmup: int | None = option(
        None,
        partial(values.whole, low=0, high=10**6),
        "N",
        "Exactly this many warm-up calls in each pass. A pass measures a case once, in new "
        "processes.",
        "25",
    )
    runs: int | None = option(
        None,
        partial(values.whole, low=1, high=10**6),
        "N",
        "Exactly this many timed calls in each pass.",
        "100",
    )
    shard: tuple[int, int] | None = option(
        None, _shard, "K/N", "Run only share K of N of the cases; `merge` joins the shares.", "1/4"
    )
    label: str = option("", _label, "TEXT", "A name for the run, in reports and trends.", "nightly")
    seed: int = option(
        0,
        partial(values.whole, low=0, high=2**32 - 1),
        "N",
        "Seeds the data and the order of timing. Default 0.",
        "1",
    )
    verify: bool = switch(
        "Skip the check that variants compute the same thing.", default=True, flag="--no-verify"
    )
