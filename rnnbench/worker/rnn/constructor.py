"""Calls the class or function that makes a user's cell, with the sizes that it takes."""

from __future__ import annotations

import ast
import inspect
from typing import Any, Callable, Mapping

from rnnbench.base.mxnet_api import mx

HIDDEN_NAMES = (
    "hidden_size",
    "hidden",
    "num_hidden",
    "hidden_dim",
    "units",
    "num_units",
    "hidden_channels",
)
_NO_SIZES = ("input_size", "projection_size", "prefix", "params")
_ANY_ARGUMENTS = inspect.signature(lambda *arguments, **options: None)
Parameter = inspect.Parameter


def signature_of(make: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(make)
    except (TypeError, ValueError):  # as for some compiled code
        return _ANY_ARGUMENTS


def named_parameters(make: Callable[..., Any]) -> dict[str, Parameter]:
    starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return {k: x for k, x in signature_of(make).parameters.items() if x.kind not in starred}


def has_starred(make: Callable[..., Any], kind: Any) -> bool:
    """Says whether `make` takes `*args` or `**kwargs`, whichever `kind` names."""
    return any(each.kind is kind for each in signature_of(make).parameters.values())


def keywords(arguments: Mapping[str, str], projection: int) -> dict[str, Any]:
    """Returns what `--cell-arg` and `--projection` add to the call."""
    found = {name: ast.literal_eval(text) for name, text in arguments.items()}
    return {**found, "projection_size": projection} if projection else found


def hidden_parameter(make: Callable[..., Any], options: Mapping[str, Any]) -> str:
    """Names the parameter for the hidden size: one with a usual name, or else the first free one.

    Empty if there is none.
    """
    parameters = named_parameters(make)
    free = [
        name
        for name, each in parameters.items()
        if each.kind is not Parameter.KEYWORD_ONLY and name not in (*_NO_SIZES, *options)
    ]
    return next((name for name in parameters if name in HIDDEN_NAMES), free[0] if free else "")


def construct(
    make: Callable[..., Any], hidden: int, inputs: int, options: Mapping[str, Any], prefix: str
) -> Any:
    """Makes a cell whose parameters' names begin with `prefix`, whatever prefix it gives itself.

    Two cells of one class with a fixed prefix would otherwise have the same names.
    """
    parameters, name = named_parameters(make), hidden_parameter(make, options)
    is_first = name in ("", next(iter(parameters), ""))
    by_keyword = name and (not is_first or parameters[name].kind is Parameter.KEYWORD_ONLY)
    first, given = ((), {name: hidden, **options}) if by_keyword else ((hidden,), options)
    with mx.gluon.Block(prefix=prefix).name_scope():
        if "input_size" in parameters:
            return make(*first, input_size=inputs, **given)
        if has_starred(make, Parameter.VAR_KEYWORD):
            # Only a call shows whether `**kwargs` go on to a class that takes `input_size`.
            try:
                return make(*first, input_size=inputs, **given)
            except TypeError as error:
                if "'input_size'" not in str(error):
                    raise
        return make(*first, **given)
