"""Operator options in, cases out."""

import ast
import base64
import hashlib
import io
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypedDict

from msgspec.structs import replace

from rnnbench.errors import UsageError
from rnnbench.results.model import Case
from rnnbench.units import quoted
from rnnbench.worker.ops.names import numpy_name, snake_case
from rnnbench.workloads import ops_suite, values
from rnnbench.workloads.base import check_count, distinct
from rnnbench.workloads.values import ShapeText, Words

Ask = Callable[[str, str, list[dict[str, Any]]], list[list[Any]]]
"""Makes calls on a function in a worker module, and gives each interpreter's answers."""
Entry = dict[str, Any]

_REGISTRY = ".ops.registry"
_MAX_LITERAL = 1000
_MAX_ARRAY_BYTES = 64 * 2**20


class OpsOptions(TypedDict, total=False):
    """What to compute. Each but `inputs` is the command-line option of that name."""

    names: Words
    category: Words
    preset: str
    shape: ShapeText | Iterable[ShapeText]
    param: Words | Mapping[str, Any]
    inputs: Sequence[Mapping[str, Any]]
    mode: Words
    dtype: Words
    profiler: str


class _Wish(NamedTuple):
    name: str
    shape: tuple[int, ...]
    given: dict[str, Any]
    arrays: dict[str, str]


def operator_catalog(ask: Ask) -> dict[str, Entry]:
    answers = [answer for [answer] in ask(_REGISTRY, "catalog", [{}])]
    for answer in answers:
        if "problem" in answer:
            raise UsageError(f"cannot read this MXNet's operator registry: {answer['problem']}")
    merged = {entry["name"]: entry for answer in reversed(answers) for entry in answer}
    return dict(sorted(merged.items(), key=lambda item: item[0].lower()))


def select(catalog: Mapping[str, Entry], options: OpsOptions) -> list[str]:
    patterns = values.words(options.get("names", []))
    names = [name for each in patterns for name in _named(catalog, each)] or list(catalog)
    if "category" in options:
        known = sorted({entry["category"] for entry in catalog.values()})
        spelled = [word.replace("ization", "isation") for word in values.words(options["category"])]
        wanted = values.choices(spelled, known, "--category")
        names = [name for name in names if catalog.get(name, {}).get("category") in wanted]
        if not names:
            raise UsageError(
                "none of those operators is in that --category; see `rnnbench ops --list`"
            )
    return list(dict.fromkeys(names))


def _named(catalog: Mapping[str, Entry], pattern: str) -> list[str]:
    if found := [name for name in catalog if fnmatchcase(name, pattern)]:
        return found
    for spelling in (snake_case, numpy_name):
        if found := [name for name in catalog if fnmatchcase(spelling(name), pattern.lower())]:
            return found if set(pattern) & set("*?[") else found[:1]
    return [values.choice(pattern, list(catalog), "operator")]


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    )


def parse_param(text: str) -> tuple[str, Any]:
    """`kernel=(3,3)` or `act_type=relu`. The value is read as a literal or a word, never run."""
    name, _, written = (part.strip() for part in text.partition("="))
    value: Any = {"true": True, "false": False}.get(written, written)
    if not written.replace("-", "_").isidentifier() or written in ("True", "False", "None"):
        try:
            value = ast.literal_eval(written) if len(written) <= _MAX_LITERAL else ...
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ...
    if not name.isidentifier() or not _is_plain(value):
        raise UsageError(f"--param {quoted(text)} is not NAME=LITERAL; try --param 'kernel=(3,3)'")
    return name, value


def _params(options: OpsOptions) -> dict[str, Any]:
    given = options.get("param", [])
    if isinstance(given, Mapping):
        return dict(given)
    return dict(map(parse_param, [given] if isinstance(given, str) else given))


