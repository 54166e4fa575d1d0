"""Reads MXNet's operator registry, and works out each operator's inputs."""

from __future__ import annotations

import ctypes
import re
from functools import lru_cache
from typing import Any, Sequence

from rnnbench.base.errors import summarize
from rnnbench.base.mxnet_api import mx

from . import counterparts_numpy, counterparts_torch
from .fills import Shape
from .library_call import key_in, why_missing
from .rule import Operator, Rule, as_tuples
from .rules import rule_for, why_not

_CONTRIB = "_contrib_"


def _all_names() -> list[str]:
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    mx.base.check_call(mx.base._LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    return sorted(name.decode() for name in names[: count.value])


def _described(name: str) -> tuple[str, dict[str, str]]:
    """Returns the name behind an alias, and each argument's type, which only the C API tells."""
    library, handle = mx.base._LIB, ctypes.c_void_p()
    mx.base.check_call(library.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    registered, count = ctypes.c_char_p(), ctypes.c_uint()
    names, types = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(2))
    unused = ctypes.c_void_p()
    outputs = registered, unused, count, names, types, unused, unused, unused
    mx.base.check_call(library.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, outputs)))
    kinds = {names[n].decode(): types[n].decode() for n in range(count.value)}
    return (registered.value or b"").decode(), kinds


@lru_cache(maxsize=None)
def operators() -> dict[str, Operator]:
    """Returns MXNet's operators, under each of their public names."""
    families: dict[str, list[str]] = {}
    everything = _all_names()
    for name in (each for each in everything if not each.startswith("_")):
        families.setdefault(_described(name)[0], []).append(name)
    classic = set(families)
    for name in (each for each in everything if each.startswith(_CONTRIB)):
        short, registered = name[len(_CONTRIB) :], _described(name)[0]
        if registered not in classic and short not in everything and "backward_" not in name:
            families.setdefault(registered, []).append(short)
    found = {}
    for registered, names in families.items():
        prefix = "" if registered in classic else _CONTRIB
        name, *aliases = sorted(names, key=lambda x: (prefix + x != registered, "_" not in x))
        kinds = _described(prefix + name)[1]
        arrays = [key for key, kind in kinds.items() if kind.startswith(("NDArray", "Symbol"))]
        optional = [
            key for key in kinds if key not in arrays and re.search(", ?optional", kinds[key])
        ]
        required = [key for key in kinds if key not in arrays + optional]
        if arrays == ["args"]:
            optional.append("num_args")  # these read it without declaring it
        operator = Operator(name, registered, aliases, arrays, required, optional, bool(prefix))
        found.update(dict.fromkeys(names, operator))
    return dict(sorted(found.items(), key=lambda item: item[0].lower()))


def catalog(on_gpu: bool = False) -> list[dict[str, Any]]:
    """Describes each public operator name for the driver, with any reason not to time it."""
    entries = []
    tables = {"NumPy": counterparts_numpy.TABLE, "PyTorch": counterparts_torch.table(None)}
    for name, operator in operators().items():
        rule = rule_for(operator)
        category = "contrib" if operator.contrib else rule.category if rule else "other"
        entries.append(
            {
                "name": name,
                "primary": operator.name,
                "registered": operator.registered,
                "arguments": operator.arrays + operator.required + operator.optional,
                "category": category,
                "signature": operator,
                "libraries": {
                    library: "" if key_in(table, operator) else why_missing(library, category)
                    for library, table in tables.items()
                },
                "gradient": bool(rule and rule.gradient),
                "reason": why_not(operator, on_gpu),
            }
        )
    return entries


def plan(
    name: str, shape: list[int] | None, given: dict[str, Any], on_gpu: bool = False
) -> dict[str, Any]:
    """Returns a case's input shapes, arguments and output shapes, or else its `problem`."""
    operator = operators().get(name)
    if operator is None:
        return {"problem": "this MXNet has no such operator"}
    rule, problem = rule_for(operator), why_not(operator, on_gpu)
    if rule is None or problem:
        return {"problem": problem}
    try:
        return _plan(operator, rule, shape, given)
    except IndexError:
        return {"problem": rule.misfit(f"it takes {len(rule.shape)} axes")}
    except Exception as error:
        cause = summarize(error).replace("ValueError: ", "", 1)
        if not shape and not given:
            return {"problem": f"MXNet {mx.__version__} fails to infer its usual shapes ({cause})"}
        return {"problem": rule.misfit(cause)}


def _plan(
    operator: Operator, rule: Rule, shape: list[int] | None, given: dict[str, Any]
) -> dict[str, Any]:
    """Does the work of `plan`, and raises where the shape or the arguments do not fit."""
    name = operator.name
    given = {key: as_tuples(value) for key, value in given.items()}
    first = next(iter(operator.arrays), "")
    data = _shape(given.get(first) or as_tuples(shape) or rule.shape)
    if rule.square and (len(data) < 2 or data[-1] != data[-2]):
        raise ValueError("its last two axes must be a square matrix")
    accepted = operator.required + operator.optional
    usual = {key: value for key, value in rule.params.items() if key in accepted}
    params = {**usual, **{key: value for key, value in given.items() if key in accepted}}
    # Computed in the rule's order, so that an argument may depend on earlier and on given ones.
    for key in (each for each in usual if callable(params[each])):
        params[key] = usual[key](data, params)
        if params[key] is None:
            del params[key]
    shapes = {key: _shape(value) for key, value in given.items() if key not in accepted}
    if rule.inputs:
        inputs, outputs = rule.inputs(operator, data, params), [data]
        inputs = {key: shapes.get(key, usual) for key, usual in inputs.items()}
    else:
        # Called with no inputs, a symbol makes a variable for each that these arguments call for.
        symbol = getattr(mx.sym.contrib if operator.contrib else mx.sym, name)(name="op", **params)
        inputs, outputs = _infer(symbol, rule.shapes(data, params), shapes, data)
    if strays := sorted(set(shapes) - {first, *inputs}):
        raise ValueError(f"{name} does not use {strays[0]} with these arguments")
    return {
        "shape": data,
        "inputs": list(inputs),
        "params": {**inputs, **params},
        "outputs": outputs,
        "usual_axes": len(rule.shape),
    }


def _shape(value: Any) -> Shape:
    """Returns a size or a tuple of sizes as a shape. Raises ValueError for anything else."""
    shape = (value,) if isinstance(value, int) else value
    if not isinstance(shape, tuple) or not all(isinstance(n, int) and n > 0 for n in shape):
        raise ValueError(f"{value!r} is not a shape")
    return shape


def _infer(
    symbol: Any, leading: Sequence[Shape], given: dict[str, Shape], data: Shape
) -> tuple[dict[str, Shape], list[Shape]]:
    """Returns the shapes of all inputs, by name, and of the outputs."""
    inputs = {variable: variable[len("op_") :] for variable in symbol.list_inputs()}
    known = dict(zip(inputs, leading))
    known.update({variable: given[name] for variable, name in inputs.items() if name in given})
    order = symbol.list_arguments() + symbol.list_auxiliary_states()
    while True:
        arguments, outputs, auxiliary = symbol.infer_shape_partial(**known)
        inferred = zip(order, (arguments or []) + (auxiliary or []))
        known = {**{key: shape for key, shape in inferred if shape and min(shape) > 0}, **known}
        unknown = [variable for variable in inputs if variable not in known]
        if not unknown:
            return {inputs[each]: known[each] for each in inputs}, [x for x in outputs or [] if x]
        known[unknown[0]] = data
