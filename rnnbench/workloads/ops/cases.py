"""Makes the operator cases that the options ask for."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.base.values import check_count
from rnnbench.results.model import Case
from rnnbench.worker.ops.names import numpy_name, snake_case
from rnnbench.workloads.base import Ask, CaseList, distinct
from rnnbench.workloads.ops import suite
from rnnbench.workloads.ops.options import OpsOptions, is_plain

Entry = dict[str, Any]

_REGISTRY = ".ops.registry"
_MAX_ARRAY_BYTES = 64 * 2**20


class _Call(NamedTuple):
    """An operator with the inputs that the user asked for."""

    name: str
    shape: tuple[int, ...]
    given: dict[str, Any]
    arrays: dict[str, str]
    dtypes: Sequence[str]
    is_ours: bool = False
    """Whether its shape and arguments are those of a preset."""


def operator_catalog(ask: Ask, on_gpu: bool = False) -> dict[str, Entry]:
    answers = [answer for [answer] in ask(_REGISTRY, "catalog", [{"on_gpu": on_gpu}])]
    for answer in answers:
        if "problem" in answer:
            raise UsageError(f"cannot read this MXNet's operator registry: {answer['problem']}")
    merged = {entry["name"]: entry for answer in reversed(answers) for entry in answer}
    return dict(sorted(merged.items(), key=lambda item: item[0].lower()))


def select(catalog: Mapping[str, Entry], options: OpsOptions, listing: bool = False) -> list[str]:
    """Returns the operators that the options name.

    The contrib operators join a run only when they are asked for.
    """
    everything = listing or bool(options.category)
    usual = [
        name for name, entry in catalog.items() if everything or entry["category"] != "contrib"
    ]
    names = [name for each in options.names for name in _named(catalog, each)] or usual
    if options.category:
        known = sorted({entry["category"] for entry in catalog.values()})
        spelled = [word.replace("ization", "isation") for word in options.category]
        wanted = values.choices(spelled, "--category", known)
        names = [name for name in names if catalog.get(name, {}).get("category") in wanted]
        if not names:
            raise UsageError(
                "none of those operators is in that --category; see `rnnbench ops --list`"
            )
    return list(dict.fromkeys(names))


def operator_records(options: OpsOptions, ask: Ask, on_gpu: bool = False) -> list[dict[str, Any]]:
    catalog = operator_catalog(ask, on_gpu)
    return [
        {
            "operator": entry["name"],
            "category": entry["category"],
            "covered": not entry["reason"],
            "alias_of": entry["primary"] if entry["primary"] != entry["name"] else None,
            "reason": entry["reason"] or None,
            "numpy": entry["libraries"]["NumPy"] or "yes",
            "torch": entry["libraries"]["PyTorch"] or "yes",
        }
        for entry in map(catalog.__getitem__, select(catalog, options, listing=True))
    ]


def _named(catalog: Mapping[str, Entry], pattern: str) -> list[str]:
    """Returns the operators that a name or a glob matches, or raises UsageError if none does."""
    if (short := re.sub(r"^(mx\.nd\.|_)?contrib[._]", "", pattern)) != pattern:
        return _named({k: v for k, v in catalog.items() if v["category"] == "contrib"}, short)
    if found := [name for name in catalog if fnmatchcase(name, pattern)]:
        return found
    for spelling in (snake_case, numpy_name):
        if found := [name for name in catalog if fnmatchcase(spelling(name), pattern.lower())]:
            return found if set(pattern) & set("*?[") else found[:1]
    if found := [name for name in catalog if name.lower() == pattern.strip().lower()]:
        return found[:1]
    near = values.closest(pattern, (name for name in catalog if not catalog[name]["reason"]))
    hint = f"did you mean {near[0]}?" if near else "see `rnnbench ops --list`"
    raise UsageError(f"operator {quoted(pattern)} is not known; {hint}")


def _with_inputs(inputs: Mapping[str, Any], dtypes: Sequence[str]) -> list[_Call]:
    """Makes a call for each dtype from these arguments, with its operator still to fill in.

    A user's arrays are stored with the case, so that it can be resumed. `given` has their shapes.
    """
    import numpy as np

    given, arrays = dict(inputs), {}
    for name, value in inputs.items():
        value = value.asnumpy() if hasattr(value, "asnumpy") else value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            if value.nbytes > _MAX_ARRAY_BYTES:
                raise UsageError(f"input {name} is over 64 MB, the limit; give its shape instead")
            given[name], arrays[name] = value.shape, value
        elif not is_plain(value):
            raise UsageError(f"input {name} is not an array, a shape or a literal")
    floats = sorted({each.dtype.name for each in arrays.values() if each.dtype.kind == "f"})
    if not dtypes and (len(floats) > 1 or set(floats) - set(values.DTYPES)):
        raise UsageError(f"the input arrays are {' and '.join(floats)}; say which with dtype=")
    # The arrays must be of the type that the case records. Beside floats, integers are indices.
    converted = "f" if floats else "biu"
    calls = []
    for dtype in dtypes or floats or ["float32"]:
        encoded = {}
        for name, array in arrays.items():
            np.save(
                file := io.BytesIO(),
                array.astype(dtype) if array.dtype.kind in converted else array,
            )
            encoded[name] = base64.b64encode(file.getvalue()).decode()
        calls.append(_Call("", (), given, encoded, [dtype]))
    return calls


def _calls(catalog: Mapping[str, Entry], options: OpsOptions) -> list[_Call]:
    """Returns a call for each chosen operator, at each of its shapes and sets of arguments."""
    names = select(catalog, options)
    if options.preset:
        if options.shape or any(options.param) or options.inputs:
            raise UsageError(
                "--preset core fixes its shapes and arguments; drop --shape and --param"
            )
        narrowed = options.names or options.category
        primaries = {catalog[name]["primary"] for name in names}
        chosen = [each for each in suite.core() if each.operator in primaries or not narrowed]
        if not chosen:
            raise UsageError("none of those operators is in --preset core; try it without names")
        dtypes = options.dtype or ["float32"]
        return [_Call(x.operator, x.shape, x.params, {}, dtypes, is_ours=True) for x in chosen]
    shapes, params, inputs = options.shape or [()], options.param or [{}], options.inputs or [{}]
    check_count(len(names) * len(shapes) * len(params) * len(inputs))
    templates = [
        call
        for own in inputs
        for each in params
        for call in _with_inputs({**each, **own}, options.dtype)
    ]
    known = {argument for name in names for argument in catalog[name]["arguments"]}
    unknown = {key for each in templates for key in each.given} - known
    if unknown:
        raise UsageError(
            f"no selected operator takes {quoted(min(unknown))}; try --param with one of "
            + ", ".join(sorted(known)[:20])
        )
    return [
        each._replace(
            name=name,
            shape=shape,
            given={k: v for k, v in each.given.items() if k in catalog[name]["arguments"]},
        )
        for name in names
        for shape in shapes
        for each in templates
    ]


def _plans(
    ask: Ask, catalog: Mapping[str, Entry], calls: list[_Call], on_gpu: bool
) -> list[dict[str, Any]]:
    """Asks a worker to work out each call's arguments and shapes, or why it cannot run."""
    requests = [
        {"name": x.name, "shape": x.shape, "given": x.given, "on_gpu": on_gpu} for x in calls
    ]
    by_call = zip(*ask(_REGISTRY, "plan", requests), strict=True)
    plans = [min(answers, key=lambda plan: "problem" in plan) for answers in by_call]
    for call, plan in zip(calls, plans, strict=True):
        if call.name not in catalog:
            plan["problem"] = "this MXNet has no such operator"
    return plans


