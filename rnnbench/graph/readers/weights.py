"""Tells a graph's weights from its inputs, and gives each weight its values."""

from __future__ import annotations

import math
import re
from typing import Container

import numpy as np

from .. import layout, seeded
from ..errors import ModelError
from ..nodes import VARIABLE, Array, Graph, Loop, Node
from ..operators import REARRANGING

_NORMS = ("BatchNorm", "BatchNorm_v1", "LayerNorm", "InstanceNorm", "GroupNorm")
_LAYERS = ("FullyConnected", "Convolution", "Deconvolution", "Embedding", "LeakyReLU", *_NORMS)
_WEIGHT_NAME = re.compile(r".*_(weight|bias|gamma|beta|parameters)", re.S)
_UNPACKED_GATES = (("_i", "_f", "_c", "_o"), ("_r", "_z", "_o"), ("",))


def likely_weights(graph: Graph) -> set[str]:
    """The variables that are used, marked or named as weights."""
    found: set[Node] = set()
    for node in reversed(graph.nodes()):
        if node.op in _LAYERS or node.op == "RNN":
            found.update(each.node for each in node.inputs[1 : 2 if node.op == "RNN" else None])
        elif node in found and node.op in (*REARRANGING, "_rnn_param_concat"):
            found.update(each.node for each in node.inputs)
        elif node.op == "_foreach":
            loop = Loop(node)
            inner = likely_weights(loop.body)
            found.update(outer.node for each, outer in loop.shared.items() if each.name in inner)
        elif node.op == VARIABLE and (
            "__lr_mult__" in node.attrs or _WEIGHT_NAME.fullmatch(node.name)
        ):
            found.add(node)
    return {node.name for node in found if node.op == VARIABLE}


def match_weights(
    graph: Graph, saved: dict[str, Array], inputs: Container[str], path: str
) -> dict[str, Array]:
    """Those of a file's arrays that the graph takes."""
    saved = {**_repacked(graph, saved), **saved}
    names, needed = (
        [name for name in graph.variables() if name not in inputs],
        likely_weights(graph),
    )
    if missing := [name for name in names if name in needed and name not in saved]:
        has = f"it has {next(iter(saved))}, for one" if saved else "it is empty"
        raise ModelError(
            f"{path} does not go with this graph: it lacks {len(missing)} of the weights, such as "
            f"{missing[0]} ({has}). Gluon's `export` writes a graph and weights that match"
        )
    return {name: saved[name] for name in names if name in saved}


def _repacked(graph: Graph, saved: dict[str, Array]) -> dict[str, Array]:
    """`mx.rnn.save_rnn_checkpoint` stores each gate's weights under a name of their own."""

    def joined(name: str) -> Array | None:
        stem, _, kind = name.rpartition("_")
        for gates in _UNPACKED_GATES:
            names = [f"{stem}{gate}_{kind}" for gate in gates]
            if all(each in saved for each in names):
                return np.concatenate([saved[each] for each in names])
        return None

    found = {name: joined(name) for name in graph.variables() if name not in saved}
    for node in graph.nodes():
        if node.op == "RNN" and (name := node.inputs[1].node.name) in found:
            pieces = [
                joined(name[: -len("parameters")] + x)
                for x in layout.layer_of(node, 0).weight_shapes()
            ]
            flat = [each.ravel() for each in pieces if each is not None]
            found[name] = np.concatenate(flat) if len(flat) == len(pieces) else None
    return {name: array for name, array in found.items() if array is not None}


def seeded_weights(graph: Graph, seed: int) -> dict[str, Array]:
    """Of a size that neither saturates the gates nor lets rounding errors grow."""
    readers, found = graph.readers(), {}
    for name, node in graph.variables().items():
        if not node.is_weight:
            continue
        shape, reader = node.out().shape, readers[node.out()][0]
        fan_in = math.prod(shape[1:]) if shape[1:] else 100
        fan_in = reader.integer("state_size", 1 if reader.op == "Embedding" else fan_in)
        low, high = -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in)
        if reader.op in _NORMS and node.out() in reader.inputs[1::3]:  # a scale or a variance
            low, high = 0.5, 1.5
        found[name] = seeded.uniform(seed, name, shape, node.dtype, low, high)
    return found