def _split_arrays(inputs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """A user's own arrays go with the case, so that it can be resumed; their shapes stand in."""
    import numpy as np

    given, arrays = dict(inputs), {}
    for name, value in inputs.items():
        value = value.asnumpy() if hasattr(value, "asnumpy") else value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            if value.nbytes > _MAX_ARRAY_BYTES:
                raise UsageError(f"input {name} is over 64 MB, the limit; give its shape instead")
            np.save(file := io.BytesIO(), value)
            given[name], arrays[name] = value.shape, base64.b64encode(file.getvalue()).decode()
        elif not _is_plain(value):
            raise UsageError(f"input {name} is not an array, a shape or a literal")
    return given, arrays


def _wishes(catalog: Mapping[str, Entry], options: OpsOptions) -> list[_Wish]:
    names, params = select(catalog, options), _params(options)
    if "preset" in options:
        values.choice(options["preset"], ("core",), "--preset")
        if options.keys() & {"shape", "param", "inputs"}:
            raise UsageError(
                "--preset core fixes its shapes and arguments; drop --shape and --param"
            )
        narrowed = options.keys() & {"names", "category"}
        primaries = {catalog[name]["primary"] for name in names}
        suite = [each for each in ops_suite.core() if each.operator in primaries or not narrowed]
        if not suite:
            raise UsageError("none of those operators is in --preset core; try it without names")
        return [_Wish(each.operator, each.shape, each.params, {}) for each in suite]
    shapes = values.shapes(options.get("shape", []), range(1, 9), "a shape; try --shape 1024,1024")
    inputs = [_split_arrays({**params, **each}) for each in options.get("inputs") or [{}]]
    known = {argument for name in names for argument in catalog[name]["arguments"]}
    for key in {key for given, _ in inputs for key in given} - known:
        raise UsageError(
            f"no selected operator takes {quoted(key)}; try --param with one of "
            + ", ".join(sorted(known)[:20])
        )
    check_count(len(names) * max(len(shapes), 1) * len(inputs))
    return [
        _Wish(
            name, shape, {k: v for k, v in given.items() if k in catalog[name]["arguments"]}, arrays
        )
        for name in names
        for shape in shapes or [()]
        for given, arrays in inputs
    ]


def _plans(ask: Ask, catalog: Mapping[str, Entry], wishes: list[_Wish]) -> list[dict[str, Any]]:
    requests = [{"name": x.name, "shape": x.shape, "given": x.given} for x in wishes]
    by_wish = zip(*ask(_REGISTRY, "plan", requests), strict=True)
    plans = [min(answers, key=lambda plan: "problem" in plan) for answers in by_wish]
    for wish, plan in zip(wishes, plans, strict=True):
        if wish.name not in catalog:
            plan["problem"] = "this MXNet has no such operator"
    chosen = any(wish.shape or wish.given for wish in wishes)
    if chosen and wishes[0].name in catalog and all("problem" in plan for plan in plans):
        raise UsageError(f"{wishes[0].name}: {plans[0]['problem']}")
    return plans


def _text(value: Any) -> str:
    return "x".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)


def _case(
    wish: _Wish, plan: dict[str, Any], entry: Entry, mode: str, dtype: str, named: bool
) -> Case:
    params = plan.get("params") or {**({"data": wish.shape} if wish.shape else {}), **wish.given}
    extras = [dtype] * (dtype != "float32")
    if wish.arrays:
        extras.append(hashlib.sha256(json.dumps(wish.arrays).encode()).hexdigest()[:8])
    shape = plan.get("shape") or wish.shape
    first = next(iter(plan.get("inputs", [])), None)
    shown = [f"{key}={_text(value)}" for key, value in wish.given.items() if key != first]
    spec = {
        "operator": wish.name,
        "registered": entry.get("registered", wish.name),
        "mode": mode,
        "dtype": dtype,
        "params": params,
        "inputs": plan.get("inputs", []),
        "outputs": plan.get("outputs", []),
        **({"arrays": wish.arrays} if wish.arrays else {}),
        **({"problem": plan["problem"]} if "problem" in plan else {}),
    }
    arguments = [f"{key}={_text(value)}" for key, value in sorted(params.items())]
    return Case(
        id="-".join([wish.name, mode, *arguments, *extras]),
        title=" ".join([wish.name, mode, *([_text(shape)] if shape else []), *shown, *extras]),
        group=f"{entry.get('category', 'other')} {mode}",
        spec=spec,
        name=wish.name,
        named=named,
    )


def ops_cases(options: OpsOptions, ask: Ask) -> tuple[list[Case], list[str]]:
    modes, dtypes = values.modes(options.get("mode")), values.dtypes(options.get("dtype"))
    catalog = operator_catalog(ask)
    wishes = _wishes(catalog, options)
    named = "names" in options and bool(options.keys() & {"shape", "inputs"})
    cases = []
    for wish, plan in zip(wishes, _plans(ask, catalog, wishes), strict=True):
        entry = catalog.get(wish.name, {})
        trains = entry.get("gradient") and "problem" not in plan
        for mode in modes or values.MODES:
            # Where there is no gradient, only asking for training alone earns a row that says so.
            if mode == "inference" or trains or modes == ("training",):
                cases += [_case(wish, plan, entry, mode, dtype, named) for dtype in dtypes]
    check_count(len(cases))
    return _share_with_aliases(distinct(cases), catalog), []


def _share_with_aliases(cases: list[Case], catalog: Mapping[str, Entry]) -> list[Case]:
    ids = {case.id for case in cases}
    shared = []
    for case in cases:
        primary = catalog.get(case.name, {}).get("primary", case.name)
        twin = primary + case.id.removeprefix(case.name)
        shared.append(replace(case, alias_of=twin) if twin != case.id and twin in ids else case)
    return shared