def _text(value: Any) -> str:
    return "x".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)


def _case(
    call: _Call, plan: dict[str, Any], entry: Entry, mode: str, dtype: str, named: bool
) -> Case:
    params = plan.get("params") or {**({"data": call.shape} if call.shape else {}), **call.given}
    extras = [] if dtype == "float32" else [dtype]
    if call.arrays:
        extras.append(hashlib.sha256(json.dumps(call.arrays).encode()).hexdigest()[:8])
    shape = plan.get("shape") or call.shape
    first = next(iter(plan.get("inputs", [])), None)
    shown = [f"{key}={_text(value)}" for key, value in call.given.items() if key != first]
    # MXNet checks some arguments, and some numbers of axes, only when the operator runs.
    is_unusual = not call.is_ours and (shown or call.arrays or len(shape) != plan.get("usual_axes"))
    spec = {
        "operator": call.name,
        "registered": entry.get("registered", call.name),
        "mode": mode,
        "dtype": dtype,
        "params": params,
        "inputs": plan.get("inputs", []),
        "outputs": plan.get("outputs", []),
        **({"signature": entry["signature"]} if entry else {}),
        **({"arrays": call.arrays} if call.arrays else {}),
        **({"unusual": True} if is_unusual else {}),
        **({"problem": plan["problem"]} if "problem" in plan else {}),
    }
    arguments = [f"{key}={_text(value)}" for key, value in sorted(params.items())]
    return Case(
        id="-".join([call.name, mode, *arguments, *extras]),
        title=" ".join([call.name, mode, *([_text(shape)] if shape else []), *shown, *extras]),
        group=f"{entry.get('category', 'other')} {mode}",
        spec=spec,
        name=call.name,
        named=named,
    )


def ops_cases(options: OpsOptions, ask: Ask, on_gpu: bool = False) -> CaseList:
    modes, catalog = options.mode, operator_catalog(ask, on_gpu)
    calls = _calls(catalog, options)
    named = bool(options.names and (options.shape or options.inputs))
    cases = []
    for call, plan in zip(calls, _plans(ask, catalog, calls, on_gpu), strict=True):
        entry = catalog.get(call.name, {})
        trains = entry.get("gradient") and "problem" not in plan
        for mode in modes or values.MODES:
            # An operator without a gradient gets a training row only under --mode training.
            if mode == "inference" or trains or modes == ("training",):
                cases += [_case(call, plan, entry, mode, dtype, named) for dtype in call.dtypes]
    check_count(len(cases))
    note = "The inputs were given from Python, so the command alone does not repeat them."
    return CaseList(_share_with_aliases(distinct(cases), catalog), [note] if options.inputs else [])


def _share_with_aliases(cases: list[Case], catalog: Mapping[str, Entry]) -> list[Case]:
    """Marks each case of an operator's alias to reuse the same case of its primary name."""
    ids = {case.id for case in cases}
    shared = []
    for case in cases:
        primary = catalog.get(case.name, {}).get("primary", case.name)
        twin = primary + case.id.removeprefix(case.name)
        shared.append(replace(case, alias_of=twin) if twin != case.id and twin in ids else case)
    return shared
