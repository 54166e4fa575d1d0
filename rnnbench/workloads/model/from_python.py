"""Turns what only Python can give, a live block and arrays, into the files that workers read."""

import importlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rnnbench.base.errors import UsageError
from rnnbench.base.options import parse
from rnnbench.base.values import is_whole
from rnnbench.graph.ir.nodes import input_names
from rnnbench.workloads.model import cases
from rnnbench.workloads.model.options import ModelOptions


def as_files(
    model: Any, inputs: Any, folder: Path, mode: Any = None, free: Any = None
) -> dict[str, Any]:
    """Returns the options that name the model and its inputs, saving live objects in `folder`."""
    is_path = isinstance(model, str | os.PathLike)
    if hasattr(getattr(model, "prediction_net", None), "collect_params"):
        return _predictor_files(model, inputs, folder)
    if not is_path and not hasattr(model, "collect_params"):
        raise UsageError(
            "a model is a path, a HybridBlock or a GluonTS predictor with an MXNet network, not a "
            f"{type(model).__name__}"
        )
    if not is_path:
        # This loads MXNet, which whoever holds a block has loaded already.
        live = importlib.import_module("rnnbench.graph.readers.live")
        names, inputs = _named(inputs, live)
        prefix = folder / (re.sub(r"\W", "", type(model).__name__) or "block")
        modes = parse(ModelOptions, {} if mode is None else {"mode": mode}).mode or ("inference",)
        stored = _all_stored(inputs, folder)
        try:
            traced = live.trace_for_export(model, names, modes)
            if "inference" in modes:
                _check_trace(model, names, traced, {"inputs": stored, "free": free or ()})
        except ValueError as error:
            raise UsageError(str(error)) from None
        live.save(traced, str(prefix))
        return {"model": f"{prefix}-symbol.json", "inputs": stored}
    is_named = isinstance(inputs, Mapping)
    return {"model": model, "inputs": _all_stored(inputs, folder) if is_named else inputs}


def _all_stored(inputs: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {k: _stored(x, folder / f"{n}.npy") for n, (k, x) in enumerate(inputs.items())}


def _check_trace(block: Any, names: list[Any], traced: Any, options: Mapping[str, Any]) -> None:
    """Checks the traced graph against the live block, at the first point of any sweep."""
    parsed = parse(ModelOptions, options)
    given = parsed.inputs or {}
    shapes = next(cases.points(given))[0]
    arrays = {name: np.load(x) for name, x in given.items() if isinstance(x, str)}
    checks = importlib.import_module("rnnbench.graph.checks.live_block")
    memory = psutil.virtual_memory().available
    checks.check_for_export(block, names, traced, shapes, arrays, parsed.free, memory)


def _predictor_files(predictor: Any, dataset: Any, folder: Path) -> dict[str, Any]:
    """Saves a GluonTS predictor and its batches in `folder`, and returns their options."""
    # This loads GluonTS, which whoever holds a predictor has loaded already.
    reader = importlib.import_module("rnnbench.graph.readers.live_predictor")
    try:
        shapes, batches = reader.export(predictor, dataset, folder)
    except ValueError as error:
        raise UsageError(str(error)) from None
    np.savez(folder / "batches.npz", **batches)
    return {"model": folder, "inputs": shapes, "data": folder / "batches.npz"}


def _named(inputs: Any, live: Any) -> tuple[list[Any], Mapping[str, Any]]:
    """Returns the nested names of a block's arguments, and what is given for each."""
    if isinstance(inputs, Mapping):
        return list(map(str, inputs)), inputs
    if inputs is None:
        raise UsageError('a block needs its inputs; try inputs={"data": (1, 50, 128)}')
    given: list[Any] = []

    def is_one(value: Any) -> bool:
        return not isinstance(value, list | tuple) or all(map(is_whole, value))

    def numbered(value: Any) -> Any:
        if not is_one(value):
            return list(map(numbered, value))
        given.append(value)
        return len(given) - 1

    positions = numbered([inputs] if is_one(inputs) else inputs)
    names = input_names(len(given))
    return live.mapped(names.__getitem__, positions), dict(zip(names, given, strict=True))


def _stored(value: Any, path: Path) -> Any:
    """Saves an array at `path` and returns the path. Any other value is returned as it is."""
    if not hasattr(value, "shape"):
        return value
    np.save(path, value.asnumpy() if hasattr(value, "asnumpy") else value)
    return path
