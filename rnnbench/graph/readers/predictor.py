"""What a GluonTS predictor's folder holds beside its graph. It is all read as plain JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Iterable, Mapping

from rnnbench.base.errors import ModelError

from ..ir.nodes import Graph, input_names

PREFIX = "prediction_net"
PARAMETERS, TRANSFORMATION = "parameters.json", "input_transform.json"
NESTING, CONFIG = f"{PREFIX}-in_out_format.json", "gluonts-config.json"


@dataclass
class Predictor:
    documents: dict[str, Any]
    """The JSON documents, by file name."""
    fields: dict[str, str]
    """The field of a batch that each input of the graph takes."""

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.documents[PARAMETERS])


def whole_size(document: Mapping[str, Any], name: str, file: str) -> int:
    """Returns an entry of the document, or raises ModelError unless it is a positive integer."""
    size = document[name]
    if not isinstance(size, int) or size < 1:
        raise ModelError(f"{name} in {file} is {size!r}, and must be a whole number from 1 up")
    return size


def read(paths: Mapping[str, str], content: Mapping[str, bytes]) -> Predictor:
    documents = {}
    for name, path in paths.items():
        try:
            documents[name] = json.loads(content[path])
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{path} is cut short or is not JSON ({error})") from None
    try:
        fields = list(map(str, documents[PARAMETERS]["input_names"]))
        for name in ("batch_size", "prediction_length"):
            whole_size(documents[PARAMETERS], name, PARAMETERS)
    except (KeyError, TypeError):
        raise ModelError(f"{paths[PARAMETERS]} does not describe a GluonTS predictor") from None
    return Predictor(documents, dict(zip(input_names(len(fields)), fields)))


def name_inputs(
    predictor: Predictor, graph: Graph, names: set[str], given: Iterable[str]
) -> set[str]:
    """Renames the graph's inputs after the predictor's fields, as `data0` to `past_target`.

    Nothing is renamed if the user calls an input by a name such as `data0`, or if the graph
    already uses the fields' names. Returns the names of all variables.
    """
    by_number = any(
        x.startswith("data") and fnmatchcase(k, x) for x in given for k in predictor.fields
    )
    if by_number or names & set(predictor.fields.values()):
        return names
    for name, node in graph.variables().items():
        node.name = predictor.fields.get(name, name)
    renamed = {predictor.fields.get(name, name) for name in names} | {*predictor.fields.values()}
    predictor.fields = {field: field for field in predictor.fields.values()}
    return renamed
