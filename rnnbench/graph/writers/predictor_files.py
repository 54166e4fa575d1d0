"""What makes a converted network a GluonTS predictor again."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Sequence

from rnnbench.base.errors import Unsupported

from ..ir.nodes import Graph, Program, input_names
from ..readers.predictor import CONFIG, NESTING, PARAMETERS, PREFIX, TRANSFORMATION, Predictor
from . import PREDICTOR_FILES, PREDICTOR_FOLDER, literal
from .mxnet_files import graph_and_weights

_PREFERRED = ("onnx", "torch", "onnx-int8")
_KEPT = ("batch_size", "prediction_length", "lead_time", "forecast_generator")
_SAMPLES = {
    "__kind__": "instance",
    "class": "gluonts.model.forecast_generator.SampleForecastGenerator",
}
_NEEDS_MXNET = re.compile(r'"class": "((?:gluonts\.mx|mxnet)\.[^"]*)"')


def _encoded(document: Any) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()


def _nesting(predictor: Predictor, graph: Graph) -> Any:
    """Returns how the original network nests its outputs, in the form of Gluon's `out_format`."""
    flat = [0] * len(graph.heads) if len(graph.heads) > 1 else 0
    return predictor.documents.get(NESTING, {}).get("out_format", flat)


def for_mxnet(predictor: Predictor, program: Program, inputs: Sequence[str]) -> dict[str, bytes]:
    """Returns the files of a folder that `Predictor.deserialize` loads, by their paths.

    The inputs are renamed, since GluonTS takes them by their numbers.
    """
    graph, numbered = program.graph.copy(), dict(zip(inputs, input_names(len(inputs))))
    for name, node in graph.variables().items():
        node.name = numbered.get(name, name)
    kind = "gluonts.mx.model.predictor.SymbolBlockPredictor"
    documents = {
        CONFIG: {**predictor.documents.get(CONFIG, {}), "type": kind},
        PARAMETERS: {**predictor.parameters, "input_names": [predictor.fields[x] for x in inputs]},
        TRANSFORMATION: predictor.documents[TRANSFORMATION],
        NESTING: {"in_format": [0] * len(inputs), "out_format": _nesting(predictor, graph)},
    }
    names = f"{PREFIX}-symbol.json", f"{PREFIX}-0000.params"
    found = dict(zip(names, graph_and_weights(Program(graph, program.weights))))
    found.update({name: _encoded(each) for name, each in documents.items()})
    return {f"{PREDICTOR_FOLDER}/{name}": content for name, content in found.items()}


def check_leaves_mxnet(predictor: Predictor) -> None:
    """Raises Unsupported if the predictor needs MXNet outside its network."""
    parts = predictor.documents[TRANSFORMATION], predictor.parameters.get("forecast_generator")
    if found := _NEEDS_MXNET.search(json.dumps(parts)):
        raise Unsupported(
            f"the predictor uses {found[1]} outside its network, and that needs MXNet"
        )


def without_mxnet(
    predictor: Predictor, graph: Graph, inputs: Sequence[str], formats: Sequence[str]
) -> dict[str, bytes]:
    """Returns the files of a predictor that runs the converted network without MXNet."""
    described = {
        "formats": [name for name in _PREFERRED if name in formats],
        "input_names": [predictor.fields[name] for name in inputs],
        "dtypes": [graph.variables()[name].dtype for name in inputs],
        "nesting": _nesting(predictor, graph),
        "forecast_generator": _SAMPLES,
        **{name: x for name, x in predictor.parameters.items() if name in _KEPT},
        "input_transform": predictor.documents[TRANSFORMATION],
    }
    script = Path(__file__).with_name("predictor_script.py").read_bytes()
    return dict(zip(PREDICTOR_FILES, (script, _encoded(described))))


def lines(folder: str, name: str) -> list[str]:
    """Returns lines of Python that load the predictor in one format."""
    if name == "mxnet":
        path = literal(str(Path(folder, PREDICTOR_FOLDER)))
        return [
            "from pathlib import Path",
            "from gluonts.model.predictor import Predictor",
            f"predictor = Predictor.deserialize(Path({path}))",
        ]
    path = literal(str(Path(folder, PREDICTOR_FILES[0])))
    return ["import runpy", f'predictor = runpy.run_path({path})["load"]({literal(name)})']
