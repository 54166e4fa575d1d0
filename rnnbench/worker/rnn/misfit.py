"""Says why a user's class cannot be called with a case's sizes, and writes a wrapper that can."""

from __future__ import annotations

import os
import re
from typing import Any, Callable, Mapping, NamedTuple

from rnnbench.base.errors import summarize
from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import cell_trials

from . import constructor
from .cell_source import Source
from .constructor import Parameter

_INNER_CELL = re.compile(r"(\w+_)?cell")
_INPUT_SIZE = re.compile(r"(in|input|inputs)_(units|dim|features|size|width)|n(um)?_?in(puts?)?")
_BASE = "rnn.LSTMCell(hidden, input_size=input_size)"
_UNKNOWN = "..."


class Sizes(NamedTuple):
    hidden: int
    inputs: int
    projection: int


def why_not(make: Callable[..., Any], source: Source, sizes: Sizes) -> str:
    """Says why the class cannot be called with these sizes, or returns "" if it can.

    The code of a wrapper may follow the message's first line. Any other error in the user's code
    is not reported here, and fails the cell's rows later.
    """
    options = constructor.keywords(source.arguments, sizes.projection)
    parameters, name = constructor.named_parameters(make), source.name
    hidden = _inner_cell(make) or constructor.hidden_parameter(make, options)
    if hidden in options:
        return f"--cell-arg cannot set {hidden} of {name}" + (
            ", which takes a cell; make that in a function, and name it with --cell"
            if _inner_cell(make)
            else "; give the hidden size in the shape"
        )
    if unknown := _unknown_keyword(make, options, sizes):
        flag = "--cell-arg" if unknown in source.arguments else "--projection"
        return f"{flag}: {name} takes no {unknown}; it takes {', '.join(parameters) or 'nothing'}"
    missing = [
        each.name
        for each in parameters.values()
        if each.default is Parameter.empty and each.name not in (hidden, "input_size", *options)
    ]
    if _inner_cell(make):
        problem = f"{name} wraps another cell, so it takes no hidden size"
    elif not hidden and not constructor.has_starred(make, Parameter.VAR_POSITIONAL):
        problem = f"{name} takes no hidden size"
    elif missing:
        problem = f"{name} also needs {', '.join(missing)}"
    else:
        return ""
    values = {
        each: _value_for(make, each, hidden) for each in parameters if each in (hidden, *missing)
    }
    if "input_size" in parameters:
        values["input_size"] = "input_size"
    return _with_wrapper(problem, make, source, values, sizes)


def _inner_cell(make: Callable[..., Any]) -> str:
    """Names the first parameter if it takes a cell, as in Gluon's modifiers, or returns ""."""
    first = next(iter(constructor.named_parameters(make)), "")
    return first if _INNER_CELL.fullmatch(first) and not first.startswith(("n_", "num_")) else ""


def _unknown_keyword(make: Callable[..., Any], options: Mapping[str, Any], sizes: Sizes) -> str:
    """Names the first of the options that the constructor does not take, or returns ""."""
    unnamed = [name for name in options if name not in constructor.named_parameters(make)]
    if not unnamed or not constructor.has_starred(make, Parameter.VAR_KEYWORD):
        return unnamed[0] if unnamed else ""
    try:
        constructor.construct(make, sizes.hidden, sizes.inputs, options, "trial_")
    except Exception as error:  # the user's code may raise anything
        return next((x for x in unnamed if f"unexpected keyword argument {x!r}" in str(error)), "")
    return ""


def _value_for(make: Callable[..., Any], parameter: str, hidden: str) -> str:
    """Returns the code for a parameter's value, as far as its name tells."""
    if _inner_cell(make) and _INNER_CELL.fullmatch(parameter):
        return _BASE
    if _INPUT_SIZE.fullmatch(parameter):
        return "input_size"
    return "hidden" if parameter == hidden else _UNKNOWN


def _with_wrapper(
    problem: str, make: Callable[..., Any], source: Source, values: dict[str, str], sizes: Sizes
) -> str:
    """Returns the problem, followed by the code of a wrapper and how to use it."""
    function, file = f"make_{source.name}", os.path.basename(source.file)
    arguments = ", ".join([*(f"{k}={x}" for k, x in values.items()), "**options"])
    imports = ["from mxnet.gluon import rnn"] if _BASE in values.values() else []
    imports += [f"from {source.module} import {source.name}"] if source.module else []
    body = [
        f"def {function}(hidden, input_size, **options):",
        f"    return {source.name}({arguments})",
    ]
    if source.pickled:
        usage = f"define this, and pass cell={function}"
    elif file:
        usage = f"add this to {file}, and name {file}:{function} in its place"
    else:
        usage = f"save this as wrapper.py, and name wrapper.py:{function} in its place"
    if unknown := [name for name, value in values.items() if value == _UNKNOWN]:
        flags = " ".join(f"--cell-arg {name}=VALUE" for name in unknown)
        usage = f"fill in the dots, {usage}"
        if not _inner_cell(make) and list(values.values()).count("hidden") == 1:
            usage = f"give {flags}. Or {usage}"
    elif "hidden" not in values.values() and _BASE not in values.values():
        usage = f"use hidden where it belongs, {usage}"
    elif failure := _failure("\n".join(body), function, make, source, sizes):
        usage = f"{usage}. It needs more from you, since it fails so far ({failure})"
    return "\n".join([f"{problem}; {usage}:", "", *imports, *[""] * bool(imports), *body])


def _failure(code: str, function: str, make: Any, source: Source, sizes: Sizes) -> str:
    """Tries the wrapper for one step. Returns its error, or nothing if it works."""
    scope = {"rnn": mx.gluon.rnn, source.name: make}
    try:
        exec(code, scope)  # our own lines, which hold only the names of the class's parameters
        options = constructor.keywords(source.arguments, sizes.projection)
        cell = scope[function](sizes.hidden, sizes.inputs, **options)
        cell.initialize()
        states = cell_trials.first_states(cell, 2, "float32", mx.cpu())
        cell(mx.nd.zeros((2, sizes.inputs)), states)[0].wait_to_read()
    except Exception as error:  # the user's code may raise anything
        return summarize(error).rstrip(": ")
    return ""
