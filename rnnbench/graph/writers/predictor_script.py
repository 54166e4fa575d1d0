"""A GluonTS predictor that runs the converted network in this folder. It needs no MXNet.

    from predictor import load
    forecasts = load().predict(dataset)

predictor.json describes the original's transformation and its kind of forecast.
"""

from __future__ import annotations

import json
import runpy
from pathlib import Path
from typing import Any, Callable, Iterator, List

import numpy as np
from gluonts.core.serde import decode
from gluonts.dataset.loader import InferenceDataLoader
from gluonts.model import forecast_generator
from gluonts.model.predictor import Predictor

HERE = Path(__file__).resolve().parent
ONNX_FILES = {"onnx": "model.onnx", "onnx-int8": "model-int8.onnx"}

Runner = Callable[[List[Any]], List[Any]]


class _Network:
    """The converted network, as GluonTS calls it.

    GluonTS calls a network with names or without, depending on its version.
    """

    def __init__(self, described: dict[str, Any], run: Runner) -> None:
        self._described, self._run = described, run

    def __call__(self, *unnamed: Any, **named: Any) -> Any:
        given = unnamed or [named[name] for name in self._described["input_names"]]
        inputs = [np.asarray(x, dtype) for x, dtype in zip(given, self._described["dtypes"])]
        return _nested(iter(self._run(inputs)), self._described["nesting"])


# GluonTS knows only its frameworks' networks and arrays.
if hasattr(forecast_generator, "predict_to_numpy"):
    forecast_generator.predict_to_numpy.register(_Network, lambda net, inputs: net(*inputs))
else:
    forecast_generator.to_numpy.register(np.ndarray, np.asarray)


class ConvertedPredictor(Predictor):
    def __init__(self, described: dict[str, Any], run: Runner) -> None:
        super().__init__(described["prediction_length"], described.get("lead_time", 0))
        self.batch_size = described["batch_size"]
        self.input_names = described["input_names"]
        self.input_transform = decode(described["input_transform"])
        self.forecast_generator = decode(described["forecast_generator"])
        self.prediction_net = _Network(described, run)

    def predict(self, dataset: Any, num_samples: int | None = None, **_: Any) -> Iterator[Any]:
        batches = InferenceDataLoader(
            dataset,
            transform=self.input_transform,
            batch_size=self.batch_size,
            stack_fn=lambda rows: {key: [row[key] for row in rows] for key in rows[0]},
        )
        yield from self.forecast_generator(
            inference_data_loader=batches,
            prediction_net=self.prediction_net,
            input_names=self.input_names,
            output_transform=None,
            num_samples=num_samples,
        )

    def serialize(self, path: Path) -> None:
        raise NotImplementedError(f"a converted predictor is its folder; copy {HERE}")


def _nested(outputs: Iterator[Any], nesting: Any) -> Any:
    """Nests the flat outputs.

    Nests as the original's network did: 0 is one output, -1 is None, and n is a list of n.
    """
    if isinstance(nesting, list):
        return [_nested(outputs, each) for each in nesting]
    if nesting > 0:
        return [next(outputs) for _ in range(nesting)]
    return next(outputs) if nesting == 0 else None


def _in_onnx(file: str, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(HERE / file), options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs))))


def _in_torch() -> Runner:
    import torch

    model = runpy.run_path(str(HERE / "model.py"))["load"]().requires_grad_(False)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = model(*map(torch.tensor, inputs))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def load(format: str | None = None, threads: int = 0) -> ConvertedPredictor:
    """Returns the predictor.

    `format` is one of those converted; by default `onnx`, or else `torch`, or else `onnx-int8`.

    `threads` is for ONNX Runtime, which by default takes every core.
    """
    described = json.loads((HERE / "predictor.json").read_text(encoding="utf-8"))
    format = format or described["formats"][0]
    if format not in described["formats"]:
        raise ValueError(f"this folder holds {', '.join(described['formats'])}, and not {format}")
    run = _in_torch() if format == "torch" else _in_onnx(ONNX_FILES[format], threads)
    return ConvertedPredictor(described, run)
