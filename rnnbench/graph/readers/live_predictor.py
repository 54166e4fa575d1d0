"""Writes a GluonTS predictor that is in memory as a folder with a graph, and some real batches."""

from __future__ import annotations

import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

import gluonts
import numpy as np
from gluonts.core.serde import dump_json
from gluonts.dataset.loader import InferenceDataLoader
from gluonts.mx.batchify import batchify

from rnnbench.base.errors import ModelError, summarize
from rnnbench.base.mxnet_api import mx

from ..ir.nodes import input_names
from . import live
from .predictor import CONFIG, NESTING, PARAMETERS, PREFIX, TRANSFORMATION

_BATCHES = 4
_KEPT = ("batch_size", "prediction_length", "lead_time", "dtype", "forecast_generator")


def export(predictor: Any, dataset: Any, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Exports the predictor to a folder of our own.

    Returns one batch's shapes, and the first few batches joined into one array for each input.
    """
    fields = list(predictor.input_names)
    if predictor.output_transform is not None:
        raise ModelError("the predictor has an output_transform, which is Python code, not a graph")
    try:
        described = {**{k: getattr(predictor, k) for k in _KEPT}, "input_names": fields}
        texts = {
            PARAMETERS: dump_json(described),
            TRANSFORMATION: dump_json(predictor.input_transform),
        }
    except RuntimeError as error:
        raise ModelError(f"GluonTS cannot serialize the predictor: {summarize(error)}") from None
    batches = _first_batches(predictor, dataset, fields)
    try:
        traced = live.trace_for_export(
            predictor.prediction_net, input_names(len(fields)), ["inference"]
        )
    except ModelError as error:
        raise ModelError(
            f"the predictor's network cannot be exported as a graph: {error}"
        ) from None
    live.save(traced, str(folder / PREFIX))
    nesting = mx.gluon.block._flatten(traced.outputs, "output")[1]
    texts[NESTING] = json.dumps({"out_format": nesting})
    texts[CONFIG] = json.dumps(dict.fromkeys(("model", "gluonts"), gluonts.__version__))
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    used = [x for x, k in zip(fields, input_names(len(fields))) if k in traced.graph.variables()]
    whole = [x for x in batches if all(x[k].shape == batches[0][k].shape for k in used)]
    return (
        {name: batches[0][name].shape for name in used},
        {name: np.concatenate([each[name] for each in whole]) for name in used},
    )


def _first_batches(predictor: Any, dataset: Any, fields: list[str]) -> list[dict[str, Any]]:
    if dataset is None or isinstance(dataset, (dict, str, Path)):
        raise ModelError(
            "a predictor needs a dataset as its inputs, such as the one it predicts on"
        )
    stack = partial(batchify, ctx=mx.cpu(), dtype=predictor.dtype)
    try:
        loader = InferenceDataLoader(
            dataset,
            transform=predictor.input_transform,
            batch_size=predictor.batch_size,
            stack_fn=stack,
        )
        batches = [{k: x[k].asnumpy() for k in fields} for x in itertools.islice(loader, _BATCHES)]
    except Exception as error:  # the user's own transformation, which may raise anything
        raise ModelError(f"the predictor cannot read the dataset: {summarize(error)}") from error
    if not batches:
        raise ModelError("the dataset is empty")
    return batches
