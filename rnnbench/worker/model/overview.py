"""What the driver is told of a model before anything is measured."""

from __future__ import annotations

import math
from typing import Any

from rnnbench.base.errors import ModelError, Unsupported
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks.kernel_options import ignored_options
from rnnbench.graph.ir.nodes import Node
from rnnbench.graph.readers.loading import MissingShapes, load
from rnnbench.graph.rewrite.fuse import fuse
from rnnbench.graph.rewrite.parts import LOOP
from rnnbench.graph.runtime.memory import count_values


def describe(spec: dict[str, Any]) -> dict[str, Any]:
    """Returns a model's inputs, recurrent parts and size, or the `refusal` to load it."""
    try:
        model = load(spec, 0)
    except MissingShapes as error:
        return {"refusal": str(error), "patterns": error.patterns}
    except (ModelError, Unsupported) as error:
        return {"refusal": str(error)}
    graph, training = model.graph, spec["mode"] == "training"
    if not graph.input_names():
        return {"refusal": "the graph's outputs depend on no input"}
    parts, variables = fuse(graph, training)[1], graph.variables()
    looped = [part for part in parts if part.form == LOOP]
    return {
        "notes": model.notes + ignored_options(graph, training, mx.cpu()),
        "parts": list(map(str, parts)),
        "inputs": {name: variables[name].out().shape for name in graph.input_names()},
        "dtype": model.dtype,
        "batch": next((part.batch for part in parts if part.batch), None),
        "size": {
            "nodes": len(graph.nodes()) + 15 * sum(part.steps for part in looped),
            "weights": sum(each.size for each in model.weights.values()),
            "values": count_values(graph),
            "products": sum(map(_multiplications, graph.nodes())),
        },
    }


def _multiplications(node: Node) -> int:
    """Estimates a node's multiplications: each weight is used once for each output position."""
    if node.op not in ("FullyConnected", "Convolution", "RNN", "_foreach"):
        return 0
    shape = node.out().shape or (1, 1)
    positions = math.prod(shape) // max(shape[1 if node.op == "Convolution" else -1], 1)
    return positions * sum(math.prod(each.shape) for each in node.inputs[1:])
